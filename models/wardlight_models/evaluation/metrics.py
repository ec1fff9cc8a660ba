"""Discrimination and calibration, with intervals from resampling whole patients."""

from collections.abc import Callable, Iterator

import msgspec
import numpy as np
import pandas as pd

from fhir_mapping.measurements import Floats
from wardlight_models.bundle.manifest import logistic
from wardlight_models.cohorts.splits import Names

RESAMPLES = 200

# A figure as a function of each row's weight, so that resampling sorts nothing again.
Metric = Callable[[Floats], float]


class Estimate(msgspec.Struct, frozen=True):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, digits: str) -> str:
        return f"{self.value:{digits}} ({self.low:{digits}} to {self.high:{digits}})"


def _tallies(score: Floats, labels: Floats) -> Callable[[Floats], tuple[Floats, Floats]]:
    """The weight of events and of other rows at each distinct score, highest first."""
    values, rank = np.unique(-score, return_inverse=True)
    cell = 2 * rank + labels.astype(np.intp)

    def tally(weight: Floats) -> tuple[Floats, Floats]:
        counts = np.bincount(cell, weight, 2 * len(values)).astype(np.float64, copy=False)
        return counts[1::2], counts[::2]

    return tally


def auroc(score: Floats, labels: Floats) -> Metric:
    tally = _tallies(score, labels)

    def metric(weight: Floats) -> float:
        events, others = tally(weight)
        return float((events.cumsum() - events / 2) @ others / (events.sum() * others.sum()))

    return metric


def auprc(score: Floats, labels: Floats) -> Metric:
    """Average precision."""
    tally = _tallies(score, labels)

    def metric(weight: Floats) -> float:
        events, others = tally(weight)
        caught = events.cumsum()
        return float(events @ (caught / np.maximum(caught + others.cumsum(), 1e-12)) / caught[-1])

    return metric


def brier(risk: Floats, labels: Floats) -> Metric:
    return lambda weight: float(np.average((risk - labels) ** 2, weights=weight))


def observed_to_expected(risk: Floats, labels: Floats) -> Metric:
    return lambda weight: float(weight @ labels / (weight @ risk))


def calibration_slope(risk: Floats, labels: Floats) -> Metric:
    """The slope of a logistic fit of the labels to the log-odds: under 1 is overconfident."""
    risk = risk.clip(1e-6, 1 - 1e-6)
    # Rows that agree to two decimals of log-odds are fitted together, which resampling needs.
    values, rank = np.unique(np.log(risk / (1 - risk)).round(2), return_inverse=True)
    terms = np.column_stack([np.ones(len(values)), values - values[rank].mean()])

    def metric(weight: Floats) -> float:
        events, total = np.bincount(rank, weight * labels), np.bincount(rank, weight)
        line = np.array([np.log(events.sum() / (total - events).sum()), 0.0])
        for _ in range(50):
            fitted = logistic(terms @ line)
            curvature = terms.T * (total * fitted * (1 - fitted)) @ terms + 1e-9 * np.eye(2)
            step = np.linalg.solve(curvature, terms.T @ (events - total * fitted))
            line += step / max(1, np.abs(step).max())
            if np.abs(step).max() < 1e-6:
                break
        return float(line[1])

    return metric


def resampled(person: Names, labels: Floats, resamples: int = RESAMPLES) -> Iterator[Floats]:
    """Row weights for each bootstrap sample of patients that holds both kinds of row."""
    codes, people = pd.factorize(person)
    random = np.random.default_rng(0)
    for _ in range(resamples):
        drawn = np.bincount(random.integers(len(people), size=len(people)), minlength=len(people))
        weight = drawn.astype(np.float64)[codes]
        if 0 < weight @ labels < weight.sum():
            yield weight


def estimates(metrics: dict[str, Metric], person: Names, labels: Floats) -> dict[str, Estimate]:
    """Every metric on the same resamples. `labels` must hold both a 0 and a 1."""
    samples = [[m(weight) for m in metrics.values()] for weight in resampled(person, labels)]
    lows, highs = np.quantile(samples, [0.025, 0.975], axis=0)
    return {
        name: Estimate(*(round(float(x), 5) for x in (metric(np.ones(len(labels))), low, high)))
        for (name, metric), low, high in zip(metrics.items(), lows, highs, strict=True)
    }
