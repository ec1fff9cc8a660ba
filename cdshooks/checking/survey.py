"""Counts, over any number of patients, of what was mapped and what was not."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import asdict, replace

from cdshooks.advisor import Advisor
from cdshooks.cards import wording
from cdshooks.site import Site
from fhir_mapping.chart import HOUR, Omission
from fhir_mapping.measurements import Measurements
from fhir_mapping.reading import read_chart
from fhir_mapping.reading.coded import coded_json
from fhir_mapping.reading.context import Reading
from fhir_mapping.reading.observations import ObservationReader
from fhir_mapping.reading.record import Record
from fhir_mapping.reading.resources import Observation, Quantity
from fhir_mapping.reading.times import Clock
from fhir_mapping.vocabulary.concepts import CONCEPTS_BY_INDEX
from wardlight_models.assessment import Assessment
from wardlight_models.assessment.risks import Status
from wardlight_models.assessment.routing import latest_moment


class Origin(NamedTuple):
    """A concept, and one code and unit in which it was charted."""

    concept: str
    system: str
    code: str
    unit: str


@dataclass
class Usage:
    values: int = 0
    patients: int = 0
    hours_old: list[float] = field(default_factory=list)  # of each patient's newest value


@dataclass
class Survey:
    """A `clock` with no present has each chart judged at its last vital signs, not `now`.

    `outcomes` counts, for each model, the patients whom it scored and why not the others.
    """

    advisor: Advisor
    site: Site
    clock: Clock
    now: float
    patients: int = 0
    inputs: defaultdict[Origin, Usage] = field(default_factory=lambda: defaultdict(Usage))
    treatments: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    omissions: Counter[Omission] = field(default_factory=Counter)
    unread: Counter[str] = field(default_factory=Counter)
    outcomes: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, patient_id: str, record: Record) -> None:
        advisor, site, clock, now = self.advisor, self.site, self.clock, self.now
        chart = read_chart(record, patient_id, site.vocabulary, zone=site.zone, now=clock.now)
        as_of = now if clock.now == now else latest_moment(chart) or now
        assessment = advisor.assess(chart, as_of)
        self.patients += 1
        self.omissions.update(chart.omissions)
        self.treatments.update((t.kind, t.name, t.evidence) for t in chart.treatments)
        self.unread.update(source for source in chart.sources if not chart.has_all_of(source))
        for role in advisor.models:
            self.outcomes[role][_outcome(assessment, role)] += 1
        for origin, rows in _origins(Reading(record, patient_id, site.vocabulary, clock)):
            usage, times = self.inputs[origin], rows.time[rows.known <= as_of]
            usage.values += len(rows)
            usage.patients += 1
            usage.hours_old += [float(as_of - times[-1]) / HOUR] if len(times) else []


def _outcome(assessment: Assessment, role: str) -> str:
    match assessment.status(role):
        case Status.SCORED:
            return "scored"
        case Status.INSUFFICIENT_DATA:
            return f"too little data: {wording.why_no_estimate(assessment)}"
    return f"not for this patient: {assessment.route.replace('_', ' ')}"


def _origins(reading: Reading) -> Iterator[tuple[Origin, Measurements]]:
    """Each code and unit goes through the real reader alone, which shows what it becomes."""
    groups: defaultdict[tuple[bytes, str], list[Observation]] = defaultdict(list)
    for whole in reading.standing(Observation):
        parts = [replace(whole, component=None, **asdict(c)) for c in whole.component or ()]
        for part in (replace(whole, component=None), *parts):
            stated = part.value_quantity or Quantity()
            groups[bytes(part.code), stated.code or stated.unit or ""].append(part)
    by_code: defaultdict[tuple[str, str, str], list[Observation]] = defaultdict(list)
    measures = reading.vocabulary.measures
    for (json, unit), observations in groups.items():
        name = coded_json(json)
        meant = measures.find(*name, in_lab=False)
        deciding = (c for c in name.codes if measures.find((c,), (), in_lab=False) == meant)
        by_code[*next(deciding, ("", "".join(name.texts[:1]))), unit] += observations
    for key, observations in by_code.items():
        reader = ObservationReader(reading)
        reader.read(observations)
        rows = reader.measurements()
        for name_of_concept in {CONCEPTS_BY_INDEX[index].name for index in rows.concept.tolist()}:
            yield Origin(name_of_concept, *key), rows.series(name_of_concept)
