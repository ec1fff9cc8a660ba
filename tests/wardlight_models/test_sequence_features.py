from dataclasses import replace

import msgspec
import numpy as np
import pytest

from fhir_mapping.chart import Availability, Note, Placement, Problem, Setting, Source
from fhir_mapping.vocabulary.tables import SYSTEMS
from tests.support.charts import at, chart, given, visit
from wardlight_models.cohorts.events import EVENTS
from wardlight_models.features.catalogue import AnyFeatureSet
from wardlight_models.history import History

NAN = np.nan


def feature_set(kind, **settings):
    return msgspec.convert({"kind": kind, **settings}, AnyFeatureSet)


def computed(features, person, *hours):
    rows = features.compute(History(person, at(hours)))
    assert rows.shape == (len(hours), len(features.features()))
    return rows


def read(tokens, numbers):
    return [tokens.names()[int(number)] for number in numbers if number]


def note(text, hour, known=None):
    return Note(text, float(at(hour)), float(at(known or hour)))


def problem(hour, *groups, **codes):
    coded = tuple((SYSTEMS[system], code) for system, code in codes.items())
    return Problem(frozenset(groups), coded, float(at(hour)))


def test_steps_carry_a_value_forward_and_say_how_old_it_is():
    steps = feature_set("steps", concepts=["sbp"], steps=5, step_hours=2, carry_hours=4)
    person = chart([("sbp", 3, 120), ("sbp", 9.5, 90)])
    values, ages = computed(steps, person, 10).reshape(2, 5)
    np.testing.assert_array_equal(values, [90, NAN, 120, 120, NAN])
    np.testing.assert_array_equal(ages, [0.5, NAN, 3, 1, NAN])


def test_the_last_hour_brings_a_new_value_and_its_change():
    last_hour = feature_set("last_hour", concepts=["sbp"])
    person = chart([("sbp", 3, 120), ("sbp", 9.5, 90)])
    np.testing.assert_array_equal(
        computed(last_hour, person, 2, 3, 10, 11), [[0, NAN], [1, NAN], [1, -30], [0, 0]]
    )


def test_hours_and_earlier_stays_count_only_what_had_happened():
    icu = Placement(Setting.ICU, float(at(10)), float(at(20)))
    stays = (
        visit(Setting.WARD, -9000, -8990),
        visit(Setting.WARD, -500, -400),
        visit(Setting.OUTPATIENT, -100, -99),
        visit(Setting.EMERGENCY, -4, -1),
        visit(Setting.WARD, 0, 72, placements=(icu,)),
        visit(Setting.WARD, 200, 300),
    )
    person = chart(encounters=stays)
    hours = computed(feature_set("hour_of_stay", most=30), person, 1.5, 60, 201)
    assert hours.ravel().tolist() == [5, 30, 1]
    prior = feature_set("prior_stays")
    assert computed(prior, person, 5, 15, 25, 201).tolist() == [[1, 0], [1, 0], [1, 1], [2, 1]]
    unread = replace(person, sources={Source.ENCOUNTERS: Availability.UNAVAILABLE})
    assert np.isnan(computed(prior, unread, 25)).all()


def test_diagnoses_are_cut_to_three_characters_and_kept_in_order():
    problems = (
        problem(5, icd10="I50.23", snomed="84114007"),
        problem(1, icd10="e11.9"),
        problem(6, icd10="I50.9"),
        problem(7, snomed="13645005"),
        problem(8, "dementia"),
        problem(50, icd10="A41.9"),
    )
    common = History(chart(problems=problems), at(10))
    rare = History(chart(problems=(problem(1, icd10="Q87.4"),)), at(10))
    tokens = feature_set("diagnosis_tokens", length=3).fitted([common] * 11 + [rare] * 10)
    assert tokens.vocabulary == ("E11", "I50", "SNOMED 13645005", "dementia")
    assert [read(tokens, row) for row in computed(tokens, common.chart, 0, 6, 8, 50)] == [
        [],
        ["E11", "I50"],
        ["I50", "SNOMED 13645005", "dementia"],
        ["SNOMED 13645005", "dementia", "(rare)"],
    ]


def test_a_word_that_few_patients_share_is_never_stored():
    def history(text):
        return History(chart(notes=(note(text, 1),) * 20), at(2))

    tokens = feature_set("note_tokens").fitted(
        [history("Mottled, MRN 12345")] * 11 + [history("Synthetica is mottled")]
    )
    assert tokens.vocabulary == ("mottled", "mrn")


def test_notes_count_from_when_they_are_known_until_they_are_old():
    tokens = feature_set(
        "note_tokens", length=3, pieces=0, within_hours=24, vocabulary=["calm", "no", "pain"]
    )
    person = chart(notes=(note("The patient has no pain.", 1), note("CALM", 2, known=9)))
    assert [read(tokens, row) for row in computed(tokens, person, 0, 8, 9, 25, 26)] == [
        [],
        ["(rare)", "no", "pain"],
        ["no", "pain", "calm"],
        ["calm"],
        [],
    ]


def test_an_unseen_word_shares_pieces_with_its_relatives():
    tokens = feature_set("note_tokens", length=3, vocabulary=["hypotension"])
    person = chart(notes=(note("hypotension hypotensive breakfast", 1),))
    known, related, unrelated = map(set, computed(tokens, person, 2).reshape(3, -1)[:, 1:])
    assert len(known & related) >= 2
    assert not known & unrelated


def test_results_become_deciles_in_the_order_they_were_taken():
    spread = [History(chart([("lactate", 0, n / 10), ("wbc", 0, n)]), at(1)) for n in range(1, 101)]
    tokens = feature_set("lab_tokens", concepts=["lactate", "wbc"], length=3).fitted(spread)
    results = [("lactate", 1, 0.5), ("wbc", 2, 55), ("lactate", 3, 9.9), ("wbc", 4, 15)]
    numbers, places = computed(tokens, chart(results), 5).reshape(2, -1)
    assert read(tokens, numbers[places.argsort()]) == [
        "White cells, decile 6",
        "Lactate, decile 10",
        "White cells, decile 2",
    ]
    assert not computed(tokens, chart(), 5).any()


@pytest.mark.parametrize(
    ("parts", "is_critical"),
    [
        ({}, False),
        ({"treatments": (given("vasoactive", 21),)}, True),
        ({"treatments": (given("invasive_ventilation", 23),)}, False),
        ({"treatments": (given("vasoactive", 2),)}, False),
        ({"treatments": (given("antimicrobial", 11),)}, False),
        ({"dies": 20}, True),
    ],
)
def test_a_transfer_is_critical_if_support_or_death_follows_in_12_hours(parts, is_critical):
    icu = Placement(Setting.ICU, float(at(10)), float(at(20)))
    person = chart(encounters=(visit(Setting.WARD, 0, 20, placements=(icu,)),), **parts)
    assert list(EVENTS["critical_deterioration"](person)) == [at(10)] * is_critical
