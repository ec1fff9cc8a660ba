"""The network of Placido et al. (PLOS Digital Health 2023;2:e0000116), and what it made of each
token."""

import numpy as np
import torch
from torch import Tensor, nn

from wardlight_models.features.base import Matrix
from wardlight_models.features.tokens import LabTokens, Tokens, TokenShares
from wardlight_models.learners.base import Examples
from wardlight_models.learners.networks import Multimodal
from wardlight_models.learners.neural.layers import Net, Scaled, columns_of, output_layer

_PATH_SAMPLES = 16
_ROWS_AT_ONCE = 64


class _Modality(nn.Module):
    def __init__(self, settings: Multimodal, tokens: Tokens, examples: Examples) -> None:
        super().__init__()
        self.tokens = tokens
        self.columns = torch.as_tensor(columns_of(examples, lambda each: each is tokens))
        self.withheld = settings.modality_dropout
        size = max(2, round(6 * settings.embedding_factor * len(tokens.names()) ** 0.25))
        self.embedding = nn.Embedding(tokens.numbers(), size, padding_idx=0)
        # Small, so that a token that training seldom met says little.
        self.embedding.weight.data *= 0.1
        cell = nn.GRU if settings.cell == "gru" else nn.LSTM
        self.recurrent = cell(size, settings.units, batch_first=True)
        self.attention = nn.Linear(settings.units, 1)

    def numbers(self, rows: Tensor) -> Tensor:
        """(rows, places, pieces), with the padding last."""
        own, length = rows[:, self.columns], self.tokens.length
        if isinstance(self.tokens, LabTokens):
            tokens, places = own.reshape(-1, 2, len(self.columns) // 2).unbind(1)
            tokens = _in_order(tokens, places, length)
            # An explanation takes results out, and the rest close up as if they had never been.
            own = _in_order(tokens, (tokens > 0).float().cumsum(1), length)
        numbers = own.long().reshape(-1, length, own.shape[1] // length)
        if self.training:
            numbers = numbers * (torch.rand(len(rows), 1, 1) >= self.withheld)
            numbers = numbers[:, : max(1, int(numbers.any(dim=2).sum(dim=1).max()))]
        return numbers

    def embedded(self, numbers: Tensor) -> Tensor:
        pieces = (numbers > 0).float().sum(dim=2, keepdim=True).clamp(min=1)
        mean: Tensor = self.embedding(numbers).sum(dim=2) / pieces
        return mean

    def pooled(self, embedded: Tensor, numbers: Tensor) -> Tensor:
        """Zeros where there are no tokens."""
        states, present = self.recurrent(embedded)[0], (numbers[:, :, :1] > 0).float()
        weights = (self.attention(states) - 1e4 * (1 - present)).softmax(dim=1)
        pool: Tensor = (weights * present * states).sum(dim=1)
        return pool


def _in_order(tokens: Tensor, places: Tensor, length: int) -> Tensor:
    is_at = places[:, None] == torch.arange(1.0, length + 1)[:, None]
    return (tokens[:, None] * is_at.float()).amax(dim=2)


class MultimodalNet(Net):
    def __init__(self, settings: Multimodal, examples: Examples) -> None:
        super().__init__()
        self.modalities = [
            _Modality(settings, each, examples)
            for each in examples.feature_sets
            if isinstance(each, Tokens)
        ]
        self.trained = nn.ModuleList(self.modalities)
        others = columns_of(examples, lambda each: not isinstance(each, Tokens))
        self.context = Scaled(examples.features, others)
        self.dropout = nn.Dropout(settings.dropout)
        self.output = output_layer(len(self.modalities) * settings.units + len(others), examples)

    def forward(self, rows: Tensor) -> Tensor:
        numbers, embedded = self._read(rows)
        return self._margins(*embedded, *numbers, self.context(rows))

    def _read(self, rows: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        numbers = [each.numbers(rows) for each in self.modalities]
        return numbers, [m.embedded(n) for m, n in zip(self.modalities, numbers, strict=True)]

    def _margins(self, *tensors: Tensor) -> Tensor:
        """From each modality's embeddings, then each one's token numbers, then the context."""
        count = len(self.modalities)
        pools = [
            self.dropout(each.pooled(tensors[i], tensors[count + i]))
            for i, each in enumerate(self.modalities)
        ]
        margins: Tensor = self.output(torch.cat([*pools, tensors[-1]], dim=1))
        return margins

    def token_shares(self, matrix: Matrix, output: int) -> list[TokenShares]:
        """GradientShap, from a baseline of the same sequences with every token blanked."""
        from captum.attr import GradientShap

        np.random.seed(0)  # Captum draws from NumPy's global generator
        batches = []
        for rows in torch.split(torch.as_tensor(matrix), _ROWS_AT_ONCE):
            numbers, embedded = self._read(rows)
            shares = GradientShap(self._margins).attribute(
                tuple(each.detach().requires_grad_() for each in embedded),
                tuple(torch.zeros_like(each[:1]) for each in embedded),
                _PATH_SAMPLES,
                target=output,
                additional_forward_args=(*numbers, self.context(rows)),
            )
            batches.append([n[:, :, 0] for n in numbers] + [s.detach().sum(dim=2) for s in shares])
        joined = [torch.cat(parts).numpy() for parts in zip(*batches, strict=True)]
        count = len(self.modalities)
        return [
            TokenShares(each.tokens, joined[i], joined[count + i])
            for i, each in enumerate(self.modalities)
        ]
