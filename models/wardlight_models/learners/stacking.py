"""Several learners, weighed for each outcome by an elastic net on their out-of-fold log-odds."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from fhir_mapping.errors import InputError
from wardlight_models.bundle.blend import Blend, Part
from wardlight_models.bundle.runtimes import Predictor
from wardlight_models.features.base import FeatureSet
from wardlight_models.learners.base import Examples, Learner, Penalty
from wardlight_models.learners.boosting import XGBoost
from wardlight_models.learners.elastic_net import ElasticNet, fit_elastic
from wardlight_models.learners.forest import RandomForest
from wardlight_models.learners.light_boosting import LightGBM
from wardlight_models.learners.networks import LSTM, FeedForward, Multimodal

SingleLearner = XGBoost | ElasticNet | RandomForest | LightGBM | FeedForward | LSTM | Multimodal

# Validating a stack nests folds within folds, so the same rows come up again and again.
_FITTED: dict[bytes, Predictor] = {}
_FITS_KEPT = 128


class Stack(Learner, frozen=True, tag="stack"):
    """`parts` names its learners. `without` gives the kinds of feature set that a part ignores.

    No part gets a negative weight, so a direction that all the parts keep, the stack keeps.
    """

    parts: Annotated[dict[str, SingleLearner], Meta(min_length=2)]
    without: dict[str, tuple[str, ...]] = msgspec.field(default_factory=dict)
    l1: Penalty = 0.5
    l2: Penalty = 100.0

    def extras(self) -> set[str]:
        return {extra for part in self.parts.values() for extra in part.extras()}

    def check(self, feature_sets: Sequence[FeatureSet]) -> None:
        if unknown := set(self.without) - set(self.parts):
            raise ValueError(f"the stack has no part called {min(unknown)!r}")
        for name, part in self.parts.items():
            if absent := set(self.without.get(name, ())) - set(map(_kind, feature_sets)):
                raise ValueError(f"{name} is to do without {min(absent)!r}, which is not a feature")
            if not (read := self._read_by(name, feature_sets)[0]):
                raise ValueError(f"{name} is left with no features")
            part.check(read)

    def fit(self, examples: Examples, seed: int) -> Blend:
        if len(np.unique(examples.fold[~examples.related])) < 2:
            raise InputError("A stack needs patients in three folds or more: raise split.folds")
        outputs = len(examples.outcomes)
        held_out = np.zeros((len(examples.labels), len(self.parts), outputs))
        fitted = []
        for number, (name, learner) in enumerate(self.parts.items()):
            sets, columns = self._read_by(name, examples.feature_sets)
            own = replace(examples, feature_sets=sets, features=examples.features.take(columns, 1))
            for others, rows in own.folds():
                held_out[rows, number] = _fit(learner, others, seed).margins(own.features[rows])
            fitted.append((_fit(learner, own, seed), columns))

        weights, intercepts = np.zeros((len(fitted), outputs)), np.zeros(outputs)
        rising = np.ones(len(fitted), np.intp)
        judged = replace(examples, features=held_out.astype(np.float32))[~examples.related]
        for output, one in enumerate(judged.by_outcome()):
            margins = one.features[..., output].astype(np.float64)
            centre = margins.mean(axis=0)
            weights[:, output], level = fit_elastic(margins - centre, one, rising, self.l1, self.l2)
            intercepts[output] = level - centre @ weights[:, output]
        parts = [Part(*each, np.diag(row)) for each, row in zip(fitted, weights, strict=True)]
        return Blend(parts, intercepts)

    def _read_by(
        self, part: str, sets: Sequence[FeatureSet]
    ) -> tuple[tuple[FeatureSet, ...], NDArray[np.intp]]:
        is_read = [_kind(each) not in self.without.get(part, ()) for each in sets]
        columns = np.flatnonzero(np.repeat(is_read, [len(each.features()) for each in sets]))
        return tuple(each for each, read in zip(sets, is_read, strict=True) if read), columns


def _kind(features: FeatureSet) -> object:
    return features.__struct_config__.tag


def _fit(learner: Learner, examples: Examples, seed: int) -> Predictor:
    settings = (learner, seed, examples.feature_sets, examples.outcomes)
    digest = hashlib.blake2b(msgspec.json.encode(settings))
    for name in Examples.BY_ROW:
        digest.update(np.ascontiguousarray(getattr(examples, name)).data)
    if (key := digest.digest()) not in _FITTED:
        if len(_FITTED) == _FITS_KEPT:
            del _FITTED[next(iter(_FITTED))]
        _FITTED[key] = learner.fit(examples, seed)
    return _FITTED[key]
