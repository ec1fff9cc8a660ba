import json
from datetime import UTC, datetime
from math import inf
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fhir_mapping.vocabulary.concepts import CONCEPTS, Consciousness, OxygenDevice
from fhir_mapping.vocabulary.site import standard_vocabulary
from tests.support.fhir import (
    HL7,
    LOINC,
    NOW,
    SHOCKED,
    SNOMED,
    WELL,
    ago,
    chart_from,
    charted,
    concept,
    left_out,
    observation,
    patient,
    quantity,
    values,
)

LABORATORY = [concept(f"{HL7}/observation-category", "laboratory")]


def part(code, value, unit):
    return {"code": concept(LOINC, code), "valueQuantity": quantity(value, unit)}


@pytest.mark.parametrize(
    ("name", "stated", "expected"),
    [
        ("temperature", quantity(98.6, "[degF]"), 37),
        ("temperature", quantity(310.15, "K"), 37),
        ("temperature", {"value": 101.3, "unit": "°F"}, 38.5),
        ("temperature", {"value": 98.6}, 37),
        ("temperature", {"value": 37}, 37),
        ("heart_rate", {"value": 88, "code": "local-7", "unit": " bpm "}, 88),
        ("heart_rate", {"value": "88", "unit": "/min"}, 88),
        ("heart_rate", quantity(0, "/min"), 0),
        ("sbp", quantity(16, "kPa"), 120.01),
        ("spo2", quantity(0.93, "1"), 93),
        ("fio2", quantity(0.4, "%"), 40),
        ("creatinine", quantity(176.8, "umol/L"), 2),
        ("wbc", quantity(12, "G/L"), 12),
        ("inr", {"value": 2.4}, 2.4),
        ("weight", quantity(154, "[lb_av]"), 69.853),
        ("lactate", quantity(15, "mmol/L", comparator=">"), 15),
        ("troponin_i", quantity(0.01, "ng/mL", comparator="<"), 0.01),
        ("temperature", quantity(35, "Cel", comparator="<"), 34.9),
        ("capillary_refill", quantity(3, "s", comparator="<"), 2),
    ],
)
def test_a_quantity_becomes_canonical(name, stated, expected):
    chart = chart_from(observation(name, valueQuantity=stated))
    assert values(chart, name) == pytest.approx([expected], abs=0.01)
    assert not chart.omissions


@pytest.mark.parametrize(
    ("name", "elements", "reason"),
    [
        ("creatinine", {"valueQuantity": {"value": 88}}, "unknown unit"),
        ("sbp", {"valueQuantity": {"value": 30}}, "unknown unit"),
        ("wbc", {"valueQuantity": quantity(12, "g/L")}, "unknown unit"),
        ("temperature", {"valueQuantity": quantity(98.6, "Cel")}, "impossible value"),
        ("fio2", {"valueQuantity": quantity(4, "%")}, "impossible value"),
        ("heart_rate", {"valueQuantity": quantity(1e300, "/min")}, "impossible value"),
        ("spo2", {"valueQuantity": quantity(90, "%", comparator=">")}, "no value"),
        ("sbp", {"valueQuantity": quantity(140, "mm[Hg]", comparator="<")}, "no value"),
        ("sbp", {"dataAbsentReason": {"text": "refused"}}, "no value"),
        ("platelets", {"valueString": "1,250 K/uL"}, "unknown answer"),
        ("heart_rate", {"value": 80, "status": "entered-in-error"}, "retracted"),
        ("heart_rate", {"value": 80, "status": "cancelled"}, "retracted"),
        ("heart_rate", {"value": 80, "status": "registered"}, "no value"),
        ("heart_rate", {"value": 80, "hours": -1}, "in the future"),
        ("heart_rate", {"value": 80, "effectiveDateTime": ago(1)[:10]}, "no usable time"),
        ("heart_rate", {"value": 80, "effectiveDateTime": "last Tuesday"}, "no usable time"),
        ("heart_rate", {"value": 80, "effectiveDateTime": None}, "no usable time"),
        ("heart_rate", {"value": 80, "subject": {"reference": "Patient/q"}}, "about someone else"),
        ("heart_rate", {"value": 80, "subject": {"reference": "Group/p"}}, "about someone else"),
        ("heart_rate", {"value": 140, "focus": [{"display": "fetus"}]}, "about someone else"),
        ("heart_rate", {"value": 80, "code": concept("urn:local", "8867-4")}, "unmapped code"),
        ("heart_rate", {"value": 80, "subject": 7}, "malformed"),
    ],
)
def test_what_cannot_be_trusted_is_left_out_with_its_reason(name, elements, reason):
    chart = chart_from(observation(name, **elements), observation("resp_rate", 18))
    assert left_out(chart) == {reason: 1}
    assert chart.measurements.value.tolist() == [18]


@pytest.mark.parametrize(
    ("name", "elements", "expected"),
    [
        ("heart_rate", {"valueInteger": 91}, {"heart_rate": [91]}),
        ("lactate", {"valueString": "4,6 mmol/L"}, {"lactate": [4.6]}),
        ("85354-9", {"valueString": "84/30"}, {"sbp": [84], "dbp": []}),
        ("85354-9", {"valueString": "84/48 mmHg"}, {"sbp": [84], "dbp": [48]}),
        (
            "resp_rate",
            {"valueRatio": {"numerator": {"value": 22}, "denominator": quantity(1, "min")}},
            {"resp_rate": [22]},
        ),
        (
            "capillary_refill",
            {"valueRange": {"low": quantity(2, "s"), "high": quantity(4, "s")}},
            {"capillary_refill": [2, 4]},
        ),
        (
            "85354-9",
            {"component": [part("8462-4", 50, "mm[Hg]"), part("8480-6", 90, "mm[Hg]")]},
            {"sbp": [90], "dbp": [50]},
        ),
        (
            "85354-9",
            {"component": [part("8462-4", "n/a", "mm[Hg]"), part("8480-6", 90, "mm[Hg]")]},
            {"sbp": [90], "dbp": []},
        ),
        (
            "spo2",
            {"value": 94, "component": [part("3151-8", 2, "L/min")]},
            {"spo2": [94], "o2_flow": [2]},
        ),
        ("2708-6", {"value": 94, "unit": "%"}, {"spo2": [94], "sao2": []}),
        ("2708-6", {"value": 94, "unit": "%", "category": LABORATORY}, {"spo2": [], "sao2": [94]}),
        ("22664-7", {"value": 10, "unit": "mmol/L"}, {"bun": [28.014]}),
        ("67775-7", {"valueCodeableConcept": concept(LOINC, "LA17108-4")}, {"acvpu": [2]}),
        ("67775-7", {"valueString": "P"}, {"acvpu": [Consciousness.RESPONDS_TO_PAIN]}),
        ("67775-7", {"valueString": "Alert, reports pain"}, {"acvpu": [Consciousness.ALERT]}),
        ("67775-7", {"valueString": "not alert"}, {"acvpu": []}),
        ("67775-7", {"valueString": "stirs for a moment"}, {"acvpu": []}),
        ("107117-4", {"valueString": "High-flow nasal cannula"}, {"o2_device": [4]}),
        ("107117-4", {"valueString": "None (Room air)"}, {"o2_device": [OxygenDevice.ROOM_AIR]}),
        ("88658-0", {"valueBoolean": True}, {"o2_device": [OxygenDevice.OXYGEN]}),
        ("o2_flow", {"valueString": "room air"}, {"o2_device": [OxygenDevice.ROOM_AIR]}),
        ("x", {"code": concept(SNOMED, "371825009")}, {"o2_device": [OxygenDevice.OXYGEN]}),
        (
            "x",
            {"code": concept(SNOMED, "1104321000000108"), "valueInteger": 0},
            {"spo2_scale": [2]},
        ),
    ],
)
def test_other_shapes_of_value(name, elements, expected):
    chart = chart_from(observation(name, **elements))
    assert {concept_name: values(chart, concept_name) for concept_name in expected} == expected


@pytest.mark.parametrize(
    ("codings", "is_read"),
    [
        ([("urn:oid:1.2.3", "5"), (LOINC, "8716-3"), (LOINC, "8867-4")], True),
        ([("urn:oid:2.16.840.1.113883.6.1", "8867-4")], True),
        ([(LOINC, "8867-4"), (LOINC, "55283-6")], False),
    ],
    ids=["local and generic codes first", "LOINC by its OID", "also coded as a fetal heart rate"],
)
def test_every_coding_is_tried(codings, is_read):
    code = {"coding": [{"system": system, "code": code} for system, code in codings]}
    assert (
        values(chart_from(observation("heart_rate", 140, code=code)), "heart_rate")
        == [140] * is_read
    )


def test_glasgow_parts_add_up_only_when_charted_together():
    def answer(code, answer_code, hours):
        return observation(code, hours=hours, valueCodeableConcept=concept(LOINC, answer_code))

    together = [("9267-6", "LA6555-2"), ("9270-0", "LA6560-2"), ("9268-4", "LA6566-9")]
    chart = chart_from(*(answer(*pair, 2) for pair in together), answer("9267-6", "LA6553-7", 1))
    assert values(chart, "gcs_total") == [12]


def test_members_contained_in_a_panel_take_its_time():
    member = observation("heart_rate", 77, effectiveDateTime=None)
    chart = chart_from(observation("85353-1", hours=2, contained=[member]))
    assert chart.measurements.time.tolist() == [NOW - 7200]


@pytest.mark.parametrize(
    "elements",
    [
        {"effectiveDateTime": "2027-03-15T01:40:00Z"},
        {"effectiveDateTime": "2027-03-15T10:40:00.000000000+09:00"},
        {"effectiveDateTime": "2027-03-15T01:39:60Z"},
        {"effectiveDateTime": "2027-03-14T21:40:00"},
        {"effectiveInstant": ago(1)},
        {"effectivePeriod": {"start": ago(2), "end": ago(1)}},
        {"effectivePeriod": {"start": ago(1)}},
        {"effectivePeriod": {"start": ago(1), "end": ago(-5)}},
        {"effectiveTiming": {"event": [ago(1)]}},
        {"issued": ago(1)},
    ],
)
def test_each_kind_of_time(elements):
    pulse = observation("heart_rate", 80, **{"effectiveDateTime": None} | elements)
    chart = chart_from(pulse, zone=ZoneInfo("America/New_York"))
    assert chart.measurements.time.tolist() == pytest.approx([NOW - 3600], abs=1, rel=0)


def test_a_result_is_known_when_issued_and_a_dated_one_when_its_day_ends():
    issued = observation("lactate", 3, hours=5, issued=ago(2))
    dated = observation("sodium", 131, effectiveDateTime="2027-03-10")
    rows = chart_from(issued, dated, now=inf).measurements
    assert rows.series("lactate").known.tolist() == [NOW - 7200]
    day = datetime(2027, 3, 10, tzinfo=UTC).timestamp()
    assert (rows.series("sodium").time[0], rows.series("sodium").known[0]) == (day, day + 86399)


def test_a_clock_slightly_ahead_does_not_lose_the_newest_value():
    rows = chart_from(observation("sbp", 70, hours=-0.02, issued=ago(-1))).measurements
    assert (rows.time.tolist(), rows.known.tolist()) == ([NOW], [NOW])


@pytest.mark.parametrize(
    "subject",
    [
        {"reference": "https://ehr.example/fhir/Patient/p/_history/3"},
        {"reference": "urn:uuid:p"},
        {"display": "the patient"},
        None,
    ],
)
def test_each_way_of_naming_the_patient(subject):
    assert values(chart_from(observation("sbp", 99, subject=subject)), "sbp") == [99]


@pytest.mark.parametrize("order", [1, -1])
def test_the_newest_version_of_a_resource_stands(order):
    def versions(name, **later):
        first = observation(name, 60, id=name, meta={"versionId": "9"})
        return [first, observation(name, 130, id=name, meta={"versionId": "10"}, **later)][::order]

    chart = chart_from(*versions("heart_rate"), *versions("sbp", status="entered-in-error"))
    assert (values(chart, "heart_rate"), values(chart, "sbp")) == ([130], [])


def test_different_resources_that_share_an_id_are_all_kept():
    assert len(chart_from(*(o | {"id": "1"} for o in charted(WELL))).measurements) == len(WELL)


@given(st.permutations(charted(WELL, 5) + charted(SHOCKED) + charted(WELL)), st.integers(0, 20))
def test_order_and_repeats_change_nothing(shuffled, repeats):
    plain = chart_from(*charted(WELL, 5), *charted(SHOCKED), *charted(WELL)).measurements
    rows = chart_from(*shuffled, *shuffled[:repeats]).measurements
    assert np.array_equal(
        [rows.concept, rows.time, rows.value], [plain.concept, plain.time, plain.value]
    )
    assert rows.series("sbp").value[-1] == SHOCKED["sbp"]


@given(st.data())
def test_every_listed_unit_converts_back(data):
    measures = standard_vocabulary().measures
    codes = [code for code, measure in measures.codes.items() if measure.concept]
    measure = measures.codes[code := data.draw(st.sampled_from(codes))]
    unit = data.draw(st.sampled_from([unit for unit in measure.units if unit]))
    factor, offset = measure.units[unit]
    middle = (measure.concept.lowest + measure.concept.highest) / 2
    stated = observation("x", (middle - offset) / factor, unit=unit, code=concept(*code))
    assert values(chart_from(stated), measure.concept.name) == pytest.approx([middle])


def test_normal_ranges_lie_within_the_possible():
    for each in CONCEPTS.values():
        assert not each.normal_low < each.lowest, each.name
        assert not each.normal_high > each.highest, each.name


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("us-core/blood-pressure.json", {"sbp": [109], "dbp": [44]}),
        ("fhir-r4/Observation-glasgow.json", {"gcs_total": [13], "gcs_eye": [4]}),
        ("fhir-r4/Observation-satO2.json", {"spo2": [95]}),
        ("fhir-r4/Observation-f202.json", {"temperature": []}),
        ("fhir-r4/Observation-blood-pressure-cancel.json", {"sbp": []}),
    ],
)
def test_published_examples(shared, file, expected):
    example = json.loads((shared / "thirdparty" / file).read_text())
    chart = chart_from(example | {"subject": None, "effectiveDateTime": ago(1)}, patient())
    assert {name: values(chart, name) for name in expected} == expected


@pytest.mark.parametrize("when", ["0001-01-01", "0001-01-01T00:00:00+14:00", "9999-12-31T23:59Z"])
def test_a_database_s_stand_in_for_no_time_is_none(when):
    undated = [observation(name, 9, effectiveDateTime=when) for name in ("resp_rate", "lactate")]
    chart = chart_from(patient(birthDate=when[:10]), *undated, now=inf)
    assert (len(chart.measurements), chart.patient.birth) == (0, None)
    assert left_out(chart) == {"no usable time": 2, "malformed": 1}
