"""A report as one HTML page with its plots, which needs no other file, no script and no network."""

import base64
import io
from collections.abc import Mapping, Sequence
from importlib import resources
from itertools import cycle
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import special

from verifier.evaluation.report import ALL, MEASURES, Condition, Summary
from verifier.metrics import ErrorCurve, Floats, ScoreSet, finite_sides

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_DET_PERCENTS = (0.02, 0.1, 0.5, 2, 5, 10, 20, 40)
_DET_POINTS = 600
_BINS = 50
_MOST_CONDITIONS, _MOST_ROWS = 12, 40


def report_page(conditions: Mapping[str, Condition], summary: Summary, name: str, other_name: str = "") -> str:
    """Past _MOST_CONDITIONS, only all the trials together are plotted and broken down."""
    shown = conditions if 2 < len(conditions) <= _MOST_CONDITIONS + 1 else {ALL: conditions[ALL]}
    shown = {title: condition for title, condition in shown.items() if condition.trials.has_both_kinds}
    curves = {title: condition.trials.errors() for title, condition in shown.items()}
    if other_name:
        curves |= {f"{title}, {other_name}": condition.other_trials.errors() for title, condition in shown.items()}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"figure": _figure, "image": _image, "worst": _worst}
    return environment.from_string(resources.files(__package__).joinpath("report_page.html").read_text("utf-8")).render(
        name=name,
        other_name=other_name,
        summary=summary,
        measures=MEASURES,
        curves={"DET": det_plot(curves, "DET"), "ROC": _roc_plot(curves)} if curves else {},
        histograms={title: _histogram(condition.trials) for title, condition in shown.items()},
    )


def det_plot(curves: Mapping[str, ErrorCurve], title: str) -> str:
    """False rejects against false accepts, on normal deviate scales."""
    lines = {name: tuple(map(_deviates, _thinned(curve))) for name, curve in curves.items()}
    ticks = _deviates(np.array(_DET_PERCENTS) / 100)
    scale = {"ticks": ticks, "ticklabels": [f"{percent:g}" for percent in _DET_PERCENTS], "lim": (ticks[0] - 0.2, 0)}
    scales: dict[str, Any] = {axis + name: value for axis in "xy" for name, value in scale.items()}
    return _svg(lines, diagonal=True, title=title, xlabel="false accepts (%)", ylabel="false rejects (%)", **scales)


def line_plot(lines: Mapping[str, Sequence[float]], ticks: Sequence[int], x: str, y: str, title: str) -> str:
    """Each line has one value at each of `ticks`."""
    points = {name: (ticks, values) for name, values in lines.items()}
    return _svg(points, marker="o", title=title, xlabel=x, ylabel=y, xticks=ticks, ylim=(0, None))


def _roc_plot(curves: Mapping[str, ErrorCurve]) -> str:
    rates = {name: _thinned(curve) for name, curve in curves.items()}
    lines = {name: (100 * accepts, 100 - 100 * rejects) for name, (accepts, rejects) in rates.items()}
    reach = 100 * min(1, max(0.02, 5 * max(curve.equal_error_rate for curve in curves.values())))
    limits: dict[str, Any] = {"xlim": (-reach / 50, reach), "ylim": (100 - reach, 100 + reach / 50)}
    return _svg(lines, title="ROC", xlabel="false accepts (%)", ylabel="true accepts (%)", **limits)


def _histogram(trials: ScoreSet) -> str:
    sides = dict(zip(("target", "impostor"), finite_sides(trials), strict=True))
    edges = np.histogram_bin_edges(np.concatenate(list(sides.values())).clip(-1e9, 1e9).round(6), _BINS)
    shares = {name: 100 * np.histogram(own, edges)[0] / max(len(own), 1) for name, own in sides.items()}
    steps = {name: (edges.repeat(2)[1:-1], share.repeat(2)) for name, share in shares.items()}
    return _svg(steps, xlabel="score", ylabel="trials of each kind (%)")


def _deviates(rates: Floats) -> Floats:
    return np.asarray(special.ndtri(np.clip(rates, 1e-7, 1 - 1e-7)))


def _thinned(errors: ErrorCurve) -> tuple[Floats, Floats]:
    """The false accepts and rejects, less the points too near the one before to be seen."""
    travelled = _deviates(errors.false_rejects) - _deviates(errors.false_accepts)
    steps = np.floor(travelled * _DET_POINTS / np.ptp(travelled))
    kept = np.append(True, np.diff(steps) > 0) | np.append(np.diff(steps) > 0, True)
    return errors.false_accepts[kept], errors.false_rejects[kept]


def _svg(lines: Mapping[str, Sequence[ArrayLike]], marker: str = "", diagonal: bool = False, **properties: Any) -> str:
    """`lines` hold x and y, and `properties` are those of Matplotlib's axes."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dopline", "text.parse_math": False}):
        figure = Figure((4.8, 4.4), layout="constrained")
        axes = figure.subplots()
        if diagonal:
            axes.axline((0, 0), slope=1, color="#bbbbbb", linewidth=0.8)
        styled = zip(lines.values(), cycle(_COLOURS), cycle(_DASHES))
        handles = [axes.plot(*line, color=colour, ls=dash, marker=marker, ms=3)[0] for line, colour, dash in styled]
        axes.legend(handles, list(lines), fontsize="small")
        axes.set(**properties)
        axes.grid(color="#e6e6e6")
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    return text.getvalue()


def _figure(value: float | None, form: str) -> str:
    return "–" if value is None else format(value, form)


def _image(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _worst(errors: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return sorted(errors, key=lambda name: -errors[name]["false_rejects"] - errors[name]["false_accepts"])[:_MOST_ROWS]
