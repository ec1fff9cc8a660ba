"""Who the patient is: birth, sex and death."""

from math import inf, isnan

from fhir_mapping.chart import DAY, Patient, Reason
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.coded import has_code
from fhir_mapping.reading.context import Reading
from fhir_mapping.reading.decoding import decode_part


def read_patient(reading: Reading, encounters: list[fhir.Encounter]) -> Patient:
    patient = reading.record.by_id(fhir.Patient).get(reading.patient_id) or fhir.Patient()
    sex = (patient.gender or "").casefold()
    return Patient(
        id=reading.patient_id,
        birth=_birth(patient, reading),
        sex=sex if sex in ("female", "male") else None,
        death=_death(patient, encounters, reading),
        race=_race(patient),
    )


def _birth(patient: fhir.Patient, reading: Reading) -> float | None:
    details = (patient.birth_date_detail and patient.birth_date_detail.extension) or ()
    exact = next((e.value_date_time for e in details if e.url.endswith("birthTime")), None)
    first, last = reading.clock.span(exact or patient.birth_date)
    if isnan(first):
        if patient.birth_date:
            reading.omit(Reason.MALFORMED, "Patient.birthDate")
        return None
    return first if last - first < 2 * DAY else (first + last) / 2


def _death(patient: fhir.Patient, encounters: list[fhir.Encounter], reading: Reading) -> float:
    """The earliest time by which the patient had surely died."""
    stated = [patient.deceased_date_time] + [
        encounter.period.end
        for encounter in encounters
        if encounter.period
        and encounter.hospitalization
        and has_code(encounter.hospitalization.discharge_disposition, "exp", "expired", "died")
    ]
    clock = reading.clock
    times = [clock.known(text) for text in stated if clock.start(text) <= clock.now]
    return min(times, default=-inf if patient.deceased_boolean else inf)


def _race(patient: fhir.Patient) -> str | None:
    for extension in decode_part(patient.extension, list[fhir.Extension]) or ():
        if extension.url.endswith("us-core-race"):
            parts = extension.extension or ()
            names = [part.value_coding.display for part in parts if part.value_coding]
            return next(filter(None, names + [part.value_string for part in parts]), None)
    return None
