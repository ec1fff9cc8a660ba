import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from cdshooks.kit.records import resources_of
from cdshooks.kit.scenario import builtin
from cdshooks.protocol.request import decode_call
from cdshooks.site import Site
from fhir_mapping.writing.bundles import transaction, write_ndjson
from tests.support.deployment import call_for, shipped_advisor, write_settings
from tests.support.hospital import output, refusal, run, scores
from tests.support.signing import Signer
from wardlight_models.assessment.summary import summarise

THEN = datetime(2026, 5, 1, 12, tzinfo=UTC)


def saved(folder, document, name="patient.json"):
    (folder / name).write_text(json.dumps(document))
    return folder / name


def bundle_of(name):
    return transaction(resources_of(builtin()[name], THEN.timestamp()))


def test_a_hook_request_scores_as_the_hook_does(tmp_path):
    request = call_for("emergency")
    (scored,) = scores(saved(tmp_path, request))
    now = datetime.fromisoformat(scored["as_of"]).timestamp()
    advice = shipped_advisor().advise(decode_call(json.dumps(request).encode()), Site(), now)
    hooked = json.loads(json.dumps(summarise(advice.assessment)))
    assert (scored["inputs"], scored["urgency"]) == (hooked["inputs"], "critical")
    for role in ("deterioration", "triage"):
        expected = hooked["risks"][role]["probability"]
        assert scored["risks"][role]["probability"] == pytest.approx(expected, abs=1e-4)


def test_the_moment_is_now_or_a_stated_time_or_the_last_vital_signs(tmp_path):
    path = saved(tmp_path, bundle_of("septic-shock"))
    ((now,), (then,), (latest,), (earlier,)) = (
        scores(path),
        scores(path, "--at", "2026-05-01 07:00", "--zone", "america/chicago"),
        scores(path, "--at", "LATEST"),
        scores(path, "--at", "2026-05-01T06:00Z"),
    )
    assert now["risks"]["deterioration"] == {"status": "insufficient_data"}
    assert then["as_of"] == "2026-05-01T12:00:00Z"
    assert latest["as_of"] == latest["inputs"]["heart_rate"]["time"]
    assert earlier["scores"]["news2"] < then["scores"]["news2"] == latest["scores"]["news2"]


def test_the_terminal_explains_one_patient_and_ranks_many(tmp_path):
    every = [r for s in builtin().values() for r in resources_of(s, THEN.timestamp())]
    write_ndjson(every, tmp_path)
    table = output("score", tmp_path, "--at", THEN.isoformat(), "--jobs", 1)
    order = ("septic-shock", "too-little-data", "well ", "discharged")
    assert sorted(order, key=lambda name: table.index(f"synthetic-{name}")) == list(order)
    one = output("score", tmp_path, "--at", "latest", "--patient", "Patient/synthetic-septic-shock")
    assert "CRITICAL Deterioration risk" in one
    assert "Lactate 4.6 mmol/L" in one


def test_the_overlay_and_cut_offs_of_the_settings_apply(tmp_path):
    text = json.dumps(bundle_of("well")).replace("http://loinc.org", "urn:site")
    path = saved(tmp_path, json.loads(text))
    (tmp_path / "codes.csv").write_text("kind,code,maps_to\nmeasurement,8867-4,heart_rate\n")
    settings = write_settings(tmp_path, {"main": Signer()}, ehr={"main": {"overlay": "codes.csv"}})
    assert scores(path, "--at", THEN.isoformat())[0]["inputs"] == {}
    for options in (("--overlay", tmp_path / "codes.csv"), ("--settings", settings)):
        assert list(scores(path, "--at", "latest", *options)[0]["inputs"]) == ["heart_rate"]
    eager = {"models": {"deterioration": {"warning": 0.0001}}}
    settings = write_settings(tmp_path, {"main": Signer()}, thresholds=eager)
    path = saved(tmp_path, bundle_of("well"))
    assert scores(path, "--at", "latest")[0]["urgency"] == "info"
    assert scores(path, "--at", "latest", "--settings", settings)[0]["urgency"] == "warning"


def test_what_is_passed_over_is_told_apart_from_the_json(tmp_path):
    (tmp_path / "a.ndjson").write_text('{"resourceType":"Patient","id":"a"}\nnot json\n')
    result = run("score", tmp_path, "--json")
    assert json.loads(result.stdout)["patient"] == "a"
    assert "left out: 1 (first: line 2)" in result.stderr


@pytest.mark.parametrize(
    ("document", "options", "cause"),
    [
        ({"resourceType": "Bundle"}, [], "no patient in"),
        ({"name": "something"}, [], "patient.json holds no FHIR"),
        ({"hook": "patient-view", "hookInstance": "1"}, [], "patient.json: "),
        (bundle_of("well"), ["--at", "2026-05-01"], "--at takes"),
        (bundle_of("well"), ["--zone", "Mars"], "--zone must"),
        (bundle_of("well"), ["--patient", "nobody"], "--patient"),
        (bundle_of("well"), ["--census"], "--census takes"),
        (bundle_of("well"), ["--write"], "--write"),
        (bundle_of("well"), ["absent.json"], "absent.json does not exist"),
        (bundle_of("well"), ["--settings", "absent.toml"], "absent.toml does not exist"),
    ],
)
def test_a_mistake_gets_one_line(document, options, cause, tmp_path):
    assert cause in refusal("score", saved(tmp_path, document), *options)


@pytest.mark.parametrize("document", [bundle_of("well"), {"hookInstance": "1", "prefetch": {}}])
def test_a_slip_in_a_typed_file_is_named_with_its_place(document, tmp_path):
    text = json.dumps(document, indent=2).removesuffix("\n}") + ",\n}"
    (tmp_path / "typed.json").write_text(text)
    assert "trailing comma in object (byte" in refusal("score", tmp_path / "typed.json")


def test_scoring_and_listing_need_no_extra(tmp_path):
    write_ndjson(resources_of(builtin()["well"], THEN.timestamp()), tmp_path)
    (tmp_path / "labels.csv").write_text("patient,time\n")
    without_extras = (
        "import sys; sys.modules.update(dict.fromkeys("
        "'pandas pyarrow sklearn matplotlib distributed'.split())); "
        "from cdshooks.cli import main; main()"
    )

    def attempt(*arguments):
        command = [sys.executable, "-c", without_extras, *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    assert "Deterioration risk" in attempt("score", ".", "--at", "latest").stdout
    assert "AUROC" in attempt("models", "deterioration").stdout
    assert "wardlight[train]" in attempt("validate", ".").stderr
