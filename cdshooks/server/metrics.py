"""Prometheus metrics. Every label comes from the settings or a fixed list, never from a call."""

import os

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from cdshooks.server.runner import METRICS_FOLDER

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self.requests = self._counter("requests", "Requests answered", "ehr", "route", "status")
        self.cards = self._counter("cards", "Cards raised", "ehr", "indicator", "fate")
        self.feedback = self._counter("feedback", "Feedback items received", "ehr", "outcome")
        self.refused_tokens = self._counter("refused_tokens", "Calls refused with 401", "reason")
        self.key_errors = self._counter("key_fetch_errors", "Failed fetches of a key set", "ehr")
        self.store_errors = self._counter("store_errors", "Failed uses of the store", "operation")
        self.audit_lost = self._counter("audit_lost", "Audit rows that were given up")
        self.audit_backlog = Gauge(
            "wardlight_audit_backlog",
            "Audit rows that wait for the store",
            registry=self._registry,
            multiprocess_mode="livesum",
        )
        self.seconds = Histogram(
            "wardlight_request_seconds",
            "Time to answer",
            ["route"],
            buckets=_SECONDS,
            registry=self._registry,
        )

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"wardlight_{name}", meaning, labels, registry=self._registry)

    def exposition(self) -> bytes:
        """The sum over all workers, past and present."""
        if METRICS_FOLDER not in os.environ:
            return generate_latest(self._registry)
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return generate_latest(registry)
