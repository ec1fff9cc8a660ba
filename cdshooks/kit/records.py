"""A scenario at a given moment: the Chart that it describes, and the FHIR record that holds it."""

from dataclasses import replace
from math import inf

import msgspec

from cdshooks.cards.wording import age_phrase
from cdshooks.kit.scenario import KIND_OF, PROBLEMS, Given, Reading, Scenario, conversions
from fhir_mapping.chart import (
    DAY,
    HOUR,
    YEAR,
    Allergy,
    Chart,
    Directive,
    Encounter,
    Note,
    Patient,
    Placement,
    Problem,
    Setting,
    Treatment,
)
from fhir_mapping.measurements import Measurements
from fhir_mapping.vocabulary.concepts import CONCEPTS
from fhir_mapping.vocabulary.tables import SYSTEMS
from fhir_mapping.writing import Resource, Style, write_chart
from fhir_mapping.writing.elements import HL7, coded, coding, quantity
from fhir_mapping.writing.observations import code_of

_SYNTHETIC = {"security": [coding(f"{HL7}/v3-ActReason", "HTEST", "test health data")]}


def _ago(now: float, hours: float) -> float:
    """On a whole minute, as people chart."""
    return 60.0 * (now // 60 - round(hours * 60))


def who(scenario: Scenario) -> str:
    """Such as `71 y, male, ward`."""
    place = scenario.setting if scenario.icu_hours_ago is None else "icu"
    age = None if scenario.age is None else age_phrase(scenario.age)
    return ", ".join(filter(None, (age, scenario.sex, place.replace("icu", "ICU"))))


def chart_of(scenario: Scenario, now: float) -> Chart:
    arrived = _ago(now, scenario.arrived_hours_ago)
    birth = None if scenario.age is None else (now - scenario.age * YEAR) // DAY * DAY
    return Chart(
        Patient(scenario.patient_id, birth, scenario.sex),
        _measurements(scenario.vitals + scenario.labs, now),
        encounters=() if scenario.setting == "unknown" else (_encounter(scenario, now),),
        treatments=tuple(_treatment(given, now) for given in scenario.given),
        problems=tuple(_problem(group, arrived) for group in scenario.problems),
        allergies=tuple(Allergy(agent, known=arrived) for agent in scenario.allergies),
        denies_allergies=scenario.no_known_allergies,
        directives=tuple(Directive(limit, arrived) for limit in scenario.limits),
        complaints=(Note(scenario.complaint, arrived, arrived),) if scenario.complaint else (),
    )


def resources_of(scenario: Scenario, now: float, style: Style | None = None) -> list[Resource]:
    """The record, awkward parts included, labelled as test data. The caller may edit it."""
    style = style or scenario.style
    chart = chart_of(scenario, now)
    record = write_chart(chart, style, f"Synthetic {scenario.name}")
    mistakes = replace(chart, measurements=_measurements(scenario.awkward.retracted, now))
    record += [
        resource | {"id": f"{resource['id']}x", "status": "entered-in-error"}
        for resource in write_chart(replace(mistakes, complaints=()), style)
        if resource["resourceType"] == "Observation"
    ]
    labelled = [resource | {"meta": _SYNTHETIC} for resource in record]
    resources = msgspec.json.decode(msgspec.json.encode(labelled), type=list[Resource])
    for concept, unit in scenario.awkward.units.items():
        factor, offset = conversions()[concept, unit]
        for result in _results(resources, concept):
            if "valueQuantity" in result:
                value = (result["valueQuantity"]["value"] - offset) / factor
                result["valueQuantity"] = quantity(round(value, 6), unit)
    for concept in scenario.awkward.local_codes:
        for result in _results(resources, concept):
            result["code"] = coded("urn:oid:2.999.1", concept.upper(), CONCEPTS[concept].label)
    return resources


def _results(resources: list[Resource], concept: str) -> list[Resource]:
    """The Observations and components that hold one concept."""
    standard = code_of(concept, Style.US_CORE)["coding"][0]
    return [
        result
        for resource in resources
        if resource["resourceType"] == "Observation"
        for result in (resource, *resource.get("component", ()))
        if standard in result["code"]["coding"]
    ]


def _measurements(readings: list[Reading], now: float) -> Measurements:
    return Measurements.from_rows((r.concept, _ago(now, r.hours_ago), r.value) for r in readings)


def _encounter(scenario: Scenario, now: float) -> Encounter:
    in_icu, left = scenario.icu_hours_ago, scenario.left_hours_ago
    end = inf if left is None else _ago(now, left)
    return Encounter(
        scenario.patient_id,
        Setting(scenario.setting),
        _ago(now, scenario.arrived_hours_ago),
        end,
        placements=() if in_icu is None else (Placement(Setting.ICU, _ago(now, in_icu), end),),
        by_ambulance=scenario.by_ambulance,
    )


def _treatment(given: Given, now: float) -> Treatment:
    start = _ago(now, given.hours_ago)
    end = inf if given.running else start + given.hours * HOUR
    return Treatment(KIND_OF[given.what], given.what, start, end, start, volume_ml=given.volume_ml)


def _problem(group: str, known: float) -> Problem:
    code = (SYSTEMS["snomed"], PROBLEMS[group]["snomed"].split()[0])
    return Problem(frozenset([group]), (code,), known)
