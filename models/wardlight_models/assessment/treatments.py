"""Which treatments to put forward, by model or by guideline rule, and how firmly."""

from dataclasses import dataclass

from fhir_mapping.chart import HOUR, Evidence, Setting, Treatment
from fhir_mapping.state import VASOACTIVE_LINGERS
from wardlight_models.assessment.cautions import Caution, Gravity, cautions_for
from wardlight_models.assessment.facts import GIVEN_HOURS, Facts
from wardlight_models.assessment.guidelines import Rule, rules_met
from wardlight_models.assessment.urgency import CutOffs
from wardlight_models.bundle import Bundle

# Too dangerous in the wrong patient to be one click away.
_NAMED_ONLY = ("anticoagulant", "antiarrhythmic")
# Yesterday's bolus does nothing for today's shock.
_ACTS_FOR_HOURS = {
    "vasoactive": VASOACTIVE_LINGERS / HOUR,
    "fluid_bolus": 6.0,
    "inhaled_bronchodilator": 6.0,
    "diuretic": 12.0,
    "transfusion": 12.0,
}


@dataclass(frozen=True, slots=True)
class Option:
    """A treatment worth naming. It has a guideline `rule`, or else a model's `probability`."""

    kind: str
    rule: Rule | None
    probability: float | None
    on_record: Treatment | None
    is_under_way: bool
    cautions: list[Caution]

    @property
    def is_withheld(self) -> bool:
        return any(caution.gravity > Gravity.NOTE for caution in self.cautions)

    @property
    def may_draft(self) -> bool:
        return not (self.is_under_way or self.is_withheld or self.kind in _NAMED_ONLY)


def treatment_probabilities(bundle: Bundle, facts: Facts) -> dict[str, float]:
    probabilities = bundle.probabilities(bundle.matrix(facts.history)[-1:])[0].tolist()
    return dict(zip((o.name for o in bundle.manifest.outputs), probabilities, strict=True))


def treatment_options(
    facts: Facts, bundle: Bundle | None, probabilities: dict[str, float], cut_offs: CutOffs
) -> list[Option]:
    """Those that a rule calls for, then those that the model finds likely, likeliest first."""
    reasons: dict[str, Rule | None] = {}
    for met in rules_met(facts):
        reasons.setdefault(met.kind, met)
    # Some treatments are common for everyone, so each is ranked against its own threshold.
    likely: dict[str, float] = {}
    for output in bundle.manifest.outputs if bundle and probabilities else ():
        thresholds = cut_offs.for_model(output.name, output)
        in_emergency = facts.setting is Setting.EMERGENCY and thresholds.likely_in_emergency
        threshold = in_emergency or thresholds.likely
        if output.may_suggest and threshold and probabilities[output.name] >= threshold:
            likely[output.name] = probabilities[output.name] / threshold
    for kind in sorted(likely, key=lambda kind: -likely[kind]):
        reasons.setdefault(kind, None)
    if facts.dni:
        reasons.pop("invasive_ventilation", None)
    return [
        _option(kind, rule, None if rule else probabilities[kind], facts)
        for kind, rule in reasons.items()
    ]


def _option(kind: str, rule: Rule | None, probability: float | None, facts: Facts) -> Option:
    under_way = _under_way(kind, facts)
    recorded = under_way or _last_dose(kind, facts)
    return Option(kind, rule, probability, recorded, bool(under_way), cautions_for(kind, facts))


def on_record(kind: str, facts: Facts) -> Treatment | None:
    """The latest and surest sign that the patient has had this treatment, or is about to."""
    return _under_way(kind, facts) or _last_dose(kind, facts)


def _last_dose(kind: str, facts: Facts) -> Treatment | None:
    doses = facts.treated(kind, Evidence.GIVEN) or facts.treated(kind, Evidence.POSSIBLY_GIVEN)
    return doses[-1] if doses else None


def _under_way(kind: str, facts: Facts) -> Treatment | None:
    """A dose that has worn off, or was only possibly given, never hides a suggestion."""
    given = facts.treated(kind, Evidence.GIVEN, _ACTS_FOR_HOURS.get(kind, GIVEN_HOURS))
    if kind == "invasive_ventilation" and not facts.ventilated:
        given = []
    found = given or facts.treated(kind, Evidence.ORDERED)
    return found[-1] if found else None
