"""How a site's resources become a Record, on whichever core or machine opens them."""

from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from math import inf
from typing import NamedTuple, Protocol

from fhir_mapping.reading import read_chart
from fhir_mapping.reading.record import Record as FhirRecord
from fhir_mapping.vocabulary.site import Vocabulary
from wardlight_models.datasets.record import Pending, Record


class Packed(Protocol):
    """One patient's resources, in a form that can be pickled."""

    @property
    def patient_id(self) -> str: ...

    @property
    def size(self) -> int: ...

    def open(self) -> FhirRecord: ...


class Gathered(NamedTuple):
    """Resources that came decoded. Their nominal size keeps batches small, so results flow."""

    patient_id: str
    record: FhirRecord
    size: int = 1024 * 1024

    def open(self) -> FhirRecord:
        return self.record


@dataclass(frozen=True)
class Dialect:
    """How a site writes: its codes and its time zone. `now` is `inf` for a historical record."""

    vocabulary: Vocabulary
    zone: tzinfo | None = None
    now: float = inf

    def pending(self, packed: Packed) -> Pending:
        return Pending(packed.patient_id, partial(_read, self, packed), packed.size)


def _read(dialect: Dialect, packed: Packed) -> Record:
    vocabulary, zone, now = dialect.vocabulary, dialect.zone, dialect.now
    return Record(read_chart(packed.open(), packed.patient_id, vocabulary, zone=zone, now=now))
