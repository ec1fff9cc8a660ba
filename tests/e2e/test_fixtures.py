"""`wardlight fixtures` against the demo, a signed deployment and a real FHIR server."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
import requests
from click.testing import CliRunner

from cdshooks.cli import main
from cdshooks.kit.scenario import builtin
from tests.support.deployment import under_gunicorn
from tests.support.validators import assert_valid

EXAMPLES = Path(__file__).parents[2] / "fixtures" / "examples"
NOON = "2027-01-04T12:00:00Z"
STYLES = ["us-core", "epic", "oracle"]


def fixtures(*arguments, exit_code=0):
    result = CliRunner().invoke(main, ["fixtures", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def test_list_names_every_scenario():
    assert [line.split()[0] for line in fixtures("list").splitlines()[1:]] == list(builtin())


@pytest.mark.parametrize("style", STYLES)
def test_every_scenario_gets_the_cards_that_it_expects(demo_url, style):
    assert "FAIL" not in fixtures("replay", demo_url, "--style", style)


def test_a_teams_own_scenario_can_fail_the_replay(demo_url, tmp_path):
    text = (EXAMPLES.parent / "scenarios" / "well.toml").read_text()
    (tmp_path / "ours.toml").write_text(text.replace('urgency = "info"', 'urgency = "critical"'))
    output = fixtures("replay", demo_url, tmp_path, "--junit", tmp_path / "out.xml", exit_code=1)
    assert "FAIL: urgency is info, not critical" in output
    suite = ElementTree.parse(tmp_path / "out.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")


def test_a_signed_replay_fetches_what_was_loaded_into_a_real_server(fhir_server, tmp_path):
    assert "wants credentials" in fixtures("load", fhir_server.url, "well", exit_code=1)
    # A server cannot be told to refuse what this scenario says is refused.
    names = [name for name, scenario in builtin().items() if not scenario.awkward.refused]
    access = ["--token", fhir_server.token]
    with under_gunicorn(tmp_path, ehr={"main": {"fhir_bases": [fhir_server.url]}}) as deployment:
        assert "HTTP 401" in fixtures("replay", deployment.url, exit_code=1)
        (tmp_path / "key.pem").write_bytes(deployment.signer.private_pem())
        signing = ["--key", tmp_path / "key.pem", "--kid", deployment.signer.kid]
        signing += ["--issuer", deployment.signer.issuer]
        fixtures("load", fhir_server.url, *access)
        fixtures("replay", deployment.url, *names, *signing, "--fhir", fhir_server.url, *access)


@pytest.mark.parametrize("style", STYLES[1:])
def test_a_cohort_in_each_vendors_style_loads(fhir_server, style):
    seed = STYLES.index(style)
    options = ["--cohort", 2, "--seed", seed, "--style", style, "--token", fhir_server.token]
    fixtures("load", fhir_server.url, "icu", *options)
    url = f"{fhir_server.url}/MedicationAdministration?patient=synthetic-{seed}-2"
    found = requests.get(url, headers={"Authorization": f"Bearer {fhir_server.token}"}, timeout=60)
    assert len(found.json()["entry"]) == 3


def test_a_written_request_is_ready_to_send(demo_url):
    call = json.loads(fixtures("write", "bleeding", "--format", "order-sign"))
    reply = requests.post(f"{demo_url}/cds-services/wardlight-order-sign", json=call, timeout=60)
    assert "Check the anticoagulant order" in reply.text


def test_a_seeded_cohort_is_the_same_each_time(tmp_path):
    for folder in "ab":
        fixtures("cohort", 12, "--format", "ndjson", "--at", NOON, "--out", tmp_path / folder)
    a, b = ({f.name: f.read_text() for f in (tmp_path / folder).iterdir()} for folder in "ab")
    assert a == b
    assert len(a["Patient.ndjson"].splitlines()) == 12
    assert_valid(json.loads(line) for text in a.values() for line in text.splitlines())


def test_the_current_folder_can_take_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fixtures("write", "well", "--out", ".")
    assert [file.name for file in Path().iterdir()] == ["well.bundle.json"]


def test_files_that_are_there_are_never_replaced(tmp_path):
    (tmp_path / "Patient.ndjson").write_text("an export")
    assert "is not empty" in fixtures("write", "--format", "ndjson", "--out", tmp_path, exit_code=1)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["an export"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["write"], "--out"),
        (["replay", "nowhere"], "Cannot reach"),
        (["replay", "nowhere", "--key", __file__], "go together"),
        (["replay", "nowhere", "--key", __file__, "--issuer", "x"], "RSA or EC private key"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message):
    (line,) = fixtures(*arguments, exit_code=1).splitlines()
    assert message in line


def test_the_committed_examples_are_in_step_with_the_scenarios():
    """To renew one: wardlight fixtures write NAME --format FORMAT --at 2027-01-04T12:00:00Z"""
    files = sorted(EXAMPLES.glob("*.json"))
    assert files
    for file in files:
        name, form, _ = file.name.split(".")
        fresh = json.loads(fixtures("write", name, "--format", form, "--at", NOON))
        kept = json.loads(file.read_text())
        assert fresh | {"hookInstance": ""} == kept | {"hookInstance": ""}, file.name
