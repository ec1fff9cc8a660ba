"""FHIR resources to a Chart."""

from datetime import tzinfo
from math import inf

from fhir_mapping.chart import Availability, Chart, Reason, Source
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.conditions import (
    credible_conditions,
    read_allergies,
    read_problems,
)
from fhir_mapping.reading.context import Reading
from fhir_mapping.reading.directives import read_directives
from fhir_mapping.reading.encounters import read_encounters
from fhir_mapping.reading.notes import read_complaints, read_notes
from fhir_mapping.reading.observations import ObservationReader
from fhir_mapping.reading.patient import read_patient
from fhir_mapping.reading.record import Record
from fhir_mapping.reading.times import Clock
from fhir_mapping.reading.treatments import TreatmentReader
from fhir_mapping.vocabulary.site import Vocabulary, standard_vocabulary

# With one entry of these unread, nothing can be said to be absent.
_EACH_ENTRY_MATTERS = {
    "AllergyIntolerance": Source.ALLERGIES,
    "Flag": Source.FLAGS,
    "Consent": Source.CONSENTS,
}


def read_chart(
    record: Record,
    patient_id: str,
    vocabulary: Vocabulary | None = None,
    *,
    zone: tzinfo | None = None,
    now: float = inf,
) -> Chart:
    """One patient's Chart.

    A time without a zone is read in `zone`, by default this machine's. Pass `now` for a live
    record: what is dated later is then left out, and all else counts as known by then.
    """
    reading = Reading(record, patient_id, vocabulary or standard_vocabulary(), Clock(zone, now))
    sources = dict(record.sources)
    for unreadable in record.all(fhir.Unreadable):
        reading.omit(Reason.MALFORMED, unreadable.resource_kind)
        if source := _EACH_ENTRY_MATTERS.get(unreadable.resource_kind):
            sources[source] = Availability.PARTIAL
    observations = ObservationReader(reading)
    observations.read(reading.standing(fhir.Observation))
    measurements, statements = observations.measurements(), observations.statements
    visits = reading.standing(fhir.Encounter)
    encounters = tuple(read_encounters(reading, visits, statements))
    by_id = {encounter.id: encounter for encounter in encounters}
    patient = read_patient(reading, visits)
    treatments = TreatmentReader(reading, patient.birth, measurements.series("weight"))
    conditions = credible_conditions(reading)
    allergies, denies_allergies = read_allergies(reading)
    directives, flagged = read_directives(reading, conditions, statements, by_id)
    return Chart(
        patient=patient,
        measurements=measurements,
        encounters=encounters,
        treatments=treatments.read(encounters),
        problems=(
            *read_problems(reading, conditions, statements, by_id),
            *flagged,
        ),
        allergies=allergies,
        denies_allergies=denies_allergies,
        directives=directives,
        complaints=tuple(read_complaints(reading, visits, statements, by_id)),
        notes=tuple(read_notes(reading)),
        sources=sources,
        omissions=reading.omissions,
    )
