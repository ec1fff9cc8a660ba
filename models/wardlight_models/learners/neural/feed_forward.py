"""A multilayer perceptron."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from wardlight_models.learners.base import Examples
from wardlight_models.learners.networks import FeedForward
from wardlight_models.learners.neural.layers import Net, Scaled, output_layer


class FeedForwardNet(Net):
    def __init__(self, settings: FeedForward, examples: Examples) -> None:
        super().__init__()
        gaps = np.isnan(examples.features)
        self.scaled = Scaled(examples.features, np.arange(gaps.shape[1]))
        # A flag that never changed in training would have kept its random weights.
        varies = gaps.any(axis=0) & ~gaps.all(axis=0) & settings.missing_flags
        self.flagged = torch.as_tensor(np.flatnonzero(varies))
        widths = [gaps.shape[1] + len(self.flagged), *[settings.units] * settings.layers]
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise(widths):
            self.layers.extend(
                [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(settings.dropout)]
            )
        self.layers.append(output_layer(settings.units, examples))

    def forward(self, rows: Tensor) -> Tensor:
        flags = rows[:, self.flagged].isnan().float()
        margins: Tensor = self.layers(torch.cat([self.scaled(rows), flags], dim=1))
        return margins
