"""A stand-in Bulk Data server on loopback, with the manners and faults that real ones have."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class BulkServer:
    """`script` maps a path to answers (status, headers, body) that come before the usual one."""

    origin: str = ""
    files: dict = field(default_factory=dict)
    manifest: dict = field(default_factory=dict)
    script: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)  # method, path, Authorization

    @property
    def url(self):
        return f"{self.origin}/fhir"

    def asked(self, path):
        return [request for request in self.requests if request[1] == path]

    def answer(self, method, path):
        if self.script.get(path):
            return self.script[path].pop(0)
        if path.endswith("$export"):
            return 202, {"Content-Location": f"{self.origin}/job"}, b""
        if path == "/job":
            listed = [
                {"type": name, "url": f"{self.origin}/files/{name}", "count": body.count(b"\n")}
                for name, body in self.files.items()
            ]
            manifest = {"requiresAccessToken": True, "output": listed} | self.manifest
            return (
                (202, {}, b"") if method == "DELETE" else (200, {}, json.dumps(manifest).encode())
            )
        body = self.files.get(path.removeprefix("/files/"))
        return (404, {}, b"") if body is None else (200, {}, body)


@contextmanager
def bulk_server(**state):
    bulk = BulkServer(**state)

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            path = self.path.partition("?")[0].replace("%24", "$")
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            bulk.requests.append((self.command, path, self.headers.get("Authorization")))
            status, headers, body = bulk.answer(self.command, path)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_DELETE = respond  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        bulk.origin = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield bulk
        server.shutdown()
