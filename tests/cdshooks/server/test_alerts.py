import json
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cdshooks.server.routes import services
from tests.support.deployment import COMMENT, VIEW, call_for, in_process, outcome, ward_patient
from tests.support.signing import Signer

NEWS2_3 = ward_patient(sbp=88)
NEWS2_5 = ward_patient(heart_rate=115, resp_rate=22, temperature=38.5)
NEWS2_6 = ward_patient(heart_rate=115, resp_rate=22, temperature=38.5, spo2=95)
NEWS2_7 = ward_patient(heart_rate=115, resp_rate=22, temperature=38.5, spo2=93)
NEWS2_8 = ward_patient(heart_rate=115, resp_rate=22, temperature=39.5, spo2=93)
NEWS2_9 = ward_patient(heart_rate=115, resp_rate=22, temperature=39.5, spo2=93, sbp=105)
NEWS2_5_WITH_A_THREE = ward_patient(heart_rate=115, resp_rate=26)


@pytest.fixture
def server(tmp_path):
    return in_process(tmp_path)


@pytest.fixture
def wait(monkeypatch):
    """Moves the server's clock on by some minutes."""

    def move(minutes):
        clock = SimpleNamespace(time=lambda: time.time() + minutes * 60)
        monkeypatch.setattr(services, "time", clock)

    return move


def score_card(server, patient, **options):
    cards = server.cards(patient, **options)
    return next((card for card in cards if "NEWS2" in card["summary"]), None)


def dismiss(server, patient, **options):
    card = score_card(server, patient)
    assert server.feed_back(outcome(card, **options)).status_code == 200
    return card


@pytest.mark.parametrize(
    ("dismissed", "then", "returns"),
    [
        (NEWS2_5, NEWS2_5, False),
        (NEWS2_5, NEWS2_6, False),
        (NEWS2_7, NEWS2_5, False),
        (NEWS2_7, NEWS2_8, False),
        (NEWS2_6, NEWS2_7, True),
        (NEWS2_7, NEWS2_9, True),
        (NEWS2_5, NEWS2_5_WITH_A_THREE, True),
        (NEWS2_3, ward_patient(resp_rate=26), True),
    ],
    ids=["same", "up 1", "better", "critical, up 1", "more urgent", "up 2", "a 3", "another 3"],
)
def test_a_dismissed_card_returns_only_when_the_patient_is_worse(server, dismissed, then, returns):
    dismiss(server, dismissed)
    assert bool(score_card(server, then)) == returns


@pytest.mark.parametrize(
    ("patient", "minutes"), [(NEWS2_5, 240), (NEWS2_7, 60)], ids=["4 h", "1 h"]
)
def test_a_dismissal_runs_out_whatever_the_ehrs_clock_says(server, wait, patient, minutes):
    item = outcome(score_card(server, patient), minutes_ago=-600)
    server.feed_back(item)
    wait(minutes - 5)
    server.feed_back(item)
    assert not score_card(server, patient)
    wait(minutes + 5)
    assert score_card(server, patient)


def test_every_dismissed_card_returns_when_the_patient_becomes_more_urgent(server):
    before = server.cards(ward_patient(sbp=88, heart_rate=115, temperature=38.5))
    server.feed_back(*map(outcome, before))
    after = server.cards(ward_patient(sbp=88, heart_rate=115, temperature=39.5))
    assert [card["indicator"] for card in before] == ["warning", "info"]
    assert [card["indicator"] for card in after] == ["critical", "info"]


def test_feedback_sent_late_counts_from_when_the_clinician_acted(server, wait):
    item = outcome(score_card(server, NEWS2_7))
    wait(65)
    server.feed_back(item)
    assert score_card(server, NEWS2_7)


def test_a_dismissal_is_for_one_clinician_patient_ehr_and_card(tmp_path):
    other = Signer("https://other.example.org")
    server = in_process(tmp_path, {"main": Signer(), "other": other})
    before = server.cards("septic-shock")
    dismiss(server, "septic-shock")
    assert [c["source"] for c in server.cards("septic-shock")] == [c["source"] for c in before[1:]]
    assert score_card(server, "septic-shock", user="Practitioner/another")
    assert score_card(server, NEWS2_7)
    assert score_card(server.signed_by(other), "septic-shock")


def test_one_ehr_cannot_dismiss_anothers_card(tmp_path):
    other = Signer("https://other.example.org")
    server = in_process(tmp_path, {"main": Signer(), "other": other})
    card = score_card(server, NEWS2_7)
    assert server.signed_by(other).feed_back(outcome(card)).status_code == 200
    assert score_card(server, NEWS2_7)
    assert server.rows("dismissals") == []


def test_accepting_a_card_does_not_dismiss_it(server):
    dismiss(server, NEWS2_7, result="accepted", acceptedSuggestions=[{"id": "s"}])
    assert score_card(server, NEWS2_7)


def test_a_dismissed_caution_does_not_hide_one_about_another_order(server):
    def caution(draft):
        cards = server.cards("bleeding", hook="order-select", draft=draft)
        return [card for card in cards if draft in json.dumps(card).lower()]

    server.feed_back(*map(outcome, caution("heparin")))
    assert caution("heparin") == []
    assert caution("warfarin")


def test_the_audit_says_who_was_shown_what_by_which_model_from_which_inputs(server):
    request = call_for("septic-shock")
    reply = server.call(request)
    (row,) = server.rows("calls")
    assert (row["id"], row["ehr"]) == (reply.headers["X-Request-Id"], "main")
    assert (row["hook_instance"], row["user_id"], row["patient_id"]) == (
        request["hookInstance"],
        request["context"]["userId"],
        request["context"]["patientId"],
    )
    said = ("uuid", "indicator", "summary", "detail")
    assert [[card[key] for key in said] for card in json.loads(row["cards"])] == [
        [card[key] for key in said] for card in reply.json["cards"]
    ]
    assessment = json.loads(row["assessment"])
    model = server.app.extensions["wardlight"].advisor.models["deterioration"]
    assert assessment["inputs"]["heart_rate"]["value"] == 132
    assert assessment["models"]["deterioration"] == model.manifest.version


def test_a_call_that_could_not_be_answered_is_audited(server):
    request = call_for()
    del request["prefetch"]
    assert server.call(request).status_code == server.rows("calls")[0]["status"] == 412


@pytest.mark.parametrize(
    "where", [{"alerts": {"shadow": True}}, {"ehr": {"main": {"shadow": True}}}]
)
def test_shadow_mode_records_cards_and_shows_none(tmp_path, where):
    server = in_process(tmp_path, **where)
    assert server.cards("septic-shock") == []
    first = json.loads(server.rows("calls")[0]["cards"])[0]
    assert (first["indicator"], first["withheld"]) == ("critical", "shadow")
    assert server.metric("cards_total", indicator="critical", fate="shadow") >= 1


def test_cards_under_the_lowest_urgency_are_withheld(tmp_path):
    server = in_process(tmp_path, alerts={"lowest_urgency": "warning"})
    assert server.cards("well") == []
    assert score_card(server, NEWS2_5)["indicator"] == "warning"


def test_a_portal_user_gets_no_card(server):
    assert server.cards("septic-shock", user="RelatedPerson/1") == []


EPIC = "com.epic.cdshooks.feedback.overrideReason"


@pytest.mark.parametrize(
    ("given_reason", "stored"),
    [
        ({}, (None, None, None)),
        (
            {
                "overrideReason": {
                    "reason": {"system": "s", "code": "aware"},
                    "userComment": COMMENT,
                }
            },
            ("aware", None, COMMENT),
        ),
        ({"overrideReasons": {"reason": {"code": "a", "display": "Aware"}}}, ("a", "Aware", None)),
        (
            {
                "overrideReasons": {
                    "userComment": COMMENT,
                    "extension": {f"{EPIC}.reasonCategory": "45", f"{EPIC}.reasonDisplay": "Seen"},
                }
            },
            ("45", "Seen", COMMENT),
        ),
    ],
    ids=["no reason", "standard", "Epic", "built in Epic"],
)
def test_feedback_is_stored_once_with_its_reason(server, given_reason, stored):
    item = outcome({"uuid": "unknown-card"}, **given_reason)
    assert {server.feed_back(item, item).status_code for _ in range(2)} == {200}
    (row,) = server.rows("feedback")
    assert (row["reason_code"], row["reason_display"], row["comment"]) == stored


def test_a_card_is_known_in_capitals_too(server):
    card = score_card(server, NEWS2_7)
    server.feed_back(outcome({"uuid": card["uuid"].upper()}))
    assert not score_card(server, NEWS2_7)


def test_the_specifications_feedback_is_stored(server, shared):
    examples = sorted(shared.glob("thirdparty/*/feedback-*.json"))
    for example in examples:
        assert server.send(f"{VIEW}/feedback", example.read_bytes()).status_code == 200
    assert len(server.rows("feedback")) == len(examples) == 3


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"outcome": COMMENT}, "`accepted` or `overridden` - at `$.feedback[1].outcome`"),
        ({"card": None}, "$.feedback[1].card"),
        ({"outcomeTimestamp": "2027-01-04 noon"}, "$.feedback[1].outcomeTimestamp"),
    ],
)
def test_bad_feedback_is_refused_whole_with_the_field_named(server, change, named):
    good = outcome({"uuid": "c"})
    reply = server.feed_back(good, good | change)
    assert reply.status_code == 400
    assert named in reply.json["issue"][0]["diagnostics"]
    assert COMMENT not in reply.text
    assert server.rows("feedback") == []


@pytest.fixture(scope="module")
def lasting_server(tmp_path_factory):
    return in_process(tmp_path_factory.mktemp("fuzz"))


@given(st.data())
def test_damaged_feedback_is_stored_or_refused(lasting_server, data):
    item = outcome({"uuid": "c"}, overrideReason={"reason": {"code": "x"}, "userComment": "y"})
    body = json.dumps({"feedback": [item]}).encode()
    at = data.draw(st.integers(0, len(body)))
    odd = st.binary(max_size=3) | st.sampled_from([b"\\u0000", b"\\ud800", b'"x":' + b"[" * 9999])
    damaged = body[:at] + data.draw(odd) + body[at + data.draw(st.integers(0, 3)) :]
    assert lasting_server.send(f"{VIEW}/feedback", damaged).status_code in (200, 400)
