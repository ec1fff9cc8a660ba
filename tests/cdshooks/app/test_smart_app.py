"""The app under `serve`, with a test client in place of the browser."""

import html
import re
import time
from urllib.parse import parse_qs, urlsplit

import jwt
import pytest
import requests

from cdshooks.kit.scenario import Scenario, builtin
from tests.support.deployment import in_process
from tests.support.smart import smart_ehr


@pytest.fixture(scope="module")
def running_ehr():
    with smart_ehr() as ehr:
        yield ehr


@pytest.fixture(autouse=True)
def _still_clock(monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)


@pytest.fixture
def ehr(running_ehr):
    running_ehr.reset()
    return running_ehr


@pytest.fixture(scope="module")
def deployment(running_ehr, tmp_path_factory):
    return in_process(tmp_path_factory.mktemp("app"), **running_ehr.settings())


@pytest.fixture
def browser(deployment):
    return deployment.app.test_client()


def local(url):
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


def sign_in(browser, ehr, patient):
    """The callback that the EHR sends the browser to."""
    login = browser.get(ehr.launch_path(patient)).location
    return local(requests.get(login, allow_redirects=False, timeout=60).headers["Location"])


def launch(browser, ehr, patient):
    reply = browser.get(sign_in(browser, ehr, patient))
    return browser.get(local(reply.location)) if reply.location else reply


def words(reply):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", reply.text)).split())


def lane(reply, title):
    """What the plot with this title says to a screen reader: nine values, the oldest first."""
    return re.search(f'aria-label="{title}[^"]* to now: ([^"]*)"', reply.text)[1].split(", ")


def test_the_page_opens_with_the_first_card_for_every_patient(browser, ehr, deployment):
    for name, scenario in builtin().items():
        ehr.reset()
        ehr.refused = scenario.awkward.refused
        page = launch(browser, ehr, ehr.admit(name))
        assert page.status_code == 200, name
        assert not re.search(r"\b(nan|inf)\b", page.text), name
        for card in deployment.cards(name):
            if card["source"]["topic"]["code"].startswith(("Deterioration", "Limit")):
                assert card["summary"] in words(page), name


def test_the_course_ends_at_the_cards_figures_and_has_no_value_before_the_first_vitals(
    browser, ehr
):
    page = launch(browser, ehr, ehr.admit("septic-shock"))
    assert lane(page, "NEWS2") == ["none", "0", "0", "0", "0", "0", "2", "6", "18"]
    risks = lane(page, "Risk of")
    assert risks[0] == "none"
    assert f"Deterioration risk {risks[-1]} in 24 h" in words(page)
    assert "Lactate 4.6 mmol/L ▲ high" in words(page)


def test_a_risk_is_drawn_only_while_its_model_applies(browser, ehr):
    page = launch(browser, ehr, ehr.admit("icu"))
    on_the_ward = [value != "none" for value in lane(page, "Risk of ventilation")]
    assert on_the_ward == [False] * 4 + [True] * 2 + [False] * 3
    assert 'aria-label="running (norepinephrine, 10 h ago)"' in page.text


@pytest.mark.parametrize("name", ["child", "pregnant"])
def test_adult_ranges_are_not_drawn_for_others(browser, ehr, name):
    assert 'class="band"' not in launch(browser, ehr, ehr.admit(name)).text


def test_a_chosen_saturation_target_is_the_band(browser, ehr):
    assert "SpO2 88 % normal 88\N{EN DASH}92" in words(
        launch(browser, ehr, ehr.admit("copd-flare"))
    )


def test_cautions_and_gaps_are_shown(browser, ehr):
    assert "Caution: Allergy: penicillin" in words(launch(browser, ehr, ehr.admit("emergency")))
    ehr.refused = ["AllergyIntolerance"]
    page = words(launch(browser, ehr, ehr.admit("patchy-record")))
    assert "Could not read allergies" in page
    assert "“Lactate”: unmapped code (2)" in page


def test_unreadable_vitals_are_not_shown_as_none(browser, ehr):
    ehr.refused = ["Observation"]
    page = words(launch(browser, ehr, ehr.admit("septic-shock")))
    assert "This does not mean low risk" in page
    assert "could not be read in full" in page
    assert "None in the last" not in page


def test_minute_by_minute_monitoring_stays_a_light_page(browser, ehr):
    minutes = range(0, 48 * 60, 2)
    vitals = {"hours_ago": [m / 60 for m in minutes], "heart_rate": [70 + m % 9 for m in minutes]}
    vitals |= {"resp_rate": 14, "spo2": 98}
    patient = Scenario(
        name="m", title="", age=50, setting="ward", arrived_hours_ago=50, vitals=vitals
    )
    page = launch(browser, ehr, ehr.admit(patient))
    assert "Deterioration risk" in page.text
    assert len(page.data) < 200_000


def test_the_token_is_in_no_url_page_or_readable_cookie(browser, ehr):
    callback = browser.get(sign_in(browser, ehr, ehr.admit("well")))
    page = browser.get(local(callback.location))
    (token,) = ehr.tokens
    assert token not in f"{callback.headers}{page.headers}{page.text}"
    assert "synthetic" not in str(callback.headers)
    assert all("HttpOnly" in cookie for cookie in callback.headers.getlist("Set-Cookie"))
    assert page.headers["Cache-Control"] == "no-store"
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert policy.endswith(f"frame-ancestors {ehr.url}")


def test_two_patients_open_at_once_keep_their_own_pages(browser, ehr):
    callbacks = {name: sign_in(browser, ehr, ehr.admit(name)) for name in ("well", "bleeding")}
    pages = {name: local(browser.get(url).location) for name, url in callbacks.items()}
    for name, url in pages.items():
        assert f"<h1>Synthetic {name}</h1>" in browser.get(url).text


@pytest.mark.parametrize("suffix", ["/other", "x", "/../admin"])
def test_only_a_configured_issuer_is_contacted(browser, ehr, suffix):
    reply = browser.get("/app/launch", query_string={"iss": ehr.fhir + suffix, "launch": "x"})
    assert (reply.status_code, ehr.requests) == (403, 0)


def test_a_callback_or_page_is_useless_in_another_browser(browser, ehr, deployment):
    callback, other = sign_in(browser, ehr, ehr.admit("well")), deployment.app.test_client()
    assert (other.get(callback).status_code, ehr.tokens) == (400, set())
    assert other.get(local(browser.get(callback).location)).status_code == 401
    assert browser.get(callback).status_code == 400


def test_a_session_ends_with_its_token(browser, ehr, monkeypatch):
    page = local(browser.get(sign_in(browser, ehr, ehr.admit("well"))).location)
    later, asked = time.time() + 601, ehr.requests
    monkeypatch.setattr(time, "time", lambda: later)
    assert (browser.get(page).status_code, ehr.requests) == (401, asked)


def test_a_token_too_long_for_a_cookie_still_gives_the_page(browser, ehr):
    ehr.token_prefix = "t" * 5000
    page = launch(browser, ehr, ehr.admit("well"))
    assert "Deterioration risk" in page.text
    assert "Refresh" not in page.text


def id_token(user):
    return jwt.encode({"fhirUser": user}, jwt.Key.load("k" * 32, "HS256"), "HS256")


@pytest.mark.parametrize(
    ("grant", "status", "said"),
    [
        ({"id_token": id_token("Practitioner/1"), "expires_in": "600"}, 200, "NEWS2 0"),
        ({"id_token": id_token("https://ehr.example.org/Patient/1")}, 403, "for clinicians"),
        ({"id_token": id_token("RelatedPerson/1")}, 403, "for clinicians"),
        ({"id_token": "garbled"}, 502, "who is signed in"),
        ({"patient": None}, 502, "named no patient"),
        ({"patient": "nobody"}, 502, "answered HTTP 404"),
        ({"access_token": ["x"]}, 502, "could not be read"),
        ({"access_token": "revoked"}, 401, "has expired"),
    ],
)
def test_what_the_ehr_grants_decides_the_page(browser, ehr, grant, status, said):
    ehr.grant = grant
    page = launch(browser, ehr, ehr.admit("well"))
    assert page.status_code == status
    assert said in words(page)


def test_a_denied_login_is_explained_without_echoing_the_ehr(browser, ehr):
    state = parse_qs(urlsplit(browser.get(ehr.launch_path("x")).location).query)["state"][0]
    reply = browser.get(f"/app/callback?state={state}&error=<b>no</b>")
    assert reply.status_code == 403
    assert "did not grant access" in reply.text


@pytest.mark.parametrize(
    "endpoint", ["javascript:alert(1)", "http://ehr.invalid/login", "http://["]
)
def test_a_login_is_never_sent_in_the_clear(browser, ehr, endpoint):
    ehr.configuration = {"authorization_endpoint": endpoint}
    assert browser.get(ehr.launch_path("x")).status_code == 502


@pytest.mark.parametrize(("capabilities", "scope"), [(["permission-v2"], "rs"), ([], "read")])
def test_scopes_are_in_the_version_that_the_ehr_speaks(browser, ehr, capabilities, scope):
    ehr.configuration = {"capabilities": capabilities}
    asked = parse_qs(urlsplit(browser.get(ehr.launch_path("x")).location).query)
    assert f"patient/Observation.{scope}" in asked["scope"][0].split()


def test_a_confidential_app_authenticates(ehr, browser, tmp_path):
    ehr.client_secret, patient = "secret", ehr.admit("well")
    assert launch(browser, ehr, patient).status_code == 502
    deployment = in_process(tmp_path, **ehr.settings(client_secret="secret"))
    assert launch(deployment.app.test_client(), ehr, patient).status_code == 200


@pytest.mark.parametrize("everywhere", [True, False])
def test_shadow_mode_shows_nothing_here_either(ehr, tmp_path, everywhere):
    tables = ehr.settings()
    tables["ehr"]["main"]["shadow"] = not everywhere
    deployment = in_process(tmp_path, alerts={"shadow": everywhere}, **tables)
    assert deployment.app.test_client().get(ehr.launch_path("x")).status_code == 403


@pytest.mark.parametrize(
    "path", ["/", "/demo/requests/well", "/demo/fhir/metadata", "/demo/auth/authorize"]
)
def test_the_demo_does_not_exist_under_serve(browser, path):
    assert browser.get(path).status_code == 404
