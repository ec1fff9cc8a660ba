"""Conditions, pregnancy and allergies."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from math import inf, isnan

from fhir_mapping.chart import DAY, Allergy, Encounter, Problem, Reason
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.coded import coded, has_code
from fhir_mapping.reading.context import Reading
from fhir_mapping.reading.observations import Statement
from fhir_mapping.reading.values import answer_of
from fhir_mapping.state import PREGNANCY_LASTS
from fhir_mapping.vocabulary.terms import Coded

_OVER = ("inactive", "remission", "resolved")
# Obstetric charts are used for six weeks after a birth.
_PUERPERIUM = 42 * DAY


def credible_conditions(reading: Reading) -> list[fhir.Condition]:
    return [c for c in reading.standing(fhir.Condition) if _is_credible(c, reading)]


def _is_credible(resource: fhir.Condition | fhir.AllergyIntolerance, reading: Reading) -> bool:
    withdrawn = has_code(resource.verification_status, "refuted", "entered-in-error")
    if withdrawn:
        reading.omit(Reason.RETRACTED, type(resource).__name__)
    return not withdrawn


def _onset(condition: fhir.Condition) -> str | None:
    return condition.onset_date_time or (condition.onset_period or fhir.Period()).start


def condition_span(
    condition: fhir.Condition, reading: Reading, encounters: dict[str, Encounter]
) -> tuple[float, float]:
    """When it was known and when it ended. An undated diagnosis is known as its encounter ends."""
    clock = reading.clock
    known = clock.known(condition.recorded_date or _onset(condition))
    if isnan(known):
        during = encounters.get(reading.record.target(condition.encounter)[1])
        known = -inf if during is None else during.end if during.end < inf else during.start
    abated = condition.abatement_period and condition.abatement_period.end
    is_over = has_code(condition.clinical_status, *_OVER)
    return known, clock.end(condition.abatement_date_time or abated, known if is_over else inf)


def passing_end(
    condition: fhir.Condition, reading: Reading, encounters: dict[str, Encounter]
) -> float:
    """For states that pass, such as pregnancy: a visit's diagnosis lapses soon after the visit."""
    if condition.clinical_status or not condition.encounter:
        return inf
    during = encounters.get(reading.record.target(condition.encounter)[1])
    if during:
        return during.end + DAY
    return reading.clock.end(condition.recorded_date, -inf) + DAY


def read_problems(
    reading: Reading,
    conditions: list[fhir.Condition],
    statements: list[Statement],
    encounters: dict[str, Encounter],
) -> Iterator[Problem]:
    pregnancies, deliveries = list(_stated_pregnancies(reading, statements)), []
    for condition in conditions:
        name = coded(condition.code)
        groups = reading.terms["problem"].all(name)
        known, end = condition_span(condition, reading, encounters)
        if reading.terms["delivery"].by_code(name) and known > -inf:
            deliveries.append(known)
        if "pregnancy" not in groups:
            yield Problem(groups, name.codes, known, end)
            continue
        if known == -inf:
            end = min(end, passing_end(condition, reading, encounters))
        # An old entry that was copied into a new list has a new date, but its old onset.
        end = min(end, reading.clock.end(_onset(condition)) + PREGNANCY_LASTS)
        pregnancies.append(Problem(groups, name.codes, known, end))
    deliveries.sort()
    for pregnancy in pregnancies:
        # The codes of a delivery and of the pregnancy that it ends may be entered days apart.
        first = bisect_left(deliveries, pregnancy.known - 7 * DAY)
        ends = [delivery + _PUERPERIUM for delivery in deliveries[first : first + 1]]
        yield replace(pregnancy, end=min([pregnancy.end, *ends]))


def _stated_pregnancies(reading: Reading, statements: list[Statement]) -> Iterator[Problem]:
    """Each "pregnant" holds until the next "not pregnant"."""
    end = inf
    dated = [s for s in statements if s.topic == "pregnancy_status" and s.time <= reading.clock.now]
    for statement in sorted(dated, key=lambda s: -s.time):
        answer = answer_of(statement.part)
        said = reading.terms["pregnancy_status"].first(answer) or reading.terms["yes_no"].first(
            answer
        )
        if said == "yes":
            yield Problem(frozenset({"pregnancy"}), answer.codes, statement.time, end)
        elif said == "no":
            end = statement.time


def read_allergies(reading: Reading) -> tuple[tuple[Allergy, ...], bool]:
    """The allergies, and whether the record says in so many words that there are none."""
    allergies, denied = [], False
    for resource in reading.standing(fhir.AllergyIntolerance):
        if not _is_credible(resource, reading) or has_code(resource.clinical_status, "resolved"):
            continue
        reactions = (reaction.substance for reaction in resource.reaction or ())
        agents = [
            a for a in map(coded, (resource.code or resource.substance, *reactions)) if any(a)
        ]
        known = min(reading.clock.start(resource.recorded_date, -inf), reading.clock.now)
        for agent in agents or [Coded(texts=("an unnamed agent",))]:
            if (allergy := _allergy(agent, known, reading)).kinds == {"none"}:
                denied = True
            else:
                allergies.append(allergy)
    return tuple(dict.fromkeys(allergies)), denied and not allergies


def _allergy(agent: Coded, known: float, reading: Reading) -> Allergy:
    # Any mention counts: "history of penicillin rash" is an allergy.
    terms, drugs = reading.terms["allergen"], reading.vocabulary.drugs.identify(agent).drugs
    kinds = {*terms.by_code(agent), *(k for t in agent.texts for k in terms.phrases.mentioned(t))}
    names = (*agent.texts, *(drug.ingredient for drug in drugs), *(c for _, c in agent.codes))
    return Allergy(names[0], frozenset(kinds | {drug.kind for drug in drugs}), known)
