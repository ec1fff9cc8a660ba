"""What training measured, as stored in a bundle's `evaluation.json`."""

from typing import Literal

import msgspec

from wardlight_models.bundle import Bundle
from wardlight_models.bundle.folder import EVALUATION
from wardlight_models.evaluation.figures import Figures
from wardlight_models.evaluation.learning import Learning

Protocol = Literal["test", "cross-validation"]


class Result(msgspec.Struct, frozen=True):
    """One outcome on one data set. `kind` says whether `subset` is a view, a subgroup of patients,
    or the group of inputs that a refitted model went without. A small subgroup has no figures."""

    dataset: str
    outcome: str
    protocol: Protocol
    kind: Literal["view", "subgroup", "without"]
    subset: str
    figures: Figures | None


class Provenance(msgspec.Struct, frozen=True):
    """`flow` counts charts by why they were left out; `make_up` gives subgroups' shares of rows."""

    dataset: str
    title: str
    credit: str
    limits: str
    related: bool
    held_out: str
    flow: dict[str, int]
    training_patients: int
    make_up: dict[str, float]


class Evaluation(msgspec.Struct, frozen=True):
    sources: list[Provenance]
    results: list[Result]
    learning: Learning = Learning()

    def select(self, **wanted: str) -> list[Result]:
        """The results whose fields have these values, such as `protocol="test", kind="view"`."""
        return [r for r in self.results if all(getattr(r, k) == v for k, v in wanted.items())]


def evaluation_of(bundle: Bundle) -> Evaluation:
    return msgspec.json.decode(bundle.documents[EVALUATION], type=Evaluation)
