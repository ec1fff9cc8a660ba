"""Batch speed on one core, in CPU seconds: python -m benchmarks.batch [PATIENTS]

The patients are synthetic, with about two days of two-hourly vital signs each. The pandas pipeline
must give the same risks as Wardlight, or nothing is printed for it.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from fhir_mapping.bulk.files import FhirFiles
from fhir_mapping.chart import HOUR, YEAR
from fhir_mapping.reading import read_chart
from fhir_mapping.vocabulary.concepts import CONCEPTS
from fhir_mapping.writing import write_chart
from fhir_mapping.writing.bundles import write_ndjson
from tests.support.ward import synthetic_chart
from wardlight_models.bundle import load_models
from wardlight_models.features.abnormality import Abnormal, OxygenAndConsciousness
from wardlight_models.features.catalogue import matrix
from wardlight_models.features.context import Age, Medications
from wardlight_models.features.sustained import Sustained
from wardlight_models.history import History

ROUNDS = 3


def fastest(work):
    seconds = []
    for _ in range(ROUNDS):
        began = time.process_time()
        result = work()
        seconds.append(time.process_time() - began)
    return min(seconds), result


def export(folder, patients):
    write_ndjson((r for n in range(patients) for r in write_chart(synthetic_chart(n))), folder)
    with (folder / "Observation.ndjson").open("rb") as lines:
        return sum(1 for _ in lines)


def read(folder):
    (files := FhirFiles()).read([folder])
    return [read_chart(parcel.open(), parcel.patient_id) for parcel in files.parcels]


def hours_of(chart):
    stay = max(chart.encounters, key=lambda encounter: encounter.start)
    return np.arange(stay.start, stay.end, HOUR)


def by_wardlight(bundle, charts):
    sets = bundle.manifest.feature_sets
    rows = [matrix(History(chart, hours_of(chart)), sets) for chart in charts]
    return bundle.probabilities(np.concatenate(rows))[:, 0]


def by_pandas(bundle, charts):
    """Pivot all patients to one hourly grid, fill forward, roll, and predict once."""

    def stacked(columns_of):
        parts = [columns_of(chart) for chart in charts]
        patient = np.repeat(np.arange(len(charts)), [len(part["time"]) for part in parts])
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return pd.DataFrame({"patient": patient, **columns})

    def measured(chart):
        rows = chart.measurements
        return {"time": rows.time, "concept": rows.concept, "value": rows.value}

    grid = pd.MultiIndex.from_frame(stacked(lambda chart: {"time": hours_of(chart)}))
    wide = stacked(measured).pivot_table("value", ["patient", "time"], "concept", "last")
    wide = wide.rename(columns=dict(enumerate(CONCEPTS))).reindex(grid)
    wide = wide.reindex(columns=bundle.manifest.needs.concepts)

    def carried(names, hours):
        return wide[list(dict.fromkeys(names))].groupby("patient").ffill(limit=int(hours))

    def excess(sides, hours):
        values = carried(sides.high + sides.low, hours)
        highs = [values[name] - CONCEPTS[name].normal_high for name in sides.high]
        lows = [CONCEPTS[name].normal_low - values[name] for name in sides.low]
        return pd.concat(highs + lows, axis=1, ignore_index=True).clip(lower=0)

    patient, now = (grid.get_level_values(level).to_numpy() for level in range(2))
    columns = []
    for each in bundle.manifest.feature_sets:
        match each:
            case Age():
                births = np.array([chart.patient.birth for chart in charts])
                columns.append(np.floor((now - births[patient]) / YEAR))
            case Sustained():
                groups = excess(each, 23).groupby("patient")
                means = (groups.rolling(hours, min_periods=1).mean() for hours in each.hours)
                columns += [(mean + 1e-7).round(3).fillna(0) for mean in means]
            case Abnormal():
                columns.append(excess(each, each.within_hours).fillna(0))
            case OxygenAndConsciousness():
                last = carried(["fio2", "o2_flow", "gcs_total"], 24)
                columns.append(np.fmax(last["fio2"] - 21, 3 * last["o2_flow"]).fillna(0))
                columns.append((15 - last["gcs_total"]).fillna(0))
            case Medications():
                doses = [(n, t.start, t.kind) for n, c in enumerate(charts) for t in c.treatments]
                given = pd.DataFrame(doses, columns=[*grid.names, "kind"]).assign(given=1.0)
                given = given.pivot_table("given", grid.names, "kind").reindex(grid)
                given = given.reindex(columns=each.kinds).groupby("patient")
                columns.append(given.ffill(limit=int(each.within_hours)).fillna(0))
    return bundle.probabilities(np.column_stack(columns).astype(np.float32))[:, 0]


def whole_command(*arguments):
    """CPU seconds and peak megabytes."""
    command = [sys.executable, "-m", "cdshooks", *map(str, arguments), "--jobs", "1"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.wait()
    if status:
        raise SystemExit(f"wardlight {arguments[0]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def scaling(scratch, patients):
    for name, options in (
        ("score", ("--at", "latest", "--json")),
        ("validate", ("--event", "unplanned_icu_transfer", "--out", scratch / "report.html")),
    ):
        (short, _), (long, megabytes) = (
            whole_command(name, scratch / size, *options) for size in ("small", "large")
        )
        print(
            f"wardlight {name}: {short:.1f} s for {patients:,} patients and {long:.1f} s for ten "
            f"times as many ({long / short:.1f}x), peak {megabytes:,.0f} MB"
        )


def main(patients=1000):
    bundle = load_models()["deterioration"]
    with TemporaryDirectory() as name:
        scratch = Path(name)
        observations = export(scratch / "small", patients)
        # Before this process grows, since a child's peak memory starts from its parent's.
        export(scratch / "large", 10 * patients)
        scaling(scratch, patients)
        seconds, charts = fastest(lambda: read(scratch / "small"))
    print(f"NDJSON to Charts: {observations / seconds:,.0f} Observations a second")
    seconds, risks = fastest(lambda: by_wardlight(bundle, charts))
    print(f"Charts to risks: {len(risks) / seconds:,.0f} patient-hours a second")
    theirs, same = fastest(lambda: by_pandas(bundle, charts))
    np.testing.assert_allclose(same, risks, atol=2e-3)
    print(f"With pandas: {len(risks) / theirs:,.0f} a second; Wardlight is {theirs / seconds:.2f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
