"""Measurements as Observations."""

from collections.abc import Iterator
from functools import cache

from fhir_mapping.vocabulary.concepts import CONCEPTS, CONCEPTS_BY_INDEX, SCALES, Concept
from fhir_mapping.vocabulary.tables import read_table
from fhir_mapping.writing.elements import (
    LOCAL_SYSTEMS,
    Record,
    Resource,
    Style,
    coded,
    coding,
    instant,
    quantity,
    term,
)

CATEGORIES = {
    "vital": [coded("category", "vital-signs", "Vital Signs")],
    "lab": [coded("category", "laboratory", "Laboratory")],
    "assessment": [coded("category", "survey", "Survey")],
}
_CHARTED_WITH_VITALS = ("weight", "height", "bmi")
_SBP, _DBP = CONCEPTS["sbp"], CONCEPTS["dbp"]


def measurements(record: Record) -> Iterator[Resource]:
    """Systolic and diastolic pressures taken together share a panel, as US Core asks."""
    table = record.chart.measurements
    columns = (table.concept, table.time, table.known, table.value)
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    diastolic = {(time, known): value for index, time, known, value in rows if index == _DBP.index}
    paired = set()
    for index, time, known, value in rows:
        concept = CONCEPTS_BY_INDEX[index]
        if concept is _DBP and (time, known, value) in paired:
            continue
        resource = record.new("Observation")
        resource["status"] = "final"
        resource["category"] = _category(concept.name)
        resource["subject"] = record.subject
        if encounter := record.encounter_at(time):
            resource["encounter"] = encounter
        resource["effectiveDateTime"] = instant(time)
        resource["issued"] = instant(known)
        if concept is _SBP and (lower := diastolic.pop((time, known), None)) is not None:
            paired.add((time, known, lower))
            resource["code"] = code_of("bp_panel", record.style)
            resource["component"] = [
                _result(_SBP, value, Style.US_CORE),
                _result(_DBP, lower, Style.US_CORE),
            ]
        else:
            resource |= _result(concept, value, record.style)
        yield resource


def _result(concept: Concept, value: float, style: Style) -> Resource:
    code = code_of(concept.name, style)
    if scale := SCALES.get(concept.name):
        answer = term(concept.name, scale(round(value)).name.lower())
        return {"code": code, "valueCodeableConcept": answer}
    return {"code": code, "valueQuantity": quantity(value, concept.unit)}


@cache
def _category(name: str) -> list[Resource]:
    return CATEGORIES["vital" if name in _CHARTED_WITH_VITALS else CONCEPTS[name].kind]


@cache
def code_of(measure: str, style: Style) -> Resource:
    concept = CONCEPTS.get(measure)
    label = concept.label if concept else "Blood pressure"
    codings = [_standard_codings().get(measure) or coding("urn:wardlight:concept", measure, label)]
    if measure == "spo2":
        codings.append(coding("loinc", "2708-6", "Oxygen saturation in Arterial blood"))
    if style is Style.EPIC and concept is None:
        codings.insert(0, coding("loinc", "55284-4", "Blood pressure systolic and diastolic"))
    if style is Style.EPIC and (concept is None or concept.kind == "vital"):
        codings.insert(0, coding("loinc", "8716-3", "Vital signs"))
    if system := LOCAL_SYSTEMS.get(style):
        codings.insert(0, coding(system, str(1001 + concept.index if concept else 1000), label))
    return {"coding": codings, "text": label}


@cache
def _standard_codings() -> dict[str, Resource]:
    """Each measure's first public code in the table, which lists the usual one first."""
    return {
        row["measure"]: coding(row["system"], row["code"], row["display"])
        for row in reversed(read_table("codes"))
        if row["system"] in ("loinc", "snomed")
    }
