import datetime
from dataclasses import replace as with_fields

import pytest
from msgspec.structs import replace

from cdshooks.advisor import Policy
from cdshooks.protocol.response import Coding
from fhir_mapping.vocabulary.concepts import TREATMENTS
from tests.support.ehr import outcome
from tests.support.fhir import (
    RXNORM,
    SHOCKED,
    SNOMED,
    WELL,
    allergy,
    charted,
    concept,
    condition,
    encounter,
    given,
    in_icu,
    observation,
    patient,
    prescription,
    resource,
    service_order,
)
from tests.support.hooks import LOOPBACK, ask, hook_call, shipped_models, view
from wardlight_models.assessment.urgency import CutOffs
from wardlight_models.bundle import Bundle
from wardlight_models.bundle.manifest import Validation

STABLE = [encounter(), *charted(WELL)]
SEPTIC = [encounter(), *charted(SHOCKED)]
WARD_BED = service_order("Admit to ward", id="bed")
SEPSIS_DRAFTS = {
    f"Draft order: {name}" for name in ("antimicrobial", "fluid bolus", "vasoactive drug")
}


@pytest.mark.parametrize(
    "draft",
    [
        prescription("paracetamol"),
        prescription(None),
        prescription("ceftriaxone"),
        service_order("Chest X-ray"),
        service_order("Physiotherapy on the ward"),
        resource("NutritionOrder"),
    ],
)
def test_an_order_that_raises_nothing_for_a_stable_patient_gets_no_card(draft):
    assert view(*STABLE, drafts=[draft]).cards == []


def test_any_order_for_a_deteriorating_patient_brings_the_alarm():
    answer = view(*SEPTIC, drafts=[service_order("Chest X-ray")])
    assert answer.indicators == ["critical", "info"]
    assert set(answer.drafts) >= SEPSIS_DRAFTS


@pytest.mark.parametrize(
    "order",
    [
        WARD_BED,
        service_order("", id="bed", code=concept(SNOMED, "305342007")),
        service_order("Transfer from ICU to telemetry", id="bed"),
    ],
)
@pytest.mark.parametrize("hook", ["order-select", "order-sign"])
@pytest.mark.parametrize("where", [[encounter("EMER")], [encounter()], in_icu()])
def test_a_ward_bed_for_a_critical_score_is_questioned_with_a_swap(order, hook, where):
    answer = view(*where, *charted(SHOCKED), drafts=[order], hook=hook)
    card = answer.card("WardBed")
    assert card["indicator"] != "info"
    create, delete = (suggestion["actions"][0] for suggestion in card["suggestions"])
    assert create["resource"]["code"]["coding"][0]["code"] == "305351004"
    assert delete["resourceId"] == "ServiceRequest/bed"


def test_a_ward_bed_is_questioned_in_the_red_zone_only():
    call = hook_call(*STABLE, drafts=[WARD_BED])
    calm, red = (
        ask(call, policy=Policy(CutOffs(models={"triage": {"red": p}}))) for p in (1, 1e-9)
    )
    assert (calm.indicators, calm.actions, calm.has_estimate) == (["info"], [], True)
    assert red.card("WardBedWarning")


def test_a_ward_bed_for_a_very_ill_child_is_questioned_without_a_draft():
    vitals = {"heart_rate": 195, "resp_rate": 75, "sbp": 60, "spo2": 85}
    answer = view(patient(2), encounter("EMER"), *charted(vitals), drafts=[WARD_BED])
    assert answer.card("WardBedCritical")
    assert answer.actions == []


def test_an_icu_bed_is_questioned_only_by_a_validated_model():
    call = hook_call(encounter("EMER"), *charted(WELL), drafts=[service_order("Admit to ICU")])
    green = Policy(CutOffs(models={"triage": {"amber": 1, "red": 1}}))
    assert "ward bed" not in ask(call, policy=green).summaries
    triage = shipped_models()["triage"]
    checked = replace(
        triage.manifest, validation=Validation("General", datetime.date(2027, 1, 2), 900, 80)
    )
    models = shipped_models() | {"triage": Bundle(checked, triage.predictor, {})}
    answer = ask(call, policy=green, models=models)
    assert ("would a ward bed do?" in answer.summaries, answer.indicators) == (True, ["info"])


def test_a_bed_order_without_vital_signs_says_what_to_measure():
    assert view(encounter("EMER"), drafts=[WARD_BED]).summaries.startswith("No estimate: measure")


@pytest.mark.parametrize("drafts", [None, [WARD_BED], [prescription("paracetamol")]])
def test_comfort_care_is_shown_and_respected_on_every_hook(drafts):
    answer = view(*SEPTIC, service_order("Comfort care"), drafts=drafts)
    assert (answer.indicators, answer.actions) == (["info"], [])
    assert "Comfort care" in answer.summaries


def test_only_do_not_intubate_rules_out_intubation():
    failing = [encounter(), *charted(SHOCKED | {"spo2": 82, "o2_flow": 15})]
    dnr, dni = (view(*failing, service_order(limit)) for limit in ("DNR", "DNI"))
    assert "Draft order: invasive ventilation" in dnr.drafts
    assert "do not resuscitate" in dnr.summaries
    assert "ventilation" not in dni.card("Treatments")["detail"]
    assert "do not intubate" in dni.summaries


SIBLING = resource("Medication", id="m", subject=None, code=concept(RXNORM, "2193"))


@pytest.mark.parametrize(
    "drafts",
    [
        [prescription("Rocephin 2 g")],
        [prescription(None, medicationReference={"reference": "Medication/m"}), SIBLING],
        [
            prescription(
                None, medicationReference={"reference": "Medication/x", "display": "cefepime"}
            )
        ],
        [prescription("meropenem") | {"resourceType": "MedicationOrder"}],
        [service_order("", code=concept(SNOMED, "47943005"))],
    ],
)
def test_a_drafted_treatment_is_no_longer_suggested(drafts):
    offered = set(view(*SEPTIC, drafts=drafts).drafts)
    assert offered & SEPSIS_DRAFTS == SEPSIS_DRAFTS - {"Draft order: antimicrobial"}


def test_advice_is_about_the_selected_drafts_and_signing_selects_all():
    risky, plain = prescription("warfarin"), prescription("paracetamol")
    call = {"drafts": [risky, plain], "selected": [plain]}
    assert view(*STABLE, observation("inr", 4), **call).cards == []
    assert view(*STABLE, observation("inr", 4), **call, hook="order-sign").indicators == ["warning"]


@pytest.mark.parametrize(
    ("draft", "chart", "says", "indicator"),
    [
        ("amoxicillin", [allergy("Penicillins")], "allergy: Penicillins", "warning"),
        ("ceftriaxone", [allergy("Zosyn")], "allergy: Zosyn", "warning"),
        ("vancomycin", [allergy("penicillin")], "allergy in another drug family", "info"),
        ("ceftriaxone", [given("vancomycin", 3)], "already given (vancomycin)", "info"),
        ("apixaban", [observation("platelets", 38)], "Platelets 38", "warning"),
        ("apixaban", [observation("inr", 2.6)], "INR 2.6", "warning"),
        ("enoxaparin 40 mg", [condition("K92.2")], "bleeding", "warning"),
        ("heparin", [condition("D75.82", 24 * 900)], "heparin-induced", "warning"),
        ("apixaban", [given("warfarin", 10)], "already given (warfarin", "warning"),
        (
            "apixaban",
            [observation("hemoglobin", 12.5, 30), observation("hemoglobin", 9.9)],
            "haemoglobin down 2.6",
            "warning",
        ),
        ("furosemide", [observation("potassium", 2.9)], "Potassium 2.9", "warning"),
        ("furosemide", [observation("sbp", 84, 0.1)], "low pressure", "warning"),
        ("furosemide", [observation("sodium", 126)], "Sodium 126", "info"),
        ("saline bolus", [condition("I50.23")], "heart failure", "warning"),
        ("saline bolus", [condition("N18.6")], "kidney disease", "warning"),
        ("metoprolol", [observation("heart_rate", 48, 0.1)], "Pulse 48", "warning"),
        ("diltiazem", [condition("I44.2")], "AV block", "warning"),
        ("albuterol neb", [observation("potassium", 3.1)], "Potassium 3.1", "info"),
        ("prednisone", [observation("glucose", 320)], "Glucose 320", "info"),
        ("packed red cells", [observation("hemoglobin", 11)], "Haemoglobin 11.0", "info"),
        (
            "packed red cells",
            [condition("", code=concept(SNOMED, "699128009"))],
            "refuses",
            "warning",
        ),
        ("intubation", [service_order("DNI")], "do-not-intubate", "warning"),
    ],
)
def test_a_draft_is_checked_against_the_chart(draft, chart, says, indicator):
    order = service_order(draft) if draft == "intubation" else prescription(draft)
    card = view(*STABLE, *chart, drafts=[order]).card("Caution")
    assert (says in card["summary"], card["indicator"]) == (True, indicator), card["summary"]


@pytest.mark.parametrize(
    ("chart", "kind", "says"),
    [
        ([allergy("penicillin")], "antimicrobial", "allergy: penicillin"),
        ([condition("I50.9")], "fluid bolus", "heart failure"),
        ([given("cefepime", 2)], "antimicrobial", "already given (cefepime, 2 h ago)"),
        ([prescription("cefepime")], "antimicrobial", "already ordered"),
    ],
)
def test_a_treatment_that_is_contraindicated_or_under_way_is_named_but_not_offered(
    chart, kind, says
):
    answer = view(*SEPTIC, *chart)
    assert says in answer.card("Treatments")["detail"]
    assert f"Draft order: {kind}" not in answer.drafts


@pytest.mark.parametrize(
    "earlier",
    [
        given("cefepime", 60),
        given("cefepime", status="unknown"),
        given("cefepime", status="not-done"),
        prescription("amoxicillin", 24 * 200),
    ],
)
def test_an_old_or_doubtful_dose_does_not_hide_a_suggestion(earlier):
    assert "Draft order: antimicrobial" in view(*SEPTIC, earlier).drafts


def test_anticoagulants_and_antiarrhythmics_are_never_one_click():
    eager = {kind: {"likely": 1e-9} for kind in ("anticoagulant", "antiarrhythmic")}
    call = hook_call(encounter(), condition("I48.91"), *charted(WELL | {"heart_rate": 155}))
    answer = ask(call, policy=Policy(CutOffs(models=eager)))
    assert "antiarrhythmic" in answer.summaries
    assert not [draft for draft in answer.drafts if "anticoag" in draft or "antiarr" in draft]


def test_a_rule_is_labelled_and_a_model_gives_a_probability_only_where_it_earned_one():
    eager = Policy(CutOffs(models={kind: {"likely": 1e-9} for kind in TREATMENTS}))
    answer = ask(hook_call(*SEPTIC), policy=eager)
    earned = {o.name for o in shipped_models()["treatments"].manifest.outputs if o.may_suggest}
    by_rule = {option.kind for option in answer.assessment.options if option.rule}
    assert {option.kind for option in answer.assessment.options} == by_rule | earned
    lines = [line for line in answer.card("Treatments")["detail"].splitlines() if line[:1] == "-"]
    assert all(("guideline rule" in line) != ("patients like this" in line) for line in lines)


def test_unread_allergies_differ_from_none():
    unread = hook_call(*STABLE, drafts=[prescription("ceftriaxone")])
    unread["prefetch"]["allergies"] = outcome()
    assert "Could not read allergies" in ask(unread).summaries
    assert "not the same as none" in view(*SEPTIC).text
    assert "No known allergies" in view(*SEPTIC, allergy("NKDA")).text


def test_a_site_maps_a_treatment_to_its_own_order_set():
    order_set = Coding(system="urn:site:order-set", code="SEPSIS1")
    site = with_fields(LOOPBACK, orders={"antimicrobial": order_set})
    codings = [a["resource"]["code"]["coding"][0] for a in ask(hook_call(*SEPTIC), site).actions]
    assert ("urn:site:order-set", "SEPSIS1") in [(c["system"], c["code"]) for c in codings]
