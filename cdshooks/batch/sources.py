"""What `SOURCE...` on a command line means: files, folders, hook requests and FHIR servers."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import inf
from pathlib import Path

from cdshooks.batch.servers import explained, fetch_patients
from cdshooks.batch.setup import Setup
from cdshooks.protocol.errors import RefusedError
from cdshooks.protocol.request import HookCall, decode_call
from fhir_mapping.bulk.access import Access, Credentials
from fhir_mapping.bulk.census import census
from fhir_mapping.bulk.files import FhirFiles, files_in
from fhir_mapping.bulk.parcels import Parcel
from fhir_mapping.client.gathering import gather
from fhir_mapping.client.searches import Search
from fhir_mapping.errors import InputError
from fhir_mapping.reading.record import Record
from fhir_mapping.reading.times import Clock
from wardlight_models.progress import bar
from wardlight_models.sources.pending import Dialect, Gathered, Pending

_ALWAYS_READ = ("Location", "Medication")
# Sends a server's patients on in small batches, so that results appear as they come.
_GATHERED_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Sources:
    """`patient_ids` picks patients from files, and says whom to fetch from a server.

    `tell` is given a line for each thing that was passed over.
    """

    names: Sequence[str]
    setup: Setup = field(default_factory=Setup)
    credentials: Credentials = field(default_factory=Credentials)
    patient_ids: Collection[str] = ()
    is_census: bool = False
    tell: Callable[[str], None] = lambda _: None

    @property
    def urls(self) -> list[str]:
        return [name for name in self.names if name.lower().startswith(("http://", "https://"))]

    @property
    def paths(self) -> list[Path]:
        return [Path(name) for name in self.names if name not in self.urls]

    def records(self, now: float = inf) -> Iterator[tuple[str, Record]]:
        """Each patient's id and resources. With a `now`, a server is asked for recent data only."""
        return ((each.patient_id, each.open()) for each in self._parcels(now))

    def pending(self, now: float = inf) -> Iterator[Pending]:
        dialect = self.dialect(now)
        for parcel in self._parcels(now):
            size = len(parcel.json) if isinstance(parcel, Parcel) else _GATHERED_BYTES
            yield Pending(partial(dialect.record, parcel), size)

    def count(self) -> int:
        """How many patients there are, for a progress bar."""
        files, calls = self._files
        in_files = len(self.patient_ids) or len(files.parcels) + len(calls)
        return in_files * bool(self.paths) + sum(len(ids) for _, ids in self._servers)

    def dialect(self, now: float = inf) -> Dialect:
        return Dialect(self.setup.site.vocabulary, self.setup.site.zone, now)

    def access(self, url: str, writes: Sequence[str] = ()) -> Access:
        reads = [search.resource_type for search in self._searches]
        return Access(url, self.credentials, [*reads, *_ALWAYS_READ], writes)

    def _parcels(self, now: float) -> Iterator[Parcel | Gathered]:
        clock, (files, calls) = Clock(self.setup.site.zone, now), self._files
        wanted, found = set(self.patient_ids), set()
        for each in (*calls, *[files.parcels]):
            for parcel in [self._prefetched(each, clock)] if isinstance(each, HookCall) else each:
                if not wanted or parcel.patient_id in wanted:
                    found.add(parcel.patient_id if wanted else "")
                    yield parcel
        for access, ids in self._servers:
            yield from fetch_patients(access, ids, self._searches, clock)
        if not self.urls and (absent := len(wanted - found)):
            raise InputError(f"{absent} of the --patient ids are not in {', '.join(self.names)}")
        if not self.urls and not found:
            raise InputError(f"There is no patient in {', '.join(self.names)}")

    def _prefetched(self, call: HookCall, clock: Clock) -> Gathered:
        """A file does not get to say which server is contacted, so only its prefetch is read."""
        record = gather(call.patient_id, self._searches, clock, None, call.prefetch)
        return Gathered(call.patient_id, record)

    @cached_property
    def _searches(self) -> list[Search]:
        from cdshooks.discovery import searches_for

        return searches_for(self.setup.advisor.models, self.setup.site.vocabulary)

    @cached_property
    def _files(self) -> tuple[FhirFiles, list[HookCall]]:
        calls: list[HookCall] = []
        files = FhirFiles(partial(_take_call, calls))
        size = sum(f.stat().st_size for path in self.paths for f in files_in(path) if f.exists())
        with bar("Sorting records by patient", size) as advance:
            files.read(self.paths, advance)
        for note in files.notes:
            self.tell(note)
        return files, calls

    @cached_property
    def _servers(self) -> list[tuple[Access, list[str]]]:
        if self.is_census and (self.paths or self.patient_ids):
            raise InputError("--census takes a FHIR server's URL, and no file or --patient")
        if len(self.urls) > 1:
            raise InputError("Give one FHIR server at a time, since each has its own credentials")
        if self.urls and not (self.patient_ids or self.is_census):
            raise InputError("Say whom to read from the FHIR server, with --patient ID")
        accesses, vocabulary = map(self.access, self.urls), self.setup.site.vocabulary
        with explained():
            return [(a, list(self.patient_ids) or census(a, vocabulary)) for a in accesses]


def _take_call(calls: list[HookCall], path: Path, json: bytes) -> bool:
    if b'"hookInstance"' not in json and b'"prefetch"' not in json:
        return False
    try:
        calls.append(call := decode_call(json))
    except RefusedError as error:
        raise InputError(f"{path}: {error}") from None
    if not call.prefetch:
        raise InputError(f"{path} has no prefetch; give its FHIR server's URL and --patient")
    return True
