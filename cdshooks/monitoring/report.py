"""Alert burden, clinicians' responses, abstentions and drift, for each EHR."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

from msgspec import Struct, field

from cdshooks.store.records import CallRecord, CardRecord, FeedbackRecord
from wardlight_models.assessment.risks import Status
from wardlight_models.bundle.manifest import Manifest
from wardlight_models.evaluation.drift import Drift, Histogram

PatientDay = tuple[str, date]
Summary = dict[str, Any]

_TREATMENTS = "treatments"


class CardCounts(Struct):
    """`accepted` and `overridden` count shown cards. One accepted suggestion makes it accepted."""

    subject: str
    indicator: str
    raised: int = 0
    shown: int = 0
    accepted: int = 0
    overridden: int = 0
    withheld: Counter[str] = field(default_factory=Counter)


class Burden(Struct):
    """Warning and critical cards per 100 patient-days.

    `raised` includes what was withheld, so it forecasts the load from shadow mode.
    `distinct` counts a card once for a patient and day, however often it was raised.
    """

    shown: float
    raised: float
    distinct: float


class ModelReport(Struct):
    """`outcomes` counts calls. `drift` is of `version`, from each patient-day's first score."""

    role: str
    version: str
    outcomes: dict[str, int]
    drift: list[Drift]


class EhrReport(Struct):
    """A patient-day is a local calendar day on which that patient was assessed."""

    ehr: str
    calls: dict[str, int]
    unanswered: dict[int, int]
    patients: int
    patient_days: int
    alerts_per_100_patient_days: Burden
    acceptance: float | None
    cards: list[CardCounts]
    override_reasons: dict[str, int]
    accepted_suggestions: dict[str, int]
    models: list[ModelReport]


class _ModelTally:
    def __init__(self, role: str, manifest: Manifest) -> None:
        self._role = role
        self._manifest = manifest
        self._outcomes: Counter[str] = Counter()
        self._sampled: set[PatientDay] = set()
        self._inputs = {name: Histogram(d) for name, d in manifest.inputs.items() if d.shares}
        outputs = manifest.outputs if role == _TREATMENTS else manifest.outputs[:1]
        self._scores = {o.name: Histogram(o.scores) for o in outputs if o.scores}

    def add(self, assessment: Summary, patient_day: PatientDay) -> None:
        results = _results(assessment, self._role, self._manifest)
        if not results:
            return
        status = next(iter(results.values()))["status"]
        self._outcomes[status] += 1
        is_this_version = assessment["models"].get(self._role) == self._manifest.version
        if status == Status.SCORED and is_this_version and patient_day not in self._sampled:
            self._sampled.add(patient_day)
            for name, histogram in self._scores.items():
                histogram.add(results.get(name, {}).get("probability"))
            values = _inputs(assessment, self._manifest.needs.look_back_hours)
            for name, histogram in self._inputs.items():
                histogram.add(values.get(name))

    def report(self) -> ModelReport:
        drift = [histogram.drift(name, "score") for name, histogram in self._scores.items()]
        drift += [histogram.drift(name, "input") for name, histogram in self._inputs.items()]
        outcomes = dict(self._outcomes.most_common())
        return ModelReport(
            self._role, self._manifest.version, outcomes, drift if self._sampled else []
        )


def _results(assessment: Summary, role: str, manifest: Manifest) -> dict[str, Summary]:
    """What a model gave, by the name of its output."""
    if role == _TREATMENTS:
        treatments: dict[str, Summary] = assessment[_TREATMENTS]
        return treatments
    risk = assessment["risks"].get(role)
    return {manifest.outputs[0].name: risk} if risk else {}


def _inputs(assessment: Summary, look_back_hours: float) -> dict[str, float]:
    """The latest values within the model's look-back, rounded as the training ones were."""
    oldest = datetime.fromisoformat(assessment["as_of"]) - timedelta(hours=look_back_hours)
    return {
        name: round(found["value"], 4)
        for name, found in assessment["inputs"].items()
        if datetime.fromisoformat(found["time"]) >= oldest
    }


class _EhrTally:
    def __init__(
        self, zone: tzinfo, manifests: Mapping[str, Manifest], feedback: Iterable[FeedbackRecord]
    ) -> None:
        self._zone = zone
        self._calls: Counter[str] = Counter()
        self._unanswered: Counter[int] = Counter()
        self._patient_days: set[PatientDay] = set()
        self._distinct_alerts: set[tuple[PatientDay, str, str]] = set()
        self._cards: dict[tuple[str, str], CardCounts] = {}
        self._reasons: Counter[str] = Counter()
        self._suggestions: Counter[str] = Counter()
        self._models = [_ModelTally(role, manifest) for role, manifest in manifests.items()]
        self._feedback: dict[str, list[FeedbackRecord]] = defaultdict(list)
        for item in feedback:
            self._feedback[item.card].append(item)

    def add(self, call: CallRecord) -> None:
        self._calls[call.hook] += 1
        if call.status != 200:
            self._unanswered[call.status] += 1
        if call.assessment is None:
            return
        patient_day = (call.patient_id, datetime.fromtimestamp(call.time, self._zone).date())
        self._patient_days.add(patient_day)
        for card in call.cards:
            self._add_card(card)
            if card.indicator != "info":
                self._distinct_alerts.add((patient_day, card.subject, card.indicator))
        for model in self._models:
            model.add(call.assessment, patient_day)

    def _add_card(self, card: CardRecord) -> None:
        kind = (card.subject, card.indicator)
        counts = self._cards.setdefault(kind, CardCounts(*kind))
        counts.raised += 1
        if card.withheld:
            counts.withheld[card.withheld] += 1
            return
        counts.shown += 1
        if not (responses := self._feedback.get(card.uuid)):
            return
        accepted = {uuid for response in responses for uuid in response.suggestions}
        self._suggestions.update(card.suggestions[u] for u in accepted & card.suggestions.keys())
        if any(response.outcome == "accepted" for response in responses):
            counts.accepted += 1
        else:
            counts.overridden += 1
            last = responses[-1]
            self._reasons[last.reason_display or last.reason_code or "none given"] += 1

    def report(self, ehr: str) -> EhrReport:
        cards = [self._cards[kind] for kind in sorted(self._cards)]
        alerts = [counts for counts in cards if counts.indicator != "info"]
        per_100 = 100 / max(1, len(self._patient_days))
        accepted = sum(counts.accepted for counts in cards)
        answered = accepted + sum(counts.overridden for counts in cards)
        return EhrReport(
            ehr=ehr,
            calls=dict(self._calls.most_common()),
            unanswered=dict(self._unanswered.most_common()),
            patients=len({patient for patient, _ in self._patient_days}),
            patient_days=len(self._patient_days),
            alerts_per_100_patient_days=Burden(
                shown=per_100 * sum(counts.shown for counts in alerts),
                raised=per_100 * sum(counts.raised for counts in alerts),
                distinct=per_100 * len(self._distinct_alerts),
            ),
            acceptance=accepted / answered if answered else None,
            cards=cards,
            override_reasons=dict(self._reasons.most_common()),
            accepted_suggestions=dict(self._suggestions.most_common()),
            models=[model.report() for model in self._models],
        )


def build_reports(
    calls: Iterable[CallRecord],
    feedback: Iterable[FeedbackRecord],
    zones: Mapping[str, tzinfo],
    manifests: Mapping[str, Manifest],
) -> list[EhrReport]:
    """One report for each EHR that called. Both inputs are oldest first."""
    tallies: dict[str, _EhrTally] = {}
    responses: dict[str, list[FeedbackRecord]] = defaultdict(list)
    for item in feedback:
        responses[item.ehr].append(item)
    for call in calls:
        if call.ehr not in tallies:
            tallies[call.ehr] = _EhrTally(zones.get(call.ehr, UTC), manifests, responses[call.ehr])
        tallies[call.ehr].add(call)
    return [tallies[ehr].report(ehr) for ehr in sorted(tallies)]
