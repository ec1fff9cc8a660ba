import base64
import hmac
import json
import time
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from hypothesis import given
from hypothesis import strategies as st

from cdshooks.server.auth import keys
from fhir_mapping.errors import InputError
from tests.support.deployment import VIEW, call_for, in_process
from tests.support.signing import Signer, certificate, key_server

DISCOVERY = "/cds-services"
MAIN = Signer(tenant="north")
SIBLING = Signer(tenant="south")
EPIC = Signer(
    "https://epic.example.org", key=rsa.generate_private_key(65537, 2048), algorithm="RS384"
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    signers = {"main": MAIN, "sibling": SIBLING, "epic": EPIC}
    public = {"public_url": "https://cds.example.org/wardlight"}
    return in_process(tmp_path_factory.mktemp("auth"), signers, server=public)


def encoded(part):
    raw = part if isinstance(part, bytes) else json.dumps(part).encode()
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()


def with_header(audience, algorithm, sign):
    header = encoded({"alg": algorithm, "typ": "JWT", "kid": MAIN.kid})
    signed = f"{header}.{MAIN.token(audience).split('.')[1]}"
    return f"{signed}.{encoded(sign(signed.encode()))}"


def altered(audience):
    header, _, signature = MAIN.token(audience).split(".")
    return f"{header}.{MAIN.token(audience).split('.')[1]}.{signature}"


def soon(seconds):
    return int(time.time()) + seconds


BAD_TOKENS = {
    "none sent": ("missing", lambda aud: ""),
    "not a JWT": ("malformed", lambda aud: "abc.def"),
    "alg none": ("algorithm", lambda aud: with_header(aud, "none", lambda _: b"")),
    "HMAC with the public key": (
        "algorithm",
        lambda aud: with_header(aud, "HS384", lambda s: hmac.digest(MAIN.pem(), s, "sha384")),
    ),
    "RSA for an EC key": ("algorithm", lambda aud: with_header(aud, "RS384", lambda _: b"x")),
    "claims altered": ("signature", altered),
    "a stranger's key": ("signature", lambda aud: replace(MAIN, key=Signer().key).token(aud)),
    "another tenant's key": ("unknown_key", lambda aud: SIBLING.token(aud, tenant="north")),
    "another EHR's key": (
        "unknown_key",
        lambda aud: EPIC.token(aud, iss=MAIN.issuer, tenant="north"),
    ),
    "unknown issuer": ("issuer", lambda aud: MAIN.token(aud, iss="https://else.example.org")),
    "no issuer": ("issuer", lambda aud: MAIN.token(aud, iss=None)),
    "unknown tenant": ("tenant", lambda aud: MAIN.token(aud, tenant="west")),
    "no tenant": ("tenant", lambda aud: MAIN.token(aud, tenant=None)),
    "another service's": ("audience", lambda aud: MAIN.token(f"{aud}/wardlight-order-sign")),
    "the Host header's": ("audience", lambda aud: MAIN.token(f"http://localhost{DISCOVERY}")),
    "expired": ("expired", lambda aud: MAIN.token(aud, exp=soon(-90))),
    "issued later": ("not_yet_valid", lambda aud: MAIN.token(aud, iat=soon(900))),
    "valid later": ("not_yet_valid", lambda aud: MAIN.token(aud, nbf=soon(900))),
    "good for a day": ("too_long_lived", lambda aud: MAIN.token(aud, exp=soon(86400))),
    "good for ever": ("malformed", lambda aud: MAIN.token(aud, exp=float("inf"))),
    "no audience": ("missing_claim", lambda aud: MAIN.token(None)),
    "no expiry": ("missing_claim", lambda aud: MAIN.token(aud, exp=None)),
    "no iat": ("missing_claim", lambda aud: MAIN.token(aud, iat=None)),
    "no jti": ("missing_claim", lambda aud: MAIN.token(aud, jti=None)),
    "empty jti": ("missing_claim", lambda aud: MAIN.token(aud, jti="")),
    "no kid": ("header", lambda aud: MAIN.token(aud, {"kid": None})),
    "an access token": ("header", lambda aud: MAIN.token(aud, {"typ": "at+jwt"})),
}


@pytest.mark.parametrize(("reason", "make"), BAD_TOKENS.values(), ids=BAD_TOKENS)
def test_a_bad_token_is_refused_and_only_the_operator_learns_why(server, reason, make):
    before = server.metric("refused_tokens_total", reason=reason)
    reply = server.send(DISCOVERY, token=make(server.url + DISCOVERY))
    assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert reply.json == server.send(DISCOVERY, token="").json
    assert server.metric("refused_tokens_total", reason=reason) == before + 1 + (
        reason == "missing"
    )


@pytest.mark.parametrize("path", [VIEW, f"{VIEW}/feedback", "/cds-services/no-such-service"])
def test_every_route_needs_a_token(server, path):
    assert server.send(path, call_for(), token="").status_code == 401


def test_a_token_is_good_once(server):
    token = MAIN.token(server.url + DISCOVERY, jti="once")
    assert [server.send(DISCOVERY, token=token).status_code for _ in range(2)] == [200, 401]
    assert (
        server.send(DISCOVERY, token=SIBLING.token(server.url + DISCOVERY, jti="once")).status_code
        == 200
    )


def test_a_forged_token_does_not_use_up_the_real_ones_jti(server):
    audience = server.url + DISCOVERY
    forged = replace(MAIN, key=Signer().key).token(audience, jti="shared")
    assert server.send(DISCOVERY, token=forged).status_code == 401
    assert server.send(DISCOVERY, token=MAIN.token(audience, jti="shared")).status_code == 200


def test_epics_token_is_accepted_for_a_service_and_its_feedback(server):
    def token():
        claims = {"sub": "client", "nbf": soon(-300), "exp": soon(900), "iat": soon(30)}
        return EPIC.token([server.url + VIEW], {"jku": "https://epic.example.org/keys"}, **claims)

    assert server.send(VIEW, call_for(), token=token()).status_code == 200
    assert server.send(f"{VIEW}/feedback", {"feedback": []}, token=token()).status_code == 200
    assert server.rows("calls")[-1]["ehr"] == "epic"


ANYTHING = st.recursive(
    st.text(max_size=5) | st.floats() | st.integers() | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


@given(st.sampled_from(["iss", "tenant", "exp", "iat", "nbf", "jti", "sub"]), ANYTHING)
def test_no_signed_claim_breaks_the_server(server, claim, value):
    token = MAIN.token(server.url + DISCOVERY, **{claim: value})
    assert server.send(DISCOVERY, token=token).status_code in (200, 401)


@given(st.dictionaries(st.sampled_from(["alg", "kid", "typ", "jku", "crit", "b64"]), ANYTHING))
def test_no_header_breaks_the_server(server, changes):
    header = encoded({"alg": "ES384", "typ": "JWT", "kid": MAIN.kid, "x": 1} | changes)
    token = ".".join([header, *MAIN.token(server.url + DISCOVERY).split(".")[1:]])
    assert server.send(DISCOVERY, token=token).status_code == 401


@pytest.mark.parametrize("pem", [MAIN.pem(), certificate(MAIN.key)], ids=["key", "certificate"])
def test_a_pem_file_as_windows_saves_it_is_a_keys_file(tmp_path, pem):
    (tmp_path / "key.pem").write_bytes(b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"))
    server = in_process(tmp_path, {"main": MAIN}, ehr={"main": {"keys_file": "key.pem"}})
    assert server.send(DISCOVERY).status_code == 200


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'{"keys": [{"kty": "oct", "kid": "k", "k": "c2VjcmV0"}, {"kty": "EC"}, {"kty": []}]}',
        json.dumps({"keys": [MAIN.jwk() | {"use": "enc"}]}).encode(),
        Signer(key=rsa.generate_private_key(65537, 1024)).pem(),
        MAIN.private_pem(),
    ],
    ids=["empty", "symmetric", "for encryption", "weak", "private"],
)
def test_a_file_without_a_usable_key_stops_the_start(tmp_path, content):
    (tmp_path / "key.pem").write_bytes(content)
    with pytest.raises(InputError, match=r"key\.pem holds no public signing key"):
        in_process(tmp_path, ehr={"main": {"keys_file": "key.pem"}})


class Clock:
    """The time as the key cache sees it."""

    monotonic = time.monotonic
    now = 1e9

    def time(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(keys, "time", Clock())
    return keys.time


@pytest.fixture
def published():
    with key_server(MAIN) as running:
        yield running


@pytest.fixture
def start(tmp_path, published):
    return lambda: in_process(tmp_path, {"main": MAIN}, ehr={"main": {"jwks_url": published.url}})


def status(server, signer=MAIN):
    return server.signed_by(signer).send(DISCOVERY).status_code


def refresh(server):
    (chore,) = server.app.extensions["wardlight"].upkeep.chores
    chore()


def test_a_new_key_is_found_and_a_withdrawn_one_dropped(start, published, clock):
    server, new = start(), Signer(tenant="north")
    assert status(server) == 200
    published.signers.append(new)
    clock.now += keys.RETRY_SECONDS + 1
    assert (status(server, new), status(server), published.fetches) == (200, 200, 2)
    published.signers.remove(MAIN)
    clock.now += keys.REFRESH_SECONDS + 1
    refresh(server)
    assert (status(server, new), status(server)) == (200, 401)


def test_made_up_kids_cost_the_key_server_one_fetch(start, published, clock):
    server = start()
    assert {status(server, Signer(tenant="north")) for _ in range(10)} == {401}
    assert published.fetches == 1


def test_another_jku_is_refused_and_never_fetched(start, published):
    server, stranger = start(), Signer(tenant="north")
    with key_server(stranger) as elsewhere:
        token = stranger.token(server.url + DISCOVERY, {"jku": elsewhere.url})
        assert (server.send(DISCOVERY, token=token).status_code, elsewhere.fetches) == (401, 0)
    token = MAIN.token(server.url + DISCOVERY, {"jku": published.url})
    assert server.send(DISCOVERY, token=token).status_code == 200


def test_a_redirect_from_the_key_server_is_not_followed(start, published):
    with key_server(MAIN) as elsewhere:
        published.reply = (302, {"Location": elsewhere.url}, "")
        assert (status(start()), elsewhere.fetches) == (503, 0)


@pytest.mark.parametrize(
    "reply",
    [
        (500, {}, ""),
        (200, {}, "<html>"),
        (200, {"Content-Length": "999"}, '{"keys": ['),
        (200, {"Content-Encoding": "gzip"}, "not gzip"),
        (200, {}, '{"keys": []}' + " " * 1_100_000),
    ],
    ids=["500", "HTML", "cut short", "bad encoding", "huge"],
)
def test_without_keys_calls_get_503_until_the_key_server_is_back(start, published, clock, reply):
    server, published.reply = start(), reply
    assert (status(server), status(server), published.fetches) == (503, 503, 1)
    assert server.metric("key_fetch_errors_total", ehr="main") == 1
    published.reply = None
    clock.now += keys.RETRY_SECONDS + 1
    assert status(server) == 200


def test_known_keys_last_a_day_of_outage_even_through_a_restart(start, published, clock):
    server = start()
    assert status(server) == 200
    published.reply = (503, {}, "")
    clock.now += keys.GRACE_SECONDS - 60
    refresh(server)
    assert (status(server), status(start())) == (200, 200)
    clock.now += 120
    assert (status(server), status(start())) == (503, 503)
