"""Mixed, signed calls from concurrent clients against `wardlight serve` with two workers.

Exits 1 on an unexpected status, an answer or audit row that is not this patient's, lost feedback,
or growing memory. Run from the checkout: python -m benchmarks.soak [--calls N] [--clients N]
"""

import argparse
import json
import random
import re
import sqlite3
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import requests

from cdshooks.kit.calls import fhir_access
from cdshooks.kit.scenario import ID_PREFIX, builtin
from tests.support.deployment import (
    ACCESS_TOKEN,
    VIEW,
    call_for,
    outcome,
    under_gunicorn,
)

MIX = {
    "patient-view": 55,
    "order-select": 14,
    "order-sign": 6,
    "fetched": 3,
    "feedback": 12,
    "discovery": 2,
    "bad body": 4,
    "bad token": 4,
}
MEMORY_SAMPLES = 20
MEMORY_GROWTH_LIMIT = 1.05


@lru_cache(maxsize=256)
def _timed_call(scenario, hook, _minute):
    return json.dumps(call_for(scenario, hook)).encode()


def body_for(scenario, hook, patient):
    """The scenario, freshly timed, under another patient id."""
    body = _timed_call(scenario, hook, time.time() // 60)
    return body.replace(f'{ID_PREFIX}{scenario}"'.encode(), f'{patient}"'.encode())


def gist(reply):
    """What does not move with the clock: the cards' kinds and urgency, and the bedside score."""
    return [
        (card["source"]["topic"]["code"], re.findall(r"(?:NEWS2|PEWS) \d+", card["summary"]))
        for card in reply.json()["cards"]
    ]


@contextmanager
def fhir_server():
    """Answers the read of a Patient under the base /SCENARIO/PATIENT."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            _, scenario, patient, *_ = self.path.split("/")
            found = json.loads(body_for(scenario, "patient-view", patient))["prefetch"]["patient"]
            body = json.dumps(found).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/fhir+json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Soak:
    def __init__(self, server, fhir_url):
        self.server, self.fhir_url = server, fhir_url
        self.sessions = threading.local()
        self.faults, self.acknowledged, self.seconds, self.audited = [], set(), [], {}
        self.cards = []
        self.alone = {
            (name, hook): gist(server.call(call_for(name, hook)))
            for name in builtin()
            for hook in ("patient-view", "order-select", "order-sign")
        }

    def one(self, number):
        if not hasattr(self.sessions, "server"):
            self.sessions.server = replace(self.server, session=requests.Session())
            self.sessions.server.session.trust_env = False
        chance = random.Random(number)
        (kind,) = chance.choices(list(MIX), list(MIX.values()))
        began = time.perf_counter()
        reply, wanted = self.send(self.sessions.server, kind, number, chance)
        self.seconds.append(time.perf_counter() - began)
        if reply.status_code != wanted:
            self.faults.append(f"{kind}: HTTP {reply.status_code}")

    def send(self, server, kind, number, chance):
        if kind == "discovery":
            return server.send("/cds-services"), 200
        if kind == "bad token":
            return server.send(VIEW, b"{}", server.signer.token("https://else.example.org")), 401
        if kind == "bad body":
            body = body_for("well", "patient-view", "p")
            return server.send(VIEW, body[: chance.randrange(len(body))]), 400
        if kind == "feedback":
            card = self.cards[-1] if self.cards else {"uuid": "unknown"}
            reply = server.feed_back(outcome(card))
            if reply.ok:
                self.acknowledged.add(card["uuid"])
            return reply, 200
        return self.hook(server, kind, chance.choice(list(builtin())), number), 200

    def hook(self, server, kind, scenario, number):
        hook = "patient-view" if kind == "fetched" else kind
        patient = f"{ID_PREFIX}{number}"
        body = body_for(scenario, hook, patient)
        if kind == "fetched":
            body = json.loads(body) | fhir_access(
                f"{self.fhir_url}/{scenario}/{patient}", ACCESS_TOKEN
            )
            del body["prefetch"]["patient"]
        reply = server.send(f"/cds-services/wardlight-{hook}", body)
        if reply.ok:
            named = set(re.findall(rf"Patient/({ID_PREFIX}[\w-]+)", reply.text))
            if named - {patient} or gist(reply) != self.alone[scenario, hook]:
                self.faults.append(f"{kind}: not the answer that {scenario} gets alone")
            self.audited[reply.headers["X-Request-Id"]] = (patient, scenario)
            self.cards = reply.json()["cards"] or self.cards
        return reply

    def check_the_store(self):
        """Every call has its row, and all rows of one scenario hold the same values."""
        inputs = {}
        with closing(sqlite3.connect(self.server.folder / "wardlight.db")) as store:
            stored = {card for (card,) in store.execute("SELECT card FROM feedback")}
            self.faults += ["feedback lost"] * len(self.acknowledged - stored)
            rows = store.execute("SELECT id, patient_id, hook, assessment FROM calls")
            for call, patient, hook, assessment in rows:
                if call in self.audited:
                    expected, scenario = self.audited.pop(call)
                    held = json.loads(assessment or "{}").get("inputs", {})
                    values = {name: each["value"] for name, each in held.items()}
                    if patient != expected or inputs.setdefault((scenario, hook), values) != values:
                        self.faults.append("audit row of another patient")
        self.faults += ["audit row lost"] * len(self.audited)

    def megabytes(self):
        """The workers' RSS. PSS would move with whatever else maps the same libraries."""
        return sum(worker.memory_info().rss for worker in self.server.process.children()) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=16)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        fhir_server() as fhir_url,
        under_gunicorn(Path(folder), ehr={"main": {"fhir_bases": [fhir_url]}}) as server,
        ThreadPoolExecutor(options.clients) as clients,
    ):
        soak, memory, began = Soak(server, fhir_url), [], time.monotonic()
        workers = server.workers()
        for stretch in range(MEMORY_SAMPLES):
            list(clients.map(soak.one, range(stretch, options.calls, MEMORY_SAMPLES)))
            memory.append(soak.megabytes())
            print(f"{len(soak.seconds):>9,} calls {memory[-1]:6.1f} MB", flush=True)
        rate = options.calls / (time.monotonic() - began)
        soak.check_the_store()
        if server.workers() != workers:
            soak.faults.append("a worker died")
    quarter = MEMORY_SAMPLES // 4
    warm, last = (
        statistics.median(memory[quarter : 2 * quarter]),
        statistics.median(memory[-quarter:]),
    )
    if last > warm * MEMORY_GROWTH_LIMIT:
        soak.faults.append("memory grew")
    centiles = statistics.quantiles(soak.seconds, n=100)
    print(f"{rate:.0f} calls/s; p50 {centiles[49] * 1000:.0f} ms, p99 {centiles[98] * 1000:.0f} ms")
    print(f"Workers' RSS: {warm:.0f} MB in the second quarter, {last:.0f} MB in the last")
    print(f"Faults: {dict(Counter(soak.faults)) or 'none'}")
    return bool(soak.faults)


if __name__ == "__main__":
    sys.exit(main())
