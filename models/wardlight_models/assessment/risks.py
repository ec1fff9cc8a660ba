"""A model's answer for one patient: a probability with its urgency, or the reason for none."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from fhir_mapping.vocabulary.concepts import CONCEPTS
from wardlight_models.assessment.bedside import finding_behind
from wardlight_models.assessment.facts import Facts, Finding
from wardlight_models.assessment.urgency import CutOffs, Urgency, reaches
from wardlight_models.bundle import Bundle, Output
from wardlight_models.features.base import Input
from wardlight_models.scores import LOOK_BACK_HOURS

# An input that moves the odds by less than a twentieth is no reason worth reading.
_LEAST_DRIVER = 0.05


class Status(StrEnum):
    SCORED = "scored"
    INSUFFICIENT_DATA = "insufficient_data"
    OUTSIDE_POPULATION = "outside_population"


class Zone(StrEnum):
    GREEN = "green"
    AMBER = "amber"
    RED = "red"


@dataclass(frozen=True, slots=True)
class Risk:
    """`earlier` is the probability at the trend's start, if one could be estimated then."""

    bundle: Bundle
    probability: float
    earlier: float | None
    urgency: Urgency
    zone: Zone | None

    @property
    def output(self) -> Output:
        return self.bundle.manifest.outputs[0]


class Driver(NamedTuple):
    """`weight` is the input's exact SHAP value, in log-odds."""

    input: Input
    weight: float
    finding: Finding | None


def estimate(
    role: str, bundle: Bundle, facts: Facts, cut_offs: CutOffs, *, floor: Urgency, has_trend: bool
) -> Risk:
    earlier, probability = bundle.predict(facts.history)[:, 0].tolist()
    thresholds = cut_offs.for_model(role, bundle.manifest.outputs[0])
    zone, urgency = None, Urgency.INFO
    if reaches(probability, thresholds.red):
        zone, urgency = Zone.RED, Urgency.WARNING
    elif thresholds.red is not None:
        is_amber = reaches(probability, thresholds.amber) or floor > Urgency.INFO
        zone = Zone.AMBER if is_amber else Zone.GREEN
    elif reaches(probability, thresholds.critical):
        urgency = Urgency.CRITICAL if bundle.manifest.validation else Urgency.WARNING
    elif reaches(probability, thresholds.warning):
        urgency = Urgency.WARNING
    return Risk(bundle, probability, earlier if has_trend else None, urgency, zone)


def drivers(risk: Risk, facts: Facts, most: int = 4) -> list[Driver]:
    """The inputs that raise this risk most."""
    bundle = risk.bundle
    row = bundle.matrix(facts.history)[-1:]
    weights, present = bundle.contributions(row)[0].tolist(), bundle.present(row)[0].tolist()
    ranked = sorted(zip(weights, present, bundle.inputs, strict=True), key=lambda each: -each[0])
    found: list[Driver] = []
    for weight, is_present, source in ranked:
        if weight < _LEAST_DRIVER or len(found) == most:
            break
        finding = _worth_showing(source, facts) if source.concepts else None
        # What was never measured, or the patient does not have, is no reason to show.
        if finding or (is_present and not source.concepts):
            found.append(Driver(source, weight, finding))
    return found


def _worth_showing(source: Input, facts: Facts) -> Finding | None:
    """The latest value; or, where that is back to normal, the worst of the last day."""
    is_score_part = source.key in ("oxygen", "consciousness") or source.key in CONCEPTS
    latest = finding_behind(source.key if is_score_part else source.concepts[0], facts)
    if latest is None or latest.excess > 0 or not facts.is_adult:
        return latest
    day = facts.series(latest.concept.name, LOOK_BACK_HOURS)
    worst = max(reversed(day), key=lambda finding: finding.excess, default=latest)
    return worst if worst.excess > 0 else latest
