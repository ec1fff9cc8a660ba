"""What `SOURCE...` on a command line means: files, folders, hook requests and FHIR servers."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from math import inf
from pathlib import Path
from typing import NamedTuple

from cdshooks.batch.local import Local, read_local
from cdshooks.batch.servers import explained, fetch_patients
from cdshooks.batch.setup import Setup
from cdshooks.protocol.request import HookCall
from fhir_mapping.bulk.access import Access, Credentials
from fhir_mapping.bulk.census import census
from fhir_mapping.client.gathering import gather
from fhir_mapping.client.searches import Search
from fhir_mapping.errors import InputError
from fhir_mapping.reading.record import Record
from fhir_mapping.reading.times import Clock
from wardlight_models.datasets.record import DataSet, Pending
from wardlight_models.datasets.record import Record as ChartRecord
from wardlight_models.sources.pending import Dialect, Gathered, Packed

_ALWAYS_READ = ("Location", "Medication")


class _Group(NamedTuple):
    """Patients who come as FHIR resources. `read` takes the present, or `inf` for history."""

    name: str
    title: str
    size: int
    read: Callable[[float], Iterable[Packed]]


@dataclass(frozen=True)
class Sources:
    """`patient_ids` picks patients from files, and says whom to fetch from a server.

    `public_names` picks from a folder of public data sets.
    `tell` is given a line for each thing that was passed over.
    """

    names: Sequence[str]
    setup: Setup = field(default_factory=Setup)
    credentials: Credentials = field(default_factory=Credentials)
    patient_ids: Collection[str] = ()
    is_census: bool = False
    public_names: Collection[str] = ()
    tell: Callable[[str], None] = lambda _: None

    @property
    def urls(self) -> list[str]:
        return [name for name in self.names if name.lower().startswith(("http://", "https://"))]

    @property
    def paths(self) -> list[Path]:
        return [Path(name) for name in self.names if name not in self.urls]

    def records(self, now: float = inf) -> Iterator[tuple[str, Record]]:
        """Each patient's id and resources. With a `now`, a server is asked for recent data only."""
        if public := self._local.public:
            raise InputError(f"{public[0].title} has a reader of its own, and no codes to map")
        groups = (group.read(now) for group in self._groups)
        return ((each.patient_id, each.open()) for each in self._picked(chain(*groups)))

    def datasets(self, now: float = inf) -> list[DataSet]:
        dialect = Dialect(self.setup.site.vocabulary, self.setup.site.zone, now)

        def entries(group: _Group) -> Iterator[Pending]:
            return map(dialect.pending, self._picked(group.read(now)))

        own = [DataSet(g.name, g.title, partial(entries, g), count=g.size) for g in self._groups]
        return own + [
            replace(each, entries=partial(self._public_entries, each))
            for each in self._local.public
        ]

    def count(self) -> int | None:
        """How many patients there are, if that is known before they are read."""
        if self.patient_ids or self._local.public:
            return len(self.patient_ids) or None
        return sum(group.size for group in self._groups)

    def access(self, url: str, writes: Sequence[str] = ()) -> Access:
        return Access(url, self.credentials, self.resource_types, writes)

    @property
    def resource_types(self) -> list[str]:
        """All that the models and rules read."""
        reads = (search.resource_type for search in self._searches)
        return list(dict.fromkeys((*reads, *_ALWAYS_READ)))

    def _picked(self, patients: Iterable[Packed]) -> Iterator[Packed]:
        return (p for p in patients if not self.patient_ids or p.patient_id in self.patient_ids)

    def _public_entries(self, dataset: DataSet) -> Iterator[ChartRecord]:
        ids = self.patient_ids
        return (each for each in dataset.records() if not ids or each.chart.patient.id in ids)

    @cached_property
    def _groups(self) -> list[_Group]:
        local, servers = self._local, self._servers
        groups = [_Group(s.name, s.title, len(s.timelines), s.read) for s in local.event_sets]
        count = len(local.files.parcels) + len(local.calls) + sum(len(ids) for _, ids in servers)
        if not (count or groups or local.public or self.is_census):
            raise InputError(f"There is no patient in {', '.join(self.names)}")
        return groups + [_Group("fhir", "FHIR records", count, self._fhir)] * bool(count)

    def _fhir(self, now: float) -> Iterator[Packed]:
        clock = Clock(self.setup.site.zone, now)
        yield from (self._prefetched(call, clock) for call in self._local.calls)
        yield from self._local.files.parcels
        for access, ids in self._servers:
            yield from fetch_patients(access, ids, self._searches, clock)

    def _prefetched(self, call: HookCall, clock: Clock) -> Gathered:
        """A file does not get to say which server is contacted, so only its prefetch is read."""
        record = gather(call.patient_id, self._searches, clock, None, call.prefetch)
        return Gathered(call.patient_id, record)

    @cached_property
    def _searches(self) -> list[Search]:
        from cdshooks.discovery import searches_for

        return searches_for(self.setup.advisor.models, self.setup.site.vocabulary)

    @cached_property
    def _local(self) -> Local:
        local = read_local(self.paths, self.setup.site, self.public_names)
        for note in local.files.notes:
            self.tell(note)
        return local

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
