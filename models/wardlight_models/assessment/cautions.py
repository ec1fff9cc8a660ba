"""What the chart says against a treatment, whether it is suggested or drafted."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from math import inf
from typing import NamedTuple

from fhir_mapping.chart import HOUR, Evidence, Source
from fhir_mapping.vocabulary.site import standard_vocabulary
from fhir_mapping.vocabulary.terms import Coded
from wardlight_models.assessment.facts import Facts, ago

RECENT_BLEEDING_DAYS = 90


class Gravity(IntEnum):
    NOTE = 0
    WITHHOLD = 1  # never offered as one click
    CONTRAINDICATION = 2  # and a draft of it is questioned


NOTE, WITHHOLD, CONTRAINDICATION = Gravity


class Caution(NamedTuple):
    """`quoted` is the record's own text, which follows `text` and must be shown as plain text."""

    gravity: Gravity
    text: str
    quoted: str = ""


Check = Callable[[Facts], Iterator[Caution]]


def _measured(gravity: Gravity, name: str, *, under: float = -inf, over: float = inf) -> Check:
    def check(facts: Facts) -> Iterator[Caution]:
        finding = facts.latest(name)
        applies = finding and (facts.is_adult or finding.concept.kind != "vital")
        if finding and applies and not under <= finding.value <= over:
            yield Caution(gravity, str(finding))

    return check


def _diagnosed(gravity: Gravity, group: str, text: str, within_days: float = inf) -> Check:
    return _when(gravity, lambda facts: facts.has(group, within_days), text)


def _when(gravity: Gravity, holds: Callable[[Facts], bool], text: str) -> Check:
    return lambda facts: iter([Caution(gravity, text)] if holds(facts) else [])


def _had(gravity: Gravity, kind: str, hours: float) -> Check:
    def check(facts: Facts) -> Iterator[Caution]:
        for given in facts.treated(kind, Evidence.GIVEN, hours)[-1:]:
            when = ago(max(0, facts.as_of - given.end) / HOUR)
            yield Caution(gravity, f"had {given.name} {when}")

    return check


def _low_pressure(facts: Facts) -> Iterator[Caution]:
    if finding := facts.low_pressure():
        yield Caution(CONTRAINDICATION, f"low pressure ({finding})")


def _falling_haemoglobin(facts: Facts) -> Iterator[Caution]:
    if (fall := facts.haemoglobin_fall()) >= 2:
        yield Caution(CONTRAINDICATION, f"haemoglobin down {fall:.1f} g/dL in two days")


def _rising_creatinine(facts: Facts) -> Iterator[Caution]:
    results = facts.series("creatinine", 48)
    if results and results[-1].value - min(r.value for r in results) >= 0.3 - 1e-9:
        yield Caution(NOTE, f"rising creatinine ({results[-1]})")


def _fluid_given(gravity: Gravity, over_ml: float) -> Check:
    def check(facts: Facts) -> Iterator[Caution]:
        volume = sum(t.volume_ml for t in facts.treated("fluid_bolus", Evidence.GIVEN, 24))
        if volume > over_ml:
            yield Caution(gravity, f"{volume:,.0f} mL of bolus fluid in the last day")

    return check


def _haemoglobin_above_threshold(facts: Facts) -> Iterator[Caution]:
    if (finding := facts.latest("hemoglobin")) and finding.value >= 7:
        bleeding = facts.has("bleeding", RECENT_BLEEDING_DAYS) or facts.haemoglobin_fall() >= 2
        gravity = NOTE if bleeding or finding.value < 8 else WITHHOLD
        yield Caution(gravity, f"{finding}; the threshold for a stable patient is 7 to 8")


def _oxygen_rising(facts: Facts) -> bool:
    flows = facts.series("o2_flow", 6)
    return bool(flows) and flows[-1].value > flows[0].value


_HEART_FAILURE = ("heart_failure", "heart failure")
_DNR = _when(NOTE, lambda facts: facts.dnr, "not for resuscitation")
_FAST_RHYTHM = _diagnosed(NOTE, "atrial_fibrillation", "atrial fibrillation")
_SLOW_PULSE = _measured(CONTRAINDICATION, "heart_rate", under=60)
_AV_BLOCK = _diagnosed(CONTRAINDICATION, "av_block", "AV block")
_RAISED_INR = _measured(CONTRAINDICATION, "inr", over=1.5)
_HEPARIN_REACTION = _when(
    CONTRAINDICATION,
    lambda f: f.ever_had("heparin_thrombocytopenia"),
    "heparin-induced thrombocytopenia",
)

_CHECKS: dict[str, tuple[Check, ...]] = {
    "antimicrobial": (_measured(NOTE, "creatinine", over=1.5),),
    "fluid_bolus": (
        _diagnosed(CONTRAINDICATION, *_HEART_FAILURE),
        _diagnosed(CONTRAINDICATION, "fluid_overload", "fluid overload", 14),
        _diagnosed(CONTRAINDICATION, "end_stage_kidney_disease", "end-stage kidney disease"),
        _fluid_given(WITHHOLD, 2000),
        _when(NOTE, _oxygen_rising, "rising oxygen need"),
        _had(NOTE, "diuretic", 24),
    ),
    "antiarrhythmic": (
        _SLOW_PULSE,
        _low_pressure,
        _AV_BLOCK,
        _diagnosed(CONTRAINDICATION, "pre_excitation", "pre-excitation"),
        _diagnosed(CONTRAINDICATION, "long_qt", "long QT"),
        _diagnosed(NOTE, "heart_failure", "heart failure (diltiazem, verapamil)"),
        _diagnosed(NOTE, "asthma", "asthma (beta-blockers, adenosine)"),
        _measured(NOTE, "potassium", under=3.5),
        _measured(NOTE, "magnesium", under=1.7),
    ),
    "diuretic": (
        _low_pressure,
        _measured(CONTRAINDICATION, "potassium", under=3.5),
        _measured(WITHHOLD, "sodium", under=130),
        _when(WITHHOLD, lambda facts: facts.on_vasoactive, "on a vasoactive drug"),
        _had(WITHHOLD, "fluid_bolus", 6),
        _rising_creatinine,
    ),
    "inhaled_bronchodilator": (
        _measured(NOTE, "heart_rate", over=130),
        _FAST_RHYTHM,
        _measured(NOTE, "potassium", under=3.5),
        _diagnosed(NOTE, "hypercapnic_failure", "hypercapnic failure: drive a nebuliser with air"),
    ),
    "transfusion": (
        _diagnosed(CONTRAINDICATION, "refuses_blood", "refuses blood products"),
        _haemoglobin_above_threshold,
        _measured(NOTE, "platelets", under=50),
        _measured(NOTE, "inr", over=1.5),
        _diagnosed(NOTE, *_HEART_FAILURE),
    ),
    "invasive_ventilation": (
        _when(CONTRAINDICATION, lambda facts: facts.dni, "a do-not-intubate order stands"),
        _DNR,
        _when(WITHHOLD, lambda facts: facts.ventilated, "already ventilated"),
        _when(NOTE, lambda facts: facts.value("o2_device") in (4, 5), "on non-invasive support"),
        _measured(NOTE, "paco2", over=45),
        _measured(NOTE, "gcs_total", under=15),
    ),
    "vasoactive": (
        _when(
            WITHHOLD,
            lambda facts: facts.is_adult and facts.value("sbp") > 100 and not facts.low_pressure(),
            "pressure is above target",
        ),
        _fluid_given(NOTE, 0),
        _measured(NOTE, "lactate", over=2),
        _FAST_RHYTHM,
        _DNR,
    ),
    "anticoagulant": (
        _diagnosed(CONTRAINDICATION, "bleeding", "bleeding", RECENT_BLEEDING_DAYS),
        _measured(CONTRAINDICATION, "platelets", under=50),
        _RAISED_INR,
        _falling_haemoglobin,
        _HEPARIN_REACTION,
        _had(CONTRAINDICATION, "thrombolytic", 24),
        _had(NOTE, "antiplatelet", 48),
        _had(NOTE, "surgery", 7 * 24),
        _measured(NOTE, "creatinine", over=1.5),
        _when(NOTE, lambda facts: facts.pregnant, "pregnant"),
    ),
    "steroid": (
        _measured(NOTE, "glucose", over=180),
        _diagnosed(WITHHOLD, "gi_bleeding", "gastrointestinal bleeding", RECENT_BLEEDING_DAYS),
        _when(
            NOTE,
            lambda f: f.has("infection", 14) and not f.treated("antimicrobial", Evidence.GIVEN),
            "infection with no antimicrobial given",
        ),
    ),
}
# Drugs that are no treatment of the ten, but make a patient bleed all the same.
_CHECKED_AS = dict.fromkeys(("prophylactic_anticoagulant", "thrombolytic"), "anticoagulant")
# A finding that speaks against a class can be the very reason for one drug in it.
_IN_PLACE_OF: dict[str, dict[Check, Check | None]] = {
    "atropine": dict.fromkeys((_SLOW_PULSE, _AV_BLOCK, _low_pressure)),
    "warfarin": {_RAISED_INR: _measured(CONTRAINDICATION, "inr", over=3.5)},
    **{
        drug: {_HEPARIN_REACTION: None}
        for drug in ("argatroban", "bivalirudin", "fondaparinux", "apixaban", "rivaroxaban")
    },
}


def cautions_for(kind: str, facts: Facts, ingredient: str = "") -> list[Caution]:
    """The gravest first. Name the `ingredient` where a drug has been chosen."""
    usual, own = _CHECKS.get(_CHECKED_AS.get(kind, kind), ()), _IN_PLACE_OF.get(ingredient, {})
    checks = filter(None, (own.get(check, check) for check in usual))
    found = [*_allergies(kind, ingredient, facts), *(c for check in checks for c in check(facts))]
    return sorted(found, key=lambda caution: -caution.gravity)


def _allergies(kind: str, ingredient: str, facts: Facts) -> Iterator[Caution]:
    kind = "anticoagulant" if kind == "prophylactic_anticoagulant" else kind
    for allergy in facts.chart.allergies:
        if kind in allergy.kinds and allergy.known <= facts.as_of:
            chosen, feared = _families(ingredient), _families(allergy.agent)
            if chosen and feared and not chosen & feared:
                yield Caution(NOTE, "allergy in another drug family:", allergy.agent)
            else:
                yield Caution(CONTRAINDICATION, "allergy:", allergy.agent)


def _families(name: str) -> set[str]:
    """The drug families that a name mentions; none if any drug in it is in no family."""
    vocabulary = standard_vocabulary()
    families = vocabulary.terms["drug_family"].phrases
    drugs = vocabulary.drugs.identify(Coded(texts=(name,))).drugs
    of_drugs = [families.mentioned(drug.ingredient) for drug in drugs]
    return set(families.mentioned(name)).union(*of_drugs) if all(of_drugs) else set()


def allergy_status(facts: Facts) -> str:
    """What can be said about allergies beyond those that match a treatment."""
    chart = facts.chart
    if not chart.has_all_of(Source.ALLERGIES):
        return "Could not read allergies: check them first."
    if chart.denies_allergies:
        return "No known allergies."
    if not chart.allergies:
        return "No allergy is recorded, which is not the same as none."
    if unmatched := sum(not allergy.kinds for allergy in chart.allergies):
        return f"Recorded allergies that match no drug class known here: {unmatched}. Check them."
    return "Checked against the recorded allergies."
