"""Measurements as they stood at each of the last hours.

Reading a chart on the hour makes a monitor's stream and a ward's rounds look alike: charting the
same values more often changes nothing, and the cost does not grow with the number of measurements.
"""

from functools import cache

import numpy as np

from fhir_mapping.chart import HOUR
from fhir_mapping.measurements import Floats
from wardlight_models.features.base import concept_indices, once_per_history
from wardlight_models.history import History

# Wider than any span of dates, so that concept and time make one sortable number.
SERIES_STRIDE = 2.0**36
_indices = cache(concept_indices)


@once_per_history
def look_back(
    history: History, concepts: tuple[str, ...], steps: int, step_hours: float = 1.0
) -> tuple[Floats, Floats]:
    """The value in force, and its age in hours, as (times, concepts, steps), newest step first.

    Only what was known at each time counts. Both are NaN before a concept's first value.
    """
    rows, index = history.chart.measurements, _indices(concepts)
    now = history.times[:, None, None]
    moments = now - np.arange(steps) * (step_hours * HOUR)
    if not len(rows):
        nothing = np.full((len(now), len(index), steps), np.nan)
        return nothing, nothing
    asked = np.fmin(moments, history.latest_time[:, index, None])
    keys = rows.concept * SERIES_STRIDE + rows.time
    row = keys.searchsorted(asked + index[:, None] * SERIES_STRIDE, "right") - 1
    first = rows.concept.searchsorted(index)[:, None]
    found = (row >= first) & (history.latest_time[:, index, None] <= now)
    while (unseen := found & (rows.known[row] > now)).any():
        row -= unseen
        found &= row >= first
    hours_old = (moments - rows.time[row]) / HOUR
    return np.where(found, rows.value[row], np.nan), np.where(found, hours_old, np.nan)


def hourly(history: History, concepts: tuple[str, ...], hours: int, carry_hours: float) -> Floats:
    """As `look_back`, hour by hour, with NaN once a value is `carry_hours` old."""
    values, hours_old = look_back(history, concepts, hours)
    return np.where(hours_old < carry_hours, values, np.nan)


def mean_of_known(values: Floats) -> Floats:
    """The mean over the last axis; NaN, without a warning, where nothing is known."""
    known = values == values
    count = known.sum(axis=-1)
    mean: Floats = values.sum(axis=-1, where=known) / np.where(count, count, np.nan)
    return mean
