"""A patient's timeline of coded events as FHIR resources, for the reader that serves the hooks.

The codes are those of MEDS: MIMIC-IV's own, or `VOCABULARY/CODE` as OMOP writes them.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import msgspec
from msgspec import Raw

from fhir_mapping.bulk.parcels import Parcel
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.record import Record
from fhir_mapping.vocabulary.site import Vocabulary
from fhir_mapping.vocabulary.tables import SYSTEMS
from fhir_mapping.vocabulary.terms import Coded

_VOCABULARIES = {"LOINC": "loinc", "SNOMED": "snomed", "RXNORM": "rxnorm"}
_VOCABULARIES |= {"ICD10CM": "icd10", "ICD10": "icd10", "ICD9CM": "icd9", "WARDLIGHT": "concept"}
# MIMIC-IV gives arterial and venous gases the same codes, and the specimen in a row of its own.
SPECIMEN = "LAB//52033"
ARTERIAL = {"LAB//50820": "ph_arterial", "LAB//50818": "paco2", "LAB//50821": "pao2"}
_STANDARD_CODE = re.compile(r"(\w+)//?([^/]+)(?://(.+))?")
_MIMIC_ITEM = re.compile(
    r"(?:LAB|SUBJECT_FLUID_OUTPUT|INFUSION_START|PROCEDURE//START)//(\d+)(?://(.+))?"
)
_MIMIC_DIAGNOSIS = re.compile(r"DIAGNOSIS//ICD//(9|10)//(.+)")
_GIVEN = re.compile(r"(?!Not ).*(Administered|[sS]tarted|Rate Change)")
_FIRST_CHART_ITEM = 220_000
_CLASSES = {
    "HOSPITAL_ADMISSION": "IMP",
    "ICU_ADMISSION": "IMP",
    "ED_REGISTRATION": "EMER",
    "Visit/IP": "IMP",
    "Visit/ERIP": "IMP",
    "Visit/ER": "EMER",
    "Visit/OP": "AMB",
}
_BEGUN_BY = {
    "HOSPITAL_DISCHARGE": "HOSPITAL_ADMISSION",
    "ICU_DISCHARGE": "ICU_ADMISSION",
    "ED_OUT": "ED_REGISTRATION",
}
_RACE = "http://hl7.org/fhir/us/core/StructureDefinition/us-core-race"


class Event(msgspec.Struct, array_like=True, gc=False):
    """Times are ISO text. `known` is when a result could first be read."""

    code: str
    time: str | None
    number: float | None
    text: str | None
    unit: str | None
    known: str | None
    end: str | None
    description: str | None
    parents: str | None  # standard codes, with spaces between

    @property
    def kind(self) -> str:
        return self.code.partition("//")[0]


class Name(NamedTuple):
    coded: Coded
    unit: str | None
    concept: fhir.Concept
    json: Raw


@lru_cache(maxsize=1 << 16)
def name_of(code: str, description: str | None = None, parents: str | None = None) -> Name:
    """The whole code stays among the codings, so that an overlay can map it."""
    codes, unit = [], None
    if item := _MIMIC_ITEM.fullmatch(code):
        system = "mimic-item"
        if code.startswith("LAB"):
            system = "mimic-chart" if int(item[1]) >= _FIRST_CHART_ITEM else "mimic-lab"
        codes, unit = [(SYSTEMS[system], item[1])], item[2]
    elif diagnosis := _MIMIC_DIAGNOSIS.fullmatch(code):
        codes = [(SYSTEMS[f"icd{diagnosis[1]}"], diagnosis[2])]
    elif code.count("//") == 2:
        unit = code.rpartition("//")[2]
    for each in (code, *(parents or "").split()):
        if (found := _STANDARD_CODE.fullmatch(each)) and found[1].upper() in _VOCABULARIES:
            codes.append((SYSTEMS[_VOCABULARIES[found[1].upper()]], found[2]))
            unit = unit or found[3]
    codes.append(("", code))
    concept = fhir.Concept([fhir.Coding(*each) for each in codes], description)
    named = Coded(tuple(codes), (description,) if description else ())
    return Name(named, None if unit == "UNK" else unit, concept, Raw(msgspec.json.encode(concept)))


class Timeline(NamedTuple):
    parcel: Parcel
    vocabulary: Vocabulary

    @property
    def patient_id(self) -> str:
        return self.parcel.patient_id

    @property
    def size(self) -> int:
        return self.parcel.size

    def open(self) -> Record:
        events = msgspec.json.decode(self.parcel.json, type=list[Event])
        events.sort(key=lambda event: event.time or "")
        _close_spans(events)
        _name_arterial_gases(events)
        clinical = (r for event in events for r in _resources(event, self.vocabulary))
        resources = [*_encounters(events), *clinical]
        for number, resource in enumerate(resources):
            resource.id = number
        return Record([_patient(self.patient_id, events), *resources])


def _close_spans(events: list[Event]) -> None:
    """Give each beginning the time of the next ending of its kind."""
    begun: defaultdict[str, deque[Event]] = defaultdict(deque)
    for event in events:
        if event.kind in _BEGUN_BY.values() and event.end is None:
            begun[event.kind].append(event)
        elif "START//" in event.code and event.end is None:
            begun[event.code].append(event)
        elif "END//" in event.code or event.kind in _BEGUN_BY:
            key = _BEGUN_BY.get(event.kind) or event.code.replace("END//", "START//", 1)
            if begun[key]:
                begun[key].popleft().end = event.time


def _name_arterial_gases(events: list[Event]) -> None:
    specimens = [event for event in events if event.code.startswith(SPECIMEN)]
    arterial = {event.time for event in specimens if (event.text or "").startswith("ART")}
    arterial -= {event.time for event in specimens if not (event.text or "").startswith("ART")}
    for event in events if arterial else ():
        if event.time in arterial and (concept := ARTERIAL.get(event.code[: len(SPECIMEN)])):
            event.parents = f"WARDLIGHT/{concept}"


def _patient(patient_id: str, events: list[Event]) -> fhir.Patient:
    facts = {event.kind: event for event in events}
    birth, death, sex, race = map(facts.get, ("MEDS_BIRTH", "MEDS_DEATH", "GENDER", "RACE"))
    sex = sex or facts.get("Gender/F") or facts.get("Gender/M")
    deaths = [e.time for e in events if e.kind == "MEDS_DEATH" and e.time]
    patient = fhir.Patient(
        id=patient_id,
        birth_date=birth.time if birth else None,
        gender={"F": "female", "M": "male"}.get(_detail(sex)[:1].upper()) if sex else None,
        deceased_boolean=death is not None,
        deceased_date_time=min(deaths, default=None),
    )
    if race:
        stated = fhir.Extension(_RACE, extension=[fhir.Extension("text", _detail(race))])
        patient.extension = Raw(msgspec.json.encode([stated]))
    return patient


def _detail(event: Event) -> str:
    return event.code.rpartition("//" if "//" in event.code else "/")[2]


def _encounters(events: list[Event]) -> Iterator[fhir.Encounter]:
    moves = [event for event in events if event.kind == "TRANSFER_TO" and event.time]
    for move, following in pairwise(moves):
        move.end = move.end or following.time
    moves = [move for move in moves if not move.code.startswith("TRANSFER_TO//discharge")]
    for event in (e for e in events if e.kind in _CLASSES and e.time):
        places = []
        if event.kind == "ICU_ADMISSION":
            places = [fhir.Whereabouts(fhir.Reference(display="ICU"))]
        elif event.kind == "HOSPITAL_ADMISSION":
            places = [
                fhir.Whereabouts(fhir.Reference(display=_detail(move)), period=_period(move))
                for move in moves
                if (move.time or "") < (event.end or "~") and (move.end or "~") > (event.time or "")
            ]
        yield _encounter(_CLASSES[event.kind], event, places)
    # A visit that ends at home has no registration, only its transfer.
    yield from (_encounter("EMER", m, []) for m in moves if m.code.startswith("TRANSFER_TO//ED//"))


def _encounter(kind: str, event: Event, places: list[fhir.Whereabouts]) -> fhir.Encounter:
    return fhir.Encounter(
        status="finished" if event.end else "in-progress",
        class_=fhir.Concept(system=SYSTEMS["act"], code=kind),
        period=_period(event),
        location=places,
    )


def _period(event: Event) -> fhir.Period:
    return fhir.Period(event.time, event.end)


def _resources(event: Event, vocabulary: Vocabulary) -> Iterator[fhir.Clinical]:
    if event.time is None or event.kind in ("INFUSION_END", "SUBJECT_WEIGHT_AT_INFUSION"):
        return
    name = name_of(event.code, event.description, event.parents)
    systems = {system for system, _ in name.coded.codes}
    if event.kind == "MEDICATION" and event.code.count("//") == 2:
        _, drug, outcome = event.code.split("//")
        if _GIVEN.match(outcome):
            yield _administration(event, drug)
    elif event.kind == "INFUSION_START":
        yield _administration(event, name.concept, "intravenous")
    elif SYSTEMS["rxnorm"] in systems or ("", event.code) in vocabulary.drugs.codes:
        yield _administration(event, name.concept)
    elif vocabulary.terms["procedure"].by_code(name.coded):
        yield _procedure(event, name.concept)
    elif event.number is not None or event.text:
        unit, is_number = event.unit or name.unit, event.number is not None
        yield fhir.Observation(
            code=name.json,
            effective_date_time=event.time,
            issued=event.known,
            value_quantity=fhir.Quantity(event.number, unit) if is_number else None,
            value_string=None if is_number else event.text,
        )
    elif systems & {SYSTEMS["icd9"], SYSTEMS["icd10"], SYSTEMS["snomed"]}:
        yield fhir.Condition(code=name.concept, recorded_date=event.time)


def _administration(
    event: Event, drug: fhir.Concept | str, route: str | None = None
) -> fhir.MedicationAdministration:
    dose = fhir.Quantity(event.number, event.unit) if event.unit else None
    return fhir.MedicationAdministration(
        status="completed",
        medication_codeable_concept=drug,
        effective_period=_period(event),
        dosage=fhir.Dosage(route=route, dose=dose),
    )


def _procedure(event: Event, code: fhir.Concept) -> fhir.Procedure:
    return fhir.Procedure(status="completed", code=code, performed_period=_period(event))
