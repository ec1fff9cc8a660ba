"""Any number of synthetic patients, each a scenario with its age and values disturbed."""

from collections.abc import Iterator, Sequence
from random import Random

from cdshooks.kit.scenario import Reading, Scenario
from fhir_mapping.vocabulary.concepts import CONCEPTS

# The standard deviation of a value's noise, as a share of the width of its normal range.
_NOISE = 0.15
_ADULT_AGES = (18, 100)


def cohort(scenarios: Sequence[Scenario], size: int, seed: int) -> Iterator[Scenario]:
    """A patient depends only on the seed and their number, so a larger cohort extends a smaller."""
    for number in range(1, size + 1):
        random = Random(f"{seed}/{number}")  # noqa: S311 - repeatable on purpose
        yield _variant(random.choice(scenarios), f"{seed}-{number}", random)


def _variant(scenario: Scenario, name: str, random: Random) -> Scenario:
    def disturbed(readings: list[Reading]) -> list[Reading]:
        return [r.model_copy(update={"value": _disturbed(r, random)}) for r in readings]

    age = scenario.age
    if age is not None and age >= _ADULT_AGES[0]:
        age = min(max(age + random.uniform(-10, 10), _ADULT_AGES[0]), _ADULT_AGES[1])
    changes = {"vitals": disturbed(scenario.vitals), "labs": disturbed(scenario.labs)}
    return scenario.model_copy(update=changes | {"name": name, "age": age, "expect": []})


def _disturbed(reading: Reading, random: Random) -> float:
    concept = CONCEPTS[reading.concept]
    width = concept.normal_high - concept.normal_low
    if not width > 0:  # a setting, a grade, or a value with no normal range
        return reading.value
    value = round(random.gauss(reading.value, _NOISE * width), concept.digits)
    return min(max(value, concept.lowest), concept.highest)
