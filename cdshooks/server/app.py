"""The Flask app that `wardlight serve` and `wardlight demo` share."""

import logging
import secrets
import time
from collections.abc import Iterable

from flask import Blueprint, Flask, Response, g, request

from cdshooks.addresses import is_loopback
from cdshooks.advisor import Advisor
from cdshooks.app.routes import blueprint as smart_app
from cdshooks.server import logs
from cdshooks.server.audit import Audit
from cdshooks.server.auth.gate import Gate, OpenGate, SignedGate
from cdshooks.server.auth.tokens import Verifier
from cdshooks.server.ehrs import Ehr, configured_ehr
from cdshooks.server.metrics import Metrics
from cdshooks.server.replies import error_reply
from cdshooks.server.routes import operations, services
from cdshooks.server.runtime import Runtime, runtime
from cdshooks.server.upkeep import Upkeep
from cdshooks.settings import Settings
from cdshooks.store import Store
from cdshooks.store.records import new_call_id
from fhir_mapping.errors import InputError

_PROCESS_SECRET = secrets.token_bytes(32)

log = logging.getLogger(__name__)


def create_app(
    settings: Settings,
    advisor: Advisor,
    *,
    unsigned: Ehr | None = None,
    blueprints: Iterable[Blueprint] = (),
) -> Flask:
    """Answers the EHRs in `settings` or, on loopback alone, takes any call as `unsigned`'s."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = settings.limits.body_bytes
    if unsigned:
        if not is_loopback(settings.server.host):
            raise InputError("Unsigned calls are taken on loopback only")
        # Or a page could reach this server by pointing its own name at loopback.
        app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost", "[::1]"]
    app.extensions["wardlight"] = _assemble(settings, advisor, unsigned)
    app.before_request(_begin)
    app.after_request(_finish)
    app.register_error_handler(Exception, error_reply)
    for blueprint in (services.blueprint, operations.blueprint, smart_app, *blueprints):
        app.register_blueprint(blueprint)
    return app


def _assemble(settings: Settings, advisor: Advisor, unsigned: Ehr | None) -> Runtime:
    store, metrics = Store(settings.store), Metrics()
    verifier = Verifier(settings.ehr, store, metrics)
    gate: Gate
    if unsigned:
        ehrs = {unsigned.name: unsigned}
        gate = OpenGate(settings, unsigned)
    else:
        ehrs = {name: configured_ehr(settings, name) for name in settings.ehr}
        gate = SignedGate(settings, ehrs, verifier, metrics)
    store.prepare()
    audit = Audit(store, metrics)
    upkeep = Upkeep(store, audit, [keys.refresh_if_due for keys in verifier.published.values()])
    chosen = settings.server.secret
    secret = chosen.get_secret_value().encode() if chosen else _PROCESS_SECRET
    return Runtime(settings, secret, advisor, ehrs, gate, store, audit, metrics, upkeep)


def _begin() -> None:
    g.began = time.perf_counter()
    g.request_id = new_call_id()
    logs.request_id.set(g.request_id)


def _finish(reply: Response) -> Response:
    reply.headers.add("X-Request-Id", g.request_id)
    reply.headers.add("X-Content-Type-Options", "nosniff")
    reply.headers.setdefault("Cache-Control", "no-store")
    # The pattern and not the path, which can hold a patient's id.
    route = g.get("route") or (request.url_rule.rule if request.url_rule else "unknown")
    ehr = g.ehr.name if "ehr" in g else ""
    seconds = time.perf_counter() - g.began
    metrics = runtime().metrics
    metrics.requests.labels(ehr, route, reply.status_code).inc()
    metrics.seconds.labels(route).observe(seconds)
    if request.blueprint != operations.blueprint.name or reply.status_code >= 400:
        fields = {"route": route, "status": reply.status_code, "ms": round(seconds * 1000, 1)}
        log.info("Answered", extra={"fields": fields | {"ehr": ehr} if ehr else fields})
    logs.request_id.set(None)
    return reply
