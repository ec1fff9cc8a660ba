"""Who is in hospital now, by a FHIR server's open Encounters."""

from http import HTTPStatus

from fhir_mapping.bulk.access import Access
from fhir_mapping.chart import Availability, Setting
from fhir_mapping.client.pages import availability, resources_in
from fhir_mapping.client.server import FetchError
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.coded import coded
from fhir_mapping.reading.record import Record
from fhir_mapping.vocabulary.site import Vocabulary

_MOST_PAGES = 10_000
_PRESENT = ("arrived", "triaged", "in-progress")


def census(access: Access, vocabulary: Vocabulary) -> list[str]:
    """The emergency department counts, since an admission may keep that class upstairs."""
    patients: set[str] = set()
    seen: set[str] = set()
    url: str | None = f"Encounter?status={','.join(_PRESENT)}&_count=200"
    while url is not None:
        if url in seen or len(seen) == _MOST_PAGES:
            raise FetchError("sent pages of Encounters without end")
        seen.add(url)
        try:
            page = access.server().get(url)
        except FetchError as error:
            if error.status == HTTPStatus.BAD_REQUEST:
                raise FetchError("cannot list its open Encounters; use --patient") from None
            raise
        is_whole = availability(page) in (Availability.COMPLETE, Availability.EMPTY)
        if not isinstance(page, fhir.Bundle) or not is_whole:
            raise FetchError("did not give its whole list of open Encounters")
        # A server may ignore a parameter, so each Encounter is checked here.
        patients.update(
            Record().target(each.subject)[1]
            for each in resources_in(page)
            if isinstance(each, fhir.Encounter)
            and each.status in _PRESENT
            and vocabulary.terms["class"].first(coded(each.class_)) != Setting.OUTPATIENT
        )
        url = page.next_page()
    return sorted(patients - {""})
