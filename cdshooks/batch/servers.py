"""Patients fetched from a FHIR server, by the searches that a hook call would make."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from fhir_mapping.bulk.access import Access
from fhir_mapping.chart import Availability, Source
from fhir_mapping.client.gathering import gather
from fhir_mapping.client.searches import REQUIRED, Search
from fhir_mapping.client.server import FetchError
from fhir_mapping.errors import InputError
from fhir_mapping.reading.times import Clock
from wardlight_models.sources.pending import Gathered

TOKEN_VARIABLE = "WARDLIGHT_FHIR_TOKEN"  # noqa: S105

# Each patient's searches run in parallel already, and an EHR has other work to do.
_PATIENTS_AT_ONCE = 2
_AHEAD = 16


@contextmanager
def explained() -> Iterator[None]:
    """Turns a server's failure into one line for the user."""
    try:
        yield
    except FetchError as error:
        raise InputError(_explanation(str(error))) from None


def _explanation(fault: str) -> str:
    is_refusal = "HTTP 401" in fault or "HTTP 403" in fault
    hint = f". Set {TOKEN_VARIABLE}, or give --client-id and --key, with the scopes for this"
    return f"The FHIR server {fault}{hint * is_refusal}"


def fetch_patients(
    access: Access, ids: Sequence[str], searches: Sequence[Search], clock: Clock
) -> Iterator[Gathered]:
    """A patient who cannot be read is yielded as such, unless nobody can be read."""

    def fetch(patient_id: str) -> Gathered:
        return Gathered(patient_id, gather(patient_id, searches, clock, access.server()))

    with explained(), ThreadPoolExecutor(_PATIENTS_AT_ONCE) as pool:
        for first in range(0, len(ids), _AHEAD):
            fetched = list(pool.map(fetch, ids[first : first + _AHEAD]))
            if first == 0 and all(map(_is_unread, fetched)):
                fault = fetched[0].record.faults.get(Source.PATIENT, "does not know this patient")
                raise FetchError(f"{fault} when asked for the patient")
            yield from fetched


def _is_unread(patient: Gathered) -> bool:
    sources = patient.record.sources
    return sources[Source.PATIENT] is Availability.UNAVAILABLE and all(
        sources[source] in (Availability.UNAVAILABLE, Availability.EMPTY) for source in REQUIRED
    )
