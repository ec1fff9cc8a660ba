import gzip
import json
import logging
import tracemalloc

import pytest
from jsonschema import Draft202012Validator

from cdshooks.server.app import create_app
from cdshooks.server.ehrs import Ehr
from cdshooks.server.logs import JsonFormatter
from cdshooks.settings import Server, Settings, Storage
from fhir_mapping.errors import InputError
from tests.support.deployment import (
    ACCESS_TOKEN,
    PRIVATE,
    VIEW,
    call_for,
    in_process,
    outcome,
    shipped_advisor,
)
from tests.support.signing import Signer, key_server

ALLOW = "Access-Control-Allow-Origin"
NORTH, SOUTH = "https://north.example.org", "https://south.example.org"
SIGNERS = {"north": Signer(NORTH), "south": Signer(SOUTH)}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    ehrs = {"north": {"origins": [NORTH]}, "south": {"origins": [SOUTH]}}
    return in_process(tmp_path_factory.mktemp("http"), SIGNERS, ehr=ehrs, limits={"body_mb": 1})


def diagnosis(reply):
    assert reply.json["resourceType"] == "OperationOutcome"
    return reply.status_code, reply.json["issue"][0]["diagnostics"]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/nowhere", None, 404),
        ("/cds-services/no-such-service", {}, 404),
        ("/cds-services/no-such-service/feedback", {}, 404),
        (VIEW, None, 405),
        (VIEW, b"", 400),
        (VIEW, b"[" * 100_000, 400),
        (f"{VIEW}/feedback", b"<html>", 400),
        (VIEW, b" " * 1_000_001, 413),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_every_error_is_an_operation_outcome(server, path, body, status):
    assert diagnosis(server.send(path, body))[0] == status


def test_a_compressed_call_gets_the_same_cards(server):
    body = json.dumps(call_for()).encode()
    replies = [
        server.send(VIEW, body),
        server.send(VIEW, gzip.compress(body), headers={"Content-Encoding": "gzip"}),
    ]
    plain, compressed = ([card["summary"] for card in r.json["cards"]] for r in replies)
    assert plain == compressed != []


@pytest.mark.parametrize(
    ("encoding", "body", "status"),
    [("gzip", b"plain", 400), ("gzip", gzip.compress(b"{}")[:-3], 400), ("br", b"{}", 415)],
    ids=["not gzip", "cut short", "another encoding"],
)
def test_a_body_that_cannot_be_inflated_is_refused(server, encoding, body, status):
    assert diagnosis(server.send(VIEW, body, headers={"Content-Encoding": encoding}))[0] == status


def test_a_body_that_inflates_past_the_limit_is_refused_before_it_fills_memory(server):
    body = gzip.compress(bytes(100_000_000), 1)
    tracemalloc.start()
    reply = server.send(VIEW, body, headers={"Content-Encoding": "gzip"})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert diagnosis(reply) == (413, "The body is larger than 1 MB (limits.body_mb)")
    assert len(body) < 1_000_000 < peak < 10_000_000


def test_one_ehrs_flood_is_refused_and_leaves_the_others_alone(tmp_path):
    server = in_process(tmp_path, SIGNERS, limits={"calls_per_second": 0.01})
    first, second = server.send("/cds-services"), server.send("/cds-services")
    assert (first.status_code, second.status_code, second.headers["Retry-After"]) == (200, 429, "1")
    assert "limits.calls_per_second" in diagnosis(second)[1]
    assert server.signed_by(SIGNERS["south"]).send("/cds-services").status_code == 200


@pytest.mark.parametrize("path", ["/cds-services", VIEW, f"{VIEW}/feedback"])
def test_a_preflight_needs_no_token_and_allows_listed_origins_only(server, path):
    def preflight(origin):
        return server.send(path, token="", method="OPTIONS", headers={"Origin": origin})

    allowed = preflight(SOUTH)
    assert (allowed.status_code, allowed.headers[ALLOW]) == (200, SOUTH)
    assert "Authorization" in allowed.headers["Access-Control-Allow-Headers"]
    assert ALLOW not in preflight(f"{SOUTH}.example.com").headers


def test_a_reply_is_readable_by_the_callers_own_origin_even_when_it_is_an_error(server):
    def reader(origin, body, token=None):
        return server.send(VIEW, body, token, headers={"Origin": origin}).headers.get(ALLOW)

    assert reader(NORTH, call_for()) == reader(NORTH, b"") == reader(NORTH, b"", token="") == NORTH
    assert reader(SOUTH, call_for()) is None


def test_an_ehr_is_not_let_into_anothers_fhir_server(tmp_path):
    with key_server() as fhir:
        base = fhir.url.removesuffix("/jwks.json")
        server = in_process(tmp_path, SIGNERS, ehr={"south": {"fhir_bases": [base]}})
        request = call_for() | {"prefetch": {}, "fhirServer": base}
        assert (server.call(request).status_code // 100, fhir.fetches) == (4, 0)
        server.signed_by(SIGNERS["south"]).call(request)
        assert fhir.fetches > 0


def test_metrics_need_their_token_or_a_direct_call_from_this_host(server, tmp_path):
    client = server.app.test_client()
    assert client.get("/metrics").status_code == 200
    assert client.get("/metrics", headers={"X-Forwarded-For": "x"}).status_code == 401
    assert client.get("/metrics", environ_base={"REMOTE_ADDR": "192.0.2.1"}).status_code == 401
    guarded = in_process(tmp_path, server={"metrics_token": "m" * 32})
    tokens = ("", "wrong", "m" * 32)
    assert [guarded.send("/metrics", token=t).status_code for t in tokens] == [401, 401, 200]


def unsigned_client(tmp_path, **server):
    settings = Settings(server=Server(**server), store=Storage(url=f"sqlite:///{tmp_path}/s.db"))
    site = in_process(tmp_path).app.extensions["wardlight"].ehrs["main"].site
    ehr = Ehr("demo", site, origins=(NORTH,))
    return create_app(settings, shipped_advisor(), unsigned=ehr).test_client()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Origin": NORTH}, 200),
        ({"Origin": "http://localhost"}, 200),
        ({"Origin": SOUTH}, 403),
        ({"Host": "rebound.example.org"}, 400),
    ],
)
def test_unsigned_calls_are_not_taken_from_another_sites_page(tmp_path, headers, status):
    assert unsigned_client(tmp_path).get("/cds-services", headers=headers).status_code == status


def test_unsigned_calls_are_not_taken_off_loopback(tmp_path):
    with pytest.raises(InputError, match="loopback only"):
        unsigned_client(tmp_path, host="0.0.0.0", public_url="https://cds.example.org")


def test_a_crash_is_a_500_whose_log_line_has_frames_and_no_text(tmp_path, caplog, monkeypatch):
    def crash(call, *_):
        raise KeyError(call.patient_id)

    server = in_process(tmp_path)
    monkeypatch.setattr(type(shipped_advisor()), "advise", lambda _, *given: crash(*given))
    caplog.handler.setFormatter(JsonFormatter())
    reply = server.call(call_for())
    (line,) = map(json.loads, caplog.text.splitlines())
    assert diagnosis(reply)[0] == server.rows("calls")[0]["status"] == 500
    assert line["request_id"] == reply.headers["X-Request-Id"]
    assert line["exception"]["type"] == "KeyError"
    assert line["exception"]["frames"][-1].endswith(" crash")
    assert not PRIVATE.search(caplog.text + reply.text)


@pytest.mark.parametrize("logger", ["urllib3.connection", "py.warnings", "gunicorn.error"])
def test_what_a_library_quotes_stays_out_of_the_log(caplog, logger):
    caplog.handler.setFormatter(JsonFormatter())
    logging.getLogger(logger).warning("Error handling request %s", f"/?code={ACCESS_TOKEN}")
    assert json.loads(caplog.text)["logger"] == logger
    assert ACCESS_TOKEN not in caplog.text


def test_real_traffic_fits_the_openapi_document(server):
    document = server.send("/openapi.json", token="").json

    def check(part, value):
        schema = part["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": document["components"]}).validate(value)

    calls = [call_for(hook=hook) for hook in ("patient-view", "order-select", "order-sign")]
    exchanges = [(f"/cds-services/wardlight-{call['hook']}", call) for call in calls]
    exchanges += [(f"{VIEW}/feedback", {"feedback": [outcome({"uuid": "c"})]})]
    exchanges += [(path, None) for path in ("/cds-services", "/healthz", "/readyz")]
    for path, body in exchanges:
        (operation,) = document["paths"][path].values()
        check(operation["responses"]["200"], server.send(path, body).json)
        if body:
            check(operation["requestBody"], body)
            check(operation["responses"]["400"], server.send(path, {}).json)


def test_the_openapi_document_has_every_route_of_the_interface(server):
    paths = server.send("/openapi.json", token="").json["paths"]
    served = {
        rule.rule.replace("<service_id>", service.id)
        for rule in server.app.url_map.iter_rules()
        for service in shipped_advisor().discovery.services
        if rule.endpoint.startswith(("services.", "operations."))
    }
    assert set(paths) == served
