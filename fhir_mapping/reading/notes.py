"""The record's own words: chief complaints and clinical notes."""

from collections.abc import Iterator
from math import inf, isnan

from fhir_mapping.chart import Encounter, Note, Reason
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.coded import coded
from fhir_mapping.reading.context import Reading
from fhir_mapping.reading.observations import Statement
from fhir_mapping.reading.values import answer_of


def read_complaints(
    reading: Reading,
    resources: list[fhir.Encounter],
    statements: list[Statement],
    encounters: dict[str, Encounter],
) -> Iterator[Note]:
    for statement in statements:
        answer = answer_of(statement.part)
        if statement.topic == "chief_complaint" and any(answer) and statement.time < inf:
            time = min(statement.time, reading.clock.now)
            known = time if isnan(statement.known) else min(statement.known, reading.clock.now)
            yield Note("; ".join(answer.texts), time, max(time, known), answer.codes)
    for resource in resources:
        if resource.reason_code and (encounter := encounters.get(str(resource.id))):
            reason = coded(resource.reason_code)
            yield Note("; ".join(reason.texts), encounter.start, encounter.start, reason.codes)


def read_notes(reading: Reading) -> Iterator[Note]:
    """Notes that come inline as text; one that is only linked to is counted as left out."""
    for document in reading.standing(fhir.DocumentReference):
        time = reading.clock.known(document.date)
        attachments = (content.attachment for content in document.content or ())
        texts = [a.data for a in attachments if a and a.data and "text/" in (a.content_type or "")]
        if document.doc_status == "entered-in-error" or document.status == "superseded":
            reading.omit(Reason.RETRACTED, "DocumentReference")
        elif not texts or isnan(time):
            reading.omit(Reason.NO_TIME if texts else Reason.NO_VALUE, "DocumentReference")
        else:
            about = reading.clock.period(document.context and document.context.period, time)[0]
            yield Note(texts[0].decode(errors="replace"), min(about, time), time)
