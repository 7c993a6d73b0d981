"""A report as one HTML page that needs no other file, no script and no network."""

import base64
from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2

from verifier.measures import finite_sides
from verifier.plots import det_plot, histogram_plot, roc_plot
from verifier.report import ALL, MEASURES, Condition, Summary

_MOST_CONDITIONS, _MOST_ROWS = 12, 40


def report_page(conditions: Mapping[str, Condition], summary: Summary, name: str, other_name: str = "") -> str:
    """Past _MOST_CONDITIONS, only all the trials together are plotted and broken down."""
    shown = conditions if 2 < len(conditions) <= _MOST_CONDITIONS + 1 else {ALL: conditions[ALL]}
    shown = {title: condition for title, condition in shown.items() if condition.trials.has_both_kinds}
    curves = {title: condition.trials.errors() for title, condition in shown.items()}
    if other_name:
        curves |= {f"{title}, {other_name}": condition.other_trials.errors() for title, condition in shown.items()}
    histograms = {
        title: histogram_plot(dict(zip(("target", "impostor"), finite_sides(condition.trials), strict=True)))
        for title, condition in shown.items()
    }
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"figure": _figure, "image": _image, "worst": _worst}
    return environment.from_string(resources.files("verifier").joinpath("report_page.html").read_text("utf-8")).render(
        name=name,
        other_name=other_name,
        summary=summary,
        measures=MEASURES,
        curves={"DET": det_plot(curves, "DET"), "ROC": roc_plot(curves, "ROC")} if curves else {},
        histograms=histograms,
    )


def _figure(value: float | None, form: str) -> str:
    return "–" if value is None else format(value, form)


def _image(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _worst(errors: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return sorted(errors, key=lambda name: -errors[name]["false_rejects"] - errors[name]["false_accepts"])[:_MOST_ROWS]
