"""How the chart reaches the cards: by prefetch, from each kind of server, and under faults."""

import gzip
import socket
import struct
import threading
from dataclasses import replace

import pytest

from cdshooks.advisor import Policy, Site
from cdshooks.protocol.errors import RefusedError
from fhir_mapping.client import fetching
from tests.support.ehr import Careless, Ehr, Epic, Hapi, Oracle, outcome
from tests.support.fhir import (
    RXNORM,
    SHOCKED,
    WELL,
    bundle,
    charted,
    concept,
    encounter,
    given,
    in_icu,
    observation,
    patient,
    resource,
)
from tests.support.hooks import LOOPBACK, ask, hook_call, templates
from wardlight_models.assessment.summary import summarise

EARLIER = [o for hours in (90, 20, 16, 12, 8, 4) for o in charted(WELL, hours)]
ILL = [patient(), encounter(), *EARLIER, *charted(SHOCKED)]
CALM = [patient(), encounter(), *EARLIER, *charted(WELL)]
HURRIED = Policy(fetch_seconds=1.5)


def fetched(ehr, prefetch=None, **options):
    with ehr.running():
        return ask(hook_call(prefetch=prefetch, **ehr.access()), **options)


def asked(ehr, text):
    return [path for path, _ in ehr.requests if text in path]


def prefetched(resources, **changes):
    filled = hook_call(*resources)["prefetch"] | changes
    return {key: value for key, value in filled.items() if value is not ...}


@pytest.mark.parametrize("vendor", [Ehr, Epic, Oracle, Hapi, Careless])
def test_every_kind_of_server_gives_the_prefetched_assessment(vendor):
    stranger = observation("sbp", 130, 0.1, subject={"reference": "Patient/q"})
    refused = {"administrations": outcome()} if vendor is Epic else {}
    expected = summarise(ask(hook_call(prefetch=prefetched(ILL, **refused))).assessment)
    answer = fetched(vendor([*ILL, stranger]))
    assert summarise(answer.assessment) == expected
    assert ("Could not read medications given" in answer.text) == (vendor is Epic)


@pytest.mark.parametrize("vendor", [Ehr, Oracle])
def test_locations_and_drugs_that_are_only_referred_to_are_read(vendor):
    drug = resource("Medication", id="m", subject=None, code=concept(RXNORM, "7512"))
    dose = given(None, medicationReference={"reference": "Medication/m"})
    facts = fetched(vendor([patient(), *in_icu(), drug, dose, *charted(WELL)])).assessment.facts
    assert (facts.setting, facts.on_vasoactive) == ("icu", True)


def test_a_complete_prefetch_needs_no_fetch():
    fetched(ehr := Ehr(ILL), prefetched(ILL))
    assert ehr.requests == []


@pytest.mark.parametrize(
    ("labs", "is_fetched", "state"),
    [
        (..., True, "complete"),
        (None, False, "empty"),
        (bundle([]), False, "empty"),
        (bundle([outcome("warning", detail="4101")]), False, "empty"),
        (bundle([outcome("warning", detail="59204")]), False, "unavailable"),
        (outcome(), False, "unavailable"),
        (bundle([], link=[{"relation": "next", "url": "page-2"}]), True, "complete"),
    ],
    ids=["absent", "null", "no matches", "no results", "withheld", "failed", "first page"],
)
def test_each_state_of_a_prefetch(labs, is_fetched, state):
    answer = fetched(ehr := Ehr(ILL), prefetched(ILL, labs=labs))
    assert answer.assessment.facts.chart.sources["labs"] == state
    assert [("date=ge" in path) for path in asked(ehr, "")] == [True] * is_fetched
    assert ("labs unread" in answer.summaries) == (state == "unavailable")


def test_data_under_an_analysts_own_keys_is_used():
    filled = prefetched(ILL)
    renamed = {"who": filled["patient"], "obs": filled["vitals"], "visit": ILL[1]}
    answer = ask(hook_call(prefetch=renamed))
    assert (answer.indicators[0], answer.has_estimate) == ("critical", True)


@pytest.mark.parametrize("lacking", ["patient", "vitals"])
@pytest.mark.parametrize("server", [{}, {"fhirServer": "http://127.0.0.1:9/fhir"}])
def test_required_data_that_cannot_be_fetched_is_412(lacking, server):
    with pytest.raises(RefusedError, match=f"`{lacking}`") as refusal:
        ask(hook_call(prefetch=prefetched(ILL, **{lacking: ...}), **server), Site())
    assert refusal.value.status == 412


def test_searches_run_side_by_side_and_reuse_their_connections():
    all_asked, waited_in_vain = threading.Event(), []

    def wait_for_the_others(handler):
        if len(handler.ehr.requests) >= len(templates()):
            all_asked.set()
        waited_in_vain.append(not all_asked.wait(30))

    ehr = Ehr(CALM, wait_for_the_others)
    ehr.page_size = 2
    assert fetched(ehr).has_estimate
    assert not any(waited_in_vain)
    assert len(ehr.connections) < len(ehr.requests) - 10


def hang(handler):
    return handler.ehr.stopping.wait(60)


def trickle(handler):
    handler.reply(200, Content_Length=10**6)
    while not handler.ehr.stopping.wait(0.05):
        handler.wfile.write(b" ")
    return True


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.close_connection = True
    return True


def page_linking_to(url):
    def fault(handler):
        following = url.format(base=handler.ehr.base, n=len(handler.ehr.requests))
        link = {"relation": "next", "url": following}
        return handler.reply(200, bundle([], link=[link]))

    return fault


FAULTS = {
    "hangs": (hang, "was too slow"),
    "trickles": (trickle, "was too slow"),
    "resets": (reset, "could not be reached"),
    "sends HTML": (lambda h: h.reply(200, b"<html>Sign in</html>"), "did not answer in FHIR JSON"),
    "sends another resource": (lambda h: h.reply(200, patient()), "the resource asked for"),
    "sends an error entry": (lambda h: h.reply(200, bundle([outcome()])), "withheld"),
    "answers 401": (lambda h: h.reply(401), "HTTP 401"),
    "answers 500": (lambda h: h.reply(500), "HTTP 500"),
    "stays busy": (lambda h: h.reply(429, Retry_After=3600), "HTTP 429"),
    "loops": (page_linking_to("{base}?category=vital-signs&_at=0"), "pages without end"),
    "never ends": (page_linking_to("{base}?category=vital-signs&_at={n}"), "pages without end"),
    "redirects to itself": (lambda h: h.reply(302, Location=h.path), "kept redirecting"),
    "sends a gzip bomb": (
        lambda h: h.reply(200, gzip.compress(b" " * 2**20) * 200, Content_Encoding="gzip"),
        "sent more than 128 MB",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_midway_never_reassures_and_never_hides_an_alarm(name, monkeypatch):
    monkeypatch.setattr(fetching, "MOST_PAGES", 20)
    fault, cause = FAULTS[name]

    def on_later_vitals(handler):
        return "vital-signs" in handler.path and "_at=" in handler.path and fault(handler)

    for chart, indicator in ((CALM, "info"), (ILL, "critical")):
        ehr = Ehr(chart, on_later_vitals)
        # The newest page is prefetched too, so the result does not hang on this machine's speed.
        first_page = bundle(chart[-9:], link=[{"relation": "next", "url": "more"}])
        policy = {"policy": HURRIED} if "slow" in cause else {}
        answer = fetched(ehr, prefetched(chart, vitals=first_page), **policy)
        assert (answer.indicators[0], answer.has_estimate) == (indicator, False)
        assert "vital signs could not be read in full" in answer.summaries
        assert cause in answer.text


def test_a_short_retry_after_is_waited_out():
    def busy_once(handler):
        is_first = "vital-signs" in handler.path and len(asked(handler.ehr, "vital-signs")) == 1
        return is_first and handler.reply(429, Retry_After=0)

    assert fetched(Ehr(CALM, busy_once)).has_estimate


def test_a_server_that_is_down_gives_a_card_that_says_so():
    answer = fetched(Ehr(ILL, lambda handler: handler.reply(503)))
    assert answer.summaries == "No estimate: the chart could not be read"
    assert "HTTP 503" in answer.text


def test_a_failing_optional_source_is_named_and_costs_no_estimate():
    answer = fetched(Ehr(ILL, lambda h: "Condition" in h.path and h.reply(500)))
    assert answer.has_estimate
    assert "Could not read diagnoses" in answer.text


@pytest.mark.parametrize("way", ["link", "redirect", "reference"])
def test_the_token_never_leaves_its_base(way):
    with Ehr(ILL).running() as other:
        faults = {
            "link": page_linking_to(f"{other.base}/Observation"),
            "redirect": lambda handler: handler.reply(307, Location=f"{other.base}/Observation"),
        }
        elsewhere = given(None, medicationReference={"reference": f"{other.base}/Medication/m"})
        fetched(ehr := Ehr([*ILL, elsewhere], faults.get(way)))
    assert ehr.requests
    assert other.requests == []


def test_a_cookie_from_one_call_is_not_sent_with_the_next():
    def with_cookie(handler):
        return handler.reply(*handler.ehr.answer(handler.path, {}), Set_Cookie="user=first")

    with (ehr := Ehr(CALM, with_cookie)).running():
        for _ in range(2):
            ask(hook_call(prefetch=None, **ehr.access()))
    assert not [headers for _, headers in ehr.requests if "Cookie" in headers]


@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("https://ehr.example/fhir", True),
        ("https://EHR.example:443/fhir/R4/", True),
        ("http://ehr.example/fhir", False),
        ("https://ehr.example:8443/fhir", False),
        ("https://ehr.example/fhir-other", False),
        ("https://ehr.example/fhir/../admin", False),
        ("https://ehr.example/fhir/%2e%2e/admin", False),
        ("https://ehr.example/fhir/..;/admin", False),
        ("https://ehr.example.other.example/fhir", False),
        ("https://other.example\\@ehr.example/fhir", False),
        ("https://ehr.example/fhir?x=", False),
        ("https://ehr.example:port/fhir", False),
        ("file:///fhir", False),
        ("http://127.0.0.1/fhir", False),
    ],
)
def test_only_a_configured_base_may_be_contacted(url, is_allowed):
    assert Site(["https://ehr.example/fhir"]).allows(url) == is_allowed


def test_a_patient_id_stays_one_value_in_every_query():
    with (ehr := Ehr(ILL)).running():
        answer = ask(hook_call(prefetch=None, patient_id="p&patient=p/../x", **ehr.access()))
    assert not answer.has_estimate
    assert all("p%26patient%3Dp%2F..%2Fx" in path for path, _ in ehr.requests)


def test_the_demo_explains_a_wrong_fhir_version_and_a_server_it_may_not_read():
    demo = Policy(fetch_seconds=60, explain_silence=True)
    (ehr := Ehr([patient()])).fhir_version = "1.0.2"
    assert "version 1.0.2, not R4" in fetched(ehr, policy=demo).summaries
    refused = fetched(ehr, policy=demo, site=replace(LOOPBACK, any_loopback=False))
    assert "--allow-fhir" in refused.text


def test_at_latest_assesses_an_old_chart_at_its_last_acute_vital_signs():
    old = 24 * 400
    stay = [encounter(since=old + 10, until=old - 5), *charted(SHOCKED, old)]
    visit = [encounter("AMB", since=101, until=99), *charted(WELL, 100)]
    demo = Policy(fetch_seconds=60, at_latest=True, explain_silence=True)
    answer = fetched(Ehr([patient(), *stay, *visit]), policy=demo)
    assert "NEWS2 14" in answer.summaries
    assert "assessed as of 2026-02-08" in answer.text
    assert fetched(Ehr([patient(), *visit]), policy=demo).summaries.startswith("Trial only")
