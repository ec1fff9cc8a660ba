"""An EHR that launches the SMART app: strict about the protocol, and able to misbehave."""

import hashlib
import secrets
import threading
import time
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlencode

from flask import Flask, abort, redirect, request
from markupsafe import escape
from werkzeug.serving import make_server

from cdshooks.kit.records import resources_of
from cdshooks.kit.scenario import builtin
from cdshooks.kit.search import included, read, search
from fhir_mapping.writing.bundles import searchset

CLIENT_ID = "wardlight-app"


@dataclass
class SmartEhr:
    """`grant` and `configuration` are merged into its answers; `refused` types get a 403."""

    url: str = ""
    resources: list = field(default_factory=list)
    grant: dict = field(default_factory=dict)
    configuration: dict = field(default_factory=dict)
    client_secret: str | None = None
    refused: tuple = ()
    token_prefix: str = "private-access-token"
    tokens: set = field(default_factory=set)
    logins: dict = field(default_factory=dict)
    requests: int = 0

    @property
    def fhir(self):
        return f"{self.url}/fhir"

    def admit(self, scenario):
        scenario = builtin()[scenario] if isinstance(scenario, str) else scenario
        self.resources += resources_of(scenario, time.time())
        return scenario.patient_id

    def launch_path(self, patient):
        return f"/app/launch?{urlencode({'iss': self.fhir, 'launch': patient})}"

    def settings(self, **smart):
        """Its tables for `tests.support.deployment`, as the EHR named `main`."""
        app = {"client_id": CLIENT_ID, "frame_origins": [self.url]} | smart
        return {"ehr": {"main": {"fhir_bases": [self.fhir]}}, "ehr.main.smart": app}

    def reset(self):
        vars(self).update(vars(SmartEhr(self.url)))


def _app(ehr):
    app = Flask(__name__)

    @app.before_request
    def count():
        ehr.requests += 1

    @app.get("/frame")
    def frame():
        return (
            f'<link rel="icon" href="data:,"><iframe src="{escape(request.args["src"])}"></iframe>'
        )

    @app.get("/fhir/.well-known/smart-configuration")
    def configuration():
        endpoints = {
            "authorization_endpoint": f"{ehr.url}/login",
            "token_endpoint": f"{ehr.url}/token",
        }
        return endpoints | {"capabilities": ["permission-v2"]} | ehr.configuration

    @app.get("/login")
    def login():
        asked = request.args
        fixed = {"client_id": CLIENT_ID, "aud": ehr.fhir, "code_challenge_method": "S256"}
        if not fixed.items() <= asked.to_dict().items() or len(asked["state"]) < 22:
            abort(400)
        ehr.logins[code := secrets.token_hex()] = asked
        return redirect(f"{asked['redirect_uri']}?code={code}&state={asked['state']}")

    @app.post("/token")
    def token():
        asked = ehr.logins.pop(request.form["code"], None) or abort(400)
        digest = hashlib.sha256(request.form["code_verifier"].encode()).digest()
        basic = request.authorization
        client = (basic.username, basic.password) if basic else (request.form["client_id"], None)
        if (
            urlsafe_b64encode(digest).decode().rstrip("=") != asked["code_challenge"]
            or request.form["redirect_uri"] != asked["redirect_uri"]
            or client != (CLIENT_ID, ehr.client_secret)
        ):
            abort(401)
        ehr.tokens.add(access := ehr.token_prefix + secrets.token_hex())
        return {"access_token": access, "expires_in": 600, "patient": asked["launch"]} | ehr.grant

    @app.get("/fhir/<path:target>")
    def fhir(target):
        if not request.authorization or request.authorization.token not in ehr.tokens:
            abort(401)
        if target in ehr.refused:
            abort(403)
        if "/" in target:
            return read(ehr.resources, target) or abort(404)
        asked = list(request.args.items(multi=True))
        matches = search(ehr.resources, target, asked)
        return searchset(matches, included(ehr.resources, matches, asked))

    return app


@contextmanager
def smart_ehr():
    """Named `localhost`, so that to a browser it is another site than 127.0.0.1."""
    ehr = SmartEhr()
    server = make_server("127.0.0.1", 0, _app(ehr), threaded=True)
    ehr.url = f"http://localhost:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield ehr
    finally:
        server.shutdown()
