import json
import time
from email.utils import formatdate

import pytest

from fhir_mapping.bulk import transfer
from tests.support.bulk import bulk_server
from tests.support.hospital import output, refusal

PATIENTS = b'{"resourceType":"Patient","id":"a"}\n{"resourceType":"Patient","id":"b"}\n'
FLAGS = b'{"resourceType":"Flag","id":"f","subject":{"reference":"Patient/a"}}\n'
SIGNED_IN = {"WARDLIGHT_FHIR_TOKEN": "private-token"}


@pytest.fixture
def bulk():
    with bulk_server(files={"Patient": PATIENTS, "Flag": FLAGS}) as server:
        yield server


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    waited = []
    monkeypatch.setattr(transfer, "sleep", waited.append)
    return waited


def written(folder):
    return {path.name.partition(".")[0]: path.read_bytes() for path in folder.iterdir()}


def test_an_export_is_polled_as_the_server_asks_then_fetched_and_cleared(bulk, tmp_path, pauses):
    bulk.script["/job"] = [
        (202, {"Retry-After": "7", "X-Progress": "50%"}, b""),
        (429, {"Retry-After": formatdate(time.time() + 1000, usegmt=True)}, b""),
        (503, {"Retry-After": "3"}, b""),
    ]
    said = output("export", bulk.url, "--group", "ward", "--out", tmp_path / "out", env=SIGNED_IN)
    assert written(tmp_path / "out") == {"Patient": PATIENTS, "Flag": FLAGS}
    assert (pauses[0], pauses[2]) == (7, 3)
    assert 500 < pauses[1] <= 1000
    assert "Wrote 3 resources" in said
    assert bulk.requests[0][1] == "/fhir/Group/ward/$export"
    assert bulk.requests[-1][:2] == ("DELETE", "/job")
    assert {token for *_, token in bulk.requests} == {"Bearer private-token"}
    assert (tmp_path / "out").stat().st_mode & 0o077 == 0


def test_an_interrupted_export_shows_nothing_and_carries_on(bulk, tmp_path):
    bulk.script["/files/Flag"] = [(403, {}, b"private-token")]
    line = refusal("export", bulk.url, "--out", tmp_path, env=SIGNED_IN)
    assert "403" in line
    assert "private-token" not in line
    assert [path for path in tmp_path.iterdir() if not path.name.startswith(".")] == []
    assert "unfinished" in refusal("score", tmp_path)
    assert "different" in refusal("export", bulk.url, "--group", "other", "--out", tmp_path)
    output("export", bulk.url, "--out", tmp_path)
    assert written(tmp_path) == {"Patient": PATIENTS, "Flag": FLAGS}
    assert len(bulk.asked("/fhir/$export")) == len(bulk.asked("/files/Patient")) == 1


def test_an_expired_job_is_begun_again_without_its_files(bulk, tmp_path):
    bulk.script["/files/Flag"] = [(403, {}, b"")]
    refusal("export", bulk.url, "--out", tmp_path)
    bulk.script["/job"] = [(404, {}, b"")]
    bulk.files["Patient"] = newer = PATIENTS.replace(b'"b"', b'"c"')
    output("export", bulk.url, "--out", tmp_path)
    assert written(tmp_path)["Patient"] == newer


def test_a_failed_job_is_not_resumed(bulk, tmp_path):
    bulk.script["/job"] = [(500, {}, b"")]
    assert "failed to make" in refusal("export", bulk.url, "--out", tmp_path)
    output("export", bulk.url, "--out", tmp_path)
    assert len(bulk.asked("/fhir/$export")) == 2


@pytest.mark.parametrize("headers", [{"Content-Length": len(PATIENTS)}, {}])
def test_a_file_cut_short_is_fetched_again(bulk, tmp_path, headers):
    bulk.script["/files/Patient"] = [(200, headers, PATIENTS[:36])]
    output("export", bulk.url, "--out", tmp_path)
    assert written(tmp_path)["Patient"] == PATIENTS


def test_error_files_are_kept_and_never_pass_in_silence(bulk, tmp_path):
    issue = {"resourceType": "OperationOutcome", "issue": [{"severity": "error"}]}
    bulk.script["/problems"] = [(200, {}, json.dumps(issue).encode())]
    bulk.manifest["error"] = [{"type": "OperationOutcome", "url": f"{bulk.origin}/problems"}]
    assert "may be incomplete" in refusal("export", bulk.url, "--out", tmp_path)
    assert written(tmp_path).keys() == {"Patient", "Flag", "errors"}


def test_the_token_reaches_another_host_only_if_it_is_needed_and_trusted(bulk, tmp_path):
    with bulk_server(files={"Patient": PATIENTS}) as store:
        bulk.manifest["output"] = [{"type": "../Patient", "url": f"{store.origin}/files/Patient"}]
        assert "--trust" in refusal("export", bulk.url, "--out", tmp_path / "a", env=SIGNED_IN)
        output("export", bulk.url, "--out", tmp_path / "a", "--trust", store.origin, env=SIGNED_IN)
        bulk.manifest["requiresAccessToken"] = False
        output("export", bulk.url, "--out", tmp_path / "b", env=SIGNED_IN)
        bulk.manifest.clear()
        bulk.script["/files/Patient"] = [(302, {"Location": f"{store.origin}/files/Patient"}, b"")]
        output("export", bulk.url, "--out", tmp_path / "c", env=SIGNED_IN)
    assert [token for *_, token in store.requests] == ["Bearer private-token", None, None]
    assert written(tmp_path / "a") == {"Patient": PATIENTS}


@pytest.mark.parametrize(
    ("status", "then"), [(405, ("POST", "/fhir/$export")), (404, ("GET", "/fhir/Patient/$export"))]
)
def test_other_kinds_of_kick_off_are_tried(bulk, tmp_path, status, then):
    bulk.script["/fhir/$export"] = [(status, {}, b"")]
    output("export", bulk.url, "--out", tmp_path)
    assert bulk.requests[1][:2] == then


def test_other_files_are_never_written_over(bulk, tmp_path):
    (tmp_path / "Patient.ndjson").write_text("mine")
    assert "not empty" in refusal("export", bulk.url, "--out", tmp_path)
    assert bulk.requests == []
