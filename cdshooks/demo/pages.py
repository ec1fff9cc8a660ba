"""The demo page, and the ready-made hook requests that it and the README send."""

import time
from http import HTTPStatus
from typing import NamedTuple

import msgspec
from flask import Blueprint, render_template, request
from werkzeug import Response

from cdshooks.app.markdown import card_detail
from cdshooks.app.routes import with_policy
from cdshooks.cards import wording
from cdshooks.cards.card import INDICATORS
from cdshooks.demo import FIRST_PATIENT, sandbox_url
from cdshooks.demo.fhir import base_url
from cdshooks.demo.patients import DIALS, changed, latest_values, named, parse_changes
from cdshooks.kit.calls import fhir_access, hook_request
from cdshooks.kit.records import resources_of, who
from cdshooks.kit.scenario import Scenario, builtin
from cdshooks.protocol.errors import RefusedError
from cdshooks.protocol.response import Cards
from cdshooks.server.replies import json_reply
from cdshooks.server.runtime import runtime
from fhir_mapping.reading import read_chart
from fhir_mapping.reading.decoding import decode_resource
from fhir_mapping.reading.record import Record
from fhir_mapping.vocabulary.concepts import CONCEPTS
from fhir_mapping.writing import Style
from fhir_mapping.writing.bundles import searchset

_DRAFTS = (
    *("ward admission", "ICU admission", "fluid bolus", "transfusion", "furosemide", "heparin"),
    *("amoxicillin", "norepinephrine", "metoprolol", "acetaminophen"),
)
_LARGEST_CARDS = 1_000_000

blueprint = Blueprint(
    "demo",
    __name__,
    template_folder="templates",
    static_folder="static",
    static_url_path="/demo/static",
)


class Bed(NamedTuple):
    scenario: Scenario
    rank: tuple[int, float, int]
    urgency: str
    risk: str
    score: str


@blueprint.get("/")
def page() -> str:
    scenario, now = named(request.args.get("patient", FIRST_PATIENT)), time.time()
    latest = latest_values(scenario)
    return render_template(
        "demo/page.html",
        scenario=scenario,
        ward=sorted((_bed(s, now) for s in builtin().values()), key=lambda b: b.rank, reverse=True),
        dials=[(CONCEPTS[name], dial, latest.get(name)) for name, dial in DIALS.items()],
        drafts=_DRAFTS,
        who=who,
        sandbox_url=sandbox_url(runtime().settings.server.base_url, scenario.name),
    )


@blueprint.get("/demo/requests/<name>")
def ready_request(name: str) -> Response:
    templates = {service.hook: service.prefetch for service in runtime().advisor.discovery.services}
    hook, changes = _choice("hook", [*templates]), request.args.get("changes", "")
    call = hook_request(
        changed(named(name), parse_changes(changes)),
        templates[hook] if _choice("prefetch", ["all", "none"]) == "all" else {},
        time.time(),
        hook=hook,
        draft=request.args.get("draft"),
        style=Style(_choice("style", [*Style])) if "style" in request.args else None,
    )
    return json_reply(call | fhir_access(base_url(changes)))


@blueprint.post("/demo/cards")
def show_cards() -> str:
    """A hook's answer as the page's HTML."""
    request.max_content_length = _LARGEST_CARDS
    try:
        cards = msgspec.json.decode(request.get_data(), type=Cards).cards
    except (ValueError, RecursionError) as error:
        raise RefusedError(HTTPStatus.BAD_REQUEST, "invalid", f"Not cards: {error}") from None
    return render_template("demo/cards.html", cards=cards, card_detail=card_detail)


@blueprint.after_request
def protect(reply: Response) -> Response:
    # The frame follows a launch to whichever name of this machine the server goes by.
    frames = f"frame-src 'self' {runtime().settings.server.base_url}"
    return with_policy(reply, "connect-src 'self'", frames, "frame-ancestors 'none'")


def _choice(name: str, choices: list[str]) -> str:
    """The first choice is the default."""
    if (chosen := request.args.get(name, choices[0]).lower()) not in choices:
        message = f"{name} must be one of: {', '.join(choices)}"
        raise RefusedError(HTTPStatus.BAD_REQUEST, "invalid", message)
    return chosen


def _bed(scenario: Scenario, now: float) -> Bed:
    advisor = runtime().advisor
    served = [
        r for r in resources_of(scenario, now) if r["resourceType"] not in scenario.awkward.refused
    ]
    record = Record([decode_resource(msgspec.json.encode(searchset(served)))])
    chart = read_chart(record, scenario.patient_id, now=now)
    assessment = advisor.assess(chart, advisor.moment(chart, now))
    risk, bedside, urgency = assessment.main_risk, assessment.bedside, assessment.urgency
    # As on the cards, a score from too few vital signs may alarm but must not reassure.
    score = bedside if bedside and (assessment.can_estimate or bedside.urgency) else None
    return Bed(
        scenario,
        (urgency, risk.probability if risk else -1, score.total if score else -1),
        INDICATORS[urgency] if risk or urgency else "",
        wording.percent(risk.probability) if risk else "",
        wording.score_phrase(score).replace("at least ", "≥") if score else "",
    )
