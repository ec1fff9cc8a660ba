"""An LSTM over regular steps, with the options of Lipton et al. (ICLR 2016) and Harutyunyan et al.
(Scientific Data 2019;6:96)."""

import torch
from torch import Tensor, nn

from wardlight_models.features.sequences import Steps
from wardlight_models.learners.base import Examples
from wardlight_models.learners.networks import LSTM
from wardlight_models.learners.neural.layers import Net, Scaled, columns_of, output_layer


class LSTMNet(Net):
    def __init__(self, settings: LSTM, examples: Examples) -> None:
        super().__init__()
        (steps,) = (each for each in examples.feature_sets if isinstance(each, Steps))
        columns = columns_of(examples, lambda each: each is steps).reshape(2, -1, steps.steps)
        values, ages = columns[..., :: settings.step_hours // steps.step_hours].copy()
        self.settings = settings
        self.values, self.ages = Scaled(examples.features, values), torch.as_tensor(ages)
        self.context = Scaled(examples.features, columns_of(examples, lambda s: s is not steps))
        width = 1 + settings.missing_flags
        self.channels = nn.ModuleList(
            nn.LSTM(width, settings.channel_units) for _ in values if settings.channel_units
        )
        self.dropout = nn.Dropout(settings.dropout)
        inputs = len(values) * (settings.channel_units or width) + len(self.context.columns)
        self.lstm = nn.LSTM(inputs, settings.units)
        self.output = output_layer(settings.units, examples)

    def _margins_by_step(self, rows: Tensor) -> Tensor:
        """(steps, rows, outcomes), oldest step first."""
        parts = [self.values(rows)]
        if self.settings.missing_flags:
            parts.append(1 - (rows[:, self.ages] < self.settings.step_hours).float())
        series = torch.stack(parts, dim=-1).permute(2, 0, 1, 3).flip(0)
        if self.channels:
            own = [lstm(series[:, :, number])[0] for number, lstm in enumerate(self.channels)]
            series = torch.stack(own, dim=2)
        context = self.context(rows).expand(self.ages.shape[1], -1, -1)
        states = self.lstm(self.dropout(torch.cat([series.flatten(2), context], dim=2)))[0]
        margins: Tensor = self.output(self.dropout(states))
        return margins

    def forward(self, rows: Tensor) -> Tensor:
        return self._margins_by_step(rows)[-1]

    def supervised(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        margins, earlier = self._margins_by_step(rows), self.settings.target_replication
        weights = torch.full((len(margins),), earlier / max(len(margins) - 1, 1))
        weights[-1] = 1 - earlier
        return margins.transpose(0, 1), weights
