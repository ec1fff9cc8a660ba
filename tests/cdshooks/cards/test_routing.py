"""One test or more for each row of the table of who gets what, then the clinical rules."""

import datetime

import pytest
from msgspec.structs import replace

from cdshooks.advisor import Policy
from tests.support.fhir import (
    SHOCKED,
    WELL,
    allergy,
    charted,
    condition,
    encounter,
    given,
    in_icu,
    observation,
    patient,
    procedure,
    service_order,
)
from tests.support.hooks import ask, hook_call, shipped_models, view
from wardlight_models.assessment.urgency import CutOffs
from wardlight_models.bundle import Bundle
from wardlight_models.bundle.manifest import Validation

WELL_TODDLER = WELL | {"heart_rate": 105, "resp_rate": 28, "sbp": 98, "dbp": 58}
ILL_TODDLER = WELL_TODDLER | {"heart_rate": 190, "resp_rate": 72, "spo2": 88}


def changed(role, /, **manifest):
    bundle = shipped_models()[role]
    return Bundle(replace(bundle.manifest, **manifest), bundle.predictor, bundle.documents)


def with_thresholds(role, **thresholds):
    return Policy(CutOffs(models={role: thresholds}))


def test_the_dead_get_no_card():
    assert view(patient(deceasedBoolean=True), encounter(), *charted(SHOCKED)).cards == []


def test_the_discharged_get_no_card():
    assert view(encounter(until=1), *charted(SHOCKED, 2)).cards == []


@pytest.mark.parametrize(
    ("resources", "why"),
    [
        ([patient(deceasedBoolean=True)], "has died"),
        ([encounter(until=1)], "discharged"),
        ([encounter("AMB"), *charted(WELL)], "outpatients"),
    ],
)
def test_the_demo_says_why_there_would_be_no_card(resources, why):
    answer = ask(hook_call(*resources), policy=Policy(explain_silence=True))
    assert why in answer.summaries
    assert "--at latest" in answer.text


def test_comfort_care_gets_one_quiet_card():
    answer = view(encounter(), service_order("Comfort care"), *charted(SHOCKED))
    assert (answer.indicators, answer.actions, answer.has_estimate) == (["info"], [], False)
    assert "Comfort care" in answer.summaries
    assert "NEWS2" not in answer.text


@pytest.mark.parametrize("who", [[patient(29), condition("Z34.90")], [patient(None)]])
def test_in_pregnancy_or_at_an_unknown_age_only_extremes_are_flagged(who):
    well, ill = (view(*who, encounter(), *charted(v)) for v in (WELL, WELL | {"sbp": 78}))
    assert (well.indicators, ill.indicators) == (["info"], ["warning"])
    assert "Extreme systolic pressure" in ill.summaries
    for answer in (well, ill):
        assert "use the local chart" in answer.summaries
        assert "NEWS2" not in answer.text
        assert not answer.has_estimate


def test_a_neonate_gets_pews_and_no_model():
    vitals = {"heart_rate": 195, "resp_rate": 45, "sbp": 70, "spo2": 98}
    answer = view(patient(10 / 365), encounter("EMER"), *charted(vitals))
    assert answer.indicators == ["warning"]
    assert answer.summaries == "PEWS at least 4; under 28 days old: use the local chart"


def test_an_outpatient_gets_a_card_only_when_the_score_is_raised():
    assert view(encounter("AMB"), *charted(WELL)).cards == []
    ill = view(encounter("AMB"), *charted(SHOCKED))
    assert (ill.indicators, ill.has_estimate) == (["critical"], False)


def test_a_child_in_the_emergency_department_gets_score_and_risk_but_no_drafts():
    well, ill = (
        view(patient(2), encounter("EMER"), *charted(v)) for v in (WELL_TODDLER, ILL_TODDLER)
    )
    assert (well.indicators, ill.indicators, ill.actions) == (["info"], ["critical"], [])
    assert list(ill.assessment.risks) == ["pediatric-triage"]
    assert ill.has_estimate
    assert "PEWS at least 10" in ill.summaries


def test_a_child_on_the_ward_gets_a_risk_only_from_a_sites_own_model():
    call = hook_call(patient(2), encounter(), *charted(WELL_TODDLER))
    assert not ask(call).has_estimate
    own = {"pediatric": changed("deterioration", role="pediatric")}
    assert list(ask(call, models=shipped_models() | own).assessment.risks) == ["pediatric"]


@pytest.mark.parametrize(("years", "score"), [(15, "PEWS"), (16, "NEWS2")])
def test_news2_starts_at_sixteen(years, score):
    assert view(patient(years), encounter(), *charted(WELL)).summaries.startswith(score)


def test_in_the_icu_the_score_is_shown_but_sets_no_floor():
    call = hook_call(*in_icu(), *charted(SHOCKED))
    answer = ask(call, policy=with_thresholds("arrest", warning=1, critical=1))
    assert list(answer.assessment.risks) == ["arrest"]
    assert answer.indicators == ["info", "info"]
    assert "% in 6 h; NEWS2 14" in answer.summaries
    assert answer.card("Treatments")


@pytest.mark.parametrize("support", [given("norepinephrine"), procedure("112798008")])
def test_organ_support_outside_the_icu_is_at_least_a_warning(support):
    answer = view(encounter(), support, *charted(WELL))
    assert (answer.indicators, answer.has_estimate) == (["warning"], False)
    assert answer.summaries.startswith("On organ support")


@pytest.mark.parametrize("where", [[encounter("EMER")], []], ids=["emergency", "unknown"])
def test_an_adult_in_the_emergency_department_gets_all_three_cards(where):
    answer = view(*where, *charted(SHOCKED))
    assert all(map(answer.card, ("DeteriorationCritical", "Triage", "Treatments")))
    assert "base rate" in answer.card("Triage")["detail"]
    assert ("assumes the emergency department" in answer.text) == (not where)


def test_an_adult_on_a_ward_gets_no_triage_card():
    answer = view(encounter(), *charted(SHOCKED))
    assert [card["source"]["topic"]["code"] for card in answer.cards] == [
        "DeteriorationCritical",
        "TreatmentsInfo",
    ]


def test_a_well_patient_gets_one_info_card_that_says_what_its_number_is():
    answer = view(encounter(), *charted(WELL))
    assert answer.indicators == ["info"]
    assert "% in 24 h; NEWS2 0" in answer.summaries
    assert "eICU" in answer.text
    assert "Not validated at this site" in answer.text


def test_the_card_gives_the_trend_and_the_drivers_with_values_and_times():
    text = view(encounter(), *charted(WELL, 7), *charted(SHOCKED, 1 / 3)).text
    assert "NEWS2 went from 0 to 14" in text
    drivers = text.partition("What raises the risk")[2].partition("**NEWS2")[0]
    assert "Lactate 4.6 mmol/L, 20 min ago" in drivers


@pytest.mark.parametrize(
    ("where", "fresh"), [([encounter()], 12), ([encounter("EMER")], 4), (in_icu(), 2)]
)
def test_an_estimate_needs_fresh_vital_signs(where, fresh):
    assert view(*where, *charted(WELL, fresh - 0.1)).has_estimate
    stale = view(*where, *charted(WELL, fresh + 0.1))
    assert (
        stale.summaries == "No estimate: measure pulse, breathing rate, systolic pressure and SpO2"
    )


def test_three_core_vitals_are_enough_and_the_rest_are_named():
    three = {"heart_rate": 70, "sbp": 120, "spo2": 97}
    answer = view(encounter(), *charted(three), observation("temperature", 98.6))
    assert "NEWS2 at least 0" in answer.summaries
    assert "breathing rate, temperature, oxygen and consciousness" in answer.text
    assert "temperature (impossible value)" in answer.text
    two = view(encounter(), *charted({"heart_rate": 70, "sbp": 120}))
    assert two.summaries == "No estimate: measure breathing rate and SpO2"


@pytest.mark.parametrize(("hours", "indicator"), [(20, "critical"), (25, "info")])
def test_abnormal_vitals_warn_for_a_day(hours, indicator):
    answer = view(encounter(), *charted(SHOCKED, hours))
    assert (answer.indicators, answer.has_estimate) == ([indicator], False)


@pytest.mark.parametrize(
    ("vitals", "indicator"),
    [
        ({"heart_rate": 115, "resp_rate": 22}, "info"),
        ({"heart_rate": 115, "resp_rate": 22, "spo2": 95}, "warning"),
        ({"temperature": 34.5}, "warning"),
        ({"heart_rate": 115, "resp_rate": 22, "spo2": 95, "o2_flow": 2}, "critical"),
    ],
)
def test_the_bedside_score_is_a_floor(vitals, indicator):
    silent_model = with_thresholds("deterioration", warning=1, critical=1)
    answer = ask(hook_call(encounter(), *charted(WELL | vitals)), policy=silent_model)
    assert answer.indicators[0] == indicator


def test_a_model_alone_is_critical_only_once_the_site_has_validated_it():
    call = hook_call(encounter(), *charted(WELL))
    eager = with_thresholds("deterioration", warning=1e-9, critical=1e-9)
    assert ask(call, policy=eager).indicators[0] == "warning"
    checked = Validation("General", datetime.date(2027, 1, 2), 5200, 310)
    models = shipped_models() | {"deterioration": changed("deterioration", validation=checked)}
    answer = ask(call, policy=eager, models=models)
    assert answer.indicators[0] == "critical"
    assert "Validated at General on 2027-01-02, on 5,200 patients" in answer.text


@pytest.mark.parametrize(
    ("vitals", "thresholds", "zone", "indicator"),
    [
        (WELL, {"amber": 1, "red": 1}, "green", "info"),
        (SHOCKED, {"amber": 1, "red": 1}, "amber", "info"),
        (WELL, {"amber": 1e-9, "red": 1e-9}, "red", "warning"),
    ],
)
def test_triage_zones(vitals, thresholds, zone, indicator):
    call = hook_call(encounter("EMER"), *charted(vitals))
    card = ask(call, policy=with_thresholds("triage", **thresholds)).card("Triage")
    assert (card["summary"].endswith(f"({zone} zone)"), card["indicator"]) == (True, indicator)


@pytest.mark.parametrize("user", ["Patient/p", "RelatedPerson/7", "https://ehr.example/Patient/p"])
def test_a_portal_user_gets_no_card(user):
    call = hook_call(encounter(), *charted(SHOCKED))
    call["context"]["userId"] = user
    assert ask(call).cards == []


@pytest.mark.parametrize(
    "markup",
    [
        "<img src=x onerror=alert(1)>",
        "[click](javascript:alert(1))",
        "![](https://example.org/a.png)",
        "www.example.org **bold** `code` &lt;b&gt;\n# heading",
    ],
)
def test_chart_text_on_a_card_stays_text(markup):
    answer = view(encounter(), allergy(f"penicillin {markup}"), *charted(SHOCKED))
    (line,) = (line for line in answer.text.splitlines() if "penicillin" in line)
    quoted = line.partition("penicillin")[2].removesuffix(". No draft is offered.")
    assert quoted.strip()
    assert not set(quoted) & set("<>[]!*`&#:.\\")
