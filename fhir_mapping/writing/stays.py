"""The Patient, and the Encounters and Locations that say where they were."""

from collections.abc import Iterator
from math import inf

from fhir_mapping.chart import DAY, Encounter, Setting
from fhir_mapping.writing.elements import (
    HL7,
    Record,
    Resource,
    coded,
    coding,
    instant,
    period,
    present,
)

_BIRTH_TIME = "http://hl7.org/fhir/StructureDefinition/patient-birthTime"
_RACE = "http://hl7.org/fhir/us/core/StructureDefinition/us-core-race"

_INPATIENT = coding("act", "IMP", "inpatient encounter")
_CLASSES = {
    Setting.ICU: _INPATIENT,
    Setting.WARD: _INPATIENT,
    Setting.EMERGENCY: coding("act", "EMER", "emergency"),
    Setting.OUTPATIENT: coding("act", "AMB", "ambulatory"),
}
_UNKNOWN_CLASS = coding(f"{HL7}/v3-NullFlavor", "UNK", "unknown")

_PLACES = {
    Setting.ICU: ("Intensive care unit", coded("role", "ICU")),
    Setting.EMERGENCY: ("Emergency department", coded("role", "ER")),
    Setting.WARD: ("General ward", coded("snomed", "225746001")),
    Setting.OUTPATIENT: ("Outpatient clinic", coded("role", "OF")),
}


def patient(record: Record, name: str | None) -> Resource:
    who = record.chart.patient
    resource = present(
        resourceType="Patient",
        id=who.id,
        extension=who.race
        and [{"url": _RACE, "extension": [{"url": "text", "valueString": who.race}]}],
        identifier=[{"system": "urn:wardlight:patient", "value": who.id}],
        name=name and [{"text": name, "family": name}],
        gender=who.sex or "unknown",
        deceasedDateTime=instant(who.death),
    )
    if who.birth is not None and (born := instant(who.birth)):
        resource["birthDate"] = born[:10]
        if who.birth % DAY:
            resource["_birthDate"] = {"extension": [{"url": _BIRTH_TIME, "valueDateTime": born}]}
    return resource


def encounters(record: Record) -> Iterator[Resource]:
    """The Locations come first, and are the same ones for every patient."""
    stays = record.chart.encounters
    for setting in sorted({setting for stay in stays for setting, _ in _places(stay)}):
        name, kind = _PLACES[setting]
        yield {
            "resourceType": "Location",
            "id": f"wardlight-{setting}",
            "name": name,
            "type": [kind],
        }
    for stay in stays:
        yield _encounter(record, stay)


def _places(stay: Encounter) -> list[tuple[Setting, Resource]]:
    places = [(place.setting, period(place.start, place.end)) for place in stay.placements]
    # No class of encounter means intensive care: only a Location can say so.
    whole_stay: list[tuple[Setting, Resource]] = [(Setting.ICU, {})]
    return (whole_stay if stay.setting is Setting.ICU else []) + places


def _encounter(record: Record, stay: Encounter) -> Resource:
    locations = [
        present(
            location={"reference": f"Location/wardlight-{setting}", "display": _PLACES[setting][0]},
            period=during,
        )
        for setting, during in _places(stay)
    ]
    arrival = {True: "Ambulance", False: "Walk in", None: ""}[stay.by_ambulance]
    return present(
        resourceType="Encounter",
        id=stay.id,
        status="in-progress" if stay.end == inf else "finished",
        **{"class": _CLASSES.get(stay.setting, _UNKNOWN_CLASS)},
        subject=record.subject,
        period=period(stay.start, stay.end),
        hospitalization=arrival and {"admitSource": {"text": arrival}},
        location=locations,
        partOf=stay.part_of and {"reference": f"Encounter/{stay.part_of}"},
    )
