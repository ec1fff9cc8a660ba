"""Real servers for tests, each on a free loopback port."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import requests

FHIR_TOKEN = "test-token"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, ready_url, log, **popen):
    """Run a server until the block ends, writing its output to the file `log`."""
    with log.open("ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **popen)
    try:
        deadline = time.monotonic() + 90
        while True:
            with suppress(requests.RequestException):
                requests.get(ready_url, timeout=30)
                break
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield process
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def demo(folder, *options):
    """`wardlight demo`; yields its base URL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "cdshooks", "demo", "--no-browser", "--port", str(port)]
    with running([*command, *options], f"{url}/cds-services", folder / "demo.log", cwd=folder):
        yield url


@dataclass
class FhirServer:
    url: str
    token: str = FHIR_TOKEN

    def load(self, resources):
        entries = [
            {"resource": r, "request": {"method": "PUT", "url": f"{r['resourceType']}/{r['id']}"}}
            for r in resources
        ]
        for start in range(0, len(entries), 1000):
            bundle = {"resourceType": "Bundle", "type": "transaction"}
            reply = requests.post(
                self.url,
                json=bundle | {"entry": entries[start : start + 1000]},
                headers={"Authorization": f"Bearer {self.token}"},
                timeout=300,
            )
            assert reply.ok, reply.text[:500]

    def access(self):
        """The part of a hook request that lets a service read this server."""
        grant = {"access_token": self.token, "token_type": "Bearer", "expires_in": 300}
        grant |= {"scope": "user/*.read", "subject": "wardlight"}
        return {"fhirServer": self.url, "fhirAuthorization": grant}


@contextmanager
def sekmet(executable, folder, smart_clients=()):
    """An empty FHIR R4 server that demands a bearer token."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/fhir"
    settings = {
        "host": "127.0.0.1",
        "port": port,
        "base_url": url,
        "simulator": {"enabled": False},
        "log_inbound": False,
        "server_auth": {
            "types": ["bearer", "smart"],
            "tokens": [FHIR_TOKEN],
            "smart_clients": list(smart_clients),
        },
    }
    (folder / "settings.yaml").write_text(json.dumps(settings))
    command = [executable, "serve", "--config", "settings.yaml", "--host", "127.0.0.1"]
    with running(command, f"{url}/metadata", folder / "fhir.log", cwd=folder):
        yield FhirServer(url)
