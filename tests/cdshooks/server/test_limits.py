"""Calls at and past each limit, against a worker whose memory and processor time are capped."""

import json
import sys
import zlib
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from cdshooks.protocol.feedback import ITEM_LIMIT
from cdshooks.protocol.request import MOST_DRAFTS
from fhir_mapping.reading.decoding import MOST_ENTRIES, MOST_VALUES
from tests.support.deployment import VIEW, call_for, outcome, under_gunicorn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")

MORE_MEMORY = 1024**3
PROCESSOR_SECONDS = 120
SIGN = "/cds-services/wardlight-order-sign"
ENTRY = b'{"resource": {"resourceType": "Observation"}},'
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with under_gunicorn(tmp_path_factory.mktemp("limits"), server={"workers": 1}) as server:
        server.cards()
        (worker,) = server.process.children()
        worker.rlimit(psutil.RLIMIT_DATA, (worker.memory_info().data + MORE_MEMORY,) * 2)
        worker.rlimit(psutil.RLIMIT_CPU, (PROCESSOR_SECONDS,) * 2)
        yield server, worker


def with_entries(filler, count):
    body = json.dumps(call_for()).encode()
    return body.replace(b'"entry": [', b'"entry": [' + filler * count, 1)


def with_drafts(count):
    call = call_for(hook="order-sign")
    draft = {"resource": {"resourceType": "ServiceRequest"}}
    call["context"]["draftOrders"] = {"resourceType": "Bundle", "entry": [draft] * count}
    return call


def inflating_to(megabytes):
    packer = zlib.compressobj(1, wbits=16 + zlib.MAX_WBITS)
    return b"".join(packer.compress(b" " * 2**20) for _ in range(megabytes)) + packer.flush()


def feedback(count):
    return {"feedback": [outcome({"uuid": "4e0a3a1e-3283-4575-ab82-028d55fe2719"})] * count}


PAST_A_LIMIT = {
    "size": (413, lambda: (VIEW, b" " * 129 * 2**20)),
    "inflated size": (413, lambda: (VIEW, inflating_to(2048), None, None, GZIP)),
    "nested arrays": (400, lambda: (VIEW, b'{"extension": ' + b"[" * 10**7)),
    "nested Bundles": (
        400,
        lambda: (VIEW, with_entries(b'{"resource": {"resourceType": "Bundle", "entry": [', 10**5)),
    ),
    "values": (413, lambda: (VIEW, with_entries(b"{},", 8 * MOST_VALUES))),
    "malformed entries": (413, lambda: (VIEW, with_entries(b"0,", 20 * MOST_ENTRIES))),
    "entries": (413, lambda: (VIEW, with_entries(ENTRY, MOST_ENTRIES))),
    "drafts": (413, lambda: (SIGN, with_drafts(MOST_DRAFTS + 1))),
    "feedback items": (400, lambda: (f"{VIEW}/feedback", feedback(ITEM_LIMIT + 1))),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_call_past_a_limit_is_refused_and_the_worker_carries_on(capped, limit):
    (server, worker), (status, request) = capped, PAST_A_LIMIT[limit]
    reply = server.send(*request())
    assert (reply.status_code, reply.json()["resourceType"]) == (status, "OperationOutcome")
    assert server.cards()[0]["indicator"] == "critical"
    assert server.workers() == {worker.pid}


def test_a_week_of_monitoring_by_the_minute_fits(capped):
    server, call = capped[0], call_for()
    vitals, now = call["prefetch"]["vitals"]["entry"], datetime.now(UTC)
    newest = {json.dumps(e["resource"]["code"]): e["resource"] for e in reversed(vitals)}
    for minute in range(7 * 24 * 60):
        when = (now - timedelta(minutes=minute)).isoformat()
        for number, resource in enumerate(newest.values()):
            changes = {"id": f"{minute}-{number}", "effectiveDateTime": when, "issued": when}
            vitals.append({"resource": resource | changes})
    assert len(vitals) > 50_000
    (card, *_) = server.call(call).json()["cards"]
    assert card["summary"].startswith("Deterioration risk")
    assert card["indicator"] == "critical"
