"""The settings of each neural network. PyTorch, in `neural/`, is imported only to fit one."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta

from wardlight_models.bundle.blend import side_by_side
from wardlight_models.bundle.runtimes import Predictor
from wardlight_models.features.base import Count, FeatureSet
from wardlight_models.features.sequences import Steps
from wardlight_models.features.tokens import Tokens
from wardlight_models.learners.base import Examples, Learner, Penalty, Share

_BelowOne = Annotated[float, Meta(ge=0, lt=1)]


class NeuralLearner(Learner, frozen=True):
    """Training lasts `epochs`, which may be a fraction, or on a small set `least_batches`.

    The learning rate rises to `learning_rate` and then falls to nothing. With `single_label`, each
    outcome gets a network of its own.
    """

    units: Count = 32
    dropout: _BelowOne = 0.2
    epochs: Annotated[float, Meta(gt=0)] = 5.0
    least_batches: Annotated[int, Meta(ge=10)] = 150
    batch: Count = 128
    learning_rate: Share = 0.003
    weight_decay: Penalty = 0.1
    single_label: bool = False

    def extras(self) -> set[str]:
        return {"networks"}

    def fit(self, examples: Examples, seed: int) -> Predictor:
        from wardlight_models.learners.neural.fitting import fit_network

        tasks = examples.by_outcome() if self.single_label else [examples]
        networks = [fit_network(self, rows, seed) for rows in tasks]
        return side_by_side(networks, examples.features.shape[1])


class FeedForward(NeuralLearner, frozen=True, tag="feed_forward"):
    """`layers` counts the hidden ones. With `missing_flags`, it also sees which values are gaps."""

    layers: Count = 3
    missing_flags: bool = True


class LSTM(NeuralLearner, frozen=True, tag="lstm"):
    """Reads the `steps` features every `step_hours`, and all other features at every step.

    `missing_flags` marks the values that were carried forward or imputed. `target_replication`
    is the share of the loss that earlier steps bear. With `channel_units`, each measurement
    first passes through an LSTM of its own.
    """

    step_hours: Count = 4
    missing_flags: bool = True
    target_replication: _BelowOne = 0.0
    channel_units: Annotated[int, Meta(ge=0)] = 0

    def check(self, feature_sets: Sequence[FeatureSet]) -> None:
        steps = [each for each in feature_sets if isinstance(each, Steps)]
        if len(steps) != 1:
            raise ValueError('an LSTM needs one feature set of kind "steps"')
        if self.step_hours % steps[0].step_hours:
            raise ValueError(f"step_hours must be a multiple of {steps[0].step_hours}")


class Multimodal(NeuralLearner, frozen=True, tag="multimodal"):
    """An embedding, a recurrent layer and an attention pool for each set of tokens.

    An embedding has `6 * embedding_factor * vocabulary ** 0.25` dimensions. In training, each
    set of tokens is withheld from `modality_dropout` of the rows, so that none is relied upon.
    """

    cell: Literal["gru", "lstm"] = "gru"
    embedding_factor: Annotated[float, Meta(gt=0)] = 0.5
    modality_dropout: _BelowOne = 0.1

    def check(self, feature_sets: Sequence[FeatureSet]) -> None:
        if not any(isinstance(each, Tokens) for each in feature_sets):
            raise ValueError("a multimodal network needs diagnosis, lab or note tokens")
