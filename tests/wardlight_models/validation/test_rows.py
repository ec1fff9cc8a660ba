from dataclasses import replace
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fhir_mapping.bulk.parcels import Parcel
from fhir_mapping.chart import HOUR, Encounter, Placement, Setting, Treatment
from fhir_mapping.vocabulary.site import standard_vocabulary
from fhir_mapping.writing import write_chart
from tests.support.fhir import LABS, LOINC, MEASURES
from tests.support.ward import synthetic_chart
from wardlight_models.bundle import load_models
from wardlight_models.cohorts.events import EVENTS
from wardlight_models.datasets.record import DataSet, Record
from wardlight_models.evaluation.timing import lead_hours, new_alerts
from wardlight_models.parallel import Workers
from wardlight_models.sources.pending import Dialect
from wardlight_models.validation.trial import Trial

TRIAL = Trial(load_models()["deterioration"], events=["cpr"], workers=Workers(1))
CHART = synthetic_chart(3)
START, SUBJECT = CHART.encounters[-1].start, {"reference": f"Patient/{CHART.patient.id}"}


def rows_of(*entries):
    return TRIAL.sample([DataSet("", "", lambda: entries)]).rows


def exported(*more):
    parcel = Parcel(CHART.patient.id, msgspec.json.encode([*write_chart(CHART), *more]))
    return rows_of(Dialect(standard_vocabulary()).pending(parcel))


AS_IT_WAS = exported()


def at(hour):
    return datetime.fromtimestamp(START + hour * HOUR, UTC).isoformat()


def result(name, value, taken, issued):
    code, unit = (MEASURES | LABS)[name]
    return {
        "resourceType": "Observation",
        "status": "final",
        "subject": SUBJECT,
        "code": {"coding": [{"system": LOINC, "code": code}]},
        "effectiveDateTime": at(taken),
        "issued": at(issued),
        "valueQuantity": {"value": value, "code": unit},
    }


def dose(drug, hour):
    given_at = {"effectiveDateTime": at(hour), "medicationCodeableConcept": {"text": drug}}
    return {"resourceType": "MedicationAdministration", "status": "completed"} | {
        "subject": SUBJECT,
        **given_at,
    }


@settings(max_examples=30)
@given(
    hour=st.integers(1, 18),
    delay=st.floats(0.01, 3),
    age=st.floats(0, 6),
    charted=st.sampled_from([("heart_rate", 170), ("sbp", 60), ("lactate", 9), ("gcs_total", 4)]),
    drug=st.sampled_from(["norepinephrine", "vancomycin", "furosemide"]),
)
def test_nothing_charted_or_resulted_later_changes_a_row(hour, delay, age, charted, drug):
    later = hour + delay
    before, after = AS_IT_WAS, exported(result(*charted, later - age, later), dose(drug, later))
    old, new = (rows.only(rows.table.time <= START + hour * HOUR) for rows in (before, after))
    assert len(old.table) == hour + 1
    np.testing.assert_array_equal(new.margins, old.margins)
    np.testing.assert_array_equal(new.table.latest, old.table.latest)
    np.testing.assert_array_equal(new.table.comparators, old.table.comparators)
    if charted[0] == "gcs_total":  # which nothing newer replaces
        assert not np.array_equal(after.table.latest, before.table.latest, equal_nan=True)


def test_lead_time_runs_from_the_start_of_an_alert_that_stands_within_the_horizon():
    stay = Encounter("e", Setting.WARD, START, START + 40 * HOUR)
    chart = replace(CHART, encounters=(stay,), treatments=())
    table = rows_of(Record(chart, events={"cpr": [START + 30 * HOUR]})).table
    hour = (table.time - START) / HOUR
    for flagged_hours, alerts, lead in (
        ([2, 3], 1, np.nan),
        ([1, *range(4, 8), 20], 3, 26),
        ([29, 30, 31], 1, 1),
        ([30, 31], 1, np.nan),
    ):
        flagged = np.isin(hour, flagged_hours)
        assert new_alerts(table, flagged).sum() == alerts
        np.testing.assert_array_equal(lead_hours(table, flagged), [lead])


@pytest.mark.parametrize(
    ("before", "operated_at", "counts"),
    [
        (Setting.WARD, None, True),
        (Setting.WARD, 46, False),
        (Setting.WARD, 51, False),
        (Setting.WARD, 5, True),
        (Setting.EMERGENCY, None, False),
    ],
)
def test_an_icu_transfer_is_unplanned_unless_it_follows_surgery(before, operated_at, counts):
    moved, left = 50 * HOUR, 80 * HOUR
    places = (Placement(before, 0, moved), Placement(Setting.ICU, moved, left))
    hours = [] if operated_at is None else [operated_at * HOUR]
    chart = replace(
        CHART,
        encounters=(Encounter("e", Setting.WARD, 0, left, places),),
        treatments=tuple(Treatment("surgery", "", time, time, time) for time in hours),
    )
    assert EVENTS["unplanned_icu_transfer"](chart) == [moved] * counts
