"""The parts of a running server, as its views reach them."""

from collections.abc import Mapping
from dataclasses import dataclass

from flask import current_app

from cdshooks.advisor import Advisor
from cdshooks.server.audit import Audit
from cdshooks.server.auth.gate import Gate
from cdshooks.server.ehrs import Ehr
from cdshooks.server.metrics import Metrics
from cdshooks.server.upkeep import Upkeep
from cdshooks.settings import Settings
from cdshooks.store import Store


@dataclass(frozen=True, slots=True)
class Runtime:
    """`secret` is the same in every worker and after a reload."""

    settings: Settings
    secret: bytes
    advisor: Advisor
    ehrs: Mapping[str, Ehr]
    gate: Gate
    store: Store
    audit: Audit
    metrics: Metrics
    upkeep: Upkeep


def runtime() -> Runtime:
    parts: Runtime = current_app.extensions["wardlight"]
    return parts
