"""Vital signs and results, each as a small chart."""

from dataclasses import dataclass
from math import isnan, nan

import numpy as np

from cdshooks.app.plots import Axis, Timeline, line
from fhir_mapping.vocabulary.concepts import CONCEPTS_BY_INDEX, SCALES
from wardlight_models.assessment.facts import RESULT_HOURS, Facts, Finding, ago
from wardlight_models.assessment.routing import fresh_hours

_MOST_DOTS = 30
_MOST_LISTED = 12
_SCALE_2_TARGET = (88.0, 92.0)
_NO_RANGE = (nan, nan)
# An oxygen setting is neither high nor low, and a grade is told in words.
_UNFLAGGED = ("o2_flow", "fio2", *SCALES)


@dataclass(frozen=True, slots=True)
class Tile:
    """`band` is the normal range's top and height. `recent` lists values, the newest first."""

    label: str
    value: str
    unit: str
    flag: str  # high, low or nothing
    when: str
    is_stale: bool
    normal: str
    line: str
    dots: list[tuple[float, float]]
    band: tuple[float, float] | None
    recent: list[tuple[str, str]]


def tiles(facts: Facts, timeline: Timeline, kind: str) -> list[Tile]:
    """One for each concept of this kind that was charted lately."""
    concepts = (concept for concept in CONCEPTS_BY_INDEX if concept.kind == kind)
    latest = (facts.latest(concept.name, RESULT_HOURS) for concept in concepts)
    return [_tile(finding, facts, timeline) for finding in latest if finding]


def _tile(latest: Finding, facts: Facts, timeline: Timeline) -> Tile:
    concept = latest.concept
    rows = facts.chart.measurements.series(concept.name)
    rows = rows[(rows.known <= facts.as_of) & (rows.time >= timeline.start)]
    low, high = _normal_range(latest, facts)
    usual_span = concept.normal_high - concept.normal_low
    axis = Axis.around([*rows.value.tolist(), latest.value, low, high], usual_span)
    xs, ys = timeline.xs(rows.time), axis.ys(rows.value)
    dotted = slice(None) if len(rows) <= _MOST_DOTS else slice(-1, None)
    newest = rows[: -_MOST_LISTED - 1 : -1]
    shown = concept.show(latest.value)
    return Tile(
        label=concept.label,
        value=shown.removesuffix(concept.shown_unit).strip(),
        unit=concept.shown_unit,
        flag="high" if latest.value > high else "low" if latest.value < low else "",
        when=ago(latest.hours_old),
        is_stale=concept.kind == "vital" and latest.hours_old > fresh_hours(facts.setting),
        normal="" if isnan(low) else "\N{EN DASH}".join(dict.fromkeys((f"{low:g}", f"{high:g}"))),
        line=line(xs, ys),
        dots=np.column_stack([xs, ys])[dotted].tolist(),
        band=None if isnan(low) else (axis.y(high), round(axis.y(low) - axis.y(high), 2)),
        recent=[
            (timeline.clock(time), concept.show(value))
            for time, value in zip(newest.time.tolist(), newest.value.tolist(), strict=True)
        ],
    )


def _normal_range(latest: Finding, facts: Facts) -> tuple[float, float]:
    """The table's ranges are an adult's, and would mislead for a child or in pregnancy."""
    concept = latest.concept
    if not facts.is_adult or facts.pregnant or concept.name in _UNFLAGGED:
        return _NO_RANGE
    if concept.name == "spo2" and facts.value("spo2_scale") == 2:
        return _SCALE_2_TARGET
    return concept.normal_low, concept.normal_high
