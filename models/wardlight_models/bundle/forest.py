"""A random forest for one outcome. XGBoost runs its trees, whose mean vote is a probability."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fhir_mapping.measurements import Floats
from wardlight_models.bundle import trees
from wardlight_models.features.base import Matrix

_NEVER_CERTAIN = 1e-4


@dataclass(frozen=True)
class Forest:
    runtime: ClassVar[str] = "forest"

    votes: trees.Trees

    def margins(self, matrix: Matrix) -> Floats:
        return _log_odds(self.votes.margins(matrix))

    def contributions(self, matrix: Matrix, output: int) -> Floats:
        """Exact shares of the vote, stretched so that they add up to the change in log-odds."""
        shares = self.votes.contributions(matrix, output)
        vote, rise = self.votes.margins(matrix), shares.sum(axis=1, keepdims=True)
        rise[np.abs(rise) < 1e-9] = 1e-9
        stretch: Floats = (_log_odds(vote) - _log_odds(vote - rise)) / rise
        return shares * stretch

    def files(self) -> dict[str, bytes]:
        return self.votes.files()


def _log_odds(vote: Floats) -> Floats:
    vote = vote.clip(0, 1)
    return np.log((vote + _NEVER_CERTAIN) / (1 - vote + _NEVER_CERTAIN))


def load(files: Mapping[str, bytes]) -> Forest:
    return Forest(trees.load(files))
