"""Reading the chart with a session's token, and filling the page."""

from datetime import datetime
from http import HTTPStatus
from math import isnan

from flask import render_template
from msgspec import Struct

from cdshooks.app.course import Course
from cdshooks.app.markdown import model_card
from cdshooks.app.plots import SPANS_HOURS, Timeline
from cdshooks.app.smart import Session
from cdshooks.app.tiles import tiles
from cdshooks.cards import wording
from cdshooks.cards.card import INDICATORS
from cdshooks.cards.status import status_card
from cdshooks.cards.treatments import options_to_show
from cdshooks.discovery import searches_for
from cdshooks.protocol.errors import RefusedError
from cdshooks.server.runtime import runtime
from cdshooks.site import Site
from fhir_mapping.chart import Setting, Source
from fhir_mapping.client.gathering import gather
from fhir_mapping.reading import read_chart
from fhir_mapping.reading.decoding import decode_part
from fhir_mapping.reading.resources import Patient
from wardlight_models.assessment import Assessment
from wardlight_models.assessment.cautions import allergy_status
from wardlight_models.assessment.facts import TREND_HOURS
from wardlight_models.assessment.routing import UNASSESSED

# A person waits for a page longer than an EHR waits for a card, and the page reads more.
_FETCH_SECONDS = 15.0
_MOST_OMISSIONS = 30
_PLACES = {
    Setting.ICU: "in the ICU",
    Setting.EMERGENCY: "in the emergency department",
    Setting.WARD: "on a ward",
    Setting.OUTPATIENT: "outpatient",
    Setting.DISCHARGED: "discharged",
}


class _Name(Struct):
    use: str | None = None
    text: str | None = None
    given: list[str] = []
    family: str = ""


def render_page(site: Site, session: Session, now: float, refresh_url: str | None) -> str:
    advisor = runtime().advisor
    searches = searches_for(advisor.models, site.vocabulary, span_hours=SPANS_HOURS[-1])
    clock, server = advisor.clock(site, now), advisor.server(session.issuer, session.access_token)
    server.deadline += _FETCH_SECONDS
    find_moment = advisor.moment_finder(session.patient, site)
    record = gather(
        session.patient,
        searches,
        clock,
        server,
        encounter_id=session.encounter,
        find_moment=find_moment,
    )
    if not (patient := record.by_id(Patient).get(session.patient)):
        fault = record.faults.get(Source.PATIENT, "does not know this patient")
        if fault.endswith(f"HTTP {HTTPStatus.UNAUTHORIZED.value}"):
            message = "The EHR's sign-in has expired. Open the app again from the patient's chart."
            raise RefusedError(HTTPStatus.UNAUTHORIZED, "expired", message)
        message = f"The chart could not be read: the FHIR server {fault}."
        raise RefusedError(HTTPStatus.BAD_GATEWAY, "transient", message)
    chart = read_chart(record, session.patient, site.vocabulary, zone=site.zone, now=clock.now)
    assessment = advisor.assess(chart, advisor.moment(chart, now))
    facts = assessment.facts
    known = chart.measurements[chart.measurements.known <= facts.as_of]
    timeline = Timeline.covering(known.time, facts.as_of, site.zone)
    as_of = datetime.fromtimestamp(facts.as_of, site.zone)
    return render_template(
        "app/page.html",
        name=_name_of(patient),
        born=patient.birth_date,
        age=None if isnan(facts.age) else wording.age_phrase(facts.age),
        place=_PLACES.get(facts.setting),
        trend_hours=TREND_HOURS,
        as_of=as_of.astimezone(site.zone).strftime("%a %d %b %Y, %H:%M %Z"),
        is_replay=advisor.policy.at_latest,
        refresh_url=refresh_url,
        assessment=assessment,
        is_assessed=assessment.route not in UNASSESSED,
        headline=status_card(assessment).summary,
        urgency=INDICATORS[assessment.urgency],
        timeline=timeline,
        course=Course(assessment, timeline, advisor.policy.cut_offs),
        vitals=tiles(facts, timeline, "vital"),
        results=sorted(tiles(facts, timeline, "lab"), key=lambda tile: not tile.flag),
        options=options_to_show(assessment),
        allergies=allergy_status(facts),
        omissions=chart.omissions.most_common(_MOST_OMISSIONS),
        models=_model_cards(assessment),
        wording=wording,
    )


def _name_of(patient: Patient) -> str:
    names = decode_part(patient.name, list[_Name]) or [_Name()]
    name = min(names, key=lambda name: (name.use != "official", name.use in ("old", "maiden")))
    return name.text or " ".join([*name.given, name.family]).strip() or "Name not recorded"


def _model_cards(assessment: Assessment) -> list[tuple[str, str, str]]:
    bundles = (assessment.models[role] for role in assessment.roles)
    return [
        (
            f"{wording.sentence(bundle.manifest.name)} model",
            wording.provenance(bundle),
            model_card(bundle.documents.get("MODEL_CARD.md", b"")),
        )
        for bundle in bundles
    ]
