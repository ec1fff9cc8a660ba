"""Training a network, and exporting it so that it is served without PyTorch."""

import io
import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fhir_mapping.errors import InputError
from wardlight_models.bundle.network import INPUT, Baseline, Network
from wardlight_models.features.base import Matrix
from wardlight_models.features.catalogue import features_of
from wardlight_models.features.tokens import Tokens, TokenShares
from wardlight_models.learners.base import Examples
from wardlight_models.learners.networks import LSTM, FeedForward, Multimodal, NeuralLearner
from wardlight_models.learners.neural.feed_forward import FeedForwardNet
from wardlight_models.learners.neural.layers import Net, columns_of
from wardlight_models.learners.neural.multimodal import MultimodalNet
from wardlight_models.learners.neural.recurrent import LSTMNet

_NETS: dict[type[NeuralLearner], Callable[[Any, Examples], Net]] = {
    FeedForward: FeedForwardNet,
    LSTM: LSTMNet,
    Multimodal: MultimodalNet,
}
_CHECKED_ROWS = 64


class TokenNetwork(Network):
    """A network that still has its gradients, as it does until it is saved."""

    def __init__(self, graph: bytes, baseline: Baseline, net: MultimodalNet) -> None:
        super().__init__(graph, baseline)
        self._net = net

    def token_shares(self, matrix: Matrix, output: int) -> list[TokenShares]:
        return self._net.token_shares(matrix, output)


def fit_network(settings: NeuralLearner, examples: Examples, seed: int) -> Network:
    # One thread gives the same weights on every machine, and small layers gain little from more.
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    net = _NETS[type(settings)](settings, examples)
    _train(net, settings, examples)
    rows = torch.as_tensor(examples.features[:_CHECKED_ROWS])
    expected = net.eval()(rows).detach().numpy()
    if not np.isfinite(expected).all():
        raise InputError("The network's training diverged: lower learner.learning_rate")
    exported = (_graph(net, rows[:1]), _baseline(examples[~examples.related]))
    network = TokenNetwork(*exported, net) if isinstance(net, MultimodalNet) else Network(*exported)
    np.testing.assert_allclose(network.margins(rows.numpy()), expected, rtol=1e-3, atol=1e-3)
    return network


def _train(net: Net, settings: NeuralLearner, examples: Examples) -> None:
    known = ~np.isnan(examples.labels)
    features, offsets, labels, weight = (
        torch.as_tensor(each, dtype=torch.float32)
        for each in (
            examples.features,
            examples.offsets(),
            np.nan_to_num(examples.labels),
            known * (examples.weight / examples.weight.mean())[:, None],
        )
    )
    steps = max(ceil(settings.epochs * len(features) / settings.batch), settings.least_batches)
    # Biases are not decayed: the last layer's hold the base rates.
    groups: list[dict[str, Any]] = [
        {"params": [p for p in net.parameters() if p.ndim > 1]},
        {"params": [p for p in net.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, settings.learning_rate, steps)
    for rows in islice(_batches(len(features), settings.batch), steps):
        margins, by_step = net.supervised(features[rows])
        margins = margins + offsets[rows, None]
        losses = torch.nn.functional.softplus(margins) - labels[rows, None] * margins
        optimiser.zero_grad()
        torch.autograd.backward((losses * weight[rows, None] * by_step[:, None]).sum() / len(rows))
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimiser.step()
        schedule.step()


def _batches(rows: int, size: int) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(rows).tensor_split(ceil(rows / size))


def _graph(net: Net, row: Tensor) -> bytes:
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but takes a tenth of a second where the other takes
        # many, for every fold and trial. Its result is compared with the network's own.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            net,
            (row,),
            graph,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=["margins"],
            dynamic_axes={INPUT: {0: "rows"}, "margins": {0: "rows"}},
            opset_version=18,
            dynamo=False,
        )
    return graph.getvalue()


def _baseline(examples: Examples) -> Baseline:
    """The median of each feature, missing where it mostly is, and no tokens."""
    ordered = np.sort(examples.features, axis=0)
    known = (ordered == ordered).sum(axis=0)
    medians = np.take_along_axis(ordered, known[None] // 2, axis=0)[0]
    row = np.where(2 * known >= len(ordered), medians, np.nan)
    row[columns_of(examples, lambda each: isinstance(each, Tokens))] = 0
    keys = [feature.input.key for feature in features_of(examples.feature_sets)]
    return Baseline(row.tolist(), np.unique(keys, return_inverse=True)[1].tolist())
