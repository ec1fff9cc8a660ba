"""What every source of training data yields, and what a source says about itself."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from fhir_mapping.chart import Chart
from fhir_mapping.vocabulary.concepts import CONCEPTS

_BATCH_RECORDS = 250
_BATCH_BYTES = 16 * 1024 * 1024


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


class Pending(NamedTuple):
    """A Record that is read only on the core or machine that works on it, from `size` bytes."""

    patient_id: str
    read: Callable[[], Record]
    size: int


def opened(record: Record | Pending) -> Record:
    return record.read() if isinstance(record, Pending) else record


def in_batches(records: Iterable[Record | Pending]) -> Iterator[list[Record | Pending]]:
    batch: list[Record | Pending] = []
    size = 0
    for record in records:
        batch.append(record)
        size += record.size if isinstance(record, Pending) else 32 * len(record.chart.measurements)
        if len(batch) == _BATCH_RECORDS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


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
    entries: Callable[[], Iterable[Record | Pending]]
    credit: str = ""
    count: int | None = None

    def records(self) -> Iterator[Record]:
        return map(opened, self.entries())
