"""Hook calls made straight to the Advisor, with the rules that every answer must follow."""

import json
import re
from datetime import UTC
from functools import cache
from urllib.parse import parse_qsl

import msgspec

from cdshooks.advisor import Advisor, Policy, Site
from cdshooks.kit.search import read, search
from cdshooks.protocol.request import decode_call
from tests.support.fhir import NOW, bundle, patient
from tests.support.validators import assert_valid
from wardlight_models.bundle import load_models

LOOPBACK = Site(zone=UTC, any_loopback=True)
PATIENT = Policy(fetch_seconds=60)

shipped_models = cache(load_models)


@cache
def templates():
    return Advisor(shipped_models()).discovery.services[0].prefetch


def prefetch_of(resources, patient_id="p", with_ended_orders=False):
    filled = {}
    for key, template in templates().items():
        template = template.replace("&status=active", "") if with_ended_orders else template
        path, _, query = template.replace("{{context.patientId}}", patient_id).partition("?")
        found = (
            bundle(search(resources, path, parse_qsl(query))) if query else read(resources, path)
        )
        filled[key] = found
    referred_to = [r for r in resources if r["resourceType"] in ("Location", "Medication")]
    return filled | {"included": bundle(referred_to)}


def hook_call(*resources, drafts=None, selected=None, hook=None, patient_id="p", **fields):
    """Fully prefetched, for a 60-year-old if there is no Patient. Drafts make it order-select."""
    has_patient = any(r["resourceType"] == "Patient" for r in resources)
    context = {"userId": "Practitioner/doctor", "patientId": patient_id}
    if drafts is not None:
        context["draftOrders"] = bundle(draft | {"status": "draft"} for draft in drafts)
        picked = drafts if selected is None else selected
        context["selections"] = [f"{draft['resourceType']}/{draft['id']}" for draft in picked]
    return {
        "hook": hook or ("patient-view" if drafts is None else "order-select"),
        "hookInstance": "d1577c69-dfbe-44ad-ba6d-3e05e953b2ea",
        "context": context,
        "prefetch": prefetch_of([*resources, *([] if has_patient else [patient()])], patient_id),
    } | fields


class Answer:
    def __init__(self, cards, assessment=None):
        assert_conformant(cards)
        self.cards, self.assessment = cards, assessment
        self.indicators = [card["indicator"] for card in cards]
        self.summaries = " | ".join(card["summary"] for card in cards)
        self.text = "\n".join(f"{card['summary']}\n{card.get('detail', '')}" for card in cards)
        self.has_estimate = "%" in self.summaries
        self.actions = [
            a for card in cards for s in card.get("suggestions", ()) for a in s["actions"]
        ]
        self.drafts = [action["description"].partition(".")[0] for action in self.actions]

    def card(self, topic):
        topics = (card for card in self.cards if card["source"]["topic"]["code"].startswith(topic))
        return next(topics, None)


def ask(call, site=LOOPBACK, policy=PATIENT, models=None, now=NOW):
    advisor = Advisor(shipped_models() if models is None else models, policy)
    advice = advisor.advise(decode_call(json.dumps(call).encode()), site, now)
    return Answer(msgspec.to_builtins(advice.cards), advice.assessment)


def view(*resources, **fields):
    return ask(hook_call(*resources, **fields))


def _leaves(node):
    if node and isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _leaves(child)
    else:
        yield node


def assert_conformant(cards):
    """CDS Hooks 2.0, and the narrower rules of Epic."""
    ranks = [("critical", "warning", "info").index(card["indicator"]) for card in cards]
    assert len(cards) <= 3
    assert ranks == sorted(ranks)
    for card in cards:
        assert not [leaf for leaf in _leaves(card) if leaf in (None, "", [], {})]
        assert 0 < len(card["summary"]) < 140
        assert card["uuid"]
        assert card["source"]["label"]
        assert re.fullmatch("[A-Za-z0-9]{1,100}", card["source"]["topic"]["code"])
        assert all(reason["display"] for reason in card.get("overrideReasons", ()))
        assert card.get("selectionBehavior") == ("any" if "suggestions" in card else None)
        for suggestion in card.get("suggestions", ()):
            (action,) = suggestion["actions"]
            assert suggestion.keys() == {"uuid", "label", "actions"}
            if action["type"] == "create":
                assert (action["resource"]["status"], action["resource"]["intent"]) == (
                    "draft",
                    "proposal",
                )
                assert_valid([action["resource"]])
            else:
                assert re.fullmatch(r"\w+/.+", action["resourceId"])
