"""What must hold of the models that ship, whatever they are retrained on."""

import re
from itertools import product

import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from fhir_mapping.chart import Availability, Note, Setting, Source
from fhir_mapping.vocabulary.concepts import CONCEPTS, TREATMENTS
from tests.support.charts import NORMAL, at, chart, given, rounds, visit
from wardlight_models.assessment import assess
from wardlight_models.bundle import load_models
from wardlight_models.bundle.folder import CARD
from wardlight_models.evaluation.record import evaluation_of
from wardlight_models.history import History

MODELS = load_models()
NOW = 30
VITALS = [*NORMAL, "o2_flow", "fio2", "gcs_total", "acvpu"]
LABS = [name for name, c in CONCEPTS.items() if c.kind == "lab" and c.normal_low <= c.normal_high]
PLACES = st.sampled_from([Setting.WARD, Setting.EMERGENCY, Setting.ICU])


def risk(role, person, hour=NOW):
    return MODELS[role].predict(History(person, at(hour)))[0, 0]


def possible(name):
    concept = CONCEPTS[name]
    width = max(concept.normal_high - concept.normal_low, 4)
    low = max(concept.lowest, concept.normal_low - 2 * width)
    high = min(concept.highest, concept.normal_high + 2 * width)
    return st.integers(int(np.ceil(low)), int(high))


@st.composite
def observations(draw):
    """Up to five rounds, the last within the hour, and perhaps some results."""
    hours = {
        NOW - 0.5,
        *draw(st.lists(st.integers(0, 2 * NOW - 2).map(lambda n: n / 2), max_size=4)),
    }
    names = [*NORMAL, *draw(st.sets(st.sampled_from(VITALS[len(NORMAL) :])))]
    rows = [(name, hour, draw(possible(name))) for hour in sorted(hours) for name in names]
    results = draw(st.sets(st.sampled_from(["lactate", "creatinine", "wbc", "hemoglobin"])))
    return rows + [(name, NOW - 5, draw(possible(name))) for name in sorted(results)]


@pytest.mark.parametrize("role", ["deterioration", "arrest"])
@for_all(observations(), st.integers(18, 95), st.data())
def test_a_value_further_into_the_abnormal_never_lowers_the_risk(role, rows, age, data):
    place = data.draw(st.integers(0, len(rows) - 1))
    name, hour, value = rows[place]
    concept = CONCEPTS[name]
    ends = [concept.lowest] * (value <= concept.normal_high)
    ends += [concept.highest] * (value >= concept.normal_low)
    before = risk(role, chart(rows, age=age))
    for end in ends:
        path = [before]
        for worse in np.linspace(value, end, 5)[1:].round():
            changed = [*rows[:place], (name, hour, worse), *rows[place + 1 :]]
            path.append(risk(role, chart(changed, age=age)))
        assert (np.diff(path) >= -1e-7).all(), (name, path)


@for_all(observations(), PLACES, st.sampled_from([1 / 60, 0.25, 1]))
def test_charting_the_same_values_more_often_changes_nothing(rows, setting, every):
    repeated = list(rows)
    for name, hour, value in (row for row in rows if row[0] in VITALS):
        until = min([h for n, h, _ in rows if n == name and h > hour], default=hour)
        # A value says nothing of the patient a day later, so only such repeats add nothing.
        if until - hour <= 24:
            repeated += [(name, again, value) for again in np.arange(hour, until - 1e-6, every)]
    seldom, often = (assess(chart(r, setting=setting), at(NOW), MODELS) for r in (rows, repeated))
    assert often.urgency == seldom.urgency
    assert often.main_risk.probability == pytest.approx(seldom.main_risk.probability, abs=1e-4)
    assert often.treatments == pytest.approx(seldom.treatments, abs=1e-4)


@for_all(observations(), PLACES, st.sampled_from(LABS), st.floats(0, 1))
def test_adding_a_normal_result_changes_nothing(rows, setting, lab, share):
    rows = [row for row in rows if row[0] != lab]
    concept = CONCEPTS[lab]
    normal = (lab, NOW - 1, concept.normal_low + share * (concept.normal_high - concept.normal_low))
    before, after = (
        assess(chart(r, setting=setting), at(NOW), MODELS) for r in (rows, [*rows, normal])
    )
    assert (after.urgency, after.treatments) == (before.urgency, before.treatments)
    assert after.main_risk.probability == before.main_risk.probability


def test_with_nothing_new_charted_the_risk_moves_slowly():
    worsening = zip((0, 0.9, 1.9, 2.7), (96, 108, 121, 132), (112, 101, 92, 84), strict=True)
    rows = [
        row for hour, pulse, sbp in worsening for row in rounds([hour], heart_rate=pulse, sbp=sbp)
    ]
    by_minute = MODELS["deterioration"].predict(History(chart(rows), at(2.7 + np.arange(120) / 60)))
    assert np.abs(np.diff(np.log(by_minute[:, 0]))).max() < 0.03


@pytest.mark.parametrize("age", [20, 55, 95])
@pytest.mark.parametrize("role", ["deterioration", "arrest"])
@pytest.mark.parametrize("unread", [{}, {Source.ADMINISTRATIONS: Availability.UNAVAILABLE}])
def test_a_well_adult_is_far_from_a_warning(role, age, unread):
    well = chart(rounds([NOW - 8, NOW]), age=age, sources=unread)
    assert risk(role, well) < MODELS[role].manifest.outputs[0].thresholds.warning / 2


WELL_AT = {
    0.5: {"heart_rate": 135, "resp_rate": 36, "sbp": 90, "dbp": 50},
    4: {"heart_rate": 100, "resp_rate": 24, "sbp": 100, "dbp": 60},
    12: {"heart_rate": 84, "resp_rate": 18, "sbp": 112, "dbp": 70},
    25: {},
    60: {},
}


@pytest.mark.parametrize("age", WELL_AT)
@pytest.mark.parametrize("setting", [Setting.EMERGENCY, Setting.WARD, Setting.ICU])
def test_a_well_patient_is_low_risk_whatever_is_left_uncharted(age, setting):
    for level, complaint, ambulance, problems, drugs, pressure in product((0, 1), repeat=6):
        rows = [r for r in rounds([NOW], **WELL_AT[age]) if pressure or r[0] not in ("sbp", "dbp")]
        unread = [Source.CONDITIONS] * (not problems) + [Source.ADMINISTRATIONS] * (not drugs)
        well = chart(
            rows + [("triage_acuity", NOW, 4)] * level,
            age=age,
            encounters=(visit(setting, NOW - 1, 72, by_ambulance=False if ambulance else None),),
            complaints=(Note("ankle pain", *at([NOW, NOW]).tolist()),) * complaint,
            sources=dict.fromkeys(unread, Availability.UNAVAILABLE),
        )
        for role, found in assess(well, at(NOW), MODELS, choosing_bed=True).risks.items():
            (output,) = MODELS[role].manifest.outputs
            alarm = output.thresholds.warning or output.thresholds.red
            assert found.probability < min(3 * output.base_rate, alarm), role


def test_a_treatment_never_reassures():
    rows = rounds([NOW], heart_rate=115, sbp=95)
    untreated = risk("deterioration", chart(rows))
    for kind in TREATMENTS:
        assert risk("deterioration", chart(rows, treatments=(given(kind, NOW - 1),))) >= untreated


@pytest.mark.parametrize(
    "vitals",
    [
        {"sbp": 74, "dbp": 40, "heart_rate": 135, "resp_rate": 28},
        {"spo2": 84, "resp_rate": 36, "heart_rate": 125, "o2_flow": 15},
    ],
)
def test_shock_and_respiratory_failure_reach_the_warning_on_vital_signs_alone(vitals):
    ill = chart(rounds([NOW - 1, NOW], **vitals))
    assert (
        risk("deterioration", ill) > MODELS["deterioration"].manifest.outputs[0].thresholds.warning
    )


def test_treatment_models_take_no_treatment_as_input():
    bundle = MODELS["treatments"]
    assert [output.name for output in bundle.manifest.outputs] == list(TREATMENTS)
    assert not {Source.ADMINISTRATIONS, Source.PRESCRIPTIONS} & set(bundle.manifest.needs.sources)


@pytest.mark.parametrize("role", MODELS)
def test_each_card_has_the_31_attributes_and_subgroups(role):
    card = MODELS[role].documents[CARD].decode()
    numbered = re.findall(r"^\| (\d+) \| [^|]+ \| [^| ][^|]* \|$", card, re.MULTILINE)
    assert numbered == [str(number) for number in range(1, 32)]
    assert "| Sex: female |" in card


@pytest.mark.parametrize(
    ("role", "score"),
    [
        ("deterioration", "news2"),
        ("arrest", "mews"),
        ("triage", "triage_level"),
        ("pediatric-triage", "triage_level"),
    ],
)
def test_each_risk_beats_its_bedside_score_on_held_out_patients(role, score):
    (result,) = evaluation_of(MODELS[role]).select(protocol="test", subset="as charted")
    assert result.figures.auroc.value > result.figures.comparators[score].auroc.value
