"""What is asked of an EHR, written once for prefetch templates and for REST."""

from collections.abc import Collection
from math import inf
from typing import NamedTuple
from urllib.parse import quote

from fhir_mapping.chart import DAY, HOUR, Source
from fhir_mapping.reading.times import timestamp
from fhir_mapping.state import PREGNANCY_LASTS
from fhir_mapping.vocabulary.measures import Measure
from fhir_mapping.vocabulary.site import Vocabulary
from fhir_mapping.vocabulary.tables import SYSTEMS

PATIENT_TOKEN = "{{context.patientId}}"  # noqa: S105
REQUIRED = (Source.PATIENT, Source.VITALS)

# EHRs file these under many categories, so they are asked for by code.
_ASSESSMENTS = (
    *("gcs_total", "gcs_eye", "gcs_verbal", "gcs_motor", "acvpu"),
    *("o2_device", "o2_flow", "fio2", "spo2_scale", "spo2_scale_1", "spo2_scale_2"),
    *("capillary_refill", "resp_effort", "pain", "triage_acuity"),
    *("chief_complaint", "arrival_mode"),
)
_STATUSES = ("code_status", "dnr_order", "intubation_wish", "pregnancy_status")
_RECENT = 30 * DAY


class Search(NamedTuple):
    """`hints` only speed a search up, so it is tried again without them if they are refused."""

    source: Source
    resource_type: str
    filters: str = ""
    date_parameter: str = ""
    look_back: float = inf
    hints: str = ""
    current_only: str = ""

    def template(self) -> str:
        """A template cannot hold a date, so it asks for the newest first."""
        if self.source is Source.PATIENT:
            return f"Patient/{PATIENT_TOKEN}"
        order = f"_sort=-{self.date_parameter}" if self.date_parameter else ""
        return self._url(PATIENT_TOKEN, self.current_only, order, "_count=200")

    def urls(self, patient_id: str, at: float, *, is_live: bool) -> list[str]:
        """The search to try, then the plainest form of it. An `at` of `inf` sets no date.

        Every page is read, so there is no `_sort`, which some servers refuse or are slow at.
        """
        patient = quote(patient_id, safe="")
        if self.source is Source.PATIENT:
            return [f"Patient/{patient}"]
        bound, hints = (self.current_only, self.hints) if is_live else ("", "")
        if self.date_parameter and at < inf:
            bound = f"{self.date_parameter}=ge{timestamp(at - self.look_back)}"
        return [
            self._url(patient, bound, hints, "_count=1000"),
            self._url(patient, bound, "_count=200"),
        ]

    def _url(self, patient: str, *parameters: str) -> str:
        query = "&".join(filter(None, (f"patient={patient}", self.filters, *parameters)))
        return f"{self.resource_type}?{query}"


def plan_searches(
    vocabulary: Vocabulary,
    *,
    vital_hours: float,
    other_hours: float,
    concepts: Collection[str] = (),
    with_notes: bool = False,
    encounter_days: float = 0.0,
) -> list[Search]:
    """`concepts` names what the models need beyond vital signs and laboratory results."""
    vitals, other = vital_hours * HOUR, other_hours * HOUR
    stays = max(_RECENT, encounter_days * DAY + vitals) if encounter_days else _RECENT
    measures = vocabulary.measures.named
    extra = [c for c in concepts if (k := measures[c].concept) and k.kind == "assessment"]
    assessments = _code_filter(vocabulary, (*_ASSESSMENTS, *extra))
    statuses = _code_filter(vocabulary, _STATUSES)
    notes = [Search(Source.NOTES, "DocumentReference", "", "date", other)] if with_notes else []
    return [
        Search(Source.PATIENT, "Patient"),
        Search(Source.VITALS, "Observation", "category=vital-signs", "date", vitals),
        Search(Source.LABS, "Observation", "category=laboratory", "date", other),
        Search(Source.ASSESSMENTS, "Observation", assessments, "date", other),
        Search(Source.STATUSES, "Observation", statuses, "date", PREGNANCY_LASTS),
        Search(Source.ENCOUNTERS, "Encounter", "", "date", stays, "_include=Encounter:location"),
        Search(
            Source.ADMINISTRATIONS,
            "MedicationAdministration",
            date_parameter="effective-time",
            look_back=other,
            hints="_include=MedicationAdministration:medication",
        ),
        Search(
            Source.PRESCRIPTIONS,
            "MedicationRequest",
            hints="_include=MedicationRequest:medication",
            current_only="status=active",
        ),
        Search(Source.PROCEDURES, "Procedure", "", "date", _RECENT),
        Search(Source.CONDITIONS, "Condition"),
        Search(Source.ALLERGIES, "AllergyIntolerance"),
        Search(Source.ORDERS, "ServiceRequest", current_only="status=active"),
        Search(Source.FLAGS, "Flag"),
        Search(Source.CONSENTS, "Consent"),
        *notes,
    ]


def _code_filter(vocabulary: Vocabulary, names: Collection[str]) -> str:
    """Codes go without their system, which keeps the URL short; reading checks both."""

    def is_wanted(system: str, measure: Measure) -> bool:
        is_own_name = system == SYSTEMS["concept"]
        has_no_public_code = measure.name in ("resp_effort", "spo2_scale")
        return measure.name in names and (has_no_public_code or not is_own_name)

    codes = (
        code for (system, code), m in vocabulary.measures.codes.items() if is_wanted(system, m)
    )
    return "code=" + ",".join(quote(code, safe="") for code in dict.fromkeys(codes))
