"""What every feature set is: data that names its columns and its needs, and computes them."""

from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from typing import Annotated, Concatenate, NamedTuple, ParamSpec, Self, TypeVar, cast
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
from numpy.typing import NDArray

from fhir_mapping.chart import Source
from fhir_mapping.measurements import Floats
from fhir_mapping.vocabulary.concepts import CONCEPTS
from fhir_mapping.vocabulary.tables import read_table
from wardlight_models.history import History

Matrix = NDArray[np.float32]
Count = Annotated[int, msgspec.Meta(ge=1)]

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_RESULTS: WeakKeyDictionary[History, dict[Hashable, object]] = WeakKeyDictionary()


class Input(NamedTuple):
    """Something in the chart that a clinician would name as a reason for a risk.

    `key` is a concept name, `age`, `sex`, `oxygen`, `consciousness`, or has a prefix such as
    `drug:`, `problem:` or `complaint:`. `concepts` are the measurements behind it, if any, and
    `source` is the part of the record behind it otherwise.
    """

    key: str
    label: str
    concepts: tuple[str, ...] = ()
    source: Source | None = None

    @classmethod
    def measured(cls, concept: str) -> Self:
        return cls(concept, CONCEPTS[concept].label, (concept,))


class Feature(NamedTuple):
    """A column. `direction` is 1 where more must never lower a risk, -1 for the reverse."""

    name: str
    input: Input
    direction: int = 0


class FeatureSet(
    msgspec.Struct,
    frozen=True,
    dict=True,
    cache_hash=True,
    forbid_unknown_fields=True,
    tag_field="kind",
):
    """A `[[features]]` entry of a recipe. Subclasses are listed in `catalogue.py`."""

    def features(self) -> list[Feature]:
        raise NotImplementedError

    def compute(self, history: History) -> Floats:
        """A row per time and a column per feature, from what was known at that time."""
        raise NotImplementedError

    def look_back_hours(self) -> float:
        """No measurement or dose older than this may change a value."""
        return 0.0

    def encounter_days(self) -> float:
        """How far back it counts encounters, if further than the current stay."""
        return 0.0

    def fitted(self, histories: Iterable[History]) -> Self:
        """A copy that holds whatever this set learns from training patients, such as bin edges."""
        return self


def once_per_history(
    function: Callable[Concatenate[History, _Arguments], _Result],
) -> Callable[Concatenate[History, _Arguments], _Result]:
    """Share a result among all the models that look at one History."""

    @wraps(function)
    def shared(history: History, /, *args: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        results = _RESULTS.setdefault(history, {})
        key = (function, args, *named.items())
        if key not in results:
            results[key] = function(history, *args, **named)
        return cast("_Result", results[key])

    return shared


def concept_indices(names: Iterable[str]) -> NDArray[np.intp]:
    return np.array([CONCEPTS[name].index for name in names], np.intp)


def check_problem_groups(names: Iterable[str]) -> None:
    if unknown := set(names) - {row["group"] for row in read_table("problems")}:
        raise ValueError(f"no group of problems is called {min(unknown)!r}")


def check_concepts(names: Iterable[str]) -> None:
    if unknown := [name for name in names if name not in CONCEPTS]:
        raise ValueError(f"no concept is called {unknown[0]!r}")
