"""An EHR's side of authentication: its key, its tokens and its key server."""

import json
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@dataclass
class Signer:
    issuer: str = "https://ehr.example.org"
    tenant: str | None = None
    key: object = field(default_factory=lambda: ec.generate_private_key(ec.SECP384R1()))
    algorithm: str = "ES384"
    kid: str = field(default_factory=lambda: uuid.uuid4().hex)

    def token(self, audience, header=None, **changes):
        """A valid token, but for the changes; None takes a claim or a header out."""
        now = int(time.time())
        claims = {"iss": self.issuer, "aud": audience, "iat": now, "exp": now + 300}
        claims |= {"jti": str(uuid.uuid4()), "tenant": self.tenant} | changes
        payload = json.dumps({name: value for name, value in claims.items() if value is not None})
        headers = {"kid": self.kid} | (header or {})
        headers = {name: value for name, value in headers.items() if value or name == "typ"}
        key = jwt.Key.load(self.key, self.algorithm)
        return jwt.PyJWS().encode(payload.encode(), key, self.algorithm, headers)

    def jwk(self):
        algorithm = jwt.get_algorithm_by_name(self.algorithm)
        return algorithm.to_jwk(self.key.public_key(), as_dict=True) | {"kid": self.kid}

    def pem(self):
        return self.key.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )

    def private_pem(self):
        return self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )


def certificate(key):
    """A self-signed PEM certificate for loopback."""
    name = x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    signed = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA384())
    return signed.public_bytes(serialization.Encoding.PEM)


@dataclass
class KeyServer:
    """Publishes its signers' keys, unless `reply` (status, headers, body) says otherwise."""

    signers: list
    reply: tuple | None = None
    url: str = ""
    fetches: int = 0


@contextmanager
def key_server(*signers):
    state = KeyServer(list(signers))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.fetches += 1
            keys = json.dumps({"keys": [signer.jwk() for signer in state.signers]})
            status, headers, body = state.reply or (200, {}, keys)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url = f"http://127.0.0.1:{server.server_port}/jwks.json"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield state
        finally:
            server.shutdown()
