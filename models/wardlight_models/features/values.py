"""Measurements as they are, with NaN where there are none: latest values and their statistics."""

from collections.abc import Callable, Iterable
from typing import Literal, Self

import msgspec
import numpy as np

from fhir_mapping.measurements import Floats
from wardlight_models.features.base import Feature, FeatureSet, Input, check_concepts
from wardlight_models.features.hourly import hourly, mean_of_known
from wardlight_models.history import History
from wardlight_models.scores import LOOK_BACK_HOURS, NEWS2_VITALS, SPO2_SCALE_HOURS, news2

Statistic = Literal[
    "mean", "median", "min", "max", "sd", "iqr", "mad", "slope", "first", "change", "count"
]


def _quantile(values: Floats, share: float) -> Floats:
    """numpy's `nanquantile` loops over rows in Python; sorting puts NaN last all at once."""
    place = share * np.maximum((values == values).sum(axis=-1, keepdims=True) - 1, 0)
    ordered = np.sort(values, axis=-1)
    below, above = (
        np.take_along_axis(ordered, nearest(place).astype(int), -1)
        for nearest in (np.floor, np.ceil)
    )
    quantile: Floats = (below + (above - below) * (place % 1))[..., 0]
    return quantile


def _centred(values: Floats) -> Floats:
    return values - mean_of_known(values)[..., None]


def _slope(values: Floats) -> Floats:
    hour = _centred(values * 0 - np.arange(values.shape[-1]))
    spread = mean_of_known(hour**2)
    return mean_of_known(hour * _centred(values)) / np.where(spread > 0, spread, np.nan)


def _newest(values: Floats) -> Floats:
    step = (values == values).argmax(axis=-1, keepdims=True)
    return np.take_along_axis(values, step, -1)[..., 0]


STATISTICS: dict[Statistic, Callable[[Floats], Floats]] = {
    "mean": mean_of_known,
    "median": lambda values: _quantile(values, 0.5),
    "min": lambda values: np.fmin.reduce(values, axis=-1),
    "max": lambda values: np.fmax.reduce(values, axis=-1),
    "sd": lambda values: np.sqrt(mean_of_known(_centred(values) ** 2)),
    "iqr": lambda values: _quantile(values, 0.75) - _quantile(values, 0.25),
    "mad": lambda values: _quantile(np.abs(values - _quantile(values, 0.5)[..., None]), 0.5),
    "slope": _slope,
    "first": lambda values: _newest(values[..., ::-1]),
    "change": lambda values: _newest(values) - _newest(values[..., ::-1]),
    "count": lambda values: (values == values).sum(axis=-1, dtype=float),
}


class OfConcepts(FeatureSet, frozen=True):
    concepts: tuple[str, ...]

    def __post_init__(self) -> None:
        check_concepts(self.concepts)


class Latest(OfConcepts, frozen=True, tag="latest"):
    """The latest value. `otherwise` stands in for a missing one, so that a gap says nothing."""

    within_hours: float = LOOK_BACK_HOURS
    direction: Literal[-1, 0, 1] = 0
    otherwise: float | None = None

    def features(self) -> list[Feature]:
        return [Feature(name, Input.measured(name), self.direction) for name in self.concepts]

    def look_back_hours(self) -> float:
        return self.within_hours

    def compute(self, history: History) -> Floats:
        values = history.last(self.concepts, self.within_hours)
        if self.otherwise is None:
            return values
        return np.where(np.isnan(values), self.otherwise, values)


class Statistics(OfConcepts, frozen=True, tag="statistics"):
    """Statistics of hourly values over windows of `hours`.

    A value stands for `carry_hours`; with 1, only the hours that have a measurement count.
    """

    hours: tuple[int, ...] = (24,)
    statistics: tuple[Statistic, ...] = ("mean", "min", "max")
    carry_hours: float = LOOK_BACK_HOURS

    def features(self) -> list[Feature]:
        return [
            Feature(f"{name}_{statistic}_{hours}h", Input.measured(name))
            for hours in self.hours
            for statistic in self.statistics
            for name in self.concepts
        ]

    def look_back_hours(self) -> float:
        return max(self.hours) + self.carry_hours

    def compute(self, history: History) -> Floats:
        values = hourly(history, self.concepts, max(self.hours), self.carry_hours)
        return summarise(values, self.hours, self.statistics)


def summarise(values: Floats, windows: Iterable[int], statistics: Iterable[Statistic]) -> Floats:
    """Columns by window, then statistic, then channel, from (times, channels, hours)."""
    parts = [STATISTICS[name](values[..., :hours]) for hours in windows for name in statistics]
    return np.concatenate(parts, axis=1)


class Bedside(FeatureSet, frozen=True, tag="bedside"):
    """NEWS2, or with `vitals_only` the points of its five vital signs, and the shock index."""

    vitals_only: bool = False

    def features(self) -> list[Feature]:
        return [
            Feature("news2", Input("news2", "NEWS2", NEWS2_VITALS.concepts), 1),
            Feature("shock_index", Input("shock_index", "Shock index", ("heart_rate", "sbp")), 1),
        ]

    def look_back_hours(self) -> float:
        return LOOK_BACK_HOURS if self.vitals_only else SPO2_SCALE_HOURS

    def compute(self, history: History) -> Floats:
        pulse, pressure = history.last(("heart_rate", "sbp"), LOOK_BACK_HOURS).T
        points = NEWS2_VITALS.read(history) if self.vitals_only else news2(history).points
        return np.column_stack([np.nansum(points, axis=1), pulse / np.maximum(pressure, 1)])


def decile_edges(rows: Iterable[Floats]) -> tuple[tuple[float, ...], ...]:
    """For each column, the nine values that cut it into tenths."""
    columns = np.concatenate(list(rows)).T
    edges = np.column_stack([_quantile(columns, tenth / 10) for tenth in range(1, 10)])
    return tuple(map(tuple, np.nan_to_num(edges).tolist()))


class Deciles(OfConcepts, frozen=True, tag="deciles"):
    """For each tenth of the training values, the number of recent hours with a value in it."""

    hours: int = 24
    edges: tuple[tuple[float, ...], ...] = ()

    def features(self) -> list[Feature]:
        return [
            Feature(f"{name}_in_decile_{decile}", Input.measured(name))
            for name in self.concepts
            for decile in range(1, 11)
        ]

    def look_back_hours(self) -> float:
        return self.hours + self._CARRY_HOURS

    _CARRY_HOURS = 1.0

    def fitted(self, histories: Iterable[History]) -> Self:
        latest = (each.last(self.concepts, self.hours) for each in histories)
        return msgspec.structs.replace(self, edges=decile_edges(latest))

    def compute(self, history: History) -> Floats:
        values = hourly(history, self.concepts, self.hours, self._CARRY_HOURS)[..., None]
        decile = (values > np.array(self.edges)[:, None]).sum(axis=-1, keepdims=True)
        counts: Floats = ((decile == np.arange(10)) & (values == values)).sum(axis=2, dtype=float)
        return counts.reshape(len(history.times), -1)
