"""The demo's patients, and the changes that a visitor makes to their latest values.

Changes travel in the FHIR base URL, so every worker sees them and no visitor sees another's.
"""

from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

from cdshooks.kit.scenario import ID_PREFIX, Reading, Scenario, builtin
from cdshooks.protocol.errors import RefusedError

_REPLACES_HOURS = 1


class Dial(NamedTuple):
    lowest: float
    highest: float
    step: float = 1


DIALS = {
    "heart_rate": Dial(30, 200),
    "resp_rate": Dial(4, 70),
    "sbp": Dial(50, 230),
    "spo2": Dial(70, 100),
    "temperature": Dial(33, 42, 0.1),
    "o2_flow": Dial(0, 15),
    "lactate": Dial(0.5, 12, 0.1),
}


def named(name: str) -> Scenario:
    if scenario := builtin().get(name.removeprefix(ID_PREFIX)):
        return scenario
    message = f"No such patient. There are: {', '.join(builtin())}"
    raise RefusedError(HTTPStatus.NOT_FOUND, "not-found", message)


def parse_changes(text: str) -> dict[str, float]:
    """From `heart_rate-130,spo2-91`."""
    changes = {}
    for change in filter(None, text.split(",")):
        name, _, number = change.partition("-")
        try:
            changes[name] = float(number)
            is_valid = DIALS[name].lowest <= changes[name] <= DIALS[name].highest
        except (KeyError, ValueError):
            is_valid = False
        if not is_valid:
            ranges = ", ".join(f"{n} {dial.lowest} to {dial.highest}" for n, dial in DIALS.items())
            message = f"A change reads like heart_rate-130, within: {ranges}"
            raise RefusedError(HTTPStatus.BAD_REQUEST, "invalid", message)
    return changes


def changed(scenario: Scenario, changes: Mapping[str, float]) -> Scenario:
    """Each change is charted now, in place of that measurement's values from the last hour."""
    kept = [
        reading
        for reading in scenario.vitals + scenario.labs
        if reading.concept not in changes or reading.hours_ago > _REPLACES_HOURS
    ]
    new = [Reading(concept=name, hours_ago=0, value=value) for name, value in changes.items()]
    return scenario.model_copy(update={"vitals": kept + new, "labs": []})


def latest_values(scenario: Scenario) -> dict[str, float]:
    readings = sorted(scenario.vitals + scenario.labs, key=lambda reading: -reading.hours_ago)
    return {r.concept: r.value for r in readings if r.hours_ago >= 0}
