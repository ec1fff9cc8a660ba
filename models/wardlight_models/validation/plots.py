"""The report's figures, drawn from its findings alone, as SVG for an `img` element."""

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wardlight_models.validation.findings import Attribute, Cut, Findings, Influence, Performance

_INK, _MUTED, _RULE, _BRAND = "#16212c", "#55616f", "#e3e8ed", "#0d5a63"
_COLOURS = (_BRAND, "#d98215", "#7a5aa6", "#3d86c6", "#b3231b", "#6b8e23", "#8c8c8c")
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "wardlight",
    "text.parse_math": False,
    "font.sans-serif": ["Inter", "Segoe UI", "Roboto", "Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 9,
    "text.color": _INK,
    "axes.labelcolor": _MUTED,
    "axes.edgecolor": "#b6c0ca",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={list(_COLOURS)})".replace("#", ""),
    "grid.color": _RULE,
    "xtick.color": _MUTED,
    "ytick.color": _MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.8,
}
_SQUARE, _WIDE, _STRIP = (4.7, 3.5), (9.6, 3.2), (9.6, 2.3)
_MOST_INPUTS = 14
_CURVES = {"Sensitivity": "sensitivity", "Specificity": "specificity", "PPV": "ppv"}
_GROUP_CURVES = {"Flagged": "flag_rate", **_CURVES, "NPV": "npv"}


def draw(findings: Findings) -> dict[str, str]:
    """Each figure that the findings allow, by name, as a data URL."""
    drawn: dict[str, str] = {}
    with style.context(["default", _STYLE]):
        if found := findings.performance:
            for plot in _PLOTS:
                with _figure(drawn, plot.__name__.lstrip("_"), _SQUARE) as figure:
                    plot(figure.subplots(), found)
            if len(found.periods) > 2:
                with _figure(drawn, "periods", _STRIP) as figure:
                    _periods(figure.subplots(), found)
            for attribute in (each for each in found.attributes if len(each.groups) > 1):
                with _figure(drawn, attribute.name, _STRIP) as figure:
                    _groups(figure, attribute, _reach(found))
        if findings.influences:
            with _figure(drawn, "influences", _WIDE) as figure:
                _influences(figure, findings.influences[:_MOST_INPUTS])
    return drawn


@contextmanager
def _figure(drawn: dict[str, str], name: str, size: tuple[float, float]) -> Iterator[Figure]:
    yield (figure := Figure(size, layout="constrained"))
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    drawn[name] = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _of(curve: Sequence[Cut], field: str) -> np.typing.NDArray[np.float64]:
    return np.array([getattr(cut, field) for cut in curve], float)


def _label(axes: Axes, x: str, y: str, *, percent: str = "xy") -> None:
    axes.set(xlabel=x, ylabel=y)
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        if name in percent:
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    if axes.get_legend_handles_labels()[0]:
        axes.legend()


def _guide(axes: Axes, x: Sequence[float], y: Sequence[float]) -> None:
    axes.plot(x, y, color="#9aa6b2", linewidth=1, linestyle=(0, (4, 3)), zorder=1)


def _mark(axes: Axes, found: Performance, x: Callable[..., float], y: Callable[..., float]) -> None:
    for alarm in (each for each in found.alarms if each.is_in_use):
        point = (x(alarm), y(alarm))
        axes.plot(*point, "o", color=_BRAND, markeredgecolor="white", markersize=7, clip_on=False)
        axes.annotate(alarm.name.lower(), point, (7, -9), textcoords="offset points", fontsize=8)


def _thresholds(axes: Axes, found: Performance) -> None:
    for alarm in (each for each in found.alarms if each.is_in_use):
        axes.axvline(alarm.threshold, color=_MUTED, linewidth=0.8, linestyle=":")


def _reach(found: Performance) -> float:
    """The highest threshold worth drawing."""
    return found.scores[0].curve[-1].threshold


def _roc(axes: Axes, found: Performance) -> None:
    _guide(axes, (0, 1), (0, 1))
    for score in found.scores:
        x, y = 1 - _of(score.curve, "specificity"), _of(score.curve, "sensitivity")
        axes.plot([*x, 0], [*y, 0], label=f"{score.name}  {score.auroc.value:.2f}")
    lows, highs = zip(*((each.low, each.high) for each in found.sensitivity_band), strict=True)
    false_alarms = 1 - _of(found.scores[0].curve, "specificity")
    axes.fill_between(false_alarms, lows, highs, color=_BRAND, alpha=0.15, linewidth=0)
    _mark(axes, found, lambda a: 1 - a.specificity.value, lambda a: a.sensitivity.value)
    axes.set(xlim=(0, 1), ylim=(0, 1.01))
    _label(axes, "False alarms (1 - specificity)", "Sensitivity")


def _precision(axes: Axes, found: Performance) -> None:
    _guide(axes, (0, 1), [found.figures.base_rate] * 2)
    for score in found.scores:
        x, y = _of(score.curve, "sensitivity"), _of(score.curve, "ppv")
        axes.plot(x, y, label=f"{score.name}  {score.auprc.value:.3f}")
    _mark(axes, found, lambda a: a.sensitivity.value, lambda a: a.ppv.value)
    axes.set(xlim=(0, 1), ylim=(0, None))
    _label(axes, "Sensitivity", "Flags that were right (PPV)")


def _calibration(axes: Axes, found: Performance) -> None:
    predicted = [each.predicted for each in found.calibration]
    observed, low, high = np.array(
        [(b.observed.value, b.observed.low, b.observed.high) for b in found.calibration]
    ).T
    top = 1.08 * np.nanmax([*predicted, *high])
    _guide(axes, (0, top), (0, top))
    axes.vlines(predicted, low, high, color=_BRAND, alpha=0.45, linewidth=1.4)
    axes.plot(predicted, observed, "o-", markersize=5, markeredgecolor="white", linewidth=1.2)
    for x, y, text in ((0.03, 0.94, "risk understated"), (0.70, 0.04, "risk overstated")):
        axes.text(x, y, text, transform=axes.transAxes, color=_MUTED, fontsize=8)
    axes.set(xlim=(0, top), ylim=(0, top))
    _label(axes, "Predicted risk", "Outcome observed")


def _histogram(axes: Axes, found: Performance) -> None:
    shares = found.histogram
    for name, values, colour in (
        ("No outcome", shares.without, _BRAND),
        ("Outcome followed", shares.with_outcome, _COLOURS[1]),
    ):
        axes.stairs(values, shares.edges, fill=True, alpha=0.5, color=colour, label=name)
    _thresholds(axes, found)
    axes.set_xlim(0, shares.edges[-1])
    _label(axes, "Predicted risk (the last bar holds all above)", "Share of predictions")


def _workload(axes: Axes, found: Performance) -> None:
    for score in found.scores:
        x, y = _of(score.curve, "flag_rate"), _of(score.curve, "sensitivity")
        axes.plot([*x, 0], [*y, 0], label=score.name)
    _mark(axes, found, lambda a: a.flag_rate.value, lambda a: a.sensitivity.value)
    axes.set(xlim=(0, 0.5), ylim=(0, 1.01))
    _label(axes, "Predictions flagged", "Sensitivity")


def _by_threshold(axes: Axes, found: Performance) -> None:
    curve = found.scores[0].curve
    for name, field in _CURVES.items():
        axes.plot(_of(curve, "threshold"), _of(curve, field), label=name)
    _thresholds(axes, found)
    axes.set(xlim=(0, _reach(found)), ylim=(0, 1.01))
    _label(axes, "Threshold", "")


def _benefit(axes: Axes, found: Performance) -> None:
    curve, rate = found.scores[0].curve, found.figures.base_rate
    thresholds = _of(curve, "threshold")
    odds = thresholds / (1 - thresholds)
    axes.plot(thresholds, 1000 * _of(curve, "net_benefit"), label="Model")
    for alarm in [each for each in found.alarms if not each.is_model][:1]:
        caught, bothered = rate * alarm.sensitivity.value, 1 - alarm.specificity.value
        axes.plot(thresholds, 1000 * (caught - (1 - rate) * bothered * odds), label=alarm.name)
    axes.plot(thresholds, 1000 * (rate - (1 - rate) * odds), color="#9aa6b2", label="Flag everyone")
    axes.axhline(0, color=_INK, linewidth=1, label="Flag nobody")
    axes.set(xlim=(0, min(_reach(found), 8 * rate)), ylim=(-200 * rate, 1050 * rate))
    _label(axes, "Risk at which you would act", "Net true flags per 1,000", percent="x")


def _lead(axes: Axes, found: Performance) -> None:
    alarms = [a for a in found.alarms if a.lead_hours and (a.is_in_use or not a.is_model)]
    for row, alarm in enumerate(alarms):
        least, lower, median, upper, most = alarm.lead_hours
        colour = _COLOURS[not alarm.is_model]
        axes.hlines(row, least, most, color=colour, linewidth=1.2)
        axes.barh(row, upper - lower, 0.36, lower, color=colour)
        axes.plot(median, row, "o", color="white", markeredgecolor=colour, markersize=6)
    axes.set_yticks(range(len(alarms)), [f"{a.name}\n{a.caught:.0%} caught" for a in alarms])
    axes.set(xlim=(0, None), ylim=(max(len(alarms), 1) - 0.4, -0.6))
    axes.grid(False, axis="y")
    _label(axes, "Hours from alert to event", "", percent="")


_PLOTS = (_roc, _precision, _calibration, _histogram, _workload, _by_threshold, _benefit, _lead)


def _periods(axes: Axes, found: Performance) -> None:
    starts = date2num([each.start for each in found.periods])  # type: ignore[no-untyped-call]
    for name, field in (
        ("Outcome", "outcome_rate"),
        ("Mean risk", "mean_risk"),
        ("Flagged", "flag_rate"),
    ):
        axes.plot(starts, [getattr(each, field) for each in found.periods], "o-", ms=3, label=name)
    axes.xaxis.set_major_locator(locator := AutoDateLocator())  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.set_ylim(0, None)
    _label(axes, "", "Share of predictions", percent="y")


def _groups(figure: Figure, attribute: Attribute, reach: float) -> None:
    panels = figure.subplots(1, len(_GROUP_CURVES))
    for axes, (title, field) in zip(panels, _GROUP_CURVES.items(), strict=True):
        for group in attribute.groups:
            axes.plot(_of(group.curve, "threshold"), _of(group.curve, field), linewidth=1.3)
        axes.set_title(title, fontsize=9, loc="left")
        axes.set_xlim(0, reach)
        _label(axes, "Threshold", "")
        axes.locator_params(axis="x", nbins=3)
    names = [group.name[:30] for group in attribute.groups]
    figure.legend(panels[0].lines, names, loc="outside upper right", ncols=min(len(names), 5))


def _influences(figure: Figure, influences: Sequence[Influence]) -> None:
    sizes, spans = figure.subplots(1, 2, sharey=True)
    rows = range(len(influences))
    sizes.barh(rows, [each.size for each in influences], 0.62)
    spans.barh(rows, [each.high for each in influences], 0.62, color=_COLOURS[1], label="Raises")
    spans.barh(rows, [each.low for each in influences], 0.62, color=_COLOURS[3], label="Lowers")
    sizes.set_yticks(rows, [each.label[:1].upper() + each.label[1:] for each in influences])
    sizes.invert_yaxis()
    for axes, title in ((sizes, "Mean size of effect"), (spans, "Effect on one patient in 100")):
        axes.grid(False, axis="y")
        _label(axes, f"{title} (log-odds)", "", percent="")
