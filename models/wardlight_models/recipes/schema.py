"""What a recipe file may say."""

from collections import Counter
from collections.abc import Mapping
from functools import reduce
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from fhir_mapping.errors import InputError
from wardlight_models.bundle.manifest import Data, Thresholds
from wardlight_models.cohorts.comparators import COMPARATORS
from wardlight_models.cohorts.outcomes import Outcome
from wardlight_models.cohorts.population import Cohort
from wardlight_models.cohorts.splits import Split
from wardlight_models.cohorts.views import AS_CHARTED, VIEWS
from wardlight_models.evaluation.thresholds import Rule
from wardlight_models.extras import require
from wardlight_models.features.catalogue import AnyFeatureSet, features_of
from wardlight_models.learners.catalogue import AnyLearner
from wardlight_models.recipes.tuning import USUAL_SPACES, Range, Space, Tuning

Changes = dict[str, Any]


class About(Data, frozen=True):
    """The sentences of a model card that no figure can supply."""

    use: str = ""
    patients: str = ""
    avoid: str = ""
    paper: str = ""


class Source(Data, frozen=True):
    """How a recipe uses one data set. Data that no source names is used as the recipe stands.

    `changes` adapts the cohort, outcomes or split to it. `learned_from` goes on cards, and
    `limits` in the model card. A `related` source teaches the model but never judges it.
    """

    dataset: str
    learned_from: str = ""
    limits: str = ""
    related: bool = False
    weight: Annotated[float, Meta(gt=0)] = 1.0
    changes: Changes = msgspec.field(default_factory=dict)


class Recipe(Data, frozen=True, kw_only=True):
    """`role` is the place in which a server runs the model.

    Each training row is seen in one of the `views`, and results are given for all of them.
    `negative_share` of the rows without any event are fitted, weighted up to stand for the rest.
    `explain_hours` reports the drivers in that many hours before the first outcome's event.
    `ablate` refits without each group of inputs. `cross_validate` also scores every patient by a
    model fitted to the other folds, for cohorts whose test set alone has few events.
    """

    name: str
    role: str
    about: About = About()
    cohort: Cohort
    outcomes: Annotated[tuple[Outcome, ...], Meta(min_length=1)]
    features: Annotated[tuple[AnyFeatureSet, ...], Meta(min_length=1)]
    views: Annotated[tuple[str, ...], Meta(min_length=1)] = (AS_CHARTED,)
    comparators: tuple[str, ...] = ()
    split: Split = Split()
    learner: AnyLearner
    tuning: Tuning = Tuning()
    negative_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    calibration: Literal["sigmoid", "isotonic"] = "sigmoid"
    thresholds: dict[str, Rule] = msgspec.field(default_factory=dict)
    min_events: Annotated[int, Meta(ge=2)] = 25
    ablate: bool = False
    lead_times: bool = False
    explain_hours: Annotated[int, Meta(ge=0, le=48)] = 0
    cross_validate: bool = False
    seed: Annotated[int, Meta(ge=0)] = 0
    use_related: bool = True
    sources: tuple[Source, ...] = ()
    variants: dict[str, Changes] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        for what, named, known in (
            ("view", self.views, VIEWS),
            ("comparator", self.comparators, COMPARATORS),
            ("threshold", self.thresholds, Thresholds.__struct_fields__),
        ):
            if unknown := set(named) - set(known):
                raise ValueError(f"no {what} is called {min(unknown)!r}; use {', '.join(known)}")
        for things in (features_of(self.features), self.outcomes):
            name, count = Counter(each.name for each in things).most_common(1)[0]
            if count > 1:
                raise ValueError(f"{name} is named twice")
        self.learner.check(self.features)

    def check_trainable(self) -> None:
        """Say what training would stumble on, before any data is read."""
        require(self.learner.extras(), f"Training {self.name}")
        if self.tuning.minutes:
            require(["train"], "Tuning")
            for name, values in self.search_space().items():
                for value in (values.low, values.high) if isinstance(values, Range) else values:
                    self.with_learner({name: value})

    def search_space(self) -> Space:
        return self.tuning.space or USUAL_SPACES[self.learner.__struct_config__.tag]

    def with_learner(self, settings: Mapping[str, object]) -> Self:
        changes = (dotted(f"learner.{key}", value) for key, value in settings.items())
        return reduce(type(self).changed, changes, self)

    def changed(self, changes: Changes) -> Self:
        """Tables are merged key by key, unless their `kind` changes; lists are replaced.

        `add_features` lengthens the list of features, and `every_outcome` changes each outcome.
        An empty table clears the old one, and a threshold's rule is replaced whole.
        `add_learners` makes the learner the first part of a stack, and names the others.
        """
        old, changes = msgspec.to_builtins(self), dict(changes)
        if isinstance(changes.get("add_learners"), dict):
            parts = {old["learner"]["kind"]: old["learner"]} | changes.pop("add_learners")
            old["learner"] = {"kind": "stack", "parts": parts}
        merged = _merged(old, changes) if changes else old
        if isinstance(changes.get("thresholds"), dict):
            merged["thresholds"] |= changes["thresholds"]
        if isinstance(merged.get("every_outcome"), dict):
            each = merged.pop("every_outcome")
            merged["outcomes"] = [_merged(outcome, each) for outcome in merged["outcomes"]]
        if isinstance(merged.get("add_features"), list):
            merged["features"] = [*merged["features"], *merged.pop("add_features")]
        try:
            return msgspec.convert(merged, type(self))
        except msgspec.ValidationError as error:
            raise InputError(f"Recipe {self.name}: {error}") from None


def dotted(key: str, value: object) -> Changes:
    """The change that sets a key such as `learner.depth`."""
    *tables, name = key.split(".")
    return reduce(lambda inner, table: {table: inner}, reversed(tables), {name: value})


def _merged(old: Any, new: Any) -> Any:
    both_tables = isinstance(old, dict) and isinstance(new, dict) and new
    if not both_tables or new.get("kind", old.get("kind")) != old.get("kind"):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}
