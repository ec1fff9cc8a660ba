"""Gradient-boosted trees by XGBoost."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, cast

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from fhir_mapping.errors import InputError
from fhir_mapping.measurements import Flags, Floats
from wardlight_models.bundle.line import Line
from wardlight_models.bundle.manifest import logistic
from wardlight_models.bundle.trees import Trees, xgboost
from wardlight_models.features.base import Feature
from wardlight_models.features.catalogue import features_of
from wardlight_models.learners.base import Examples, Learner, Share
from wardlight_models.learners.signed_line import base_log_odds, bounded_line, fit_signed


class XGBoost(Learner, frozen=True, tag="xgboost"):
    """`monotone` keeps each feature to its direction. `positive_weight` is the cost of a miss.

    With `line_l2`, the trees are added to a logistic regression with that ridge penalty.
    With related rows, `related_trees` are first grown on all rows, each source from its own base
    rate, and `trees` then adapt them to the recipe's own rows. `raised_by` gives, for an outcome,
    patterns of the only features that it may use, each of which can only raise it; `also_uses`
    adds features to every such list, free to act either way.
    """

    line_l2: Annotated[float, Meta(ge=0)] = 0.0
    trees: Annotated[int, Meta(ge=0)] = 300
    related_trees: Annotated[int, Meta(ge=0)] = 0
    depth: Annotated[int, Meta(ge=1, le=12)] = 4
    learning_rate: Share = 0.05
    row_share: Share = 0.8
    column_share: Share = 0.5
    min_child_weight: Annotated[float, Meta(ge=0)] = 1.0
    l2: Annotated[float, Meta(ge=0)] = 1.0
    bins: Annotated[int, Meta(ge=2)] = 64
    positive_weight: Annotated[float, Meta(gt=0)] = 1.0
    monotone: bool = True
    raised_by: dict[str, tuple[str, ...]] = {}  # msgspec copies a default
    also_uses: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.trees + self.related_trees:
            raise ValueError("grow at least one tree")

    def fit(self, examples: Examples, seed: int) -> Trees:
        outputs = range(len(examples.outcomes))
        line = (
            bounded_line(examples.features[~examples.related], len(outputs))
            if self.line_l2
            else None
        )
        boosters, log_odds = zip(
            *(self._fit_one(examples, i, line, seed) for i in outputs), strict=True
        )
        return Trees(_side_by_side(boosters, np.array(log_odds)), line)

    def _fit_one(
        self, examples: Examples, output: int, line: Line | None, seed: int
    ) -> tuple[xgboost.Booster, float]:
        """One outcome's trees and the log-odds that they start from. Fills its column of `line`."""
        rows = examples[~np.isnan(examples.labels[:, output])]
        used, directions = self._constraints(features_of(rows.feature_sets), rows.outcomes[output])
        features, labels = rows.features, rows.labels[:, output]
        weight = rows.weight * np.where(labels == 1, self.positive_weight, 1)
        group = rows.groups()
        intercepts, start = base_log_odds(labels, weight, group), np.zeros(len(labels))
        if line:
            centred = Line(*(part[used] for part in line)).centred(features[:, used])
            slopes, intercepts = fit_signed(
                centred, labels, weight, group, directions[used], self.line_l2
            )
            line.weights[used, output], start = slopes, centred @ slopes
        start += intercepts[group]
        features[:, ~used] = 0
        settings = {
            "objective": "binary:logistic",
            "base_score": 0.5,
            "max_depth": self.depth,
            "eta": self.learning_rate,
            "subsample": self.row_share,
            "colsample_bynode": self.column_share,
            "min_child_weight": self.min_child_weight,
            "lambda": self.l2,
            "max_bin": self.bins,
            "monotone_constraints": tuple(directions.tolist()),
            "seed": seed,
            "nthread": 1,
        }
        booster = None
        stages = [(np.ones(len(labels), bool), self.related_trees), (~rows.related, self.trees)]
        for part, trees in (stage for stage in stages if stage[1]):
            data = xgboost.DMatrix(
                features[part],
                labels[part],
                weight=weight[part],
                base_margin=start[part],
                nthread=1,
            )
            booster = xgboost.train(settings, data, trees, xgb_model=booster)
        return cast("xgboost.Booster", booster), intercepts[0] - np.log(self.positive_weight)

    def _constraints(self, features: list[Feature], outcome: str) -> tuple[Flags, NDArray[np.intp]]:
        """Which features this outcome may use, and the direction of each."""
        directions = np.array([feature.direction * self.monotone for feature in features])
        if outcome not in self.raised_by:
            return np.ones(len(features), bool), directions
        raising = _matching(features, self.raised_by[outcome])
        return raising | _matching(features, self.also_uses), raising.astype(np.intp)


def _matching(features: list[Feature], patterns: Sequence[str]) -> Flags:
    hits = np.array([[fnmatchcase(f.name, pattern) for f in features] for pattern in patterns])
    for pattern, hit in zip(patterns, hits, strict=True):
        if not hit.any():
            raise InputError(f"The learner names {pattern!r}, which matches no feature")
    return np.asarray(hits.reshape(-1, len(features)).any(axis=0))


def _side_by_side(boosters: Sequence[xgboost.Booster], log_odds: Floats) -> bytes:
    """One booster with an output for each of these, so that a hook makes one call, not ten."""
    models = [msgspec.json.decode(booster.save_raw("json")) for booster in boosters]
    forests = [model["learner"]["gradient_booster"]["model"] for model in models]
    trees = [tree for forest in forests for tree in forest["trees"]]
    forests[0].update(
        tree_info=[output for output, forest in enumerate(forests) for _ in forest["trees"]],
        trees=[{**tree, "id": number} for number, tree in enumerate(trees)],
        iteration_indptr=[0, len(trees)],
    )
    forests[0]["gbtree_model_param"]["num_trees"] = str(len(trees))
    models[0]["learner"]["learner_model_param"].update(
        num_target=str(len(models)), base_score=str(logistic(log_odds).tolist())
    )
    return msgspec.json.encode(models[0])
