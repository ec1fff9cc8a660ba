"""Gradient-boosted trees by XGBoost."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from fhir_mapping.errors import InputError
from fhir_mapping.measurements import Floats
from wardlight_models.bundle.trees import Trees, xgboost
from wardlight_models.features.base import Feature
from wardlight_models.features.catalogue import features_of
from wardlight_models.learners.base import Examples, Learner

_Share = Annotated[float, Meta(gt=0, le=1)]


class XGBoost(Learner, frozen=True, tag="xgboost"):
    """`monotone` keeps each feature to its direction. `positive_weight` is the cost of a miss.

    With related rows, `related_trees` are first grown on all rows, each source from its own base
    rate, and `trees` then adapt them to the recipe's own rows. `raised_by` gives, for an outcome,
    patterns of the only features that it may use, each of which can only raise it; `also_uses`
    adds features to every such list, free to act either way.
    """

    trees: Annotated[int, Meta(ge=1)] = 300
    related_trees: Annotated[int, Meta(ge=0)] = 0
    depth: Annotated[int, Meta(ge=1, le=12)] = 4
    learning_rate: _Share = 0.05
    row_share: _Share = 0.8
    column_share: _Share = 0.5
    min_child_weight: Annotated[float, Meta(ge=0)] = 1.0
    l2: Annotated[float, Meta(ge=0)] = 1.0
    bins: Annotated[int, Meta(ge=2)] = 64
    positive_weight: Annotated[float, Meta(gt=0)] = 1.0
    monotone: bool = True
    raised_by: dict[str, tuple[str, ...]] = {}  # noqa: RUF012  # msgspec copies a default
    also_uses: tuple[str, ...] = ()

    def fit(self, examples: Examples, seed: int) -> Trees:
        return _side_by_side(
            [self._fit_one(examples, i, seed) for i in range(len(examples.outcomes))]
        )

    def _fit_one(self, examples: Examples, output: int, seed: int) -> xgboost.Booster:
        rows = examples[~np.isnan(examples.labels[:, output])]
        used, directions = self._constraints(features_of(rows.feature_sets), rows.outcomes[output])
        features, labels = rows.features, rows.labels[:, output]
        features[:, ~used] = 0
        weight = rows.weight * np.where(labels == 1, self.positive_weight, 1)
        start = _base_log_odds(labels, weight, np.where(rows.related, rows.source + 1, 0))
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
            "monotone_constraints": tuple(directions),
            "seed": seed,
            "nthread": 1,
        }
        booster = None
        for part, trees in ((slice(None), self.related_trees), (~rows.related, self.trees)):
            if trees:
                data = xgboost.DMatrix(
                    features[part],
                    labels[part],
                    weight=weight[part],
                    base_margin=start[part],
                    nthread=1,
                )
                booster = xgboost.train(settings, data, trees, xgb_model=booster)
        assert booster is not None  # noqa: S101
        booster.set_attr(log_odds=str(start[~rows.related][0] - np.log(self.positive_weight)))
        return booster

    def _constraints(self, features: list[Feature], outcome: str) -> tuple[Any, list[int]]:
        if outcome not in self.raised_by:
            return np.ones(len(features), bool), [f.direction * self.monotone for f in features]
        raising = _matching(features, self.raised_by[outcome])
        return raising | _matching(features, self.also_uses), raising.astype(int).tolist()


def _matching(features: list[Feature], patterns: Sequence[str]) -> Any:
    hits = np.array([[fnmatchcase(f.name, pattern) for f in features] for pattern in patterns])
    for pattern, hit in zip(patterns, hits, strict=True):
        if not hit.any():
            raise InputError(f"The learner names {pattern!r}, which matches no feature")
    return hits.reshape(-1, len(features)).any(axis=0)


def _base_log_odds(labels: Floats, weight: Floats, group: Any) -> Floats:
    events, others = (np.bincount(group, weight * each) + 0.5 for each in (labels, 1 - labels))
    log_odds: Floats = np.log(events / others)[group]
    return log_odds


def _side_by_side(boosters: list[xgboost.Booster]) -> Trees:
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
    starts = [float(model["learner"]["attributes"].pop("log_odds")) for model in models]
    models[0]["learner"]["learner_model_param"].update(
        num_target=str(len(models)), base_score=str((1 / (1 + np.exp(-np.array(starts)))).tolist())
    )
    return Trees(msgspec.json.encode(models[0]))
