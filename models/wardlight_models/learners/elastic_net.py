"""Logistic regression with both the lasso's penalty and the ridge's."""

import numpy as np
from numpy.typing import NDArray

from fhir_mapping.measurements import Floats
from wardlight_models.bundle.linear import Linear
from wardlight_models.learners.base import Examples, Learner, Penalty
from wardlight_models.learners.signed_line import bounded_line, fit_signed


class ElasticNet(Learner, frozen=True, tag="elastic_net"):
    """`l1` drops weak features and `l2` shrinks the rest. A missing value stands at the mean."""

    l1: Penalty = 2.0
    l2: Penalty = 30.0
    monotone: bool = True

    def fit(self, examples: Examples, seed: int) -> Linear:
        line = bounded_line(examples.features[~examples.related], len(examples.outcomes))
        directions, intercepts = examples.directions() * self.monotone, []
        for output, rows in enumerate(examples.by_outcome()):
            line.weights[:, output], intercept = fit_elastic(
                line.centred(rows.features), rows, directions, self.l1, self.l2
            )
            intercepts.append(intercept)
        return Linear(line, np.array(intercepts))


def fit_elastic(
    centred: Floats, rows: Examples, directions: NDArray[np.intp], l1: float, l2: float
) -> tuple[Floats, float]:
    """The weights and the intercept for the one outcome of `rows`.

    A free weight is fitted as a positive and a negative part, on which the lasso is smooth.
    """
    rising, falling = np.flatnonzero(directions >= 0), np.flatnonzero(directions <= 0)
    columns, signs = np.append(rising, falling), np.repeat([1, -1], [len(rising), len(falling)])
    parts, intercepts = fit_signed(
        centred[:, columns], rows.labels[:, 0], rows.weight, rows.groups(), signs, l2, l1
    )
    return np.bincount(columns, parts).astype(np.float64), float(intercepts[0])
