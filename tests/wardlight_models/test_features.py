import csv
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from fhir_mapping.chart import Availability, Evidence, Note, Problem, Source
from fhir_mapping.vocabulary.concepts import CONCEPTS
from fhir_mapping.vocabulary.tables import SYSTEMS
from tests.support.charts import at, chart, given, rounds
from wardlight_models.features.catalogue import AnyFeatureSet, features_of, matrix
from wardlight_models.features.complaints import REASON_FOR_VISIT, complaint_groups
from wardlight_models.history import History

VITALS = ["heart_rate", "sbp", "temperature"]
STATISTICS = [
    "mean",
    "median",
    "min",
    "max",
    "sd",
    "iqr",
    "mad",
    "slope",
    "first",
    "change",
    "count",
]


def sets(*entries):
    return msgspec.convert(entries, tuple[AnyFeatureSet, ...])


def values(person, hour, *entries):
    chosen = sets(*entries)
    row = matrix(History(person, at(hour)), chosen)[0]
    return dict(zip([feature.name for feature in features_of(chosen)], row.tolist(), strict=True))


EVERY_KIND = sets(
    {"kind": "abnormal", "high": [*VITALS, "lactate"], "low": VITALS},
    {"kind": "sustained", "high": VITALS, "low": ["sbp"]},
    {"kind": "latest", "concepts": VITALS},
    {"kind": "statistics", "concepts": VITALS, "statistics": STATISTICS, "hours": [4, 24]},
    {"kind": "deciles", "concepts": ["sbp"], "edges": [list(range(40, 310, 30))]},
    {"kind": "similarity", "concepts": VITALS},
    {"kind": "steps", "concepts": VITALS, "steps": 4},
    {"kind": "last_hour", "concepts": VITALS},
    {"kind": "lab_tokens", "concepts": ["lactate", "sbp"], "length": 3, "edges": [[2, 4], [90]]},
    *({"kind": kind} for kind in ("oxygen_and_consciousness", "vitals_for_age", "mews_parts")),
    *({"kind": kind} for kind in ("bedside", "age", "sex", "place", "ambulance", "record_counts")),
)


@st.composite
def measurement(draw):
    concept = CONCEPTS[draw(st.sampled_from([*VITALS, "lactate", "o2_flow", "gcs_total"]))]
    hour = draw(st.integers(0, 200)) / 2
    value = draw(st.integers(int(concept.lowest) + 1, int(concept.highest)))
    return concept.name, hour, value, hour + draw(st.sampled_from([0, 0, 0.5, 7, 30]))


rows_of_a_chart = st.lists(measurement(), max_size=60)


@for_all(rows_of_a_chart, st.integers(0, 100))
def test_nothing_known_later_changes_a_row(rows, hour):
    known = [row for row in rows if row[3] <= hour]
    np.testing.assert_array_equal(
        matrix(History(chart(rows), at(hour)), EVERY_KIND),
        matrix(History(chart(known), at(hour)), EVERY_KIND),
    )


@for_all(rows_of_a_chart)
def test_one_time_gives_the_same_row_as_many(rows):
    person, times = chart(rows), at([3, 40.5, 41, 99])
    alone = [matrix(History(person, time), EVERY_KIND)[0] for time in times]
    np.testing.assert_allclose(matrix(History(person, times), EVERY_KIND), alone, atol=1e-6)


@for_all(rows_of_a_chart)
def test_nothing_older_than_the_declared_look_back_matters(rows):
    for each in EVERY_KIND:
        recent = [row for row in rows if row[1] >= 100 - each.look_back_hours()]
        whole, clipped = (matrix(History(chart(r), at(100)), [each]) for r in (rows, recent))
        np.testing.assert_array_equal(whole, clipped, err_msg=str(each))


def test_a_late_entry_takes_its_place_in_the_past():
    person = chart([("heart_rate", 0, 130, 3.5), ("heart_rate", 3, 80)])
    sustained = {"kind": "sustained", "high": ["heart_rate"], "hours": [6]}
    assert values(person, 3, sustained) == {"heart_rate_high_mean_6h": 0}
    assert values(person, 4, sustained) == {"heart_rate_high_mean_6h": 40 * 3 / 5}


@for_all(rows_of_a_chart, st.integers(0, 200))
def test_a_sustained_distance_is_the_mean_of_what_stood_each_half_hour(rows, half_hours):
    now, entry = half_hours / 2, {"kind": "sustained", "high": ["lactate", "sbp"], "low": ["sbp"]}
    known = chart([row for row in rows if row[3] <= now]).measurements.series("sbp")
    lows = []
    for moment in at(now + 0.75 - np.arange(12) / 2):
        standing = known.value[(known.time <= moment) & (known.time > moment - 24 * 3600)]
        lows += np.maximum(111 - standing[-1:], 0).tolist()
    found = values(chart(rows), now, entry)["sbp_low_mean_6h"]
    assert found == pytest.approx(np.mean(lows or 0), abs=1e-3)


def test_statistics_agree_with_pandas():
    series = pd.Series({0: 80.0, 1: 95, 4: 91, 5: 130, 9: 102, 11: 77})
    entry = {"kind": "statistics", "concepts": ["sbp"], "statistics": STATISTICS, "carry_hours": 1}
    found = values(chart([("sbp", hour, value) for hour, value in series.items()]), 11, entry)
    expected = {
        "mean": series.mean(),
        "median": series.median(),
        "min": 77,
        "max": 130,
        "sd": series.std(ddof=0),
        "iqr": series.quantile(0.75) - series.quantile(0.25),
        "mad": (series - series.median()).abs().median(),
        "slope": np.polyfit(series.index, series, 1)[0],
        "first": 80,
        "change": -3,
        "count": 6,
    }
    assert found == pytest.approx({f"sbp_{k}_24h": v for k, v in expected.items()}, rel=1e-5)


def test_a_missing_or_stale_result_reads_as_normal():
    entry = {"kind": "abnormal", "high": ["lactate"], "within_hours": 48}
    charts = ([], [("lactate", 50, 1.1)], [("lactate", 0, 5)], [("lactate", 50, 5)])
    assert [values(chart(rows), 50, entry)["lactate_high"] for rows in charts] == [0, 0, 0, 3]


@pytest.mark.parametrize(
    ("rows", "oxygen", "lost"),
    [
        ([], 0, 0),
        ([("o2_flow", 1, 4), ("acvpu", 1, 3)], 12, 7),
        ([("fio2", 1, 33), ("gcs_total", 1, 8)], 12, 7),
        ([("o2_flow", 0, 4), ("o2_device", 1, 0), ("gcs_total", 0, 8), ("acvpu", 1, 0)], 0, 0),
    ],
)
def test_oxygen_and_consciousness_read_alike_however_charted(rows, oxygen, lost):
    found = values(chart(rows), 1, {"kind": "oxygen_and_consciousness"})
    assert found == {"oxygen_need": oxygen, "gcs_lost": lost}


def test_a_pulse_is_judged_by_age():
    rows, entry = rounds([0], heart_rate=140), {"kind": "vitals_for_age"}
    assert values(chart(rows, age=0.3), 0, entry)["heart_rate_high_for_age"] == 0
    assert values(chart(rows, age=14), 0, entry)["heart_rate_high_for_age"] > 0.7


def test_cosine_similarity_sees_a_change_of_pattern():
    entry = {"kind": "similarity", "concepts": ["heart_rate", "sbp"], "hours": [4]}
    steady = rounds(range(24), heart_rate=110, sbp=135.5)
    turned = steady[:-6] + rounds([23], heart_rate=70.5, sbp=80)
    assert values(chart(steady), 23, entry)["hour_cosine_mean_min_4h"] == pytest.approx(1)
    assert values(chart(turned), 23, entry)["hour_cosine_mean_min_4h"] == pytest.approx(1 / 24)


def test_deciles_are_learned_and_counted():
    (deciles,) = sets({"kind": "deciles", "concepts": ["sbp"]})
    fitted = deciles.fitted(History(chart([("sbp", 0, v)]), at(0)) for v in range(100, 201))
    history = History(chart([("sbp", 0, 95), ("sbp", 1, 155), ("sbp", 2, 156)]), at(2))
    assert matrix(history, [fitted]).tolist() == [[1, 0, 0, 0, 0, 2, 0, 0, 0, 0]]


def test_only_recent_doses_count_and_an_unread_source_is_not_a_no():
    entry = {"kind": "medications", "kinds": ["antimicrobial", "steroid", "diuretic"]}
    doses = (
        given("antimicrobial", 30),
        given("steroid", 1),
        given("steroid", 41),
        given("diuretic", 30, evidence=Evidence.ORDERED),
    )
    assert list(values(chart(treatments=doses), 40, entry).values()) == [1, 0, 0]
    unread = chart(sources={Source.ADMINISTRATIONS: Availability.UNAVAILABLE})
    assert np.isnan(list(values(unread, 40, entry).values())).all()


def test_problems_and_complaints_count_from_when_they_are_known():
    person = replace(
        chart(),
        problems=(Problem(frozenset({"copd"}), known=float(at(5))),),
        complaints=(Note("wheezing", *at([4, 5]).tolist()),),
    )
    entries = (
        {"kind": "problems", "groups": ["copd"]},
        {"kind": "complaints", "groups": ["wheeze"]},
    )
    found = [list(values(person, hour, *entries).values()) for hour in (4.5, 5, 60)]
    np.testing.assert_array_equal(found, [[0, np.nan], [1, 1], [1, np.nan]])


@pytest.mark.parametrize(
    ("text", "codes", "groups"),
    [
        ("SOB and chest pain", (), {"breathless", "chest_pain"}),
        ("No fever. Cough", (), {"cough"}),
        ("vomiting blood", (), {"gi_bleeding"}),
        ("", ((SYSTEMS["icd10"], "R06.02"),), {"breathless"}),
        ("", ((SYSTEMS["snomed"], "29857009"),), {"chest_pain"}),
        ("", ((REASON_FOR_VISIT, "10501"),), {"chest_pain"}),
        ("here for a form", (), set()),
    ],
)
def test_complaints_by_words_and_codes(text, codes, groups):
    assert complaint_groups(Note(text, 0, 0, codes)) == groups


def test_most_real_complaints_find_a_group(shared):
    text = (shared / "data/ktas_ed/ktas_triage.csv").read_text(encoding="latin-1")
    said = [row["Chief_complain"] for row in csv.DictReader(text.splitlines(), delimiter=";")]
    assert np.mean([bool(complaint_groups(Note(words, 0, 0))) for words in said]) > 0.65
