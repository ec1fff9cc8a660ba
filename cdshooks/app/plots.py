"""Where to draw things. Positions are percentages, so a plot fits any width without a script."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from math import floor, inf, log10
from typing import NamedTuple, Self

import numpy as np

from fhir_mapping.chart import HOUR
from fhir_mapping.measurements import Floats

SPANS_HOURS = (4, 8, 12, 24, 48)


class Tick(NamedTuple):
    at: float
    label: str


@dataclass(frozen=True, slots=True)
class Timeline:
    hours: int
    end: float
    zone: tzinfo | None

    @classmethod
    def covering(cls, times: Floats, end: float, zone: tzinfo | None) -> Self:
        """The last 48 hours, or fewer where the record is younger than that."""
        age = (end - times.min()) / HOUR if len(times) else inf
        return cls(next((span for span in SPANS_HOURS if span > age), SPANS_HOURS[-1]), end, zone)

    @property
    def start(self) -> float:
        return self.end - self.hours * HOUR

    def x(self, time: float) -> float:
        return float(self.xs(np.array(time)))

    def xs(self, times: Floats) -> Floats:
        return (100 * (times - self.start) / (self.end - self.start)).clip(0, 100).round(2)

    def clock(self, time: float) -> str:
        return datetime.fromtimestamp(time, self.zone).strftime("%a %H:%M")

    def ticks(self) -> list[Tick]:
        return [
            Tick(100 - 100 * hours / self.hours, f"{hours} h ago" if hours else "now")
            for hours in range(self.hours, -1, -self.hours // 4)
        ]


@dataclass(frozen=True, slots=True)
class Axis:
    lowest: float
    highest: float

    @classmethod
    def around(cls, values: Sequence[float], least_span: float) -> Self:
        """`least_span`, which may be NaN, keeps a trivial change from filling the plot."""
        lowest, highest = float(np.nanmin(values)), float(np.nanmax(values))
        margin = float(np.fmax(0.12 * (highest - lowest), (least_span - highest + lowest) / 2)) or 1
        return cls(lowest - margin, highest + margin)

    def y(self, value: float) -> float:
        return float(self.ys(np.array(value)))

    def ys(self, values: Floats) -> Floats:
        return (100 * (self.highest - values) / (self.highest - self.lowest)).clip(0, 100).round(2)


def line(xs: Floats, ys: Floats) -> str:
    """An SVG path through the points, lifted over those that are NaN."""
    return "".join(f"M{_points(run)}h0" for run in _runs(xs, ys))


def area(xs: Floats, ys: Floats) -> str:
    return "".join(f"M{run[0][0]},100 {_points(run)}V100Z" for run in _runs(xs, ys))


def as_steps(xs: Floats, ys: Floats) -> tuple[Floats, Floats]:
    """Each value holds until the next, as an estimate does until something new is charted."""
    return xs.repeat(2)[1:], ys.repeat(2)[:-1]


def _runs(xs: Floats, ys: Floats) -> list[list[list[float]]]:
    pieces = np.split(np.column_stack([xs, ys]), np.flatnonzero(np.isnan(ys)))
    return [run for piece in pieces if (run := piece[~np.isnan(piece[:, 1])].tolist())]


def _points(run: list[list[float]]) -> str:
    return " ".join(f"{x},{y}" for x, y in run)


def round_up(value: float) -> float:
    """The next number that makes a tidy end for an axis."""
    magnitude = 10.0 ** floor(log10(value))
    return next(n * magnitude for n in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if n * magnitude >= value)
