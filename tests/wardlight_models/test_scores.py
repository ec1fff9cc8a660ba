import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fhir_mapping.chart import HOUR, YEAR, Chart, Patient
from fhir_mapping.measurements import Measurements
from fhir_mapping.vocabulary.concepts import CONCEPTS
from wardlight_models.history import History
from wardlight_models.scores import mews, news2, pews, qsofa


def history(years=50, earlier=None, **latest):
    rows = [(name, -HOUR, value) for name, value in latest.items()]
    rows += [(name, -5 * HOUR, value) for name, value in (earlier or {}).items()]
    return History(Chart(Patient("p", -years * YEAR), Measurements.from_rows(rows)), [0])


def total(score, names, values, **more):
    return score(history(**dict(zip(names.split(), values, strict=True)), **more)).total[0]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((18, 97, 0, 124, 78, 0, 36.8, 1), 0),
        ((26, 96, 0, 130, 88, 0, 37.0, 1), 3),
        ((23, 95, 2, 98, 115, 1, 38.4, 2), 14),
        ((8, 91, 2, 90, 40, 4, 35.0, 1), 20),
    ],
)
def test_news2(values, expected):
    names = "resp_rate spo2 o2_flow sbp heart_rate acvpu temperature spo2_scale"
    assert total(news2, names, values) == expected


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("resp_rate", {8: 3, 9: 1, 11: 1, 12: 0, 20: 0, 20.5: 2, 24: 2, 25: 3}),
        ("spo2", {91: 3, 91.4: 3, 91.5: 2, 93: 2, 94: 1, 95: 1, 96: 0}),
        ("sbp", {90: 3, 91: 2, 100: 2, 101: 1, 110: 1, 111: 0, 219: 0, 220: 3}),
        (
            "heart_rate",
            {0: 3, 40: 3, 41: 1, 50: 1, 51: 0, 90: 0, 91: 1, 110: 1, 111: 2, 130: 2, 131: 3},
        ),
        (
            "temperature",
            {35.0: 3, 35.05: 1, 36.0: 1, 36.1: 0, 38.0: 0, np.float32(38.1): 1, 39.0: 1, 39.1: 2},
        ),
        ("gcs_total", {15: 0, 14: 3, 3: 3}),
        ("fio2", {21: 0, 24: 2}),
    ],
)
def test_each_edge_of_the_news2_bands(name, points):
    assert {value: total(news2, name, [value]) for value in points} == points


@pytest.mark.parametrize(
    ("flow", "points"),
    [(0, {83: 3, 84: 2, 86: 1, 88: 0, 99: 0}), (2, {87: 1, 92: 0, 93: 1, 95: 2, 97: 3})],
)
def test_spo2_scale_2(flow, points):
    oxygen = 2 if flow else 0
    assert {
        s: total(news2, "spo2 o2_flow spo2_scale", (s, flow, 2)) - oxygen for s in points
    } == points


@pytest.mark.parametrize(
    ("values", "expected"),
    [((120, 80, 14, 37.0, 0), 0), ((120, 105, 18, 38.5, 0), 4), ((78, 132, 30, 34.8, 2), 11)],
)
def test_mews(values, expected):
    assert total(mews, "sbp heart_rate resp_rate temperature acvpu", values) == expected


@pytest.mark.parametrize(
    ("values", "expected"), [((21, 101, 15), 0), ((22, 100, 15), 2), ((30, 85, 13), 3)]
)
def test_qsofa(values, expected):
    assert total(qsofa, "resp_rate sbp gcs_total", values) == expected


@pytest.mark.parametrize(
    ("months", "values", "expected"),
    [
        (2, (140, 70, 40, 2, 0, 98, 0), 0),
        (30, (155, 100, 45, 2, 2, 93, 2), 8),
        (168, (142, 84, 24, 4, 1, 90, 6), 19),
        (60, (150, 100, 25, 1, 0, 99, 0), 2),
        (150, (50, 110, 14, 1, 0, 99, 0), 1),
    ],
)
def test_pews(months, values, expected):
    names = "heart_rate sbp resp_rate capillary_refill resp_effort spo2 o2_flow"
    assert total(pews, names, values, years=months / 12) == expected


def test_pews_is_for_children_only():
    assert np.isnan(pews(history(18, heart_rate=150, spo2=80)).total[0])


def test_a_missing_part_is_not_counted_as_normal():
    score = news2(history(heart_rate=115, sbp=120))
    missing = {part for part, n in zip(score.parts, score.points[0], strict=True) if np.isnan(n)}
    assert missing == {"resp_rate", "spo2", "temperature", "oxygen", "consciousness"}
    assert np.isnan(news2(history()).total[0])


def test_the_newest_word_on_oxygen_and_consciousness_wins():
    assert (
        news2(history(earlier={"o2_flow": 4, "gcs_total": 12}, o2_device=0, acvpu=0)).total[0] == 0
    )
    assert (
        news2(history(earlier={"o2_device": 0, "acvpu": 0}, o2_flow=4, gcs_total=12)).total[0] == 5
    )


@given(
    st.lists(
        st.tuples(st.sampled_from(["sbp", "dbp"]), st.integers(0, 50), st.integers(0, 20)),
        unique_by=lambda row: row[:2],
    )
)
def test_the_latest_value_is_the_newest_of_those_already_known(rows):
    columns = [(CONCEPTS[name].index, time, time + lag, 100 + time) for name, time, lag in rows]
    chart = Chart(Patient("p"), Measurements.of(*np.array(columns).reshape(-1, 4).T))
    times = range(0, 75, 3)
    expected = [
        max((100 + t for name, t, lag in rows if name == "sbp" and t + lag <= now), default=np.nan)
        for now in times
    ]
    np.testing.assert_array_equal(History(chart, times).last(["sbp"], 1)[:, 0], expected)
