"""Calls written by others, calls that are wrong, and calls that are damaged at random."""

import json
import re
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cdshooks.advisor import Advisor, Site
from cdshooks.protocol.errors import RefusedError
from cdshooks.protocol.request import decode_call
from fhir_mapping.reading.decoding import MOST_ENTRIES, MOST_VALUES
from tests.support import fhir
from tests.support.fhir import SHOCKED, charted, encounter, patient
from tests.support.fuzzing import JSON_VALUES, RICH_CALL, paths_in, replaced
from tests.support.hooks import ask, hook_call, prefetch_of, shipped_models
from wardlight_models.assessment.summary import summarise_fully


def refusal(body, hook="patient-view"):
    with pytest.raises(RefusedError) as raised:
        decode_call(body if isinstance(body, bytes) else json.dumps(body).encode(), hook)
    return raised.value.status, str(raised.value)


def with_context(**changes):
    call = hook_call(drafts=[])
    context = {k: v for k, v in (call["context"] | changes).items() if v is not None}
    return call | {"context": context}


@pytest.mark.parametrize(
    ("body", "names"),
    [
        (b"", "not valid JSON"),
        (b'{"hook": "order-select"', "not valid JSON"),
        (b'{"hook": "\xff"}', "not valid JSON"),
        (b"[]", "Expected `object`"),
        (b'{"extension": ' + b"[" * 100_000, "nested too deeply"),
        (hook_call(), "`hook` must be order-select"),
        (with_context(patientId=None), "patientId"),
        (with_context(patientId=7), "patientId"),
        (with_context(userId=""), "userId"),
        (with_context(draftOrders=None), "draftOrders"),
        (with_context(selections=None), "selections"),
        (with_context() | {"prefetch": []}, "prefetch"),
        (with_context() | {"fhirAuthorization": {"access_token": "secret"}}, "fhirServer"),
        (
            with_context() | {"fhirAuthorization": {"access_token": "secret\r\nX: y"}},
            "access_token",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_call_is_400_and_names_the_field(body, names):
    status, message = refusal(body, "order-select")
    assert (status, names in message) == (400, True), message
    assert "secret" not in message


@pytest.mark.parametrize(("filler", "count"), [(b"{},", MOST_VALUES), (b"0,", MOST_ENTRIES)])
def test_a_call_with_too_many_parts_is_413(filler, count):
    call = json.dumps(hook_call(prefetch={"vitals": fhir.bundle([])})).encode()
    assert refusal(call.replace(b'"entry": []', b'"entry": [' + filler * count + b"{}]"))[0] == 413


# What each complete request among the third-party payloads must get.
WHOLE_REQUESTS = {
    "cds-hooks-spec/request-order-sign-paged-prefetch.json": 412,
    "cds-hooks-spec/request-patient-view.json": 412,
    "cds-hooks-spec/request-with-extension-no-patient.json": 400,
    "epic-sero/request-order-select.json": 412,
    "hapi-starter/hello-patient-request.json": 412,
    "inferno-crd/encounter_discharge_hook_request.json": 400,
    "inferno-crd/encounter_start_hook_request.json": 400,
    "inferno-crd/order_select_hook_request.json": 412,
    "inferno-crd/order_sign_hook_request.json": 412,
}


@pytest.fixture(scope="module")
def payloads(shared):
    folder = shared / "thirdparty"
    return {str(p.relative_to(folder)): json.loads(p.read_text()) for p in folder.rglob("*.json")}


def test_third_party_requests_as_they_are(payloads):
    """The servers that they name are not allowed, so none is contacted."""
    statuses = {}
    for name, call in payloads.items():
        if "hookInstance" in call:
            with pytest.raises(RefusedError) as raised:
                ask(call, Site())
            statuses[name] = raised.value.status
    assert statuses == WHOLE_REQUESTS


def test_third_party_contexts_with_a_chart_get_conformant_cards(payloads):
    contexts = [p.get("context", p) for p in payloads.values() if isinstance(p, dict)]
    contexts = [c for c in contexts if isinstance(c, dict) and {"patientId", "userId"} <= c.keys()]
    assert len(contexts) >= 15
    for context in contexts:
        who = {"subject": {"reference": f"Patient/{context['patientId']}"}}
        chart = [r | who for r in (encounter(), *charted(SHOCKED))]
        hook = "order-select" if "selections" in context else "order-sign"
        call = hook_call(hook=hook if "draftOrders" in context else None, context=context)
        call["prefetch"] = prefetch_of(
            [patient(id=context["patientId"]), *chart], context["patientId"]
        )
        assert ask(call, Site()).card("DeteriorationCritical")


def test_no_third_party_resource_is_malformed_or_changes_the_alarm(payloads):
    resources = [p for p in payloads.values() if isinstance(p, dict) and "resourceType" in p]
    ours = [r | {"subject": None, "patient": None} for r in resources]
    call = hook_call(encounter(), *charted(SHOCKED))
    call["prefetch"]["others"] = fhir.bundle(ours)
    answer = ask(call)
    assert "malformed" not in fhir.left_out(answer.assessment.facts.chart)
    assert answer.indicators[0] == "critical"


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.sampled_from(paths_in(RICH_CALL)), JSON_VALUES), min_size=1, max_size=4)
)
def test_a_damaged_call_gets_cards_or_a_refusal(damage):
    call = deepcopy(RICH_CALL)
    for path, value in damage:
        replaced(call, path, value)
    try:
        answer = ask(call, Site())
    except RefusedError as refused:
        answer, status = None, refused.status
    if answer is None:
        assert status in (400, 412)
    elif answer.assessment:
        json.dumps(summarise_fully(answer.assessment), allow_nan=False)


@pytest.mark.parametrize("slip", [b"\xb5", rb"\ud800"], ids=["Latin-1", "half a surrogate pair"])
def test_text_that_is_not_unicode_gets_cards_or_a_refusal_wherever_it_is(slip):
    call = deepcopy(RICH_CALL)
    member = fhir.observation("lactate", 5, id="member")
    call["prefetch"]["panel"] = fhir.observation("24323-8", contained=[member])
    body, advisor, outcomes = json.dumps(call).encode(), Advisor(shipped_models()), set()
    for value in re.finditer(rb': "', body):
        damaged = body[: value.end()] + slip + body[value.end() :]
        try:
            outcomes.add(advisor.advise(decode_call(damaged), Site(), fhir.NOW).cards[0].indicator)
        except RefusedError as refused:
            outcomes.add(refused.status)
    assert outcomes - {"critical"} == {400}
