"""Charts as hospitals really keep them, on which a literal reading gives the wrong card."""

import pytest

from tests.support.ehr import outcome
from tests.support.fhir import (
    SHOCKED,
    WELL,
    ago,
    allergy,
    chart_from,
    charted,
    condition,
    encounter,
    given,
    observation,
    patient,
    prescription,
    procedure,
    resource,
    service_order,
)
from tests.support.hooks import ask, hook_call, view

STABLE = [encounter(), *charted(WELL)]
SEPTIC = [encounter(), *charted(SHOCKED)]
FAILING = [encounter(), *charted(SHOCKED | {"spo2": 82, "o2_flow": 15})]
LAST_STAY = encounter(id="old", since=400, until=300)
IN_LAST_STAY = {"encounter": {"reference": "Encounter/old"}}
INTUBATE = "Draft order: invasive ventilation"


def diagnosis(text, **elements):
    return condition("", code={"text": text}, **elements)


def flag(text, **elements):
    return resource("Flag", status="active", code={"text": text}, **elements)


def code_status(text, hours):
    return observation("100822-6", hours=hours, valueString=text)


def places(*stays, kind="IMP"):
    where = [{"location": {"display": name}, "period": {"start": ago(h)}} for name, h in stays]
    return encounter(kind, location=where)


@pytest.mark.parametrize(
    "chart",
    [
        [service_order("Oxygen for comfort only")],
        [service_order("End of life care planning")],
        [service_order("Hospice care evaluation")],
        [service_order("DNR Comfort Care - Arrest")],
        [service_order("DNR; comfort care if she deteriorates")],
        [diagnosis("CMO left eye")],
        [flag("Notify CMO of admission")],
        [service_order("Comfort care", 350, **IN_LAST_STAY), LAST_STAY],
        [flag("Comfort measures only", **IN_LAST_STAY), LAST_STAY],
        [diagnosis("Hospice care", hours=24 * 700)],
        [code_status("Comfort measures only", 20), code_status("DNR", 2)],
    ],
)
def test_what_only_looks_like_comfort_care_silences_nothing(chart):
    assert view(*SEPTIC, *chart).card("DeteriorationCritical")


@pytest.mark.parametrize(
    "text",
    ["CMO", "Code status: DNR/DNI, comfort measures only", "Comfort care - no labs or vitals"],
)
def test_comfort_care_as_it_is_written(text):
    assert view(*SEPTIC, service_order(text)).summaries.startswith("Comfort care")


@pytest.mark.parametrize(
    "chart",
    [
        [service_order("DNR/DNI per family")],
        [flag("No dialysis, DNI")],
        [service_order("DNI", 9), observation("81351-9", valueBoolean=False)],
    ],
)
def test_do_not_intubate_is_not_lost(chart):
    answer = view(*FAILING, *chart)
    assert "do not intubate" in answer.summaries
    assert INTUBATE not in answer.drafts


def test_no_dnr_order_ends_an_earlier_one():
    denial = observation("81351-9", valueBoolean=False)
    assert "resuscitate" not in view(*SEPTIC, service_order("DNR", 9), denial).summaries


@pytest.mark.parametrize(
    ("chart", "pregnant"),
    [
        ([diagnosis("Trying to get pregnant")], False),
        ([diagnosis("Born at 28 weeks gestation")], False),
        ([condition("Z34.90", onsetDateTime="2019-05-01")], False),
        ([condition("Z3A.39", 24 * 120), condition("Z37.0", 24 * 121)], False),
        ([condition("Z3A.39", 24 * 10), condition("Z37.0", 24 * 10)], True),
        ([condition("Z34.90"), condition("Z37.0", 24 * 500)], True),
    ],
)
def test_a_pregnancy_that_is_over_or_never_was_does_not_take_the_score_away(chart, pregnant):
    assert ("NEWS2" not in view(patient(29), *SEPTIC, *chart).summaries) == pregnant


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ("Non-traumatic intracerebral hemorrhage", {"bleeding"}),
        ("Gram-negative sepsis", {"infection"}),
        ("Non-valvular atrial fibrillation", {"atrial_fibrillation"}),
        ("Heart failure with history of stroke", {"heart_failure"}),
        ("History of heparin-induced thrombocytopenia", {"heparin_thrombocytopenia"}),
        ("Family history of heart failure", set()),
        ("Non-bleeding gastric ulcer", set()),
        ("Negative for pulmonary embolism", set()),
    ],
)
def test_a_denial_or_a_doubt_reaches_only_what_it_is_about(text, groups):
    assert chart_from(diagnosis(text)).problems[0].groups == groups


@pytest.mark.parametrize(
    ("stay", "setting"),
    [
        (places(("MICU", 28), ("5 West", 6)), "ward"),
        (places(("MICU", 28), ("Bed 4", 28)), "icu"),
        (places(("Critical care stepdown", 28)), "ward"),
        (places(("Critical care bay, Emergency Department", 2), kind="EMER"), "emergency"),
        (encounter("AMB", since=24 * 90), "unknown"),
        (encounter("EMER", since=24 * 90, status="arrived"), "unknown"),
    ],
)
def test_a_stale_or_misleading_place_does_not_decide(stay, setting):
    assert view(stay, *charted(SHOCKED)).assessment.facts.setting == setting


def test_discharge_is_not_inferred_from_some_of_the_encounters():
    call = hook_call(encounter("EMER", until=0.2), *charted(SHOCKED))
    call["prefetch"]["encounters"]["entry"].append({"resource": outcome()})
    assert ask(call).card("DeteriorationCritical")


@pytest.mark.parametrize(
    ("text", "is_ward_bed"),
    [
        ("Transfer to ICU from the ward", False),
        ("Admit to ICU for observation", False),
        ("Admit to MICU with telemetry", False),
        ("Admission ECG and telemetry", False),
        ("Consult for transfer to ward", False),
        ("Transfer to ward from ICU", True),
        ("Transfer out of ICU", True),
        ("Admit to telemetry, rule out MI", True),
        ("Admit to med/surg (fall risk)", True),
        ("Admit to ward; call ICU if worse", True),
    ],
)
def test_only_an_order_for_a_ward_bed_is_offered_for_removal(text, is_ward_bed):
    answer = view(*SEPTIC, drafts=[service_order(text)])
    assert ("Remove the ward order" in answer.drafts) == is_ward_bed


@pytest.mark.parametrize(
    "refusal",
    [
        flag("No blood products"),
        diagnosis("Jehovah's Witness"),
        service_order("Do not transfuse"),
        service_order("Transfusion", doNotPerform=True),
    ],
)
def test_a_refusal_of_blood_is_found_wherever_it_is_kept(refusal):
    answer = view(*SEPTIC, observation("hemoglobin", 6.1), refusal)
    assert "refuses blood products" in answer.text
    assert "Draft order: transfusion" not in answer.drafts


@pytest.mark.parametrize(
    ("chart", "kind"),
    [
        ([given("saline bolus", 40, "IV", (1, "L"))], "fluid bolus"),
        ([given("norepinephrine", 30)], "vasoactive drug"),
        ([allergy("Angiotensin II receptor blockers")], "vasoactive drug"),
        ([allergy("Serotonin-norepinephrine reuptake inhibitors")], "vasoactive drug"),
        ([procedure("112798008", 30), procedure("309812005", 20)], "invasive ventilation"),
        ([service_order("DNR, OK to intubate")], "invasive ventilation"),
        ([service_order("Post-transfusion blood count")], "transfusion"),
        ([service_order("Crossmatch packed red cells")], "transfusion"),
    ],
)
def test_what_is_over_or_something_else_hides_no_suggestion(chart, kind):
    assert f"Draft order: {kind}" in view(*FAILING, observation("hemoglobin", 6.1), *chart).drafts


def test_a_draft_that_may_be_something_else_hides_no_suggestion():
    drafts = [prescription("cefazolin prophylaxis")]
    assert "Draft order: antimicrobial" in view(*SEPTIC, drafts=drafts).drafts


@pytest.mark.parametrize(
    ("findings", "is_offered"),
    [
        ([observation("gcs_total", 6, 1)], True),
        ([observation("gcs_total", 3, 20)], False),
        ([observation("gcs_total", 3, 4), observation("67775-7", valueString="Alert")], False),
        ([observation("2744-1", 7.2, 1, "[pH]"), observation("2019-8", 70, 1, "mm[Hg]")], True),
        ([observation("2744-1", 7.2, 60, "[pH]"), observation("2019-8", 70, 60, "mm[Hg]")], False),
    ],
)
def test_no_rule_calls_for_intubation_on_a_finding_that_is_past(findings, is_offered):
    vitals = {name: value for name, value in SHOCKED.items() if name != "gcs_total"}
    options = view(encounter(), *charted(vitals), *findings).assessment.options
    assert any(o.rule and o.kind == "invasive_ventilation" for o in options) == is_offered


@pytest.mark.parametrize(
    ("draft", "chart", "is_questioned"),
    [
        ("atropine 1 mg IV", [observation("heart_rate", 34, 0.1)], False),
        ("argatroban", [condition("D75.82"), allergy("heparin")], False),
        ("warfarin", [observation("inr", 2.4)], False),
        ("magnesium sulfate 2 g in sodium chloride 0.9%", [condition("I50.9")], False),
        ("apixaban", [given("alteplase (Cathflo) 2 mg")], False),
        ("enoxaparin 80 mg", [allergy("heparin")], True),
        ("enoxaparin 40 mg", [flag("HIT")], True),
    ],
)
def test_the_right_drug_is_not_questioned_for_its_class(draft, chart, is_questioned):
    answer = view(*STABLE, *chart, drafts=[prescription(draft)])
    assert bool(answer.card("CautionWarning")) == is_questioned


def test_a_dose_by_oral_inhalation_is_inhaled():
    (dose,) = chart_from(given("albuterol", route="Oral Inhalation")).treatments
    assert dose.kind == "inhaled_bronchodilator"


def test_an_allergy_that_cannot_be_read_is_not_no_allergy():
    answer = view(*SEPTIC, allergy("NKDA"), allergy("penicillin", reaction="hives"))
    assert "Could not read allergies" in answer.text
