"""A chart as it could be read at each of some times: one for a hook, thousands for training."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fhir_mapping.chart import HOUR, Chart
from fhir_mapping.measurements import Floats
from fhir_mapping.state import States, states
from fhir_mapping.vocabulary.concepts import CONCEPTS

# Entries of one round of observations are often stamped a few minutes apart.
SAME_ROUND_HOURS = 5 / 60

_MICROSECOND_BITS = 56
_FURTHEST_SECONDS = 2 ** (_MICROSECOND_BITS - 1) // 10**6


def _keys(concepts: NDArray[np.intp], times: Floats) -> NDArray[np.int64]:
    """One number that sorts by concept and then by time, so that one search serves all concepts."""
    bounded = np.minimum(np.maximum(times, -_FURTHEST_SECONDS), _FURTHEST_SECONDS)
    keys: NDArray[np.int64] = (concepts << _MICROSECOND_BITS) + (bounded * 1e6).astype(np.int64)
    return keys


class History:
    """`latest` and `latest_time` have a row per time and a column per `Concept.index`.

    They hold the most recently measured value among those already known, or NaN.
    """

    def __init__(self, chart: Chart, times: ArrayLike) -> None:
        self.chart = chart
        self.times: Floats = np.asarray(times, np.float64).reshape(-1)
        rows = chart.measurements
        charted = np.flatnonzero(np.bincount(rows.concept))[:, None]
        arrivals = _keys(rows.concept, rows.known)
        by_arrival = arrivals.argsort(kind="stable")
        # Rows are in order of measurement, so the highest row yet to arrive is the newest value.
        newest_so_far = np.maximum.accumulate(by_arrival)
        arrived = arrivals[by_arrival].searchsorted(_keys(charted, self.times), "right")
        row = newest_so_far[arrived - 1]
        is_known = (arrived > 0) & (rows.concept[row] == charted)
        latest = np.full((2, len(CONCEPTS), len(self.times)), np.nan)
        latest[:, charted[:, 0]] = np.where(is_known, (rows.value[row], rows.time[row]), np.nan)
        self.latest: Floats = latest[0].T
        self.latest_time: Floats = latest[1].T
        self.hours_old: Floats = (self.times[:, None] - self.latest_time) / HOUR

    @cached_property
    def states(self) -> States:
        return states(self.chart, self.times)

    def last(self, names: Sequence[str], within_hours: ArrayLike) -> Floats:
        """The latest values of some concepts, a column each; NaN where older than allowed."""
        columns = [CONCEPTS[name].index for name in names]
        fresh = self.hours_old[:, columns] <= np.asarray(within_hours)
        return np.where(fresh, self.latest[:, columns], np.nan)

    def last_together(self, names: Sequence[str], within_hours: float) -> Floats:
        """As `last`, but only the newest of several concepts that say the same thing."""
        hours_old = self.hours_old.T.take([CONCEPTS[name].index for name in names], axis=0)
        newest = np.fmin.reduce(hours_old)[:, None]
        return self.last(names, np.minimum(newest + SAME_ROUND_HOURS, within_hours))
