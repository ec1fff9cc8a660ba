"""The demo page and the SMART app in Chromium."""

import shutil
import subprocess
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from cdshooks.kit.scenario import Scenario
from tests.support.deployment import under_gunicorn
from tests.support.smart import smart_ehr
from tests.support.validators import node_modules

WIDE, NARROW = {"width": 1440, "height": 900}, {"width": 340, "height": 800}
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    # Third-party cookies are blocked, and no name but loopback's resolves.
    only_loopback = "MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
    flags = ["--test-third-party-cookie-phaseout", f"--host-resolver-rules={only_loopback}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """Any error in its console fails the test, unless the test takes it off `page.errors`."""
    context = browser.new_context(viewport=WIDE, permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(60_000)
    page = context.new_page()
    page.errors = []
    page.on("console", lambda said: said.type == "error" and page.errors.append(said.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    yield page
    context.close()
    assert not page.errors


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    with (
        smart_ehr() as ehr,
        under_gunicorn(folder, server={"workers": 2}, **ehr.settings()) as served,
    ):
        yield ehr, served.url


@pytest.fixture
def ehr(hospital):
    hospital[0].reset()
    return hospital[0]


@pytest.fixture
def url(hospital):
    return hospital[1]


def expect_refusal(page, status, words):
    expect(page.locator("main")).to_contain_text(words)
    assert f"status of {status}" in page.errors.pop()


def expect_accessible(page):
    page.evaluate((node_modules() / "axe-core" / "axe.min.js").read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    serious = [v for v in found if v["impact"] in ("serious", "critical")]
    assert not [(v["id"], v["nodes"][0]["html"]) for v in serious]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_from_the_demo_page_to_a_card_to_the_app_by_keyboard(page, demo_url):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(demo_url)
    page.get_by_role("link", name="Septic shock").press("Enter")
    card = page.locator(".card", has_text="NEWS2 18")
    card.locator("[data-launch]").press("Enter")
    app = page.frame_locator("iframe")
    expect(app.locator("#verdict")).to_contain_text("NEWS2 18")
    app.locator(".tile summary", has_text="Lactate").press("Enter")
    expect(app.locator(".tile dd", has_text="2.8 mmol/L")).to_be_visible()
    assert all(url.startswith(demo_url) for url in asked)


def test_a_changed_vital_sign_reaches_the_card_and_the_app(page, demo_url):
    page.goto(f"{demo_url}/?patient=well")
    expect(page.locator(".card h3")).to_contain_text("NEWS2 0")
    page.get_by_label("Systolic pressure").fill("80")
    page.locator(".card.warning", has_text="NEWS2 3").locator("[data-launch]").click()
    expect(page.frame_locator("iframe").locator("#verdict")).to_contain_text("NEWS2 3")
    page.get_by_role("button", name="Close").click()
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#cards")).to_contain_text("NEWS2 0")


def test_drafting_accepting_and_dismissing(page, demo_url):
    page.goto(f"{demo_url}/?patient=bleeding")
    page.get_by_role("button", name="transfusion").click()
    expect(page.locator("#basket")).to_contain_text("transfusion")
    risk = page.locator(".card", has_text="Deterioration risk")
    risk.get_by_text("Dismiss").click()
    risk.get_by_role("button", name="Already aware").click()
    expect(page.get_by_role("status")).to_contain_text("Dismissed")
    expect(risk).to_have_count(0)
    page.get_by_label("SpO2").fill("85")
    expect(risk).to_contain_text("NEWS2 10")
    page.get_by_label("Draft an order").select_option("heparin")
    expect(page.locator("#cards")).to_contain_text("Check the anticoagulant order")


def test_the_copied_curl_works(page, demo_url):
    page.goto(f"{demo_url}/?patient=fast-af")
    expect(page.locator("#cards")).to_contain_text("NEWS2 3")
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.get_by_role("status")).to_contain_text("Copied")
    command = page.evaluate("navigator.clipboard.readText()")
    assert "NEWS2 3" in subprocess.run(command, shell=True, capture_output=True, text=True).stdout
    page.get_by_role("button", name="View JSON").click()
    expect(page.locator("#request")).to_contain_text("synthetic-fast-af")
    expect(page.locator("#response")).to_contain_text("NEWS2 3")


@pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
def test_both_pages_are_accessible_and_fit(page, demo_url, ehr, url, size):
    page.set_viewport_size(size)
    page.goto(demo_url)
    expect(page.locator(".card")).to_have_count(3)
    expect_accessible(page)
    for name in ("emergency", "icu"):
        page.goto(url + ehr.launch_path(ehr.admit(name)))
        page.get_by_text("Treatments model").click()
        expect_accessible(page)


def test_the_app_works_in_its_ehrs_frame_without_third_party_cookies(page, ehr, url):
    page.goto(f"{ehr.url}/frame?{urlencode({'src': url + ehr.launch_path(ehr.admit('bleeding'))})}")
    app = page.frame_locator("iframe")
    for _ in range(3):
        expect(app.locator("#verdict")).to_contain_text("NEWS2 7")
        with page.expect_response(lambda reply: "/app/view/" in reply.url) as refreshed:
            app.get_by_role("link", name="Refresh").click()
        assert refreshed.value.ok


def test_no_other_site_may_frame_it(page, ehr, url):
    stranger = ehr.url.replace("localhost", "127.0.0.1")
    with page.expect_console_message(lambda said: "frame-ancestors" in said.text):
        page.goto(
            f"{stranger}/frame?{urlencode({'src': url + ehr.launch_path(ehr.admit('well'))})}"
        )
    expect(page.frame_locator("iframe").locator("#verdict")).to_have_count(0)
    page.errors.clear()


def test_an_issuer_that_is_not_configured_is_refused(page, ehr, url):
    page.goto(url + ehr.launch_path("x").replace("localhost", "127.0.0.1"))
    expect_refusal(page, 403, "not one that Wardlight is set up for")
    assert ehr.requests == 0
    expect_accessible(page)


def test_a_wrong_state_is_refused(page, ehr, url):
    login = page.request.get(url + ehr.launch_path(ehr.admit("well")), max_redirects=0)
    callback = page.request.get(login.headers["location"], max_redirects=0).headers["location"]
    page.goto(callback + "x")
    expect_refusal(page, 400, "not started in this browser")
    assert not ehr.tokens
    page.goto(callback)
    expect(page.locator("#verdict")).to_contain_text("NEWS2 0")


def test_an_expired_token_ends_the_session(page, ehr, url):
    page.goto(url + ehr.launch_path(ehr.admit("well")))
    ehr.tokens.clear()
    page.get_by_role("link", name="Refresh").click()
    expect_refusal(page, 401, "sign-in has expired")


def test_an_empty_chart_is_not_low_risk(page, ehr, url):
    nobody = Scenario(name="empty", title="", age=60, setting="unknown", arrived_hours_ago=1)
    page.goto(url + ehr.launch_path(ehr.admit(nobody)))
    expect(page.locator(".verdict")).to_contain_text("This does not mean low risk")
    expect(page.locator(".verdict")).not_to_contain_text("%")


def test_markup_in_a_patients_or_a_drugs_name_stays_text(page, ehr, url):
    patient = ehr.admit("respiratory-failure")
    ehr.resources[0]["name"] = [{"given": [MARKUP], "family": "Synthetic"}]
    drug = next(r for r in ehr.resources if r["resourceType"] == "MedicationAdministration")
    drug["medicationCodeableConcept"] = {"text": MARKUP}
    page.goto(url + ehr.launch_path(patient))
    expect(page.locator("h1")).to_have_text(f"{MARKUP} Synthetic")
    expect(page.locator("main")).to_contain_text(MARKUP)
    expect(page.locator("img[src=x]")).to_have_count(0)
