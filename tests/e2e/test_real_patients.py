"""Real records through the real server: by REST, by prefetch and from files."""

import gzip
import json
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from datetime import UTC

import numpy as np
import pytest
import requests

from cdshooks.advisor import Policy, Site
from cdshooks.cards.wording import percent
from fhir_mapping.chart import Setting, Source
from fhir_mapping.writing import write_chart
from tests.support import servers
from tests.support.ehr import outcome
from tests.support.fhir import service_order
from tests.support.hooks import Answer, ask, hook_call, prefetch_of, shipped_models
from wardlight_models.assessment.summary import summarise_fully
from wardlight_models.datasets.catalogue import find_datasets
from wardlight_models.recipes import recipe_of
from wardlight_models.training.study import prepare

# In an order in which whatever is referred to comes first.
MIMIC_FILES = """Organization Location Patient Medication MedicationMix Encounter EncounterED
EncounterICU ProcedureED ProcedureICU Procedure ObservationVitalSignsED ObservationED Condition
ConditionED MedicationRequest MedicationAdministration MedicationAdministrationICU""".split()
LATEST = Policy(fetch_seconds=120, at_latest=True)


@pytest.fixture(scope="module")
def mimic(shared):
    """The files' resources: those about nobody, and those of each emergency patient."""
    about = defaultdict(list)
    for name in MIMIC_FILES:
        file = shared / f"data/mimic-iv-fhir-demo/fhir/Mimic{name}.ndjson.gz"
        for line in gzip.decompress(file.read_bytes()).splitlines():
            resource = json.loads(line)
            subject = resource.get("subject", {}).get("reference", "").removeprefix("Patient/")
            about[resource["id"] if name == "Patient" else subject].append(resource)
    common = about.pop("")
    return common, {
        patient: resources
        for patient, resources in about.items()
        if any(r["resourceType"] == "Observation" for r in resources)
    }


@pytest.fixture(scope="module")
def from_files(shared):
    folder = shared / "data/mimic-iv-fhir-demo/fhir"
    command = [sys.executable, "-m", "cdshooks", "score", folder, "--at", "latest", "--json"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return {result["patient"]: result for result in map(json.loads, lines)}


@pytest.fixture(scope="module")
def loaded(mimic, fhir_server):
    common, patients = mimic
    fhir_server.load([*common, *(r for resources in patients.values() for r in resources)])
    return fhir_server


def clinical(result):
    """Urine output is in the files alone, and no model or score reads it."""
    inputs = {name: value for name, value in result["inputs"].items() if name != "urine_output"}
    return json.loads(json.dumps(result | {"inputs": inputs, "left_out": None}))


def test_each_patient_with_vital_signs_gets_a_risk_or_a_reason(from_files):
    seen = [result for result in from_files.values() if "heart_rate" in result["inputs"]]
    assert len(seen) == 57
    for result in seen:
        assert all(
            ("probability" in r) == (r["status"] == "scored") for r in result["risks"].values()
        )
        is_scored = "scored" in {r["status"] for r in result["risks"].values()}
        assert is_scored or result["route"] == "organ_support" or len(result["score_points"]) < 4
    emergency = [result for result in seen if result["setting"] == "emergency"]
    assert len(emergency) == 47
    assert sum(result["risks"]["triage"]["status"] == "scored" for result in emergency) >= 44


def test_rest_prefetch_and_files_give_the_same_assessment(mimic, loaded, from_files):
    common, patients = mimic
    for patient, resources in patients.items():
        call = hook_call(patient_id=patient)
        by_rest = ask(call | {"prefetch": None} | loaded.access(), policy=LATEST)
        by_prefetch = ask(
            call | {"prefetch": prefetch_of(common + resources, patient, with_ended_orders=True)},
            policy=LATEST,
        )
        assert clinical(summarise_fully(by_rest.assessment)) == clinical(from_files[patient])
        assert clinical(summarise_fully(by_prefetch.assessment)) == clinical(from_files[patient])


def test_the_demo_answers_both_hooks_from_the_server(mimic, loaded, from_files, tmp_path):
    with servers.demo(tmp_path, "--at", "latest") as url:
        for patient in mimic[1]:
            risks = from_files[patient]["risks"]
            admission = service_order("Admit to hospital", subject=None)
            for drafts, role in ((None, "deterioration"), ([admission], "triage")):
                call = hook_call(
                    patient_id=patient, drafts=drafts, prefetch=None, **loaded.access()
                )
                reply = requests.post(
                    f"{url}/cds-services/wardlight-{call['hook']}", json=call, timeout=300
                )
                answer = Answer(reply.json()["cards"])
                assert answer.cards
                if "probability" in risks[role]:
                    assert f" {percent(risks[role]['probability'])}" in answer.summaries


def on_a_ward_at(now, chart):
    """What an EHR would hold then: nothing that was charted later."""
    wards = (replace(e, setting=Setting.WARD, placements=(), end=np.inf) for e in chart.encounters)
    return replace(
        chart,
        encounters=tuple(wards),
        measurements=chart.measurements[chart.measurements.known <= now],
        treatments=tuple(each for each in chart.treatments if each.known <= now),
    )


def test_held_out_stays_get_the_probability_of_the_training_matrix(shared):
    model = shipped_models()["deterioration"]
    (dataset,) = find_datasets([shared / "data/eicu-demo"])
    arm = prepare(recipe_of(model), [dataset]).judged[0]
    rows = arm.table[arm.test & (arm.table.view == 0)]
    charts = {record.chart.patient.id: record.chart for record in dataset.records()}
    expected = model.probabilities(rows.features)[:, 0]
    picked = np.random.default_rng(0).choice(len(expected), 150, replace=False)
    for row in picked:
        chart, now = charts[rows.patient[row]], float(rows.time[row])
        resources = write_chart(on_a_ward_at(now, chart))
        patient = resources[0]["id"]
        prefetch = prefetch_of(resources, patient)
        if not chart.has_all_of(Source.ADMINISTRATIONS):
            prefetch[Source.ADMINISTRATIONS].setdefault("entry", []).append({"resource": outcome()})
        answer = ask(hook_call(patient_id=patient, prefetch=prefetch), Site(zone=UTC), now=now)
        assert answer.assessment.risks["deterioration"].probability == pytest.approx(
            expected[row], abs=1e-6
        )
        assert percent(expected[row]) in answer.summaries
