"""Bedside scores: NEWS2, MEWS, qSOFA and Bedside PEWS.

A part that was not charted is NaN, never 0, so a total with missing parts is a lower bound.
"""

from dataclasses import dataclass
from math import inf

import numpy as np

from fhir_mapping.measurements import Floats
from fhir_mapping.vocabulary.concepts import Consciousness, OxygenDevice
from wardlight_models.history import History

LOOK_BACK_HOURS = 24.0
# A clinician's choice of the second SpO2 scale holds for the stay, not for one round.
SPO2_SCALE_HOURS = 72.0

OXYGEN_CONCEPTS = ("o2_device", "o2_flow", "fio2")
CONSCIOUSNESS_CONCEPTS = ("acvpu", "gcs_total")


@dataclass(frozen=True, slots=True)
class Score:
    """`points` has a row per time and a column per part."""

    parts: tuple[str, ...]
    points: Floats

    @property
    def total(self) -> Floats:
        """NaN where no part is known."""
        known = ~np.isnan(self.points)
        return np.where(known.any(axis=1), self.points.sum(axis=1, where=known), np.nan)


class Bands:
    """For each concept, the points that hold from each rounded value upward."""

    def __init__(self, **bands: dict[float, int]) -> None:
        self.concepts = tuple(bands)
        width = max(map(len, bands.values()))
        self._edges = np.array([[*b, *[inf] * (width - len(b))] for b in bands.values()])
        self._points = np.array(
            [[np.nan, *b.values(), *[0] * (width - len(b))] for b in bands.values()]
        )
        self._steps = np.array([10 if name == "temperature" else 1 for name in bands])
        self._rows = np.arange(len(bands))

    def points(self, values: Floats) -> Floats:
        # The published bands leave gaps, so values are first rounded half up.
        rounded = np.floor(values * self._steps + 0.5 + 1e-9) / self._steps
        reached = (rounded[..., None] >= self._edges).sum(axis=-1)
        points: Floats = self._points[self._rows, reached]
        return points

    def read(self, history: History) -> Floats:
        return self.points(history.last(self.concepts, LOOK_BACK_HOURS))


# fmt: off
NEWS2_VITALS = Bands(
    resp_rate=  {0: 3, 9: 1, 12: 0, 21: 2, 25: 3},
    spo2=       {0: 3, 92: 2, 94: 1, 96: 0},
    sbp=        {0: 3, 91: 2, 101: 1, 111: 0, 220: 3},
    heart_rate= {0: 3, 41: 1, 51: 0, 91: 1, 111: 2, 131: 3},
    temperature={0: 3, 35.1: 1, 36.1: 0, 38.1: 1, 39.1: 2},
)
_SCALE_2_ON_AIR =    Bands(spo2={0: 3, 84: 2, 86: 1, 88: 0})
_SCALE_2_ON_OXYGEN = Bands(spo2={0: 3, 84: 2, 86: 1, 88: 0, 93: 1, 95: 2, 97: 3})

_MEWS_VITALS = Bands(
    sbp=        {0: 3, 71: 2, 81: 1, 101: 0, 200: 2},
    heart_rate= {0: 2, 41: 1, 51: 0, 101: 1, 111: 2, 130: 3},
    resp_rate=  {0: 2, 9: 0, 15: 1, 21: 2, 30: 3},
    temperature={0: 2, 35: 0, 38.5: 2},
)
_MEWS_AVPU = Bands(acvpu={0: 0, 1: 1, 3: 2, 4: 3})
# The usual reading of a Glasgow total on the ACVPU scale.
_GCS_AS_ACVPU = Bands(gcs_total={3: 4, 4: 3, 9: 2, 14: 1, 15: 0})

_QSOFA_VITALS = Bands(resp_rate={0: 0, 22: 1}, sbp={0: 1, 101: 0})

_PEWS_FROM_MONTHS = {
    0: Bands(
        heart_rate={0: 4, 81: 2, 91: 1, 111: 0, 150: 1, 180: 2, 190: 4},
        sbp=       {0: 4, 46: 2, 51: 1, 61: 0, 80: 1, 100: 2, 130: 4},
        resp_rate= {0: 4, 16: 2, 20: 1, 30: 0, 61: 1, 81: 2, 91: 4},
    ),
    3: Bands(
        heart_rate={0: 4, 71: 2, 81: 1, 101: 0, 150: 1, 170: 2, 180: 4},
        sbp=       {0: 4, 61: 2, 71: 1, 81: 0, 100: 1, 120: 2, 150: 4},
        resp_rate= {0: 4, 16: 2, 20: 1, 25: 0, 51: 1, 71: 2, 81: 4},
    ),
    12: Bands(
        heart_rate={0: 4, 61: 2, 71: 1, 91: 0, 120: 1, 150: 2, 170: 4},
        sbp=       {0: 4, 66: 2, 76: 1, 91: 0, 110: 1, 125: 2, 160: 4},
        resp_rate= {0: 4, 13: 2, 16: 1, 20: 0, 41: 1, 61: 2, 71: 4},
    ),
    48: Bands(
        heart_rate={0: 4, 51: 2, 61: 1, 71: 0, 110: 1, 130: 2, 151: 4},
        sbp=       {0: 4, 71: 2, 81: 1, 91: 0, 120: 1, 140: 2, 170: 4},
        resp_rate= {0: 4, 11: 2, 15: 1, 20: 0, 31: 1, 41: 2, 51: 4},
    ),
    144: Bands(
        heart_rate={0: 4, 41: 2, 50: 1, 61: 0, 100: 1, 120: 2, 140: 4},
        sbp=       {0: 4, 76: 2, 86: 1, 101: 0, 130: 1, 150: 2, 190: 4},
        resp_rate= {0: 4, 10: 2, 11: 1, 12: 0, 17: 1, 23: 2, 30: 4},
    ),
}
_PEWS_ANY_AGE = Bands(
    capillary_refill={0: 0, 3: 4},
    resp_effort=     {0: 0, 1: 1, 2: 2, 3: 4},
    spo2=            {0: 2, 91: 1, 95: 0},
)
# fmt: on
_PEWS_UNTIL_MONTHS = 216

_ROOM_AIR = np.array([OxygenDevice.ROOM_AIR, 0, 21.5])
_MUCH_OXYGEN = np.array([OxygenDevice.HIGH_FLOW, 4, 50])


def oxygen_level(history: History) -> Floats:
    """0 on air, 1 on oxygen, 2 from 4 L/min, 50% or high flow; NaN when not charted."""
    charted = history.last_together(OXYGEN_CONCEPTS, LOOK_BACK_HOURS)
    levels = np.sign(np.maximum(charted - _ROOM_AIR, 0)) + (charted >= _MUCH_OXYGEN)
    level: Floats = np.fmax.reduce(levels, axis=1)
    return level


def consciousness(history: History) -> Floats:
    """A `Consciousness` value from ACVPU or the Glasgow total, whichever is newer."""
    charted = history.last_together(CONSCIOUSNESS_CONCEPTS, LOOK_BACK_HOURS)
    return np.fmax(charted[:, 0], _GCS_AS_ACVPU.points(charted[:, 1:])[:, 0])


def _not_alert(history: History) -> Floats:
    return np.minimum(consciousness(history), Consciousness.CONFUSED)


def news2(history: History) -> Score:
    """Royal College of Physicians, 2017. Scale 2 applies only where a clinician charted it."""
    points = NEWS2_VITALS.read(history)
    on_oxygen = np.minimum(oxygen_level(history), 1)
    on_scale_2 = history.last(["spo2_scale"], SPO2_SCALE_HOURS)[:, 0] == 2
    if on_scale_2.any():
        scale_2 = np.where(
            on_oxygen[:, None] == 1, _SCALE_2_ON_OXYGEN.read(history), _SCALE_2_ON_AIR.read(history)
        )
        points[on_scale_2, NEWS2_VITALS.concepts.index("spo2")] = scale_2[on_scale_2, 0]
    return Score(
        (*NEWS2_VITALS.concepts, "oxygen", "consciousness"),
        np.column_stack([points, 2 * on_oxygen, 3 * _not_alert(history)]),
    )


def mews(history: History) -> Score:
    """Subbe et al., QJM 2001;94:521. Confusion scores as a response to voice."""
    avpu = _MEWS_AVPU.points(consciousness(history)[:, None])
    return Score(
        (*_MEWS_VITALS.concepts, "consciousness"),
        np.column_stack([_MEWS_VITALS.read(history), avpu]),
    )


def qsofa(history: History) -> Score:
    """Singer et al., JAMA 2016;315:801."""
    return Score(
        (*_QSOFA_VITALS.concepts, "consciousness"),
        np.column_stack([_QSOFA_VITALS.read(history), _not_alert(history)]),
    )


def pews(history: History) -> Score:
    """Parshuram et al., Crit Care 2009;13:R135. All NaN from 18 years or at an unknown age."""
    months = history.states.age * 12
    concepts = _PEWS_FROM_MONTHS[0].concepts
    values = history.last(concepts, LOOK_BACK_HOURS)
    by_age = np.full_like(values, np.nan)
    for from_months, bands in _PEWS_FROM_MONTHS.items():
        old_enough = months >= from_months
        by_age[old_enough] = bands.points(values[old_enough])
    points = np.column_stack([by_age, _PEWS_ANY_AGE.read(history), 2 * oxygen_level(history)])
    points[~(months < _PEWS_UNTIL_MONTHS)] = np.nan
    return Score((*concepts, *_PEWS_ANY_AGE.concepts, "oxygen"), points)
