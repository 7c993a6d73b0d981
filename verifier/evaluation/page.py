"""A report as one HTML page with its plots, which needs no other file, no script and no network."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from verifier.evaluation.report import ALL, MEASURES, Condition, Summary
from verifier.metrics import ErrorCurve, Floats, finite_sides

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_DET_PERCENTS = (0.02, 0.1, 0.5, 2, 5, 10, 20, 40)
_DET_POINTS = 600
_BINS = 50

_MOST_CONDITIONS, _MOST_ROWS = 12, 40


def det_plot(curves: Mapping[str, ErrorCurve], title: str = "") -> str:
    """False rejects against false accepts, on normal deviate scales."""

    def draw(axes: "Axes") -> None:
        ticks, labels = _deviates(np.array(_DET_PERCENTS) / 100), [f"{percent:g}" for percent in _DET_PERCENTS]
        limits = (ticks[0] - 0.2, 0.0)
        axes.axline((0, 0), slope=1, color="#bbbbbb", linewidth=0.8)
        _draw_lines(axes, {name: tuple(map(_deviates, _thinned(each))) for name, each in curves.items()})
        axes.set_xticks(ticks, labels)
        axes.set_yticks(ticks, labels)
        axes.set(xlim=limits, ylim=limits)

    return _svg(draw, title, "false accepts (%)", "false rejects (%)")


def roc_plot(curves: Mapping[str, ErrorCurve], title: str = "") -> str:
    def draw(axes: "Axes") -> None:
        rates = {name: _thinned(errors) for name, errors in curves.items()}
        _draw_lines(axes, {name: (100 * accepts, 100 - 100 * rejects) for name, (accepts, rejects) in rates.items()})
        reach = 100 * min(1, max(0.02, 5 * max(errors.equal_error_rate for errors in curves.values())))
        axes.set(xlim=(-reach / 50, reach), ylim=(100 - reach, 100 + reach / 50))

    return _svg(draw, title, "false accepts (%)", "true accepts (%)")


def histogram_plot(scores: Mapping[str, Floats], title: str = "") -> str:
    def draw(axes: "Axes") -> None:
        edges = np.histogram_bin_edges(np.concatenate(list(scores.values())).clip(-1e9, 1e9).round(6), _BINS)
        shares = {name: 100 * np.histogram(own, edges)[0] / max(len(own), 1) for name, own in scores.items()}
        _draw_lines(axes, {name: (edges.repeat(2)[1:-1], share.repeat(2)) for name, share in shares.items()})

    return _svg(draw, title, "score", "trials of each kind (%)")


def line_plot(lines: Mapping[str, Sequence[float]], ticks: Sequence[object], x: str, y: str, title: str = "") -> str:
    """Each line has one value at each of `ticks`, which are evenly spaced."""

    def draw(axes: "Axes") -> None:
        _draw_lines(axes, {name: (range(len(ticks)), values) for name, values in lines.items()}, marker="o")
        axes.set_xticks(range(len(ticks)), [str(tick) for tick in ticks])
        axes.set_ylim(bottom=0)

    return _svg(draw, title, x, y)


def _deviates(rates: Floats) -> Floats:
    return np.asarray(special.ndtri(np.clip(rates, 1e-7, 1 - 1e-7)))


def _thinned(errors: ErrorCurve) -> tuple[Floats, Floats]:
    """The false accepts and rejects, less the points too near the one before to be seen."""
    travelled = _deviates(errors.false_rejects) - _deviates(errors.false_accepts)
    steps = np.floor(travelled * _DET_POINTS / np.ptp(travelled))
    kept = np.append(True, np.diff(steps) > 0) | np.append(np.diff(steps) > 0, True)
    return errors.false_accepts[kept], errors.false_rejects[kept]


def _draw_lines(axes: "Axes", lines: Mapping[str, Sequence[ArrayLike]], marker: str = "") -> None:
    handles = [
        axes.plot(*line, color=_COLOURS[i % len(_COLOURS)], ls=_DASHES[i % len(_DASHES)], marker=marker, ms=3)[0]
        for i, line in enumerate(lines.values())
    ]
    axes.legend(handles, list(lines), fontsize="small")


def _svg(draw: Callable[["Axes"], None], title: str, x: str, y: str) -> str:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dopline", "text.parse_math": False}):
        figure = Figure((4.8, 4.4), layout="constrained")
        axes = figure.subplots()
        draw(axes)
        axes.set(title=title, xlabel=x, ylabel=y)
        axes.grid(color="#e6e6e6")
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    return text.getvalue()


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
    return environment.from_string(resources.files(__package__).joinpath("report_page.html").read_text("utf-8")).render(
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
