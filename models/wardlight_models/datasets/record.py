"""What every source of training data yields, and what a source says about itself."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from fhir_mapping.chart import Chart
from fhir_mapping.vocabulary.concepts import CONCEPTS


def concept_columns(pairs: str) -> dict[str, int]:
    """Each column's `Concept.index`, from words such as `HR=heart_rate`."""
    named = (pair.split("=") for pair in pairs.split())
    return {column: CONCEPTS[name].index for column, name in named}


def new_year(year: int) -> float:
    """Public data sets hide their dates, so their Charts start on the first day of a year."""
    return datetime(year, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True, slots=True)
class Record:
    """One Chart, with what a study knows beside it.

    `site` is the hospital. `person` joins several Charts of one patient. `events` gives times
    that replace those read from the Chart, by event name. `labels` gives a reviewer's verdict
    by outcome name, for all of the Chart's rows: 1, 0, or NaN where it cannot be judged.
    """

    chart: Chart
    site: str = ""
    person: str = ""
    events: Mapping[str, Sequence[float]] = field(default_factory=dict)
    labels: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Layout:
    """One way in which records are laid out on disk. `credit` is what a model's card must say."""

    name: str
    title: str
    recognises: Callable[[Path], bool]
    read: Callable[[Path], Iterator[Record]]
    credit: str = ""


@dataclass(frozen=True, slots=True)
class DataSet:
    """Records that can be read more than once. `name` is what a recipe's `[[sources]]` use."""

    name: str
    title: str
    records: Callable[[], Iterator[Record]]
    credit: str = ""
