"""`wardlight demo` over HTTP, as curl and the CDS Hooks Sandbox call it."""

import re
import subprocess
import sys
import time
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from cdshooks.kit.calls import hook_request
from cdshooks.kit.scenario import builtin
from fhir_mapping.chart import YEAR
from tests.support import servers
from tests.support.validators import assert_valid

SANDBOX = {"Origin": "https://sandbox.cds-hooks.org", "Accept": "application/json+fhir"}


def get(url, **options):
    return requests.get(url, timeout=60, **options)


def post(url, **options):
    return requests.post(url, timeout=60, **options)


def cards(demo_url, call):
    reply = post(f"{demo_url}/cds-services/wardlight-{call['hook']}", json=call)
    assert reply.status_code == 200, reply.text
    return reply.json()["cards"]


def summaries(demo_url, name, **options):
    call = get(f"{demo_url}/demo/requests/{name}", params=options).json()
    return [card["summary"] for card in cards(demo_url, call)]


def untimed(texts):
    """Without the probabilities, which move with the clock between two calls."""
    return [re.sub(r"[\d.]+%", "%", text) for text in texts]


def test_the_printed_curl_gets_three_kinds_of_card(demo_url):
    risk, triage, treatments = summaries(demo_url, "emergency")
    assert re.fullmatch(r"Deterioration risk [\d.]+% in 24 h; NEWS2 15", risk)
    assert "ICU" in triage
    assert "fluid bolus" in treatments


def test_every_patient_gets_a_card_and_the_same_one_by_fetching(demo_url):
    for name in builtin():
        prefetched = summaries(demo_url, name)
        assert prefetched, name
        assert untimed(summaries(demo_url, name, prefetch="none")) == untimed(prefetched), name


@pytest.mark.parametrize("prefetch", ["all", "none"])
def test_a_changed_vital_sign_moves_the_card(demo_url, prefetch):
    changes = "resp_rate-32,sbp-80"
    assert "NEWS2 6" in summaries(demo_url, "well", changes=changes, prefetch=prefetch)[0]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("requests/nobody", 404),
        ("requests/well?hook=order-dispatch", 400),
        ("requests/well?style=plain", 400),
        ("requests/well?changes=sbp-nan", 400),
        ("requests/well?changes=weight-70", 400),
        ("what-if/sbp-9000/fhir/Patient/synthetic-well", 400),
        ("fhir/Patient/nobody", 404),
        ("fhir/Claim", 404),
        ("fhir/Observation?patient=synthetic-well&date=geyesterday", 400),
        ("fhir/Observation?patient=synthetic-well&date=2027", 400),
        ("fhir/AllergyIntolerance?patient=synthetic-patchy-record", 403),
        ("auth/authorize?response_type=code&client_id=wardlight-demo&redirect_uri=/elsewhere", 400),
    ],
)
def test_a_bad_request_gets_an_operation_outcome(demo_url, path, status):
    reply = get(f"{demo_url}/demo/{path}")
    assert (reply.status_code, reply.json()["resourceType"]) == (status, "OperationOutcome")


def test_the_fhir_server_is_read_only_and_checks_a_token(demo_url):
    url = f"{demo_url}/demo/fhir/Patient/synthetic-well"
    assert requests.put(url, json={}, timeout=60).status_code == 405
    assert get(url, headers={"Authorization": "Bearer made-up"}).status_code == 401
    assert post(f"{demo_url}/demo/auth/token", data={"code": "é"}).status_code == 400


def test_a_search_is_filtered_sorted_and_paged(demo_url):
    url = (
        f"{demo_url}/demo/fhir/Observation?patient=synthetic-well&code=8867-4&_sort=-date&_count=3"
    )
    pages = []
    while url:
        pages.append(get(url).json())
        url = next((link["url"] for link in pages[-1]["link"] if link["relation"] == "next"), None)
    assert_valid(pages)
    pulses = [[e["resource"]["valueQuantity"]["value"] for e in page["entry"]] for page in pages]
    assert pulses == [[72, 75, 72], [70, 76, 74], [78, 82]]


def test_the_sandboxs_calls_from_its_url_to_the_app(demo_url):
    link = re.search(r'href="(https://sandbox[^"]*)"', get(demo_url).text)[1].replace("&amp;", "&")
    (discovery,), (fhir,), (patient,) = parse_qs(urlsplit(link).query).values()

    def send(method, url, **options):
        asks = {"Access-Control-Request-Method": method}
        preflight = requests.options(url, headers=SANDBOX | asks, timeout=60)
        reply = requests.request(method, url, headers=SANDBOX, timeout=60, **options)
        for answer in (preflight, reply):
            assert answer.status_code == 200, url
            assert answer.headers["Access-Control-Allow-Origin"] == SANDBOX["Origin"]
        return reply.json()

    statement = send("GET", f"{fhir}/metadata")
    assert_valid([statement])
    assert statement["fhirVersion"] == "4.0.1"
    assert send("GET", f"{fhir}/Patient")["total"] == len(builtin())
    assert send("GET", f"{fhir}/Condition?patient={patient}")["total"] == 2
    service = send("GET", discovery)["services"][0]
    prefetch = {}
    for key, template in service["prefetch"].items():
        path, _, query = template.replace("{{context.patientId}}", patient).partition("?")
        target = ("POST", f"{fhir}/{path}/_search") if query else ("GET", f"{fhir}/{path}")
        prefetch[key] = send(*target, data=parse_qs(query))
    call = {"hook": service["hook"], "hookInstance": "1", "fhirServer": fhir, "prefetch": prefetch}
    call["context"] = {"patientId": patient, "userId": "Practitioner/example"}
    card = send("POST", f"{discovery}/{service['id']}", json=call)["cards"][0]
    launch_url = card["links"][0]["url"]
    body = {"launchUrl": launch_url, "parameters": {"patient": patient}}
    launch_id = send("POST", f"{fhir}/_services/smart/Launch", json=body)["launch_id"]
    page = get(launch_url, params={"iss": fhir, "launch": launch_id})
    summary, text = untimed([card["summary"], page.text])
    assert summary in text


def test_a_fhir_server_that_fails_gives_a_card_not_an_error(demo_url):
    call = get(f"{demo_url}/demo/requests/well?prefetch=none").json()
    (card,) = cards(demo_url, call | {"fhirServer": f"{demo_url}/no-fhir-here"})
    assert "No estimate" in card["summary"]
    assert "404" in card["detail"]


def test_markup_in_a_card_stays_text(demo_url):
    source = {"label": "x", "topic": {"system": "x", "code": "x"}}
    markup = "<img src=x> ![x](/x) [x](javascript:x)"
    card = {"summary": markup, "detail": markup, "indicator": "info", "source": source}
    page = post(f"{demo_url}/demo/cards", json={"cards": [card]}).text
    assert page.count("&lt;img src=x&gt;") == 2
    assert not re.search("<img|<a ", page)
    assert post(f"{demo_url}/demo/cards", json={"cards": [{}]}).status_code == 400


def test_at_latest_scores_an_old_outpatient_chart_as_a_trial(demo_url, tmp_path):
    templates = get(f"{demo_url}/cds-services").json()["services"][0]["prefetch"]
    call = hook_request(builtin()["outpatient"], templates, time.time() - 3 * YEAR)
    assert "--at latest" in cards(demo_url, call)[0]["detail"]
    with servers.demo(tmp_path, "--at", "latest", "--workers", "2") as url:
        assert cards(url, call)[0]["summary"].startswith("Trial only: Deterioration risk")
        assert "Replay, not now" in get(f"{url}/app/launch?iss={url}/demo/fhir&launch=well").text
    welcome = (tmp_path / "demo.log").read_text()
    assert f"curl -s {url}/demo/requests/emergency | curl" in welcome
    assert "https://sandbox.cds-hooks.org/?serviceDiscoveryURL=" in welcome


def test_a_mistake_at_the_start_gets_one_line(demo_url):
    for options, message in (
        (["--port", str(urlsplit(demo_url).port)], "is in use"),
        (["--allow-fhir", "no-scheme"], "--allow-fhir takes a URL"),
    ):
        command = [sys.executable, "-m", "cdshooks", "demo", "--no-browser", *options]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        (line,) = done.stderr.splitlines()
        assert (done.returncode, message in line) == (1, True)
