"""Guideline rules that suggest a treatment for an adult. They carry no probability."""

from collections.abc import Iterator
from typing import NamedTuple

from fhir_mapping.chart import Evidence
from fhir_mapping.vocabulary.concepts import Consciousness
from wardlight_models.assessment.facts import Facts
from wardlight_models.scores import consciousness

# An acute diagnosis recorded longer ago than this is taken as over.
ACUTE_DAYS = 14
# Older results than these say little about the airway or the circulation now.
_AIRWAY_HOURS = 6.0
_LACTATE_HOURS = 24.0


class Rule(NamedTuple):
    kind: str
    because: str
    source: str


def rules_met(facts: Facts) -> Iterator[Rule]:
    """In order of urgency. A treatment's first rule is the one shown."""
    value = facts.value
    low_pressure = facts.low_pressure() is not None
    abnormal_white_count = value("wbc") > 12 or value("wbc") < 4
    infection = (
        value("temperature") >= 38.3
        or facts.has("infection", ACUTE_DAYS)
        or (value("temperature") < 36 and abnormal_white_count)
    )
    alertness = consciousness(facts.history)[-1]
    confused = alertness > Consciousness.ALERT
    lactate = value("lactate", _LACTATE_HOURS)
    failing_organ = low_pressure or confused or value("resp_rate") >= 22 or lactate > 2
    bleeding = facts.has("bleeding", ACUTE_DAYS) or facts.haemoglobin_fall() >= 2
    breathless = value("resp_rate") > 20 and (value("spo2") < 94 or facts.oxygen_level > 0)
    congested = facts.has("fluid_overload", ACUTE_DAYS) or (
        facts.has("heart_failure") and not infection
    )
    had_fluid = bool(facts.treated("fluid_bolus", Evidence.GIVEN, hours=6))

    if value("gcs_total", _AIRWAY_HOURS) <= 8 and alertness >= Consciousness.RESPONDS_TO_PAIN:
        yield Rule("invasive_ventilation", "GCS of 8 or less", "ATLS")
    if value("spo2") < 90 and facts.oxygen_level == 2:
        yield Rule("invasive_ventilation", "SpO2 under 90 on much oxygen", "BTS 2017")
    if value("ph_arterial", _AIRWAY_HOURS) < 7.25 and value("paco2", _AIRWAY_HOURS) > 45:
        yield Rule("invasive_ventilation", "severe respiratory acidosis", "ERS/ATS 2017")
    if value("hemoglobin") < 7:
        yield Rule("transfusion", "haemoglobin under 7 g/dL", "AABB 2023")
    if bleeding and low_pressure and not value("hemoglobin") >= 10:
        yield Rule("transfusion", "signs of bleeding with low pressure", "NICE NG24")
    if infection and failing_organ:
        yield Rule("antimicrobial", "possible sepsis", "Surviving Sepsis 2021")
    if low_pressure:
        yield Rule("fluid_bolus", "low pressure", "NICE CG174")
    if infection and lactate >= 4:
        yield Rule("fluid_bolus", "possible sepsis with high lactate", "Surviving Sepsis 2021")
    if low_pressure and infection and (had_fluid or lactate > 2):
        yield Rule("vasoactive", "possible septic shock, if fluid fails", "Surviving Sepsis 2021")
    if breathless and congested and not low_pressure:
        yield Rule("diuretic", "breathless with heart failure or overload", "ESC 2021")
    if breathless and (facts.has("copd") or facts.has("asthma")):
        yield Rule("inhaled_bronchodilator", "breathless with COPD or asthma", "GOLD, GINA")
        yield Rule("steroid", "breathless with COPD or asthma", "GOLD, GINA")
    if facts.has("atrial_fibrillation") and value("heart_rate") > 110:
        yield Rule("antiarrhythmic", "fast pulse with atrial fibrillation", "ACC/AHA 2023")
