"""A Chart's time in hospital, whichever way its encounters are cut up."""

from itertools import pairwise
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from fhir_mapping.chart import HOUR, Chart, Setting
from fhir_mapping.state import states

# Encounters this close together are one stay, as when an admission follows an emergency visit.
SAME_STAY = 6 * HOUR
_IN_HOSPITAL = (Setting.EMERGENCY, Setting.WARD, Setting.ICU)


class Stay(NamedTuple):
    """A stay that `is_open` had not ended when the record was taken; `end` is its last entry."""

    start: float
    end: float
    is_open: bool


class Leg(NamedTuple):
    setting: Setting
    start: float
    end: float


def stays(chart: Chart) -> list[Stay]:
    """Without any encounter, the measurements themselves make one stay."""
    measured = chart.measurements.time
    first, last = float(measured.min(initial=inf)), float(measured.max(initial=-inf))
    spans = [(e.start, e.end) for e in chart.encounters if e.setting is not Setting.OUTPATIENT]
    merged: list[Stay] = []
    for start, end in sorted(spans if chart.encounters else [(first, last)]):
        start = start if isfinite(start) else first
        stay = Stay(start, end if end < inf else max(start, last), end == inf)
        if merged and stay.start <= merged[-1].end + SAME_STAY:
            merged[-1] = max(merged[-1], stay, key=lambda s: s.end)._replace(start=merged[-1].start)
        elif isfinite(start):
            merged.append(stay)
    return merged


def legs(chart: Chart) -> list[Leg]:
    """The emergency department, wards and ICUs that the patient passed through, in order."""
    periods = [(e.start, e.end) for e in chart.encounters]
    periods += [(place.start, place.end) for e in chart.encounters for place in e.placements]
    edges = sorted({edge for period in periods for edge in period if isfinite(edge)})
    pieces = list(pairwise([*edges, inf]))
    inside = np.array([min((start + end) / 2, start + 1) for start, end in pieces])
    path: list[Leg] = []
    for (start, end), setting in zip(pieces, states(chart, inside).setting, strict=True):
        if setting not in _IN_HOSPITAL:
            continue
        if path and path[-1].setting is setting and start <= path[-1].end + SAME_STAY:
            path[-1] = path[-1]._replace(end=end)
        else:
            path.append(Leg(setting, start, end))
    return path
