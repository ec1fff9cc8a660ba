"""Hook calls against `wardlight serve`, signed and audited: python -m benchmarks.hooks"""

import http.client
import json
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import numpy as np

from benchmarks.app_page import septic_patient
from cdshooks.kit.records import resources_of
from cdshooks.protocol.request import HOOKS
from tests.support.deployment import call_for, outcome, under_gunicorn
from tests.support.ehr import Ehr
from tests.support.signing import Signer

ROUND_TRIP_SECONDS = 0.05


class DistantEhr(Ehr):
    """Its answers are encoded once, so that the time measured is the round trips and Wardlight."""

    page_size = 200

    def __init__(self):
        super().__init__([], fault=self._answer_late)
        self._answers = {}

    def _answer_late(self, handler):
        began, key = time.monotonic(), handler.path.partition("=ge")[0] + handler.path[-30:]
        if key not in self._answers:
            status, body = self.answer(handler.path, handler.headers)
            self._answers[key] = status, json.dumps(body).encode()
        time.sleep(max(0, began + ROUND_TRIP_SECONDS - time.monotonic()))
        return handler.reply(*self._answers[key])


def signed(server, path, count):
    return [server.signer.token(server.url + path) for _ in range(count)]


def post_all(url, path, body, tokens):
    """Milliseconds for each call, one after another on a kept-alive connection."""
    connection, times = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60), []
    for token in tokens:
        began = time.perf_counter()
        connection.request("POST", path, body, {"Authorization": f"Bearer {token}"})
        reply = connection.getresponse()
        text = reply.read()
        times.append((time.perf_counter() - began) * 1000)
        assert reply.status == 200, text
        assert path.endswith("feedback") or b"Deterioration risk" in text, text
    return times


def cpu_ms(server):
    return 1000 * sum(sum(worker.cpu_times()[:2]) for worker in server.process.children())


def memory_mb(server):
    family = (server.process, *server.process.children())
    return sum(process.memory_full_info().pss for process in family) / 1e6


def timed(server, path, request, count):
    body = json.dumps(request, separators=(",", ":")).encode()
    post_all(server.url, path, body, signed(server, path, 3))
    tokens, before = signed(server, path, count), cpu_ms(server)
    times = post_all(server.url, path, body, tokens)
    return times, (cpu_ms(server) - before) / count


def prefetched(server):
    print("One call at a time, prefetched\nhook          Observations  p50 ms  p99 ms  CPU ms")
    for hook in HOOKS:
        for size, count in ((100, 300), (1000, 200), (10_000, 40)):
            if hook == "patient-view" or size in (100, 10_000):
                request = call_for(septic_patient(size), hook)
                times, cpu = timed(server, f"/cds-services/wardlight-{hook}", request, count)
                p50, p99 = np.percentile(times, (50, 99))
                sent = json.dumps(request).count('"resourceType": "Observation"')
                print(f"{hook:14}{sent:12,}{p50:8.1f}{p99:8.1f}{cpu:8.1f}")
    cards = [server.cards("well")[0] for _ in range(100)]
    for size in (1, 100):
        items = [outcome(card) for card in cards[:size]]
        path = "/cds-services/wardlight-patient-view/feedback"
        times, _ = timed(server, path, {"feedback": items}, 50)
        print(f"feedback on {size} cards: p50 {statistics.median(times):.1f} ms")


def fetched(server, ehr):
    # All in the last day, so that the search's date bound leaves none of them out.
    patient = septic_patient(1000)
    recent = [each.model_copy(update={"hours_ago": each.hours_ago / 2}) for each in patient.vitals]
    ehr.resources = resources_of(patient.model_copy(update={"vitals": recent}), time.time())
    request = call_for(patient) | {"prefetch": None} | ehr.access()
    times, cpu = timed(server, "/cds-services/wardlight-patient-view", request, 40)
    print(
        f"Fetched, 1,000 Observations in pages of 200, {ROUND_TRIP_SECONDS * 1000:.0f} ms away: "
        f"p95 {np.percentile(times, 95):.0f} ms, CPU {cpu:.0f} ms, "
        f"{len(ehr.requests) / 43:.0f} requests a call"
    )


def crowded(server, clients=32, each=100):
    path = "/cds-services/wardlight-patient-view"
    body = json.dumps(call_for(septic_patient(300)), separators=(",", ":")).encode()
    tokens = [signed(server, path, each) for _ in range(clients)]
    # Clients are processes, or their own turns at the interpreter would be timed too.
    with ProcessPoolExecutor(clients) as pool:
        list(pool.map(time.sleep, [0.5] * clients))
        began = time.perf_counter()
        runs = [pool.submit(post_all, server.url, path, body, own) for own in tokens]
        times = [ms for run in runs for ms in run.result()]
        seconds = time.perf_counter() - began
    p50, p99 = np.percentile(times, (50, 99))
    print(
        f"{clients} clients, 300 Observations: p50 {p50:.0f} ms, p99 {p99:.0f} ms, "
        f"{len(times) / seconds:.0f} calls a second"
    )


def main():
    for workers in (1, 2, 4):
        with TemporaryDirectory() as folder, DistantEhr().running() as ehr:
            settings = {"server": {"workers": workers}, "ehr": {"main": {"fhir_bases": [ehr.base]}}}
            signers, began = {"main": Signer()}, time.perf_counter()
            with under_gunicorn(Path(folder), signers, **settings) as server:
                ready = time.perf_counter() - began
                crowded(server)
                print(f"Workers: {workers}; ready in {ready:.2f} s; PSS {memory_mb(server):.0f} MB")
                if workers == 1:
                    fetched(server, ehr)
                    prefetched(server)


if __name__ == "__main__":
    main()
