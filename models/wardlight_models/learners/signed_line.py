"""Logistic regression in which each weight keeps to a sign.

With few events, trees are flat wherever patients are rare, which is where they are sickest. A line
keeps rising there, and spreads its weight over inputs that say the same thing.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from fhir_mapping.measurements import Floats
from wardlight_models.bundle.line import Line
from wardlight_models.bundle.manifest import logistic
from wardlight_models.features.base import Matrix

_TAIL = 0.005


def bounded_line(features: Matrix, outputs: int) -> Line:
    """A line with no weights yet, which trusts each feature as far as training values reach."""
    ranges = []
    for column in features.T:
        known = column[~np.isnan(column)]
        # Most rows of a distance from normal are 0, and say nothing of how far it goes.
        telling = known[known != 0]
        low, high = np.quantile(telling, [_TAIL, 1 - _TAIL]) if len(telling) else (0, 0)
        if len(telling) < len(known):
            low, high = min(low, 0), max(high, 0)
        ranges.append((low, high, known.clip(low, high).mean() if len(known) else 0))
    low, high, centre = np.array(ranges, np.float64).T
    return Line(low, high, centre, np.zeros((len(low), outputs)))


def fit_signed(
    centred: Floats,
    labels: Floats,
    weight: Floats,
    group: NDArray[np.intp],
    directions: NDArray[np.intp],
    l2: float,
    l1: float = 0.0,
) -> tuple[Floats, Floats]:
    """The weight of each feature, and an intercept for each group of rows.

    The lasso penalty, `l1`, acts only on weights that have a direction.

    A feature is scaled by its spread among the rows that depart from its usual value, so a rare
    finding is shrunk no harder for being rare, nor trusted more.
    """
    departure = centred - np.median(centred, axis=0)
    spread = np.sqrt((departure**2).sum(axis=0) / np.maximum((departure != 0).sum(axis=0), 1))
    spread[spread == 0] = 1
    scaled, count, total = (centred / spread).astype(np.float32), len(spread), weight.sum()

    def loss(values: Floats) -> tuple[float, Floats]:
        slopes = values[:count]
        margin = scaled @ slopes.astype(np.float32) + values[count:][group]
        error = weight * (logistic(margin) - labels)
        cost = weight @ (np.logaddexp(0, margin) - labels * margin) + l2 / 2 * slopes @ slopes
        gradient = np.append(
            error.astype(np.float32) @ scaled + l2 * slopes, np.bincount(group, error)
        )
        cost += l1 * directions @ slopes
        gradient[:count] += l1 * directions
        return cost / total, gradient / total

    start = np.append(np.zeros(count), base_log_odds(labels, weight, group))
    bounds = [{1: (0, None), -1: (None, 0), 0: (None, None)}[sign] for sign in directions]
    bounds += [(None, None)] * (len(start) - count)
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7).x
    return best[:count] / spread, best[count:]


def base_log_odds(labels: Floats, weight: Floats, group: NDArray[np.intp]) -> Floats:
    events, others = (np.bincount(group, weight * each) + 0.5 for each in (labels, 1 - labels))
    return np.log(events / others)
