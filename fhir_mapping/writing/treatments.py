"""Treatments: a listed drug as a medication, anything else as a Procedure or an order for one."""

import re
from collections.abc import Iterator
from functools import cache
from math import inf

from fhir_mapping.chart import Evidence, Treatment
from fhir_mapping.vocabulary.drugs import Dose, Drug, Product, classify
from fhir_mapping.vocabulary.tables import read_table
from fhir_mapping.writing.elements import (
    LOCAL_SYSTEMS,
    Record,
    Resource,
    Style,
    coding,
    instant,
    period,
    present,
    quantity,
    term,
)

_DRUGS = {row["ingredient"]: row for row in read_table("drugs")}
# What a prescriber writes to tell these from other uses of the same drug.
_INSTRUCTIONS = {"fluid_bolus": "bolus", "prophylactic_anticoagulant": "prophylaxis"}
# FHIR wants a dose beside every route, and a Chart keeps only volumes.
_ABSENT = "http://hl7.org/fhir/StructureDefinition/data-absent-reason"
_UNKNOWN = {"extension": [{"url": _ABSENT, "valueCode": "unknown"}]}


def treatments(record: Record) -> Iterator[Resource]:
    medications: dict[str, Resource] = {}
    for treatment in record.chart.treatments:
        if not _is_told_by_its_name(treatment.name, treatment.kind, treatment.evidence):
            yield _procedure(record, treatment)
            continue
        drug, linked = _drug(treatment.name, record.style)
        yield from (one for one in linked if one["id"] not in medications)
        medications |= {one["id"]: one for one in linked}
        write = _request if treatment.evidence is Evidence.ORDERED else _administration
        yield write(record, treatment) | drug


def prescription(name: str, style: Style) -> tuple[Resource, list[Resource]]:
    """A MedicationRequest's drug and usual route, and the Medications that it refers to."""
    drug, linked = _drug(name, style)
    route = name in _DRUGS and _route(name)
    return drug | (
        {"dosageInstruction": [{"route": term("route", route)}]} if route else {}
    ), linked


def _route(name: str) -> str:
    return _DRUGS[name]["routes"].split("|")[0]


@cache
def _is_told_by_its_name(name: str, kind: str, evidence: Evidence) -> bool:
    """False where only a dose, which a Chart does not keep, would say what the drug was for."""
    if not (row := _DRUGS.get(name)):
        return False
    drug = Drug(row["kind"], name, frozenset(row["routes"].split("|")), row["counts"])
    dose = Dose(route=_route(name), text=_INSTRUCTIONS.get(kind, ""))
    return any(
        use.kind == kind and use.evidence in (Evidence.GIVEN, evidence)
        for use in classify(Product((drug,), text=name), dose)
    )


def _drug(name: str, style: Style) -> tuple[Resource, list[Resource]]:
    slug = re.sub("[^a-z0-9]+", "-", name.lower())[:40]
    rxcui = _DRUGS.get(name, {}).get("rxcui")
    codings = [coding(LOCAL_SYSTEMS[style], slug, name)] if style in LOCAL_SYSTEMS else []
    code = present(coding=codings + ([coding("rxnorm", rxcui, name)] if rxcui else []), text=name)
    if style is Style.EPIC:
        link = {"reference": f"Medication/wardlight-{slug}", "display": name}
        medication = {"resourceType": "Medication", "id": f"wardlight-{slug}", "code": code}
        return {"medicationReference": link}, [medication]
    if style is Style.ORACLE:
        mixture = {"resourceType": "Medication", "id": "drug"}
        contained = [mixture | {"ingredient": [{"itemCodeableConcept": code}]}]
        return {"medicationReference": {"reference": "#drug"}, "contained": contained}, []
    return {"medicationCodeableConcept": code}, []


def _administration(record: Record, treatment: Treatment) -> Resource:
    instruction = _INSTRUCTIONS.get(treatment.kind)
    dosage = present(
        text=instruction,
        route=term("route", _route(treatment.name)),
        dose=quantity(treatment.volume_ml, "mL") if treatment.volume_ml else _UNKNOWN,
    )
    return record.new("MedicationAdministration") | present(
        extension=_recorded("MedicationAdministration", treatment),
        status=_status(treatment),
        subject=record.subject,
        context=record.encounter_at(treatment.start),
        **_when("effective", treatment),
        dosage=dosage,
    )


def _request(record: Record, treatment: Treatment) -> Resource:
    instruction = present(
        text=_INSTRUCTIONS.get(treatment.kind),
        timing={"repeat": {"boundsPeriod": period(treatment.start, treatment.end)}},
        route=term("route", _route(treatment.name)),
    )
    return _order("MedicationRequest", record, treatment) | {"dosageInstruction": [instruction]}


def _procedure(record: Record, treatment: Treatment) -> Resource:
    kind = treatment.kind
    codings = [*term("procedure", kind).get("coding", ()), coding("urn:wardlight:treatment", kind)]
    code = {"coding": codings, "text": kind.replace("_", " ")}
    if treatment.evidence is Evidence.ORDERED:
        order = _order("ServiceRequest", record, treatment)
        return order | {"code": code} | _when("occurrence", treatment)
    return record.new("Procedure") | present(
        extension=_recorded("Procedure", treatment),
        status=_status(treatment),
        code=code,
        subject=record.subject,
        encounter=record.encounter_at(treatment.start),
        **_when("performed", treatment),
    )


def _order(resource_type: str, record: Record, treatment: Treatment) -> Resource:
    return record.new(resource_type) | present(
        status="active",
        intent="order",
        subject=record.subject,
        encounter=record.encounter_at(treatment.start),
        authoredOn=instant(treatment.known),
    )


def _recorded(resource_type: str, treatment: Treatment) -> list[Resource]:
    """R4 cannot say that a treatment was charted late, except by borrowing R5's element."""
    url = f"http://hl7.org/fhir/5.0/StructureDefinition/extension-{resource_type}.recorded"
    is_late = treatment.known > treatment.start
    return [{"url": url, "valueDateTime": instant(treatment.known)}] if is_late else []


def _status(treatment: Treatment) -> str:
    if treatment.evidence is Evidence.POSSIBLY_GIVEN:
        return "unknown"
    return "in-progress" if treatment.end == inf else "completed"


def _when(prefix: str, treatment: Treatment) -> Resource:
    if treatment.end == treatment.start:
        return {f"{prefix}DateTime": instant(treatment.start)}
    return {f"{prefix}Period": period(treatment.start, treatment.end)}
