"""A recipe's `[tuning]`, and the settings that are searched when it names none."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from wardlight_models.bundle.manifest import Data


class Range(Data, frozen=True):
    """Whole numbers if both ends are; with `log`, each tenfold step is tried as often."""

    low: int | float
    high: int | float
    log: bool = False

    def __post_init__(self) -> None:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be under high, and above 0 on a log scale")


Choices = Annotated[tuple[bool | int | float | str, ...], Meta(min_length=1)]
Space = dict[str, Range | Choices]


class Tuning(Data, frozen=True):
    """The search ends after `minutes` or `trials`; with no minutes, there is none.

    `space` maps the learner's settings, dotted for a stack's parts, to a range or to choices.
    """

    minutes: Annotated[float, Meta(ge=0, le=1e6)] = 0.0
    trials: Annotated[int, Meta(ge=1)] = 200
    metric: Literal["auroc", "auprc"] = "auroc"
    space: Space = msgspec.field(default_factory=dict)


_BOOSTING: Space = {
    "trees": Range(50, 600, log=True),
    "learning_rate": Range(0.01, 0.2, log=True),
    "row_share": Range(0.5, 1.0),
    "column_share": Range(0.1, 1.0),
    "l2": Range(0.1, 300.0, log=True),
}
_PENALTIES: Space = {"l1": Range(0.01, 100.0, log=True), "l2": Range(0.1, 10_000.0, log=True)}
_NETWORK: Space = {
    "units": (8, 16, 32, 64),
    "dropout": Range(0.0, 0.6),
    "epochs": Range(1.0, 20.0, log=True),
    "learning_rate": Range(0.0005, 0.02, log=True),
    "weight_decay": Range(0.001, 3.0, log=True),
}
USUAL_SPACES: dict[object, Space] = {
    "xgboost": _BOOSTING | {"depth": Range(1, 6), "min_child_weight": Range(1.0, 100.0, log=True)},
    "lightgbm": _BOOSTING
    | {"leaves": Range(2, 63, log=True), "min_leaf_rows": Range(10, 500, log=True)},
    "random_forest": {
        "depth": Range(4, 16),
        "min_leaf_rows": Range(5, 300, log=True),
        "column_share": Range(0.05, 0.6, log=True),
    },
    "elastic_net": _PENALTIES,
    "stack": _PENALTIES,
    "feed_forward": _NETWORK | {"layers": Range(1, 4), "missing_flags": (True, False)},
    "lstm": _NETWORK
    | {
        "step_hours": (2, 4, 6),
        "missing_flags": (True, False),
        "target_replication": Range(0.0, 0.8),
        "channel_units": (0, 2, 4),
    },
    "multimodal": _NETWORK | {"cell": ("gru", "lstm"), "embedding_factor": Range(0.2, 1.5)},
}
