"""A stand-in for an EHR's FHIR server, with each vendor's habits and each kind of fault."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from cdshooks.kit.search import included, read, search
from tests.support.fhir import bundle

TOKEN = "ehr-token"


def outcome(severity="error", code="processing", detail=None):
    details = {"details": {"coding": [{"system": "urn:oid:1.2", "code": detail}]}} if detail else {}
    issue = {"severity": severity, "code": code} | details
    return {"resourceType": "OperationOutcome", "issue": [issue]}


class Ehr:
    """A plain server that honours every parameter. `fault(handler)` may answer in its place."""

    page_size = 10
    fhir_version = "4.0.1"

    def __init__(self, resources, fault=None):
        self.resources, self.fault = resources, fault
        self.requests, self.connections = [], set()
        self.stopping = threading.Event()

    def refusal(self, kind, parameters):
        return None

    def matches(self, kind, parameters, headers):
        return search(self.resources, kind, parameters)

    def extras(self, page, parameters):
        return included(self.resources, page, parameters)

    def answer(self, target, headers):
        url = urlsplit(target)
        kind, parameters = url.path.removeprefix("/fhir").strip("/"), parse_qsl(url.query)
        kind = kind or dict(parameters)["_type"]
        if kind == "metadata":
            return 200, {"resourceType": "CapabilityStatement", "fhirVersion": self.fhir_version}
        if "/" in kind:
            found = read(self.resources, kind)
            return (200, found) if found else (404, outcome(code="not-found"))
        if status := self.refusal(kind, dict(parameters)):
            return status, outcome()
        found, start = self.matches(kind, parameters, headers), int(dict(parameters).get("_at", 0))
        page, links = found[start : start + self.page_size], []
        if start + self.page_size < len(found):
            rest = dict(parameters) | {"_at": start + self.page_size, "_type": kind}
            links = [{"relation": "next", "url": f"{self.base}?{urlencode(rest)}"}]
        return 200, bundle(page + self.extras(page, parameters), link=links)

    def access(self):
        grant = {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 300}
        return {"fhirServer": self.base, "fhirAuthorization": grant}

    @contextmanager
    def running(self):
        with _Server(("127.0.0.1", 0), _Handler) as server:
            server.ehr, self.base = self, f"http://127.0.0.1:{server.server_port}/fhir"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield self
            finally:
                self.stopping.set()
                server.shutdown()


class Epic(Ehr):
    """Pages grouped by kind, an outcome in every answer, and no MedicationAdministration."""

    def refusal(self, kind, parameters):
        if kind == "Observation" and not {"category", "code"} & set(parameters):
            return 400
        return 403 if kind == "MedicationAdministration" else None

    def matches(self, kind, parameters, headers):
        found = search(self.resources, kind, [*parameters, ("_sort", "-date")])
        return sorted(found, key=lambda resource: json.dumps(resource.get("code")))

    def extras(self, page, parameters):
        return [outcome("warning", detail="59204" if page else "4101")]


class Oracle(Ehr):
    """No `_sort`, no `_include`, at most 200 a page, and a time of day with `effective-time`."""

    def refusal(self, kind, parameters):
        unsupported = {"_sort", "_include", "authoredon"} & set(parameters)
        lacks_time = "T" not in parameters.get("effective-time", "T")
        return 400 if unsupported or lacks_time or int(parameters.get("_count", 50)) > 200 else None


class Hapi(Ehr):
    """Answers from a cache, here an empty one, unless told not to."""

    page_size = 20

    def matches(self, kind, parameters, headers):
        is_fresh = headers.get("Cache-Control") == "no-cache"
        return super().matches(kind, parameters, headers) if is_fresh else []


class Careless(Ehr):
    """Ignores every parameter, the patient included."""

    def matches(self, kind, parameters, headers):
        return search(self.resources, kind, [])


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.ehr = ehr = self.server.ehr
        ehr.requests.append((self.path, dict(self.headers)))
        ehr.connections.add(self.client_address)
        with suppress(ConnectionError):
            if self.headers.get("Authorization") != f"Bearer {TOKEN}":
                self.reply(401, outcome(code="login"))
            elif not (ehr.fault and ehr.fault(self)):
                self.reply(*ehr.answer(self.path, self.headers))

    def reply(self, status, body=b"", **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content_Length": len(data)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)
        return True

    def log_message(self, *_):
        pass
