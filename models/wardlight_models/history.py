"""A chart as it could be read at each of some times: one for a hook, thousands for training."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fhir_mapping.chart import HOUR, Chart
from fhir_mapping.measurements import Floats
from fhir_mapping.state import States, states
from fhir_mapping.vocabulary.concepts import CONCEPTS

# Entries of one round of observations are often stamped a few minutes apart.
SAME_ROUND_HOURS = 5 / 60

_ALL_CONCEPTS = np.arange(len(CONCEPTS))


class History:
    """`latest` and `latest_time` have a row per time and a column per `Concept.index`.

    They hold the most recently measured value among those already known, or NaN.
    """

    def __init__(self, chart: Chart, times: ArrayLike) -> None:
        self.chart = chart
        self.times: Floats = np.asarray(times, np.float64).reshape(-1)
        rows = chart.measurements
        # Complex numbers sort by real and then imaginary part: here, by concept and then time.
        arrivals = rows.concept + 1j * rows.known
        by_arrival = arrivals.argsort(kind="stable")
        newest_so_far = np.append(-1, np.maximum.accumulate(by_arrival))
        asked = _ALL_CONCEPTS + 1j * self.times[:, None]
        row = newest_so_far[arrivals[by_arrival].searchsorted(asked, "right")]
        row[np.append(rows.concept, -1)[row] != _ALL_CONCEPTS] = -1
        self.latest: Floats = np.append(rows.value, np.nan)[row]
        self.latest_time: Floats = np.append(rows.time, np.nan)[row]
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
        hours_old = self.hours_old[:, [CONCEPTS[name].index for name in names]]
        newest = np.fmin.reduce(hours_old, axis=1, keepdims=True)
        return self.last(names, np.minimum(newest + SAME_ROUND_HOURS, within_hours))
