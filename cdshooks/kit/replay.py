"""Calling a deployment with each scenario, and comparing its cards with what was expected."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import get_args
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from cdshooks.kit.calls import hook_request
from cdshooks.kit.remote import Deployment
from cdshooks.kit.scenario import Expectation, Scenario
from cdshooks.protocol.response import Card, Indicator
from fhir_mapping.errors import InputError
from fhir_mapping.vocabulary.concepts import TREATMENTS
from fhir_mapping.writing import Resource, Style

# A percentage in a summary is a probability, unless it is a saturation.
_PROBABILITY = re.compile(r"(?<!SpO2 )\b\d+%")


@dataclass(frozen=True, slots=True)
class Result:
    scenario: str
    call: str
    urgency: str
    seconds: float
    faults: tuple[str, ...]


def replay(
    deployment: Deployment,
    scenarios: Iterable[Scenario],
    style: Style | None = None,
    access: Resource | None = None,
) -> Iterator[Result]:
    """With `access` (`fhirServer` and its grant) nothing is prefetched: the service must fetch."""
    for scenario in scenarios:
        for expected in scenario.expect or [Expectation()]:
            for hook in ("order-select", "order-sign") if expected.draft else ("patient-view",):
                call = f"{hook}: {expected.draft}" if expected.draft else hook
                began = time.time()
                try:
                    if hook not in deployment.services:
                        raise InputError("The deployment has no service for this hook.")
                    templates = {} if access else deployment.services[hook].prefetch
                    request = hook_request(
                        scenario, templates, began, hook=hook, draft=expected.draft, style=style
                    )
                    cards = deployment.call(request | (access or {}))
                    urgency, faults = urgency_of(cards), tuple(faults_of(cards, expected))
                except InputError as error:
                    urgency, faults = "error", (str(error),)
                yield Result(scenario.name, call, urgency, time.time() - began, faults)


def urgency_of(cards: Sequence[Card]) -> str:
    return max((card.indicator for card in cards), key=get_args(Indicator).index, default="none")


def faults_of(cards: Sequence[Card], expected: Expectation) -> Iterator[str]:
    drafts = [suggestion.label for card in cards for suggestion in card.suggestions]
    if expected.urgency and urgency_of(cards) not in expected.urgency:
        yield f"urgency is {urgency_of(cards)}, not {' or '.join(expected.urgency)}"
    if expected.cards not in (None, len(cards)):
        yield f"the number of cards is {len(cards)}, not {expected.cards}"
    if expected.drafts not in (None, len(drafts)):
        yield f"the number of draft orders is {len(drafts)}, not {expected.drafts}"
    estimates = any(_PROBABILITY.search(card.summary) for card in cards)
    if expected.estimate not in (None, estimates):
        yield "gives a probability" if estimates else "gives no probability"
    text = [f"{card.summary}\n{card.detail or ''}".replace("\\", "") for card in cards] + drafts
    yield from (f'does not say "{words}"' for words in expected.says if not _says(text, words))
    yield from (f'says "{words}"' for words in expected.never_says if _says(text, words))
    offered = {kind for kind, words in TREATMENTS.items() if _says(drafts, words)}
    yield from (f"does not suggest {kind}" for kind in expected.suggests if kind not in offered)
    yield from (f"suggests {kind}" for kind in expected.never_suggests if kind in offered)


def _says(texts: Iterable[str], words: str) -> bool:
    """In any letter case; and `NEWS2 1` is not found in `NEWS2 14`."""
    pattern = re.escape(words) + (r"(?!\d)" if words[-1:].isdigit() else "")
    return any(re.search(pattern, text, re.IGNORECASE) for text in texts)


def junit_xml(results: Sequence[Result]) -> bytes:
    failures = sum(bool(result.faults) for result in results)
    counts = {"tests": str(len(results)), "failures": str(failures)}
    suite = Element("testsuite", counts, name="wardlight-fixtures")
    for result in results:
        names = {"classname": result.scenario, "name": printable(result.call)}
        case = SubElement(suite, "testcase", names, time=f"{result.seconds:.3f}")
        if result.faults:
            SubElement(case, "failure", message=printable("; ".join(result.faults)))
    indent(suite)
    document: bytes = tostring(suite, "utf-8", xml_declaration=True)
    return document


def printable(text: str) -> str:
    """Neither XML nor a terminal may be handed a control character."""
    return "".join(character if character.isprintable() else " " for character in text)
