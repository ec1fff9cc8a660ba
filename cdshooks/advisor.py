"""From a hook call to its cards: get the chart, assess it, and put it into words."""

import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from http import HTTPStatus
from math import inf
from typing import NamedTuple

from cdshooks.cards import trials, wording
from cdshooks.cards.card import card, paragraph
from cdshooks.cards.orders import OrderPad, read_drafts
from cdshooks.cards.selection import cards_for, is_silent
from cdshooks.cards.status import status_card
from cdshooks.discovery import discovery_of, searches_for
from cdshooks.protocol.errors import RefusedError
from cdshooks.protocol.request import HookCall
from cdshooks.protocol.response import Card, Link
from cdshooks.site import Site
from cdshooks.turns import waiting
from fhir_mapping.chart import Availability, Chart, Source
from fhir_mapping.client.gathering import gather
from fhir_mapping.client.pages import resources_in
from fhir_mapping.client.searches import REQUIRED, Search
from fhir_mapping.client.server import FhirServer
from fhir_mapping.reading import read_chart
from fhir_mapping.reading.context import Reading
from fhir_mapping.reading.record import Record
from fhir_mapping.reading.resources import Medication
from fhir_mapping.reading.times import Clock
from fhir_mapping.vocabulary.site import Vocabulary, standard_vocabulary
from wardlight_models.assessment import Assessment, assess
from wardlight_models.assessment.routing import UNASSESSED, latest_moment
from wardlight_models.assessment.urgency import CutOffs, Urgency
from wardlight_models.bundle import Bundle

__all__ = ["Advice", "Advisor", "Policy", "Site"]


@dataclass(frozen=True)
class Policy:
    """`at_latest` and `explain_silence` are for trying Wardlight out, never for patients."""

    cut_offs: CutOffs = field(default_factory=CutOffs)
    fetch_seconds: float = 3.0
    at_latest: bool = False
    explain_silence: bool = False


class Advice(NamedTuple):
    cards: list[Card]
    assessment: Assessment | None = None


class Advisor:
    def __init__(self, models: Mapping[str, Bundle], policy: Policy = Policy()) -> None:
        self.models = models
        self.policy = policy
        self._searches = lru_cache(64)(self._plan)
        self.discovery = discovery_of(self._searches(standard_vocabulary()))

    def advise(self, call: HookCall, site: Site, now: float) -> Advice:
        if call.is_from_portal:
            return Advice([])
        may_fetch = call.fhir_server and site.allows(call.fhir_server)
        server = self.server(call.fhir_server or "", call.access_token) if may_fetch else None
        clock = self.clock(site, now)
        orders = list(resources_in(call.draft_orders))
        drugs = {f"draft {n}": r for n, r in enumerate(orders) if isinstance(r, Medication)}
        with waiting() if server else nullcontext():
            record = gather(
                call.patient_id,
                self._searches(site.vocabulary),
                clock,
                server,
                call.prefetch | drugs,
                encounter_id=call.encounter_id,
                drafts=orders,
                find_moment=self.moment_finder(call.patient_id, site),
            )
        if notice := self._without_required_data(call, record, server):
            return Advice([notice])
        chart = read_chart(record, call.patient_id, site.vocabulary, zone=site.zone, now=clock.now)
        as_of = self.moment(chart, now)
        reading = Reading(record, call.patient_id, site.vocabulary, clock)
        drafts = read_drafts(call, chart, reading, as_of) if call.draft_orders else None
        assessment = self.assess(chart, as_of, choosing_bed=bool(drafts and drafts.bed))
        cards = cards_for(
            assessment, OrderPad(call.patient_id, call.encounter_id, site.orders), drafts
        )
        if self.policy.explain_silence and not assessment.risks:
            cards = self._explained(cards, assessment, server)
        self._annotate(cards, assessment, record, site)
        return Advice(cards, assessment)

    def server(self, base: str, token: str | None) -> FhirServer:
        return FhirServer(base, token, time.monotonic() + self.policy.fetch_seconds)

    def clock(self, site: Site, now: float) -> Clock:
        return Clock(site.zone, inf if self.policy.at_latest else now)

    def moment(self, chart: Chart, now: float) -> float:
        latest = latest_moment(chart) if self.policy.at_latest else None
        return now if latest is None else latest

    def moment_finder(self, patient_id: str, site: Site) -> Callable[[Record], float | None] | None:
        def find(record: Record) -> float | None:
            return latest_moment(read_chart(record, patient_id, site.vocabulary, zone=site.zone))

        return find if self.policy.at_latest else None

    def assess(self, chart: Chart, as_of: float, *, choosing_bed: bool = False) -> Assessment:
        is_trial = self.policy.at_latest and self.policy.explain_silence
        return assess(
            chart,
            as_of,
            self.models,
            self.policy.cut_offs,
            choosing_bed=choosing_bed,
            try_outpatients=is_trial,
        )

    def _plan(self, vocabulary: Vocabulary) -> list[Search]:
        return searches_for(self.models, vocabulary)

    def _without_required_data(
        self, call: HookCall, record: Record, server: FhirServer | None
    ) -> Card | None:
        """Some clients show a 412 as "all clear", so it is sent only where the standard demands."""
        lacking = [s for s in REQUIRED if record.sources[s] is Availability.UNAVAILABLE]
        unsent = [s for s in lacking if s is Source.PATIENT or s not in call.prefetch]
        if unsent and server is None:
            if call.fhir_server and self.policy.explain_silence:
                return trials.forbidden_server_card()
            why = "is not one that this caller may use" if call.fhir_server else "was not given"
            keys = wording.listed(f"`{source}`" for source in unsent)
            message = f"The prefetch lacks {keys} for this patient, and `fhirServer` {why}"
            raise RefusedError(HTTPStatus.PRECONDITION_FAILED, "not-found", message)
        if len(lacking) < len(REQUIRED):
            return None
        summary = "No estimate: the chart could not be read"
        blocks = ["This does not mean low risk.", _faults(record)]
        return card("Unavailable", Urgency.INFO, summary, blocks)

    def _explained(
        self, cards: list[Card], assessment: Assessment, server: FhirServer | None
    ) -> list[Card]:
        if assessment.urgency > Urgency.INFO:
            return cards
        with waiting():
            if server and (wrong_version := trials.wrong_version_card(server)):
                return [wrong_version]
        cards = cards or [status_card(assessment)]
        silence = "An EHR would be shown no card here." if is_silent(assessment) else None
        _append(cards[0], silence, trials.what_to_try(assessment, at_latest=self.policy.at_latest))
        return cards

    def _annotate(
        self, cards: list[Card], assessment: Assessment, record: Record, site: Site
    ) -> None:
        has_vitals = assessment.facts.chart.has_all_of(Source.VITALS)
        replay = trials.replay_note(assessment) if self.policy.at_latest else None
        for each in cards:
            _append(each, None if has_vitals else _faults(record), replay)
            if site.app_url and assessment.route not in UNASSESSED:
                each.links = [Link(label="Why, and since when?", url=site.app_url, type="smart")]


def _faults(record: Record) -> str | None:
    faults = [record.faults[source] for source in REQUIRED if source in record.faults]
    return paragraph("Cause", f"the FHIR server {faults[0]}" if faults else None)


def _append(to: Card, *blocks: str | None) -> None:
    to.detail = "\n\n".join(filter(None, (to.detail, *blocks))) or None
