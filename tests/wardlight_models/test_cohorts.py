from dataclasses import replace
from datetime import date
from math import inf, nan

import numpy as np
import pytest

from fhir_mapping.chart import Availability, Directive, Limit, Placement, Problem, Setting, Source
from tests.support.charts import START, at, chart, given, rounds, visit
from wardlight_models.cohorts.outcomes import Outcome
from wardlight_models.cohorts.population import Cohort
from wardlight_models.cohorts.splits import Split, apart_from
from wardlight_models.cohorts.stays import stays
from wardlight_models.cohorts.views import VIEWS
from wardlight_models.datasets.record import Record

DAY_OF_ROUNDS = rounds(range(0, 25, 4))
ADMITTED = (visit(Setting.EMERGENCY, 0, 5), visit(Setting.WARD, 5, 72))


def hours(cohort, person):
    return ((cohort.select(person, stays(person)).times - START) / 3600).round(2).tolist()


def labels(person, times, *, record=None, **outcome):
    (stay,) = stays(person)
    ends, is_open = np.full(len(times), stay.end), np.full(len(times), stay.is_open)
    record = Record(person, **(record or {}))
    return Outcome("it", "it", **outcome).labels(record, at(times), ends, is_open).value


def same(found, expected):
    np.testing.assert_array_equal(found, expected)


def test_regular_moments_need_recent_vital_signs():
    assert hours(Cohort(every_hours=8), chart(DAY_OF_ROUNDS)) == [0, 8, 16, 24, 32]


@pytest.mark.parametrize(
    ("cohort", "parts", "why"),
    [
        (Cohort(), {"age": 17}, "age unknown or out of range"),
        (Cohort(), {"setting": Setting.ICU}, "in another setting"),
        (Cohort(), {"directives": (Directive(Limit.COMFORT_CARE),)}, "comfort care"),
        (Cohort(full_code_only=True), {"directives": (Directive(Limit.DNR),)}, "not full code"),
        (Cohort(), {"age": 30, "problems": (Problem(frozenset({"pregnancy"})),)}, "pregnant"),
        (Cohort(problem="heart_failure"), {}, "no heart failure"),
        (Cohort(news2_from=5), {}, "NEWS2 under 5"),
        (Cohort(moments="admission"), {}, "not admitted from the emergency department"),
    ],
)
def test_each_exclusion_gives_its_reason(cohort, parts, why):
    person = chart(DAY_OF_ROUNDS, **parts)
    moments = cohort.select(person, stays(person))
    assert (len(moments.times), moments.verdict) == (0, why)


def test_organ_support_pauses_a_patient():
    person = chart(DAY_OF_ROUNDS, treatments=(given("vasoactive", 7),))
    assert hours(Cohort(every_hours=4, until_hour=16, organ_support=False), person) == [
        0,
        4,
        12,
        16,
    ]


def test_the_first_moment_of_raised_risk_in_each_stay():
    ill = rounds([9, 10, 105], heart_rate=135, resp_rate=26)
    two = (visit(Setting.WARD, 0, 12), visit(Setting.WARD, 100, 110))
    assert hours(Cohort(moments="first", news2_from=5), chart(ill, encounters=two)) == [9, 105]


@pytest.mark.parametrize(
    "encounters",
    [
        ADMITTED,
        (visit(Setting.EMERGENCY, 0, 5), visit(Setting.WARD, 6, 72)),
        (visit(Setting.WARD, 0, 72, placements=(Placement(Setting.EMERGENCY, *at([0, 5])),)),),
    ],
)
def test_admission_is_found_however_encounters_are_cut(encounters):
    cohort = Cohort(settings=(Setting.EMERGENCY,), moments="admission")
    assert hours(cohort, chart(DAY_OF_ROUNDS, encounters=encounters)) == [5]


def test_each_event_has_its_own_horizon():
    person = chart(treatments=(given("vasoactive", 10),), dies=60)
    same(labels(person, [3, 4, 10, 11, 12], events={"vasoactive": 6, "death": 48}), [0, 1, 0, 0, 1])


def test_treated_patients_are_left_out_or_counted():
    person, events = chart(treatments=(given("steroid", 10), given("steroid", 50))), {"steroid": 24}
    same(labels(person, [9, 10, 30, 40], events=events, quiet_hours=24), [1, nan, nan, 1])
    same(labels(person, [9, 15, 20], events=events, counts_past_hours=6), [1, 1, 0])
    same(labels(person, [8, 9.5], events=events, lead_hours=1), [1, nan])


def test_death_during_the_stay_is_not_death_after_it():
    same([labels(chart(dies=h), [0], events={"death": "stay"})[0] for h in (72, 200)], [1, 0])


def test_icu_within_a_day_differs_from_icu_at_hour_24():
    spell = (Placement(Setting.ICU, *at([8, 20])),)
    person = chart(encounters=(ADMITTED[0], visit(Setting.WARD, 5, 72, placements=spell)))
    same(labels(person, [4], events={"icu_admission": 24}), [1])
    same(labels(person, [4], events={"in_icu": 24}), [0])
    same(labels(person, [4], events={"in_icu": 12}), [1])


def test_an_unfinished_stay_has_no_label_where_the_horizon_outruns_it():
    person = chart(rounds([0, 30]), until=inf)
    same(labels(person, [5, 7], events={"death": 24}), [0, nan])


def test_unread_administrations_are_not_taken_for_no_treatment():
    person = chart(sources={Source.ADMINISTRATIONS: Availability.UNAVAILABLE})
    same(labels(person, [0], events={"steroid": 24}), [nan])
    same(labels(person, [0], events={"transfusion": 24}), [0])


def test_a_study_can_supply_verdicts_and_event_times():
    person, events = chart(treatments=(given("steroid", 10),)), {"steroid": 24}
    same(labels(person, [0], events=events, record={"labels": {"it": 0}}), [0])
    same(labels(person, [0, 30], events=events, record={"events": {"steroid": at([40])}}), [0, 1])


def test_four_hourly_view_thins_vital_signs_and_keeps_results():
    person = chart([*rounds(range(12)), ("lactate", 1, 3), ("lactate", 2, 4)])
    thinned = VIEWS["four-hourly vitals"](person).measurements
    same(thinned.series("sbp").time, at([0, 4, 8]))
    assert len(thinned.series("lactate")) == 2
    bare = VIEWS["vital signs only"](replace(person, treatments=(given("steroid", 1),)))
    assert (len(bare.measurements.series("lactate")), bare.treatments) == (0, ())


def test_a_lot_does_not_depend_on_who_else_is_there():
    people = np.array([f"p{n}" for n in range(4000)], object)
    split, times = Split(test_share=0.3), np.zeros(4000)
    test = split.is_test(people, people, times)
    assert test.mean() == pytest.approx(0.3, abs=0.03)
    same(split.is_test(people[::-7], people[::-7], times[::-7]), test[::-7])
    assert np.bincount(split.fold(people[~test], people[~test])).min() > 480


def test_a_patient_with_a_later_visit_is_not_learned_from():
    people, times = np.array(["a", "a", "b"], object), np.array([0, 2e9, 0])
    test = Split(test_from=date(2020, 1, 1)).is_test(people, people, times)
    assert (test.tolist(), apart_from(test, people).tolist()) == ([0, 1, 0], [0, 0, 1])
