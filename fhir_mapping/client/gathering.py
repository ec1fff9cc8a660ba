"""A patient's Record from what was prefetched and what can be fetched."""

from collections.abc import Callable, Mapping, Sequence
from math import inf

from fhir_mapping.chart import Availability, Source
from fhir_mapping.client.fetching import Fetch
from fhir_mapping.client.pages import availability, resources_in
from fhir_mapping.client.searches import Search
from fhir_mapping.client.server import FhirServer
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.record import Record
from fhir_mapping.reading.times import Clock

_CATEGORIES = {Source.VITALS: b"vital-signs", Source.LABS: b"laboratory"}
_TELL_THE_MOMENT = (Source.PATIENT, Source.VITALS, Source.ENCOUNTERS)


def gather(
    patient_id: str,
    searches: Sequence[Search],
    clock: Clock,
    server: FhirServer | None,
    prefetch: Mapping[str, fhir.AnyResource | None] = {},
    *,
    encounter_id: str | None = None,
    drafts: Sequence[fhir.Resource] = (),
    find_moment: Callable[[Record], float | None] | None = None,
) -> Record:
    """`prefetch` is keyed by `Source`, but whatever comes under another key is used too.

    The drugs that `drafts` refer to are read as well; the drafts themselves stay out of the record.
    For a past record, `find_moment` picks from the stays and vital signs the time that matters,
    and the rest is fetched for that time and not for all history.
    """
    record = Record(prefetch.values())
    unanswered = []
    for search in searches:
        state = _prefetched(search, prefetch, record, patient_id)
        if state is None and server is None:
            state = _under_another_key(search, prefetch)
        record.sources[search.source] = state or Availability.UNAVAILABLE
        # An OperationOutcome says that the EHR has tried already.
        if state in (None, Availability.PARTIAL):
            unanswered.append(search)
    if server is not None:
        at = clock.now
        if find_moment:
            fetch = Fetch(server, record, clock, (-inf, inf))
            for search in unanswered:
                if search.source in _TELL_THE_MOMENT:
                    fetch.search(search, patient_id)
            fetch.finish()
            at = find_moment(record) or at
            unanswered = [search for search in unanswered if search.source not in _TELL_THE_MOMENT]
        reach = max(s.look_back for s in searches if s.source is Source.ADMINISTRATIONS)
        fetch = Fetch(server, record, clock, (at - reach if at < inf else -inf, at))
        for search in unanswered:
            fetch.search(search, patient_id)
        if encounter_id:
            fetch.read(fhir.Encounter, encounter_id)
        fetch.read_what_is_referred_to(drafts)
        fetch.finish()
    if patient_id not in record.by_id(fhir.Patient):
        record.sources[Source.PATIENT] = Availability.UNAVAILABLE
    return record


def _prefetched(
    search: Search, prefetch: Mapping[str, fhir.AnyResource | None], record: Record, patient_id: str
) -> Availability | None:
    if search.source is Source.PATIENT:
        return Availability.COMPLETE if patient_id in record.by_id(fhir.Patient) else None
    return _with_paging(prefetch[search.source]) if search.source in prefetch else None


def _with_paging(answer: fhir.AnyResource | None) -> Availability:
    has_more = isinstance(answer, fhir.Bundle) and answer.next_page() is not None
    return Availability.PARTIAL if has_more else availability(answer)


def _under_another_key(
    search: Search, prefetch: Mapping[str, fhir.AnyResource | None]
) -> Availability | None:
    """An analyst may have typed other keys, so a source is also known by what it holds."""

    def belongs(resource: fhir.Resource) -> bool:
        if isinstance(resource, fhir.Observation) and search.source in _CATEGORIES:
            category = bytes(resource.category)
            return _CATEGORIES[search.source] in category or category == b"null"
        return type(resource).__name__ == search.resource_type

    if search.source is Source.PATIENT:
        return None
    others = (answer for key, answer in prefetch.items() if key not in tuple(Source))
    states = {_with_paging(answer) for answer in others if any(map(belongs, resources_in(answer)))}
    return Availability.PARTIAL if Availability.PARTIAL in states else next(iter(states), None)
