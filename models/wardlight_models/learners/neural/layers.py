"""What all the networks share. Each takes feature rows as they are, gaps included."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wardlight_models.features.base import FeatureSet, Matrix
from wardlight_models.learners.base import Examples
from wardlight_models.learners.signed_line import bounded_line

Columns = NDArray[np.intp]


def columns_of(examples: Examples, wanted: Callable[[FeatureSet], bool]) -> Columns:
    sets = examples.feature_sets
    return np.flatnonzero(np.repeat([wanted(s) for s in sets], [len(s.features()) for s in sets]))


class Scaled(nn.Module):
    """Picks columns, fills gaps with the mean, and brings the training range to a width of 4.

    Columns in one row of a two-dimensional `columns` share their scale.
    """

    def __init__(self, features: Matrix, columns: Columns) -> None:
        super().__init__()
        like = columns if columns.ndim == 1 else columns[:, :1]
        ranges = bounded_line(features[:, like.ravel()], 0)[:3] if like.size else [like] * 3
        self.columns = torch.as_tensor(columns)
        self.low, self.high, self.centre = (
            torch.as_tensor(each.reshape(like.shape), dtype=torch.float32) for each in ranges
        )
        self.scale = torch.where(self.high > self.low, 4 / (self.high - self.low), 0)

    def forward(self, rows: Tensor) -> Tensor:
        values = rows[:, self.columns]
        filled = torch.where(values.isnan(), self.centre, values)
        return (filled.maximum(self.low).minimum(self.high) - self.centre) * self.scale


class Net(nn.Module):
    """`forward` gives log-odds as (rows, outcomes)."""

    def supervised(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """All the log-odds that the loss judges, as (rows, steps, outcomes), and steps' weights."""
        return self(rows)[:, None], torch.ones(1)


def output_layer(width: int, examples: Examples) -> nn.Linear:
    """It starts at the base rates, so that no step is spent on learning that events are rare."""
    layer = nn.Linear(width, len(examples.outcomes))
    layer.bias.data = torch.as_tensor(examples.base_log_odds()[0], dtype=torch.float32)
    return layer
