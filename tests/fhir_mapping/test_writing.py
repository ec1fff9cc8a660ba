import json
from dataclasses import replace
from math import inf

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fhir_mapping.chart import (
    DAY,
    HOUR,
    YEAR,
    Allergy,
    Chart,
    Directive,
    Encounter,
    Evidence,
    Limit,
    Note,
    Patient,
    Placement,
    Problem,
    Setting,
    Treatment,
)
from fhir_mapping.measurements import Measurements
from fhir_mapping.reading import Record, read_chart
from fhir_mapping.reading.decoding import decode_resource
from fhir_mapping.state import states
from fhir_mapping.vocabulary.concepts import CONCEPTS, CONCEPTS_BY_INDEX, TREATMENTS
from fhir_mapping.vocabulary.tables import SYSTEMS, read_table
from fhir_mapping.writing import Style, write_chart
from fhir_mapping.writing.bundles import transaction, write_ndjson
from tests.support.validators import assert_valid, independent_faults

T = 1_800_000_000.0
ADULT = Patient("p1", birth=(T - 60 * YEAR) // DAY * DAY, sex="female")
NOTHING = Measurements.from_rows([])
every_style = pytest.mark.parametrize("style", Style)

FULL = Chart(
    replace(ADULT, death=T + 9 * DAY, race="Asian"),
    Measurements.from_rows(
        (c.name, T, round(c.normal_high) if c.normal_high > c.lowest else np.ceil(c.lowest))
        for c in CONCEPTS_BY_INDEX
        if not c.name.startswith("gcs_") or c.name == "gcs_total"
    ),
    encounters=(
        Encounter("ed", Setting.EMERGENCY, T - HOUR, T + HOUR, by_ambulance=True),
        Encounter("stay", Setting.WARD, T + HOUR, inf, (Placement(Setting.ICU, T + DAY),)),
        Encounter("part", Setting.WARD, T + 2 * HOUR, T + 3 * HOUR, part_of="stay"),
    ),
    treatments=(
        Treatment("antimicrobial", "cefepime", T, T, T),
        Treatment("fluid_bolus", "Ringer's lactate", T + 60, T + 1860, T + 60, volume_ml=1000),
        Treatment("prophylactic_anticoagulant", "heparin", T + 120, T + 120, T + 120),
        Treatment("vasoactive", "norepinephrine", T + 180, T + DAY, T + 180),
        Treatment("diuretic", "furosemide", T + 240, T + DAY, T + 240, Evidence.ORDERED),
    ),
    problems=(
        Problem(frozenset({"copd"}), ((SYSTEMS["icd10"], "J44.1"),), T, T + DAY),
        Problem(frozenset({"asthma", "diabetes"}), known=T),
    ),
    allergies=(Allergy("Penicillin", frozenset({"antimicrobial"}), T),),
    directives=tuple(Directive(limit, T + n * HOUR, T + DAY) for n, limit in enumerate(Limit)),
    complaints=(Note("Chest pain", T, T + 60),),
    notes=(Note("Seen at the bedside; température 38 °C.", T, T + HOUR),),
)


def read_back(chart, style=Style.US_CORE):
    bundle = json.dumps(transaction(write_chart(chart, style))).encode()
    return read_chart(Record([decode_resource(bundle)]), chart.patient.id)


def rows(measurements):
    columns = (measurements.concept, measurements.time, measurements.known, measurements.value)
    return np.column_stack(columns).tolist()


@every_style
@pytest.mark.parametrize(
    "part",
    [
        "patient",
        "encounters",
        "treatments",
        "problems",
        "allergies",
        "directives",
        "complaints",
        "notes",
    ],
)
def test_each_part_of_a_chart_reads_back_the_same(part, style):
    assert getattr(read_back(FULL, style), part) == getattr(FULL, part)


@every_style
def test_every_concept_reads_back_and_nothing_is_left_out(style):
    again = read_back(FULL, style)
    assert rows(again.measurements) == rows(FULL.measurements)
    assert not again.omissions


@st.composite
def measurement(draw):
    names = ["sbp", "dbp", "map", "heart_rate", "temperature", "lactate", "acvpu", "o2_device"]
    concept = CONCEPTS[draw(st.sampled_from(names))]
    scale = 10**concept.digits
    value = draw(st.integers(int(concept.lowest * scale), int(concept.highest * scale))) / scale
    time = T + draw(st.sampled_from([0, 0.25, 60, HOUR]))
    return concept.index, time, time + draw(st.sampled_from([0, 1800])), value


@given(st.lists(measurement(), min_size=1, max_size=30), st.sampled_from(Style))
def test_any_measurements_read_back_the_same(drawn, style):
    chart = Chart(ADULT, Measurements.of(*zip(*drawn, strict=True)))
    assert rows(read_back(chart, style).measurements) == rows(chart.measurements)


@every_style
@pytest.mark.parametrize("evidence", Evidence)
def test_every_treatment_keeps_its_kind_time_and_evidence(style, evidence):
    drugs = [(row["kind"], row["ingredient"]) for row in read_table("drugs")]
    kinds = [(kind, kind) for kind in TREATMENTS]
    treatments = [
        Treatment(kind, name, T + n, T + n + 600, T + n, evidence)
        for n, (kind, name) in enumerate(drugs + kinds)
    ]
    again = read_back(Chart(ADULT, NOTHING, treatments=tuple(treatments)), style)
    assert [replace(t, name="") for t in again.treatments] == [
        replace(t, name="") for t in treatments
    ]


@pytest.mark.parametrize("setting", sorted(set(Setting) - {Setting.DISCHARGED}))
def test_an_encounter_keeps_its_setting(setting):
    again = read_back(Chart(ADULT, NOTHING, (Encounter("e", setting, T),)))
    assert states(again, np.array([T + HOUR])).setting[0] == setting


def test_a_newborn_keeps_the_hour_of_birth():
    newborn = Patient("p1", birth=T // DAY * DAY + 22.5 * HOUR)
    assert read_back(Chart(newborn, NOTHING)).patient == newborn


def test_no_known_allergy_is_not_the_same_as_no_record():
    assert read_back(Chart(ADULT, NOTHING, denies_allergies=True)).denies_allergies
    assert not read_back(Chart(ADULT, NOTHING)).denies_allergies


def test_a_treatment_charted_late_says_when():
    late = (
        Treatment("antimicrobial", "cefepime", T, T, T + 60),
        Treatment("transfusion", "", T, T, T + 60),
    )
    _, *written = write_chart(Chart(ADULT, NOTHING, treatments=late))
    assert [r["extension"][0]["valueDateTime"] for r in written] == ["2027-01-15T08:01:00Z"] * 2
    again = read_back(Chart(ADULT, NOTHING, treatments=late))
    assert [treatment.known for treatment in again.treatments] == [T + 60] * 2
    assert independent_faults(written) == []


def test_blood_pressure_is_one_panel():
    chart = Chart(ADULT, Measurements.from_rows([("sbp", T, 120), ("dbp", T, 80)]))
    _, panel = write_chart(chart)
    assert panel["code"]["coding"][0]["code"] == "85354-9"
    assert [part["valueQuantity"]["value"] for part in panel["component"]] == [120, 80]


def test_every_resource_is_valid():
    assert_valid([transaction(write_chart(FULL, style)) for style in Style])


def test_independent_validators_agree_and_can_object():
    resources = [resource for style in Style for resource in write_chart(FULL, style)]
    faults = independent_faults([*resources, {"resourceType": "Observation", "id": "broken"}])
    assert {fault.partition(":")[0] for fault in faults} == {"Observation/broken"}


def test_ndjson_has_a_file_per_type_and_shared_resources_once(tmp_path):
    charts = [replace(FULL, patient=Patient(name)) for name in ("a", "b")]
    write_ndjson((r for chart in charts for r in write_chart(chart, Style.EPIC)), tmp_path)

    def ids(kind):
        return [
            json.loads(line)["id"]
            for line in (tmp_path / f"{kind}.ndjson").read_text().splitlines()
        ]

    assert ids("Patient") == ["a", "b"]
    assert ids("Location") == ["wardlight-icu"]
    assert len(set(ids("Observation"))) == len(ids("Observation")) > 100
