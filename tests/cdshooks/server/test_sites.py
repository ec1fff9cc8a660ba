"""What the settings change for one EHR, and the sheet that its analyst gets."""

import json
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from click.testing import CliRunner

from cdshooks.cli import main
from fhir_mapping.errors import InputError
from tests.support.deployment import call_for, in_process, ward_patient
from tests.support.signing import Signer

SIGNERS = {
    "north": Signer("https://north.example.org"),
    "south": Signer("https://south.example.org"),
}
ORDER_SET = {"system": "urn:example:order-sets", "code": "SEPSIS"}
OVERLAY = """kind,system,code,text,maps_to,unit
measurement,urn:example:flowsheet,PULSE,,heart_rate,
measurement,urn:example:flowsheet,AVPU-LOCAL,,acvpu,
"""


@pytest.fixture(scope="module")
def north(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    (folder / "overlay.csv").write_text(OVERLAY)
    own = {"overlay": "overlay.csv", "time_zone": "Asia/Tokyo", "smart": {"client_id": "app-1"}}
    own |= {"orders": {"antimicrobial": ORDER_SET}, "fhir_bases": ["https://north.example.org/r4"]}
    public = {"public_url": "https://cds.example.org"}
    return in_process(folder, SIGNERS, ehr={"north": own}, server=public)


@pytest.fixture
def south(north):
    return north.signed_by(SIGNERS["south"])


def inputs(server, request):
    server.call(request)
    return json.loads(server.rows("calls")[-1]["assessment"])["inputs"]


def test_an_overlay_applies_to_its_own_ehr_alone(north, south):
    request = call_for(ward_patient(heart_rate=140))
    for entry in request["prefetch"]["vitals"]["entry"]:
        if "8867-4" in json.dumps(code := entry["resource"]["code"]):
            code.clear()
            code["coding"] = [{"system": "urn:example:flowsheet", "code": "PULSE"}]
    assert inputs(north, request)["heart_rate"]["value"] == 140
    assert "heart_rate" not in inputs(south, request)


def test_discovery_asks_an_ehr_for_its_own_local_codes(north, south):
    assert "AVPU-LOCAL" in north.send("/cds-services").text
    assert "AVPU-LOCAL" not in south.send("/cds-services").text


def test_a_time_without_a_zone_is_the_ehrs_local_time(north, south):
    request = call_for(ward_patient())
    charted = inputs(south, request)["sbp"]["time"]
    for entry in request["prefetch"]["vitals"]["entry"]:
        moment = datetime.fromisoformat(entry["resource"]["effectiveDateTime"])
        local = moment.astimezone(ZoneInfo("Asia/Tokyo")).replace(tzinfo=None)
        entry["resource"]["effectiveDateTime"] = local.isoformat()
    assert inputs(north, request)["sbp"]["time"] == charted
    assert inputs(south, request).get("sbp", {}).get("time") != charted


def test_an_ehr_gets_its_own_orders_and_a_link_only_if_it_has_the_app(north, south):
    ours, theirs = (json.dumps(ehr.cards("septic-shock")) for ehr in (north, south))
    for own in ("SEPSIS", "https://cds.example.org/app/launch"):
        assert (own in ours, own in theirs) == (True, False)


@pytest.mark.parametrize(
    ("thresholds", "patient", "indicator"),
    [
        ({"news2_warning": 2}, ward_patient(heart_rate=115), "warning"),
        ({"news2_warning": 2, "news2_critical": 2}, ward_patient(heart_rate=115), "critical"),
        ({"models": {"deterioration": {"warning": 1e-9}}}, "well", "warning"),
    ],
    ids=["NEWS2 warning", "NEWS2 critical", "model"],
)
def test_a_threshold_sets_the_urgency(tmp_path, south, thresholds, patient, indicator):
    assert south.cards(patient)[0]["indicator"] == "info"
    assert in_process(tmp_path, thresholds=thresholds).cards(patient)[0]["indicator"] == indicator


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"ehr": {"main": {"orders": {"antibiotic": ORDER_SET}}}}, "orders.antibiotic is not a"),
        ({"ehr": {"main": {"overlay": "absent.csv"}}}, "absent.csv"),
        ({"thresholds": {"models": {"sepsis": {"warning": 0.1}}}}, "models.sepsis is not a"),
        ({"thresholds": {"models": {"triage": {"warning": 0.1}}}}, "There are: amber, red"),
        ({"thresholds": {"models": {"triage": {"amber": 0.99}}}}, "amber 0.99 is above red"),
        ({"thresholds": {"models": {"triage": {"red": 30}}}}, "less than or equal to 1"),
        ({"thresholds": {"news2_warning": 8}}, "must not be above news2_critical"),
    ],
)
def test_a_setting_that_would_not_do_what_was_meant_is_an_error(tmp_path, tables, message):
    with pytest.raises(InputError, match=re.escape(message)):
        in_process(tmp_path, **tables)


def sheet(folder, *options):
    settings = ["--settings", str(folder / "wardlight.toml")]
    return CliRunner().invoke(main, ["setup-sheet", *settings, *options]).output


def test_the_sheet_holds_what_discovery_offers_that_ehr(north):
    text = sheet(north.folder, "--ehr", "north")
    for service in north.send("/cds-services").json["services"]:
        assert f"`https://cds.example.org/cds-services/{service['id']}/feedback`" in text
        for key, template in service["prefetch"].items():
            assert re.search(rf"\| `{key}` \|.*\| `{re.escape(template)}` \|", text)
            assert f"user/{re.match('[A-Za-z]+', template)[0]}.read" in text
    for wanted in (
        "`SEPSIS` | yes",
        "`app-1`",
        "`https://north.example.org/r4`",
        "`goals-of-care`",
    ):
        assert wanted in text
    assert "south" not in text


def test_the_sheet_needs_to_know_which_ehr_but_not_that_there_is_one(north, tmp_path):
    assert "There are: north, south" in sheet(north.folder)
    assert "No EHR is named west" in sheet(north.folder, "--ehr", "west")
    (tmp_path / "wardlight.toml").touch()
    assert "Set `server.public_url` first" in sheet(tmp_path)
