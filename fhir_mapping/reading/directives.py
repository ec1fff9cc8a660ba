"""Code status, wherever a record keeps it: an order, a flag, a consent, a diagnosis, an answer."""

from collections.abc import Iterable, Iterator
from math import inf, isnan

from fhir_mapping.chart import DAY, Directive, Encounter, Limit, Reason
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.coded import coded, coded_json
from fhir_mapping.reading.conditions import condition_span, passing_end
from fhir_mapping.reading.context import Reading
from fhir_mapping.reading.decoding import decode_part
from fhir_mapping.reading.observations import Statement
from fhir_mapping.reading.values import answer_of
from fhir_mapping.vocabulary.terms import Coded

# What "yes" and "no" mean as the answer to each question.
_ANSWERS = {
    ("code_status", "yes"): Limit.FULL_CODE,
    ("code_status", "no"): Limit.DNR,
    ("dnr_order", "yes"): Limit.DNR,
    ("dnr_order", "no"): Limit.FULL_CODE,
    ("intubation_wish", "yes"): Limit.MAY_INTUBATE,
    ("intubation_wish", "no"): Limit.DNI,
}
_QUESTIONS = {"limit", *(question for question, _ in _ANSWERS)}
_FORBIDDEN = {"cpr": Limit.DNR, "intubation": Limit.DNI, "invasive_ventilation": Limit.DNI}


def read_directives(
    reading: Reading,
    conditions: list[fhir.Condition],
    statements: list[Statement],
    encounters: dict[str, Encounter],
) -> Iterator[Directive]:
    clock = reading.clock
    for order in reading.standing(fhir.ServiceRequest):
        stated = clock.start(order.occurrence_date_time or order.authored_on, -inf)
        span = clock.period(order.occurrence_period, stated)
        if _was_in_force(order, span[1], reading) and order.intent not in ("proposal", "option"):
            name = coded(order.code).plus(coded(order.order_detail))
            if not order.do_not_perform:
                yield from _directives(_limits(name, reading), *span)
            elif limit := _FORBIDDEN.get(reading.terms["procedure"].first(name) or ""):
                yield Directive(limit, *span)
    for flag in reading.standing(fhir.Flag):
        span = clock.period(flag.period)
        if _was_in_force(flag, span[1], reading):
            yield from _directives(_limits(coded(flag.code), reading), *span)
    for consent in reading.standing(fhir.Consent):
        period = consent.provision and consent.provision.period
        span = clock.period(period, clock.start(consent.date_time, -inf))
        if _was_in_force(consent, span[1], reading):
            yield from _directives(_limits(coded(consent.category), reading), *span)
    for condition in conditions:
        if limits := _limits(coded(condition.code), reading):
            start, end = condition_span(condition, reading, encounters)
            end = min(end, passing_end(condition, reading, encounters))
            yield from _directives(limits, start, end)
    for statement in statements:
        if statement.topic in _QUESTIONS:
            yield from _answered(statement, reading, encounters)


def _was_in_force(resource: fhir.Clinical, end: float, reading: Reading) -> bool:
    is_over = resource.status in ("completed", "revoked", "inactive") and end < reading.clock.now
    return resource.status in ("active", None) or (is_over and end < inf)


def _limits(name: Coded, reading: Reading) -> list[Limit]:
    return [Limit(meaning) for meaning in sorted(reading.terms["limit"].all(name))]


def _directives(limits: Iterable[Limit], start: float, end: float) -> list[Directive]:
    return [Directive(limit, start, end) for limit in limits]


def _answered(
    statement: Statement, reading: Reading, encounters: dict[str, Encounter]
) -> list[Directive]:
    answer = answer_of(statement.part)
    yes_or_no = reading.terms["yes_no"].first(answer) or ""
    if statement.topic == "limit":
        limits = [] if yes_or_no == "no" else _limits(coded_json(statement.part.code), reading)
    elif limit := _ANSWERS.get((statement.topic, yes_or_no)):
        limits = [limit]
    elif not (limits := _limits(answer, reading)):
        reading.omit(Reason.UNKNOWN_ANSWER, "limit", answer)
    # An answer has no status that says when it lapses, so it goes with its stay.
    reference = decode_part(statement.observation.encounter, fhir.Reference)
    during = encounters.get(reading.record.target(reference)[1])
    start = -inf if isnan(statement.time) else statement.time
    return _directives(limits, start, during.end + DAY if during else inf)
