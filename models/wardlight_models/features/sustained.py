"""How abnormal the patient has been over time.

Each value stands until the next, and is weighted by how long it stood. So charting the same values
more often changes nothing, and with nothing new charted a risk moves only slowly.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fhir_mapping.chart import HOUR
from fhir_mapping.measurements import Flags, Floats, Measurements
from wardlight_models.features.abnormality import Sided
from wardlight_models.features.base import Feature
from wardlight_models.features.hourly import SERIES_STRIDE
from wardlight_models.history import History
from wardlight_models.scores import LOOK_BACK_HOURS

_STANDS_AT_MOST = LOOK_BACK_HOURS * HOUR
# Running sums differ in their last bits with where a chart starts. Rounding hides that, provided
# that it does not fall on the round numbers which means of charted values often are.
_OFF_ROUND = 1.234567e-6


class Sustained(Sided, frozen=True, tag="sustained"):
    """The mean distance outside the normal range, over windows of `hours`.

    A window ends an hour from now, so that a value charted this minute already counts.
    """

    hours: tuple[int, ...] = (6, 24)

    def features(self) -> list[Feature]:
        return [
            Feature(f"{name}_mean_{hours}h", source, 1)
            for hours in self.hours
            for name, source in self._sides()
        ]

    def look_back_hours(self) -> float:
        return max(self.hours) + LOOK_BACK_HOURS

    @cached_property
    def _edges(self) -> Floats:
        return np.array([[(1 - hours) * HOUR] for hours in (0, *self.hours)])

    def compute(self, history: History) -> Floats:
        rows, times = history.chart.measurements, history.times
        newest = history.latest_time[:, self._columns]
        means, saw_too_much = self._means(rows, times, newest)
        # Rare: an older value had not yet been entered, so that time needs sums of its own.
        for at in np.flatnonzero(saw_too_much)[:, None]:
            means[at] = self._means(rows[rows.known <= times[at]], times[at], newest[at])[0]
        return means

    def _means(self, rows: Measurements, times: Floats, newest: Floats) -> tuple[Floats, Flags]:
        """From running sums over every side's rows, laid end to end, up to `newest`."""
        side, taken, first = self._end_to_end(rows)
        if not len(side):
            return np.zeros((len(times), len(first) * len(self.hours))), np.zeros(len(times), bool)
        (limit, sign), time, apart = self._limits, rows.time[taken], side * SERIES_STRIDE
        excess = np.maximum((rows.value[taken] - limit[side]) * sign[side], 0)
        keys, offsets = apart + time, np.arange(len(first))[:, None, None] * SERIES_STRIDE
        stood = np.zeros((2, len(side)))
        stood[0, 1:] = np.minimum(np.abs(time[1:] - time[:-1]), _STANDS_AT_MOST)
        stood[1, 1:] = stood[0, 1:] * excess[:-1]
        span, area = stood.cumsum(axis=1)

        # As (sides, edges, times), so that the times looked up are in order, which is quicker.
        edges, newest = self._edges + times, newest.T[:, None]
        is_charted = newest == newest
        row = keys.searchsorted(np.fmin(edges, newest) + offsets, "right") - 1
        row = np.minimum(np.maximum(row, first[:, None, None]), len(side) - 1)
        since = np.minimum(np.maximum(edges - time.take(row), 0), _STANDS_AT_MOST)
        span, area = span.take(row) + since, area.take(row) + since * excess.take(row)
        means = (area[:, :1] - area[:, 1:]) / np.maximum(span[:, :1] - span[:, 1:], 1) * is_charted
        last_entered = np.maximum.accumulate(apart + rows.known[taken]).take(row[:, :1])
        saw_too_much = ((last_entered > times + offsets) & is_charted).any(axis=(0, 1))
        return (means + _OFF_ROUND).round(3).T.reshape(len(times), -1), saw_too_much

    def _end_to_end(self, rows: Measurements) -> tuple[NDArray[np.intp], ...]:
        """For each laid-out row its side and its place in `rows`; and where each side starts."""
        begin = rows.concept.searchsorted(self._columns)
        count = rows.concept.searchsorted(self._columns, "right") - begin
        side, first = np.arange(len(count)).repeat(count), count.cumsum() - count
        return side, np.arange(len(side)) + (begin - first)[side], first
