"""Records that are not read until they reach the core or machine that works on them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from math import inf
from typing import NamedTuple

from fhir_mapping.bulk.parcels import Parcel
from fhir_mapping.reading import read_chart
from fhir_mapping.reading.record import Record as FhirRecord
from fhir_mapping.vocabulary.site import Vocabulary
from wardlight_models.datasets.record import Record

_BATCH_RECORDS = 250
_BATCH_BYTES = 16 * 1024 * 1024


class Pending(NamedTuple):
    """`read` can be pickled. `size` is about how many bytes it holds."""

    read: Callable[[], Record]
    size: int


class Gathered(NamedTuple):
    """Like a `Parcel`, for resources that came decoded from a server or a hook request."""

    patient_id: str
    record: FhirRecord

    def open(self) -> FhirRecord:
        return self.record


@dataclass(frozen=True)
class Dialect:
    """How a site writes: its codes and its time zone. `now` is `inf` for a historical record."""

    vocabulary: Vocabulary
    zone: tzinfo | None = None
    now: float = inf

    def record(self, parcel: Parcel | Gathered) -> Record:
        return Record(
            read_chart(
                parcel.open(), parcel.patient_id, self.vocabulary, zone=self.zone, now=self.now
            )
        )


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
