"""`wardlight serve` with its settings, in this process or under gunicorn, and an EHR to call it."""

import json
import os
import re
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import psutil
import requests
from prometheus_client.parser import text_string_to_metric_families

from cdshooks.kit.calls import hook_request
from cdshooks.kit.scenario import ID_PREFIX, Scenario, builtin
from cdshooks.server.app import create_app
from cdshooks.server.ehrs import configured_advisor
from cdshooks.settings import Settings, load_settings
from tests.support import servers
from tests.support.signing import Signer

VIEW = "/cds-services/wardlight-patient-view"
ACCESS_TOKEN = "private-access-token"
COMMENT = "private comment"
# Scenario ids, tokens of both kinds, comments, and the words that go with a charted value.
PRIVATE = re.compile(f"{ID_PREFIX}|eyJ|{ACCESS_TOKEN}|{COMMENT}|NEWS2|valueQuantity|mmol|mmHg")

NORMAL = {"heart_rate": 72, "resp_rate": 14, "sbp": 126, "spo2": 98, "temperature": 36.8}


@cache
def shipped_advisor():
    return configured_advisor(Settings())


def ward_patient(name="ward", **latest):
    """NEWS2 is 0, but for the vital signs given."""
    vitals = {concept: [usual, latest.get(concept, usual)] for concept, usual in NORMAL.items()}
    vitals |= {"hours_ago": [5, 0.5], "o2_flow": 0, "acvpu": "alert"}
    return Scenario(
        name=name, title=name, age=50, setting="ward", arrived_hours_ago=9, vitals=vitals
    )


def call_for(patient="septic-shock", hook="patient-view", **options):
    scenario = builtin()[patient] if isinstance(patient, str) else patient
    (service,) = (s for s in shipped_advisor().discovery.services if s.hook == hook)
    return hook_request(scenario, service.prefetch, time.time(), hook=hook, **options)


def outcome(card, result="overridden", minutes_ago=0, **more):
    when = datetime.fromtimestamp(time.time() - minutes_ago * 60, UTC).isoformat()
    return {"card": card["uuid"], "outcome": result, "outcomeTimestamp": when} | more


def _toml(value):
    if not isinstance(value, dict):
        return json.dumps(value)
    return "{" + ", ".join(f"{key} = {_toml(inner)}" for key, inner in value.items()) + "}"


def write_settings(folder, signers, **tables):
    """An EHR for each named signer, with `tables` merged in, such as `ehr={"main": {...}}`."""
    changes = tables.pop("ehr", {})
    for name, signer in signers.items():
        ehr = {"issuer": signer.issuer, "tenant": signer.tenant, "time_zone": "UTC"}
        if "jwks_url" not in changes.get(name, ()):
            (folder / f"{name}.json").write_text(json.dumps({"keys": [signer.jwk()]}))
            ehr["keys_file"] = f"{name}.json"
        tables[f"ehr.{name}"] = ehr | changes.get(name, {})
    lines = []
    for table, settings in tables.items():
        lines.append(f"[{table}]")
        lines += [f"{key} = {_toml(v)}" for key, v in settings.items() if v is not None]
    (folder / "wardlight.toml").write_text("\n".join(lines))
    return folder / "wardlight.toml"


@dataclass
class Deployment:
    url: str
    folder: Path
    signer: Signer
    app: object = None  # in this process
    process: psutil.Process | None = None  # under gunicorn
    public_url: str | None = None
    session: object = requests

    def signed_by(self, signer):
        return replace(self, signer=signer)

    def send(self, path, body=None, token=None, method=None, headers=None):
        """Signed afresh unless `token` is given; "" sends none."""
        token = self.signer.token((self.public_url or self.url) + path) if token is None else token
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        method = method or ("GET" if body is None else "POST")
        if self.app is None:
            return self.session.request(
                method, self.url + path, data=data, headers=headers, timeout=60
            )
        return self.app.test_client().open(path, method=method, data=data, headers=headers)

    def call(self, request):
        return self.send(f"/cds-services/wardlight-{request['hook']}", request)

    def cards(self, *patient, **options):
        reply = self.call(call_for(*patient, **options))
        assert reply.status_code == 200, reply.text
        return json.loads(reply.text)["cards"]

    def feed_back(self, *items):
        return self.send(f"{VIEW}/feedback", {"feedback": list(items)})

    def metric(self, name, **labels):
        text = self.send("/metrics", token="").text
        assert not PRIVATE.search(text)
        samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
        return sum(
            sample.value
            for sample in samples
            if sample.name == f"wardlight_{name}" and labels.items() <= sample.labels.items()
        )

    def rows(self, table):
        with closing(sqlite3.connect(self.folder / "wardlight.db", timeout=30)) as store:
            store.row_factory = sqlite3.Row
            return [dict(row) for row in store.execute(f"SELECT * FROM {table}")]

    def log(self):
        lines = (self.folder / "serve.log").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def messages(self):
        return [line["message"] for line in self.log()]

    def workers(self):
        return {child.pid for child in self.process.children()}


def in_process(folder, signers=None, **tables):
    signers = signers or {"main": Signer()}
    settings = load_settings(write_settings(folder, signers, **tables), {})
    is_tuned = settings.models or "thresholds" in settings.model_fields_set
    app = create_app(settings, configured_advisor(settings) if is_tuned else shipped_advisor())
    return Deployment(settings.server.base_url, folder, next(iter(signers.values())), app)


@contextmanager
def under_gunicorn(folder, signers=None, server=None, **tables):
    """At the end, every line of the log must be JSON and hold nothing private."""
    signers = signers or {"main": Signer()}
    write_settings(folder, signers, server=server or {}, **tables)
    port = servers.free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "cdshooks", "serve", "--port", str(port)]
    environment = os.environ | {"TMPDIR": str(folder)}
    log = folder / "serve.log"
    with servers.running(command, f"{url}/healthz", log, cwd=folder, env=environment) as process:
        signer = next(iter(signers.values()))
        public_url = (server or {}).get("public_url")
        deployment = Deployment(url, folder, signer, None, psutil.Process(process.pid), public_url)
        yield deployment
    assert not [line for line in deployment.log() if PRIVATE.search(json.dumps(line))]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


@dataclass
class Traffic:
    statuses: list = field(default_factory=list)  # "broken" where no reply came
    answered: set = field(default_factory=set)  # request ids
    acknowledged: set = field(default_factory=set)  # cards whose feedback got 200

    def wait_for(self, more):
        goal = len(self.acknowledged) + more
        eventually(lambda: len(self.acknowledged) >= goal)


@contextmanager
def traffic(server, clients=4):
    """Calls and feedback without pause, on kept-alive connections, until the block ends."""
    seen, stop, request = Traffic(), threading.Event(), call_for("well")

    def succeeded(reply):
        seen.statuses.append(reply.status_code)
        return reply.status_code == 200

    def client():
        with requests.Session() as session:
            own = replace(server, session=session)
            while not stop.wait(0.01):
                try:
                    if succeeded(reply := own.call(request)):
                        seen.answered.add(reply.headers["X-Request-Id"])
                        card = reply.json()["cards"][0]
                        reason = {"userComment": COMMENT}
                        if succeeded(
                            own.feed_back(outcome(card, "accepted", overrideReason=reason))
                        ):
                            seen.acknowledged.add(card["uuid"])
                except requests.RequestException:
                    seen.statuses.append("broken")

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client) for _ in range(clients)]
        try:
            yield seen
        finally:
            stop.set()
        for each in running:
            each.result()
