"""Searches and the reads that they lead to, all in parallel under the server's deadline."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from http import HTTPStatus
from math import inf
from typing import NamedTuple
from urllib.parse import quote

from fhir_mapping.chart import Availability, Source
from fhir_mapping.client.pages import availability
from fhir_mapping.client.searches import Search
from fhir_mapping.client.server import FetchError, FhirServer, is_under
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.medications import naming_order, order_period
from fhir_mapping.reading.record import Record
from fhir_mapping.reading.times import CLOCK_SKEW, Clock

MOST_PAGES = 500
MOST_READS = 2000
_AT_ONCE = 24
_REFERRING = (
    fhir.Encounter,
    fhir.Location,
    fhir.MedicationAdministration,
    fhir.MedicationRequest,
    fhir.Medication,
)


class _Task(NamedTuple):
    """A page of a source, or with no source the read of something referred to."""

    source: Source | None
    urls: Sequence[str]


class Fetch:
    """Adds to a Record, and notes there how each search ended. What arrived in time is kept.

    `window` is the time for whose doses, orders and beds the drugs and places are read.
    """

    def __init__(
        self, server: FhirServer, record: Record, clock: Clock, window: tuple[float, float]
    ) -> None:
        self._window = window
        self._cited_orders: list[str] = []
        self._server = server
        self._record = record
        self._clock = clock
        self._pool = ThreadPoolExecutor(_AT_ONCE, "fhir")
        self._running: dict[Future[fhir.AnyResource | None], _Task] = {}
        self._pages: dict[Source, set[str]] = {}
        self._read: set[str] = set()

    def search(self, search: Search, patient_id: str) -> None:
        self._pages[search.source] = set()
        urls = search.urls(patient_id, self._window[1], is_live=self._clock.now < inf)
        self._start(_Task(search.source, urls))

    def read(self, kind: type[fhir.Resource], name: str) -> None:
        url = f"{kind.__name__}/{quote(name, safe='')}"
        is_new = url not in self._read and name not in self._record.by_id(kind)
        if is_new and len(self._read) < MOST_READS:
            self._read.add(url)
            self._start(_Task(None, [url]))

    def read_what_is_referred_to(self, resources: Sequence[fhir.Resource | None]) -> None:
        for resource in resources:
            for kind, reference in self._references(resource):
                self._follow(kind, reference)

    def finish(self) -> None:
        self.read_what_is_referred_to([r for kind in _REFERRING for r in self._record.all(kind)])
        self._read_cited_orders()
        while self._running and (seconds := self._server.seconds_left) > 0:
            for future in wait(self._running, seconds, FIRST_COMPLETED).done:
                task = self._running.pop(future)
                try:
                    self._take(task, future.result())
                except FetchError as error:
                    self._fail(task, str(error))
            self._read_cited_orders()
        for task in self._running.values():
            self._fail(task, "was too slow")
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _follow(self, kind: type[fhir.Resource], reference: fhir.Reference | None) -> None:
        named_kind, name = self._record.target(reference)
        url = (reference and reference.reference) or ""
        if named_kind == kind.__name__ and ("://" not in url or is_under(url, self._server.base)):
            if kind is fhir.MedicationRequest:
                self._cited_orders.append(name)
            else:
                self.read(kind, name)

    def _read_cited_orders(self) -> None:
        """Only once the search for orders is over, since that brings most of them."""
        if any(task.source is Source.PRESCRIPTIONS for task in self._running.values()):
            return
        while self._cited_orders:
            name = self._cited_orders.pop()
            if order := self._record.by_id(fhir.MedicationRequest).get(name):
                self._follow(fhir.Medication, order.medication_reference)
            else:
                self.read(fhir.MedicationRequest, name)

    def _start(self, task: _Task) -> None:
        self._running[self._pool.submit(self._get, task.urls)] = task

    def _get(self, urls: Sequence[str]) -> fhir.AnyResource | None:
        try:
            return self._server.get(urls[0])
        except FetchError as error:
            refused = error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
            if refused and urls[1:]:
                return self._get(urls[1:])
            raise

    def _take(self, task: _Task, answer: fhir.AnyResource | None) -> None:
        self._record.add(answer)
        is_page = isinstance(answer, fhir.Bundle)
        entries = (
            answer.entry or [] if isinstance(answer, fhir.Bundle) else [fhir.Entry(None, answer)]
        )
        self.read_what_is_referred_to(
            [e.resource for e in entries if type(e.resource) in _REFERRING]
        )
        if (source := task.source) is None:
            if isinstance(answer, fhir.MedicationRequest):
                self._follow(fhir.Medication, answer.medication_reference)
            return
        if not is_page and not (source is Source.PATIENT and isinstance(answer, fhir.Patient)):
            raise FetchError("did not answer with the resource asked for")
        pages, state = self._pages[source], availability(answer)
        if state in (Availability.PARTIAL, Availability.UNAVAILABLE):
            self._record.faults[source] = "said that it withheld some of the answer"
        if not pages or state is Availability.COMPLETE:
            self._record.sources[source] = state
        pages.add(task.urls[0])
        following = answer.next_page() if isinstance(answer, fhir.Bundle) else None
        if following in pages or len(pages) >= MOST_PAGES:
            raise FetchError("sent pages without end")
        if following is not None:
            self._start(_Task(source, [following]))
        elif source in self._record.faults:
            raise FetchError(self._record.faults[source])

    def _fail(self, task: _Task, why: str) -> None:
        if task.source is not None:
            has_some = self._record.sources.get(task.source) in (
                Availability.COMPLETE,
                Availability.PARTIAL,
            )
            state = Availability.PARTIAL if has_some else Availability.UNAVAILABLE
            self._record.sources[task.source] = state
            self._record.faults[task.source] = why

    def _references(
        self, resource: fhir.Resource | None
    ) -> Iterator[tuple[type[fhir.Resource], fhir.Reference | None]]:
        if isinstance(resource, fhir.Location):
            yield fhir.Location, resource.part_of
        elif isinstance(resource, fhir.Medication):
            yield from ((fhir.Medication, i.item_reference) for i in resource.ingredient or ())
        elif isinstance(resource, fhir.Encounter) and self._is_recent(resource.period):
            places = (w for w in resource.location or () if self._is_recent(w.period))
            yield from ((fhir.Location, place.location) for place in places)
        elif isinstance(resource, fhir.MedicationAdministration):
            moment = resource.effective_date_time
            if self._is_recent(resource.effective_period or fhir.Period(moment, moment)):
                yield fhir.Medication, resource.medication_reference
                yield fhir.MedicationRequest, naming_order(resource)
        elif isinstance(resource, fhir.MedicationRequest):
            is_over = resource.status in ("completed", "stopped", "cancelled")
            if not is_over or self._is_recent(order_period(resource)):
                yield fhir.Medication, resource.medication_reference

    def _is_recent(self, period: fhir.Period | None) -> bool:
        """A prefetch may reach back years, and old doses and beds are not worth a read each."""
        start, end = self._clock.period(period)
        return start <= self._window[1] + CLOCK_SKEW and end >= self._window[0]
