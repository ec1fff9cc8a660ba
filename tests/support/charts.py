"""Small Charts for the tests of features, cohorts and models. Times are hours from `START`."""

import numpy as np

from fhir_mapping.chart import HOUR, YEAR, Chart, Encounter, Patient, Setting, Treatment
from fhir_mapping.measurements import Measurements
from fhir_mapping.vocabulary.concepts import CONCEPTS
from wardlight_models.datasets.record import DataSet, Record

START = 1_800_000_000.0
NORMAL = {"heart_rate": 72, "resp_rate": 14, "sbp": 124, "dbp": 76, "spo2": 98, "temperature": 36.8}


def at(hours):
    return START + np.asarray(hours, float) * HOUR


def rounds(hours, **values):
    """Rows of normal vital signs, with `values` in their place, at each of `hours`."""
    return [(name, hour, value) for hour in hours for name, value in (NORMAL | values).items()]


def measured(rows):
    """From (concept, hour, value) or (concept, hour, value, hour known) rows."""
    table = [(CONCEPTS[r[0]].index, r[1], r[3] if len(r) > 3 else r[1], r[2]) for r in rows]
    concept, time, known, value = np.array(table).reshape(-1, 4).T
    return Measurements.of(concept, at(time), at(known), value)


def visit(setting, start, end, **more):
    return Encounter(f"{setting}-{start}", setting, float(at(start)), float(at(end)), **more)


def given(kind, hour, **more):
    return Treatment(kind, "", *[float(at(hour))] * 3, **more)


def chart(rows=(), *, age=60, setting=Setting.WARD, until=72, dies=np.inf, name="p", **parts):
    patient = Patient(name, START - (age + 0.1) * YEAR, "female", float(at(dies)))
    parts.setdefault("encounters", (visit(setting, 0, until),))
    return Chart(patient, measured(rows), **parts)


def shock_cohort(patients=240, *, setting=Setting.WARD, sick_share=0.4, seed=0):
    """A planted signal: pulse climbs and pressure falls before a vasoactive drug, then death."""
    random, records = np.random.default_rng(seed), []
    for number in range(patients):
        is_sick = random.random() < sick_share
        rows = []
        for hour in range(0, 40, 4):
            shock = is_sick * max(0, hour - 8) + random.normal(0, 7)
            rows += rounds([hour], heart_rate=85 + 1.5 * shock, sbp=118 - 1.2 * shock)
        person = chart(
            rows,
            age=int(random.integers(30, 90)),
            setting=setting,
            until=40,
            dies=40 if is_sick else np.inf,
            name=f"synthetic-{number}",
            treatments=(given("vasoactive", 36),) * is_sick,
        )
        records.append(Record(person, site=f"site-{number % 20}"))
    return records


def dataset(records, name="synthetic"):
    return DataSet(name, "a synthetic cohort", lambda: iter(records))
