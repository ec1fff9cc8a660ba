import json
import math
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from cdshooks.cli import main
from cdshooks.monitoring.report import build_reports
from cdshooks.store.records import CallRecord
from tests.support.deployment import (
    COMMENT,
    call_for,
    in_process,
    outcome,
    shipped_advisor,
    ward_patient,
)
from tests.support.signing import Signer
from wardlight_models.bundle.manifest import Distribution
from wardlight_models.evaluation.drift import Histogram

MARKUP = "[bold]Seen[/nothing]\x1b[2J"


def report(folder, *options):
    settings = ["--settings", str(folder / "wardlight.toml")]
    return CliRunner().invoke(main, ["report", *settings, *options], env={"COLUMNS": "200"})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A short day on two wards, one of them in shadow mode."""
    signers = {"live": Signer(), "silent": Signer("https://silent.example.org")}
    live = in_process(tmp_path_factory.mktemp("report"), signers, ehr={"silent": {"shadow": True}})
    status, treatments = live.cards("septic-shock")
    reason = {"reason": {"code": "aware", "display": MARKUP}, "userComment": COMMENT}
    chosen = [{"id": treatments["suggestions"][0]["uuid"]}]
    live.feed_back(
        outcome(status, overrideReason=reason),
        outcome(treatments, "accepted", acceptedSuggestions=chosen),
        outcome(treatments, minutes_ago=-1),
    )
    live.cards("septic-shock")
    live.feed_back(outcome(live.cards("septic-shock", user="Practitioner/second")[0]))
    (well,) = live.cards("well")
    live.cards("too-little-data")
    live.cards("comfort-care")
    live.cards("bleeding", user="Patient/portal")
    live.call(call_for() | {"prefetch": {}})
    silent = live.signed_by(signers["silent"])
    silent.cards("septic-shock")
    silent.feed_back(outcome(well))
    return live.folder


def test_the_figures_are_those_of_the_calls_and_feedback(folder):
    live, silent = json.loads(report(folder, "--json").output)["ehrs"]
    cards = {(card["subject"], card["indicator"]): card for card in live["cards"]}
    critical = cards["Deterioration", "critical"]
    assert (live["calls"], live["unanswered"]) == ({"patient-view": 8}, {"412": 1})
    assert (live["patients"], live["patient_days"]) == (4, 4)
    assert (critical["raised"], critical["shown"], critical["overridden"]) == (3, 2, 2)
    assert critical["withheld"] == {"dismissed": 1}
    assert live["acceptance"] == pytest.approx(1 / 3)
    assert live["override_reasons"] == {MARKUP: 1, "none given": 1}
    assert sum(live["accepted_suggestions"].values()) == 1
    (deterioration,) = (model for model in live["models"] if model["role"] == "deterioration")
    assert deterioration["outcomes"] == {
        "scored": 4,
        "insufficient_data": 1,
        "outside_population": 1,
    }
    assert live["alerts_per_100_patient_days"] == {"shown": 50, "raised": 75, "distinct": 25}
    assert silent["alerts_per_100_patient_days"] == {"shown": 0, "raised": 100, "distinct": 100}


def test_the_printed_report_names_no_patient_and_shows_an_ehrs_text_as_text(folder):
    printed = report(folder, "--ehr", "live").output
    assert "Accepted, of the cards with feedback: 33%" in printed
    assert "[bold]Seen[/nothing] [2J" in printed
    assert not [word for word in ("synthetic", COMMENT, "silent", "\x1b") if word in printed]


def test_an_empty_period_an_unknown_ehr_and_an_absent_store_are_named(folder, tmp_path):
    assert "No calls came" in report(folder, "--until", "2020-01-01").output
    assert "No EHR is named west" in report(folder, "--ehr", "west").output
    (tmp_path / "wardlight.toml").touch()
    assert "wardlight.db cannot be read" in report(tmp_path).output
    assert not (tmp_path / "wardlight.db").exists()


def test_the_index_is_the_textbook_one():
    histogram = Histogram(Distribution(edges=(10,), shares=(0.5, 0.5), missing=0.1))
    for value in [10] * 80 + [11] * 20 + [None] * 25:
        histogram.add(value)
    drift = histogram.drift("x", "input")
    assert drift.index == pytest.approx(0.3 * math.log(1.6) - 0.3 * math.log(0.4))
    assert (drift.verdict, drift.missing, drift.missing_in_training) == ("large", 0.2, 0.1)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """A real audit row's assessment."""
    server = in_process(tmp_path_factory.mktemp("drift"))
    server.cards(ward_patient())
    return server.rows("calls")[0]["assessment"]


def call(assessment, patient, time=0.0):
    who = {"ehr": "main", "user_id": "u", "patient_id": str(patient)}
    what = {"id": "c", "hook": "patient-view", "hook_instance": "h", "version": "1"}
    return CallRecord(time=time, assessment=assessment, **who, **what)


def like_training(distribution, count):
    inside_each_bin = [*distribution.edges, distribution.edges[-1] * 1.01]
    shares = np.array(distribution.shares)
    return np.random.default_rng(1).choice(inside_each_bin, count, p=shares / shares.sum())


def drift_of(calls, manifest):
    (ehr,) = build_reports(calls, [], {}, {"deterioration": manifest})
    return {drift.name: drift for drift in ehr.models[0].drift}


def test_drift_is_found_where_it_was_planted_and_nowhere_else(audited):
    manifest = shipped_advisor().models["deterioration"].manifest
    (output,) = manifest.outputs
    pulses, pressures = (like_training(manifest.inputs[n], 600) for n in ("heart_rate", "sbp"))
    calls = []
    for patient, risk in enumerate(like_training(output.scores, 600)):
        assessment = json.loads(audited)
        assessment["inputs"]["heart_rate"]["value"] = pulses[patient] + 25
        assessment["inputs"]["sbp"]["value"] = pressures[patient]
        assessment["inputs"]["spo2"]["time"] = "2000-01-01T00:00:00Z"
        assessment["risks"]["deterioration"]["probability"] = risk
        calls += [call(assessment, patient)] * 2
    drift = drift_of(calls, manifest)
    verdicts = [drift[name].verdict for name in ("heart_rate", "sbp", output.name, "spo2")]
    assert verdicts == ["large", "stable", "stable", "too few"]
    assert (drift["sbp"].values, drift["spo2"].missing) == (600, 1)
    assert drift_of(calls, replace(manifest, version="another")) == {}


def test_a_patient_day_is_a_day_in_the_ehrs_zone(audited):
    times = [datetime(2027, 1, 4, hour, tzinfo=UTC).timestamp() for hour in (5, 7)]
    calls = [call(json.loads(audited), "p", time) for time in times]
    zones = [{}, {"main": ZoneInfo("America/Chicago")}]
    assert [build_reports(calls, [], zone, {})[0].patient_days for zone in zones] == [1, 2]
