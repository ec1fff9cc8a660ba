"""The scenario file: one synthetic patient, timed from now, and the cards that they should get."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from cdshooks.settings.values import OneOrMany
from fhir_mapping.chart import Limit
from fhir_mapping.errors import InputError
from fhir_mapping.sheets import read_text
from fhir_mapping.vocabulary.concepts import CONCEPTS, SCALES, TREATMENTS
from fhir_mapping.vocabulary.tables import read_table
from fhir_mapping.writing import Style

ID_PREFIX = "synthetic-"
NOT_CHARTED = "-"
NAME_LIMIT = 30  # leaves room in a FHIR id, which has 64 characters
_A_CENTURY = 1e6  # hours
_REFUSABLE = (
    *("AllergyIntolerance", "Condition", "Encounter", "Observation", "Procedure"),
    *("MedicationAdministration", "MedicationRequest", "ServiceRequest"),
)

PROBLEMS = {row["group"]: row for row in read_table("problems")}
KIND_OF = {row["ingredient"]: row["kind"] for row in read_table("drugs")} | {
    kind: kind for kind in TREATMENTS
}


def _plain(word: Any) -> Any:
    """`Heart failure` and `heart_failure` are the same word."""
    return re.sub(r"[\s_]+", "_", word.strip().lower()) if isinstance(word, str) else word


def _by_plain_key(table: Mapping[str, Any]) -> dict[str, Any]:
    keys = [_plain(key) for key in table]
    if twice := [key for key, count in Counter(keys).items() if count > 1]:
        raise ValueError(f"{twice[0]} is given twice")
    return dict(zip(keys, table.values(), strict=True))


def _among(known: Iterable[str], word: str) -> str:
    spellings = {_plain(name): name for name in known}
    if _plain(word) not in spellings:
        near = get_close_matches(_plain(word), spellings, 3, 0.5) or list(spellings)[:8]
        raise ValueError(f"{word!r} is not known; try {', '.join(spellings[n] for n in near)}")
    return spellings[_plain(word)]


def _one_of(known: Iterable[str]) -> AfterValidator:
    return AfterValidator(lambda word: _among(known, word))


_AnyCase = BeforeValidator(_plain)
HoursAgo = Annotated[float, Field(gt=-_A_CENTURY, lt=_A_CENTURY)]
ConceptName = Annotated[str, _one_of(CONCEPTS)]
Kinds = Annotated[list[Annotated[str, _one_of(TREATMENTS)]], OneOrMany]
Urgency = Annotated[Literal["none", "info", "warning", "critical"], _AnyCase]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _keys_in_any_case(cls, section: Any) -> Any:
        return _by_plain_key(section) if isinstance(section, Mapping) else section


class Reading(_Section):
    concept: str
    hours_ago: HoursAgo
    value: float


def _readings(table: Any) -> list[Reading]:
    """An observation chart, a row for each concept and a column for each round, as readings."""
    rows = _by_plain_key(table) if isinstance(table, dict) else {}
    rounds = rows.pop("hours_ago", None)
    if not isinstance(rounds, list) or any(type(ago) not in (int, float) for ago in rounds):
        raise ValueError("needs a row such as hours_ago = [8, 4, 0.5]")
    return [
        Reading(concept=_among(CONCEPTS, name), hours_ago=ago, value=_number(name, cell))
        for name, row in rows.items()
        for ago, cell in zip(rounds, _cells(name, row, len(rounds)), strict=True)
        if cell != NOT_CHARTED
    ]


def _cells(name: str, row: Any, count: int) -> list[Any]:
    cells = row if isinstance(row, list) else [row] * count
    if len(cells) != count:
        raise ValueError(f"{name} has {len(cells)} values, but hours_ago has {count}")
    return cells


def _number(name: str, cell: Any) -> float:
    concept = CONCEPTS[_among(CONCEPTS, name)]
    if isinstance(cell, str) and (scale := SCALES.get(concept.name)):
        return scale[_among(scale.__members__, cell)].value
    if type(cell) not in (int, float) or not concept.lowest <= cell <= concept.highest:
        bounds = f"{concept.lowest:g} to {concept.highest:g} {concept.shown_unit}".strip()
        raise ValueError(f'{name} takes a number from {bounds} or "{NOT_CHARTED}", not {cell!r}')
    return float(cell)


Readings = Annotated[list[Reading], BeforeValidator(_readings)]


class Given(_Section):
    what: Annotated[str, _one_of(KIND_OF)]
    hours_ago: HoursAgo
    hours: Annotated[HoursAgo, Field(ge=0)] = 0
    running: bool = False
    volume_ml: Annotated[float, Field(ge=0)] = 0


class Awkward(_Section):
    """Ways in which the record is harder to read than the Chart that it should give."""

    units: dict[ConceptName, str] = {}
    local_codes: list[ConceptName] = []
    retracted: Readings = []
    refused: list[Annotated[str, _one_of(_REFUSABLE)]] = []

    @field_validator("units")
    @classmethod
    def _convertible(cls, units: dict[str, str]) -> dict[str, str]:
        for concept, unit in units.items():
            if (concept, unit) not in conversions():
                known = ", ".join(u for c, u in conversions() if c == concept)
                raise ValueError(f"{concept} is not charted in {unit!r}; try {known}")
        return units


class Expectation(_Section):
    """One call: patient-view, or with `draft` an order hook. What is left out is not checked."""

    draft: Annotated[str, Field(min_length=1)] | None = None
    urgency: Annotated[list[Urgency], OneOrMany] = []
    cards: int | None = None
    drafts: int | None = None
    estimate: bool | None = None
    says: Annotated[list[str], OneOrMany] = []
    never_says: Annotated[list[str], OneOrMany] = []
    suggests: Kinds = []
    never_suggests: Kinds = []


class Scenario(_Section):
    name: Annotated[str, Field(pattern="[a-z0-9]", max_length=NAME_LIMIT)]
    title: str
    story: str = ""
    age: Annotated[float, Field(ge=0, le=125)] | None = None
    sex: Annotated[Literal["female", "male"], _AnyCase] | None = None
    setting: Annotated[Literal["ward", "emergency", "icu", "outpatient", "unknown"], _AnyCase]
    arrived_hours_ago: HoursAgo
    icu_hours_ago: HoursAgo | None = None
    left_hours_ago: HoursAgo | None = None
    by_ambulance: bool | None = None
    complaint: str = ""
    problems: list[Annotated[str, _one_of(PROBLEMS)]] = []
    allergies: list[Annotated[str, Field(min_length=1)]] = []
    no_known_allergies: bool = False
    limits: list[Annotated[Limit, _AnyCase]] = []
    given: list[Given] = []
    vitals: Readings = []
    labs: Readings = []
    style: Annotated[Style, BeforeValidator(lambda word: _among(Style, str(word)))] = Style.US_CORE
    awkward: Awkward = Awkward()
    expect: list[Expectation] = []

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        steps = (self.arrived_hours_ago, self.icu_hours_ago, self.left_hours_ago)
        hours = [step for step in steps if step is not None]
        if hours != sorted(hours, reverse=True):
            raise ValueError("arrived_hours_ago, icu_hours_ago and left_hours_ago must count down")
        return self

    @property
    def patient_id(self) -> str:
        return f"{ID_PREFIX}{self.name}"


@cache
def conversions() -> dict[tuple[str, str], tuple[float, float]]:
    """The factor and offset that turn a concept's value in some unit into the canonical one."""
    return {
        (row["concept"], row["spellings"].split("|")[0]): (
            float(row["factor"]),
            float(row["offset"]),
        )
        for row in read_table("units")
        if row["measure"] == row["concept"]
    }


def read_scenario(path: Path) -> Scenario:
    name = re.sub("[^a-z0-9]+", "-", path.stem.lower()).strip("-")
    try:
        return Scenario.model_validate(tomllib.loads(read_text(path)) | {"name": name})
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part) for part in first["loc"])
        why = first["msg"].removeprefix("Value error, ")
        raise InputError(": ".join(filter(None, (str(path), where, why)))) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


@cache
def builtin() -> dict[str, Scenario]:
    """The scenarios that ship: inside the package in a wheel, under `fixtures/` in a checkout."""
    packaged = Path(__file__).with_name("builtin")
    folder = packaged if packaged.is_dir() else Path(__file__).parents[2] / "fixtures" / "scenarios"
    return {scenario.name: scenario for scenario in _in_folder(folder)}


def select(choices: Iterable[str]) -> list[Scenario]:
    """Scenarios by name, file or folder; with no choice, all that ship."""
    chosen = [scenario for choice in choices for scenario in _chosen(choice)]
    by_name = {scenario.name: scenario for scenario in chosen}
    for scenario in chosen:
        if scenario != by_name[scenario.name]:
            raise InputError(f"Two different scenarios are named {scenario.name}; rename a file.")
    return list((by_name or builtin()).values())


def _chosen(choice: str) -> Iterator[Scenario]:
    if choice.lower() in builtin():
        yield builtin()[choice.lower()]
    elif Path(choice).is_dir():
        yield from _in_folder(Path(choice))
    elif Path(choice).exists():
        yield read_scenario(Path(choice))
    else:
        raise InputError(f"{choice} is no file, folder or scenario. See `wardlight fixtures list`.")


def _in_folder(folder: Path) -> list[Scenario]:
    files = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".toml")
    if not files:
        raise InputError(f"{folder} holds no scenario (*.toml).")
    return [read_scenario(path) for path in files]
