"""`wardlight serve` as a process: start, workers, limits on the wire, reload and shutdown."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
import requests

from cdshooks.kit.calls import fhir_access
from tests.support import servers
from tests.support.databases import empty_postgres
from tests.support.deployment import (
    ACCESS_TOKEN,
    VIEW,
    call_for,
    eventually,
    outcome,
    traffic,
    under_gunicorn,
    write_settings,
)
from tests.support.signing import Signer, certificate, key_server
from wardlight_models.bundle import shipped_folders

DISCOVERY = "/cds-services"


def failed_start(folder, *options):
    command = [sys.executable, "-m", "cdshooks", "serve", *options]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
    return result.stderr


def test_without_settings_or_an_ehr_serve_says_what_to_do(tmp_path):
    assert "wardlight init" in failed_start(tmp_path)
    (tmp_path / "wardlight.toml").touch()
    assert "Add an [ehr.NAME] table" in failed_start(tmp_path)


def test_a_busy_port_gets_a_fix(tmp_path):
    write_settings(tmp_path, {"main": Signer()})
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert f"Port {port} is in use" in failed_start(tmp_path, "--port", str(port))


def weights(bundle):
    return max(
        (f for f in bundle.iterdir() if "json" not in f.name), key=lambda f: f.stat().st_size
    )


def truncate(file):
    file.write_bytes(file.read_bytes()[:-100])


def alter(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def own_bundle(folder):
    return shutil.copytree(shipped_folders()["deterioration"], folder / "own")


@pytest.mark.parametrize("damage", [truncate, alter])
def test_a_damaged_bundle_stops_the_start(tmp_path, damage):
    damage(weights(own_bundle(tmp_path)))
    write_settings(tmp_path, {"main": Signer()}, models={"deterioration": "own"})
    assert str(tmp_path / "own") in failed_start(tmp_path, "--check")


def test_a_bundle_under_a_mistyped_role_stops_the_start(tmp_path):
    write_settings(tmp_path, {"main": Signer()}, models={"deteriation": str(own_bundle(tmp_path))})
    assert "not deteriation" in failed_start(tmp_path, "--check")


@contextmanager
def hanging_server():
    """Takes connections and never answers; yields its URL and an event set at the first one."""
    reached, held = threading.Event(), []

    def take():
        with suppress(OSError):
            while True:
                held.append(listener.accept()[0])
                reached.set()

    def release():
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)
        for connection in held:
            connection.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=take, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/fhir", reached, release
        release()


def test_a_hanging_fhir_server_holds_up_no_other_call_and_shutdown_waits_for_it(tmp_path):
    with hanging_server() as (base, reached, release), ThreadPoolExecutor() as pool:
        tables = {"ehr": {"main": {"fhir_bases": [base]}}, "limits": {"fetch_seconds": 30}}
        with under_gunicorn(tmp_path, server={"workers": 1}, **tables) as server:
            request = call_for() | {"prefetch": {}} | fhir_access(base, ACCESS_TOKEN)
            slow = pool.submit(server.call, request)
            assert reached.wait(60)
            assert server.cards("septic-shock")
            server.process.terminate()
            eventually(lambda: "Handling signal: term" in server.messages())
            assert not slow.done()
            release()
            assert "could not be read" in slow.result().json()["cards"][0]["summary"]
    assert len(server.rows("calls")) == 2
    assert not list(tmp_path.glob("wardlight-metrics-*"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    signer = Signer()
    with key_server(signer) as keys:
        tables = {"ehr": {"main": {"jwks_url": keys.url}}, "limits": {"body_mb": 20}}
        with under_gunicorn(
            tmp_path_factory.mktemp("serve"), {"main": signer}, **tables
        ) as running:
            eventually(lambda: len(running.workers()) == 2)
            yield running


@contextmanager
def only(server, worker):
    """Pauses the other worker, so that this one takes every call."""
    (other,) = (child for child in server.process.children() if child.pid != worker)
    other.suspend()
    try:
        yield
    finally:
        other.resume()


def test_a_second_worker_refuses_a_replay_and_both_count_in_the_metrics(server):
    token = server.signer.token(server.url + DISCOVERY)
    before = server.metric("requests_total", route=DISCOVERY)
    replies = {}
    for worker in server.workers():
        with only(server, worker):
            replies[worker] = server.send(DISCOVERY, token=token)
    assert [reply.status_code for reply in replies.values()] == [200, 401]
    assert {line.get("request_id"): line["pid"] for line in server.log()}.items() >= {
        (reply.headers["X-Request-Id"], worker) for worker, reply in replies.items()
    }
    assert server.metric("requests_total", route=DISCOVERY) == before + 2


def test_two_servers_on_one_postgres_share_tokens_and_dismissals(tmp_path_factory, postgres_url):
    signers, public = {"main": Signer()}, "https://cds.example.org"
    with empty_postgres(postgres_url) as url:
        tables = {"server": {"public_url": public, "workers": 1}, "store": {"url": url}}
        with (
            under_gunicorn(tmp_path_factory.mktemp("one"), signers, **tables) as one,
            under_gunicorn(tmp_path_factory.mktemp("other"), signers, **tables) as other,
        ):
            token = one.signer.token(public + DISCOVERY)
            assert one.send(DISCOVERY, token=token).status_code == 200
            assert other.send(DISCOVERY, token=token).status_code == 401
            assert other.metric("refused_tokens_total", reason="replay") == 1
            assert other.feed_back(*map(outcome, one.cards("septic-shock"))).status_code == 200
            assert one.cards("septic-shock") == []


def test_large_and_chunked_bodies_arrive_whole_on_one_connection(server):
    body = json.dumps(call_for()).encode()
    padded = body[:-1] + b" " * 15_000_000 + b"}"
    with requests.Session() as session:
        kept_alive = replace(server, session=session)
        replies = [kept_alive.send(VIEW, sent) for sent in (body, padded, iter([padded]), body)]
    assert len({reply.json()["cards"][0]["summary"] for reply in replies}) == 1


def raw_exchange(server, text, half_close=False):
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=60) as link:
        link.sendall(text.encode())
        if half_close:
            link.shutdown(socket.SHUT_WR)
        return int(link.recv(4096).split()[1])


def head(server, length):
    token = server.signer.token(server.url + VIEW)
    lines = [f"POST {VIEW} HTTP/1.1", "Host: x", f"Authorization: Bearer {token}"]
    return "\r\n".join([*lines, f"Content-Length: {length}", "", ""])


def test_a_body_past_the_limit_is_refused_unread_and_one_cut_short_is_named(server):
    assert raw_exchange(server, head(server, 10**12)) == 413
    assert raw_exchange(server, head(server, 100) + "{", half_close=True) == 400
    assert server.send(VIEW, iter([b" " * 20_000_001])).status_code == 413


def test_a_refusal_reaches_a_client_that_is_still_sending(server):
    with closing(HTTPConnection(urlsplit(server.url).netloc, timeout=60)) as connection:
        connection.request("POST", VIEW, b" " * 10_000_000)
        assert connection.getresponse().status == 401


def test_a_malformed_request_is_not_quoted_in_the_log(server):
    assert raw_exchange(server, f"GET /?code={ACCESS_TOKEN}\r\n\r\n") == 400
    assert server.send(f"/fhir/Patient/synthetic-1?code={ACCESS_TOKEN}").status_code == 404
    assert "Invalid request" in server.messages()
    assert ACCESS_TOKEN not in json.dumps(server.log())


def test_a_killed_worker_is_replaced_and_no_acknowledged_feedback_is_lost(server):
    with traffic(server) as seen:
        for victim in server.process.children():
            seen.wait_for(20)
            victim.kill()
            eventually(lambda v=victim: len(server.workers() - {v.pid}) == 2)
        seen.wait_for(20)
    assert set(seen.statuses) <= {200, "broken"}
    assert seen.acknowledged <= {row["card"] for row in server.rows("feedback")}
    assert seen.answered <= {row["id"] for row in server.rows("calls")}


def reload(server):
    old = server.workers()
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: not old & server.workers())


def test_a_reload_drops_no_call_and_a_bad_one_changes_nothing(tmp_path):
    bundle, signers = own_bundle(tmp_path), {"main": Signer()}
    tables = {"models": {"deterioration": "own"}, "limits": {"body_seconds": 2}}
    with under_gunicorn(tmp_path, signers, **tables) as server, traffic(server) as seen:
        signers["added"] = added = Signer("https://added.example.org")
        write_settings(tmp_path, signers, **tables)
        assert server.signed_by(added).send(DISCOVERY).status_code == 401
        reload(server)
        for damage in (lambda: alter(weights(bundle)), lambda: truncate(tmp_path / "added.json")):
            seen.wait_for(10)
            damage()
            reload(server)
            assert server.signed_by(added).cards("septic-shock")
            shutil.copytree(shipped_folders()["deterioration"], bundle, dirs_exist_ok=True)
        refusals = [text for text in server.messages() if text.startswith("Not reloaded")]
        assert [str(bundle) in refusals[0], "added.json" in refusals[1]] == [True, True]
        assert raw_exchange(server, head(server, 100) + "{") == 408
    assert set(seen.statuses) == {200}


def test_tls_is_served_from_a_certificate(tmp_path):
    signer, port = Signer(), servers.free_port()
    (tmp_path / "cert.pem").write_bytes(certificate(signer.key))
    (tmp_path / "key.pem").write_bytes(Signer().private_pem())
    tls = {"tls_certificate": "cert.pem", "tls_key": "key.pem", "port": port}
    write_settings(tmp_path, {"main": signer}, server=tls)
    assert "not a PEM certificate and its key" in failed_start(tmp_path)

    (tmp_path / "key.pem").write_bytes(signer.private_pem())
    url = f"https://127.0.0.1:{port}{VIEW}"
    command = [sys.executable, "-m", "cdshooks", "serve"]
    with (tmp_path / "serve.log").open("w") as log:
        process = subprocess.Popen(command, cwd=tmp_path, stderr=log)
    try:
        eventually(lambda: "Listening" in (tmp_path / "serve.log").read_text())
        headers = {"Authorization": f"Bearer {signer.token(url)}"}
        reply = requests.post(url, json=call_for(), headers=headers, verify=tmp_path / "cert.pem")
        assert reply.json()["cards"]
    finally:
        process.terminate()
        assert process.wait(60) == 0
