"""A hospital's path against a real FHIR server: census, write-back, export and validation."""

import json
import time

import pytest
import requests
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cdshooks.batch import scoring
from cdshooks.kit.records import resources_of
from cdshooks.kit.scenario import builtin
from fhir_mapping.writing.bundles import write_ndjson
from tests.support import servers
from tests.support.hospital import output, refusal, resources, run, scores
from tests.support.validators import assert_valid

PRESENT = ("septic-shock", "too-little-data", "well")
SIGNED_IN = {"WARDLIGHT_FHIR_TOKEN": servers.FHIR_TOKEN}


def new_key(path):
    key, pem = ec.generate_private_key(ec.SECP384R1()), serialization.Encoding.PEM
    path.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    path.with_suffix(".pub").write_bytes(public)
    return path


@pytest.fixture(scope="module")
def ehr(fhir_executable, tmp_path_factory):
    """Three inpatients and others who are not, and 45 past stays."""
    folder = tmp_path_factory.mktemp("ehr")
    key = new_key(folder / "client.key")
    client = {"client_id": "cds", "public_key_path": str(key.with_suffix(".pub"))}
    client["scopes"] = "system/*.read system/RiskAssessment.write"
    names = (*PRESENT, "outpatient", "discharged")
    held = [r for name in names for r in resources_of(builtin()[name], time.time())] + resources(45)
    held = list({(each["resourceType"], each["id"]): each for each in held}.values())
    write_ndjson(held, folder / "loaded")
    with servers.sekmet(fhir_executable, folder, [client]) as server:
        server.load(held)
        server.client, server.files = ("--client-id", "cds", "--key", key), folder / "loaded"
        yield server


def test_a_patient_scores_alike_from_the_server_and_from_files(ehr):
    who = ("--patient", "synthetic-septic-shock", "--at", "latest")
    assert scores(ehr.url, *who, env=SIGNED_IN) == scores(ehr.files, *who)


def test_the_census_is_ranked_and_written_once_however_often_it_runs(ehr, monkeypatch):
    def stored():
        headers = {"Authorization": f"Bearer {ehr.token}"}
        page = requests.get(f"{ehr.url}/RiskAssessment", headers=headers, timeout=60).json()
        return {e["resource"]["subject"]["reference"]: e["resource"] for e in page["entry"]}, page

    as_of, assess = time.time(), scoring.assess
    monkeypatch.setattr(scoring, "assess", lambda chart, _, *rest: assess(chart, as_of, *rest))
    ranked = scores(ehr.url, "--census", "--write", *ehr.client)
    assert [each["patient"] for each in ranked] == [f"synthetic-{name}" for name in PRESENT]
    assert "critical" in output("score", ehr.url, "--census", "--write", *ehr.client)
    written, page = stored()
    assert len(page["entry"]) == len(PRESENT)
    assert_valid(list(written.values()))
    (prediction,) = written["Patient/synthetic-septic-shock"]["prediction"]
    probability = ranked[0]["risks"]["deterioration"]["probability"]
    assert prediction["probabilityDecimal"] == pytest.approx(100 * probability, abs=0.01)
    unscored = written["Patient/synthetic-too-little-data"]
    assert "prediction" not in unscored
    assert unscored["note"][0]["text"].startswith("No estimate")


def test_a_refusal_says_what_to_do_and_never_shows_the_token(ehr, tmp_path):
    wrong = {"WARDLIGHT_FHIR_TOKEN": "private-token"}
    for options in (("--census",), ("--patient", "synthetic-well")):
        result = run("score", ehr.url, *options, env=wrong)
        assert "HTTP 401" in result.stderr
        assert "private-token" not in result.output
    assert "404" in refusal("score", ehr.url, "--patient", "nobody", env=SIGNED_IN)
    assert "--patient" in refusal("score", ehr.url, env=SIGNED_IN)
    stranger = ("--client-id", "cds", "--key", new_key(tmp_path / "other.key"))
    assert "gave no token" in refusal("score", ehr.url, "--census", *stranger)


def test_export_then_validate_gives_the_figures_of_the_records_loaded(ehr, tmp_path):
    output("export", ehr.url, *ehr.client, "--out", tmp_path / "export")
    reports = []
    for name, source in (("exported", tmp_path / "export"), ("loaded", ehr.files)):
        page = tmp_path / f"{name}.html"
        output("validate", source, "--event", "icu_admission", "--out", page, "--jobs", 1)
        reports.append(json.loads(page.with_suffix(".json").read_text()))
    assert reports[0] == reports[1]
    assert reports[0]["performance"]["figures"]["auroc"]["low"] > 0.5
