"""What is known of the patient: problems, allergies, limits of care, complaints and notes."""

from base64 import b64encode
from collections.abc import Iterator
from functools import cache
from math import inf

from fhir_mapping.vocabulary.tables import read_table
from fhir_mapping.writing.elements import (
    HL7,
    Record,
    Resource,
    coded,
    instant,
    period,
    present,
    term,
    worded,
)
from fhir_mapping.writing.observations import CATEGORIES


@cache
def _group_names() -> dict[str, str]:
    return {row["group"]: row["words"].split("|")[0] for row in read_table("problems")}


def conditions(record: Record) -> Iterator[Resource]:
    for problem in record.chart.problems:
        text = "; ".join(_group_names()[group] for group in sorted(problem.groups))
        status = "active" if problem.end == inf else "resolved"
        yield record.new("Condition") | present(
            clinicalStatus=coded(f"{HL7}/condition-clinical", status),
            category=[coded(f"{HL7}/condition-category", "problem-list-item")],
            code=worded(problem.codes, text[:1].upper() + text[1:]),
            subject=record.subject,
            abatementDateTime=instant(problem.end),
            recordedDate=instant(problem.known),
        )


def allergies(record: Record) -> Iterator[Resource]:
    entries = [({"text": allergy.agent}, allergy.known) for allergy in record.chart.allergies]
    if record.chart.denies_allergies:
        entries.append((term("allergen", "none"), -inf))
    for code, known in entries:
        yield record.new("AllergyIntolerance") | present(
            clinicalStatus=coded(f"{HL7}/allergyintolerance-clinical", "active"),
            code=code,
            patient=record.subject,
            recordedDate=instant(known),
        )


def directives(record: Record) -> Iterator[Resource]:
    for directive in record.chart.directives:
        yield record.new("ServiceRequest") | present(
            status="active",
            intent="directive",
            code=term("limit", directive.limit),
            subject=record.subject,
            occurrencePeriod=period(directive.start, directive.end),
            authoredOn=instant(directive.start),
        )


def complaints(record: Record) -> Iterator[Resource]:
    for complaint in record.chart.complaints:
        yield record.new("Observation") | present(
            status="final",
            category=CATEGORIES["assessment"],
            code=coded("loinc", "8661-1", "Chief complaint"),
            subject=record.subject,
            encounter=record.encounter_at(complaint.time),
            effectiveDateTime=instant(complaint.time),
            issued=instant(complaint.known),
            valueCodeableConcept=worded(complaint.codes, complaint.text),
        )


def notes(record: Record) -> Iterator[Resource]:
    for note in record.chart.notes:
        text = present(contentType="text/plain", data=b64encode(note.text.encode()).decode())
        yield record.new("DocumentReference") | present(
            status="current",
            type=worded(note.codes, "Clinical note"),
            subject=record.subject,
            date=instant(note.known),
            content=[{"attachment": text}],
            context=present(period=period(note.time, inf)),
        )
