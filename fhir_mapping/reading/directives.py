"""Code status, wherever a record keeps it: an order, a flag, a consent, a diagnosis, an answer."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf, isnan

from msgspec import Raw

from fhir_mapping.chart import DAY, Directive, Encounter, Limit, Problem, Reason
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
    ("intubation_wish", "yes"): Limit.MAY_INTUBATE,
    ("intubation_wish", "no"): Limit.DNI,
}
_QUESTIONS = {"limit", *(question for question, _ in _ANSWERS)}
_FORBIDDEN = {"cpr": Limit.DNR, "intubation": Limit.DNI, "invasive_ventilation": Limit.DNI}
# The only other words that may stand in a statement of comfort care.
_PADDING = frozenset(
    "code status order orders patient is on for to and with only measures care initiate begin "
    "start transition allow natural death inpatient level of goals".split()
)
# What a record may keep as a flag or an order, though it is a caution and no limit of care.
_FLAGGED_PROBLEMS = frozenset({"refuses_blood", "heparin_thrombocytopenia"})


def read_directives(
    reading: Reading,
    conditions: list[fhir.Condition],
    statements: list[Statement],
    encounters: dict[str, Encounter],
) -> tuple[tuple[Directive, ...], list[Problem]]:
    """The limits of care, and the refusals and warnings that are kept in the same places."""
    directives: list[Directive] = []
    problems: list[Problem] = []
    for resource, name, start, end in _standing_instructions(reading):
        groups = _FLAGGED_PROBLEMS & reading.terms["problem"].all(name)
        if isinstance(resource, fhir.ServiceRequest) and resource.do_not_perform:
            forbidden = reading.terms["procedure"].first(name)
            groups = frozenset({"refuses_blood"} if forbidden == "transfusion" else ())
            limits = [_FORBIDDEN[forbidden]] if forbidden in _FORBIDDEN else []
        else:
            limits = _limits(name, reading)
        for limit in limits:
            # Orders are often left active at discharge, and this one would silence the next stay.
            stay = getattr(resource, "encounter", fhir.ABSENT)
            lapse = _end_of_stay(stay, reading, encounters) if limit is Limit.COMFORT_CARE else inf
            directives.append(Directive(limit, start, min(end, lapse)))
        problems += [Problem(groups, (), start, end)] if groups else []
    for condition in conditions:
        if limits := _limits(coded(condition.code), reading):
            start, end = condition_span(condition, reading, encounters)
            end = min(end, passing_end(condition, reading, encounters))
            directives += _directives(limits, start, end)
    return tuple(_with_answers(directives, statements, reading, encounters)), problems


def _standing_instructions(reading: Reading) -> Iterator[tuple[fhir.Clinical, Coded, float, float]]:
    """Each order, flag and consent that is or was in force, with its name, start and end."""
    clock = reading.clock
    for order in reading.standing(fhir.ServiceRequest):
        stated = clock.start(order.occurrence_date_time or order.authored_on, -inf)
        span = clock.period(order.occurrence_period, stated)
        if _was_in_force(order, span[1], reading) and order.intent not in ("proposal", "option"):
            yield order, coded(order.code).plus(coded(order.order_detail)), *span
    for flag in reading.standing(fhir.Flag):
        span = clock.period(flag.period)
        if _was_in_force(flag, span[1], reading):
            yield flag, coded(flag.code), *span
    for consent in reading.standing(fhir.Consent):
        period = consent.provision and consent.provision.period
        span = clock.period(period, clock.start(consent.date_time, -inf))
        if _was_in_force(consent, span[1], reading):
            yield consent, coded(consent.category), *span


def _with_answers(
    directives: list[Directive],
    statements: list[Statement],
    reading: Reading,
    encounters: dict[str, Encounter],
) -> list[Directive]:
    """A new code status ends the comfort care of the last, and "no DNR order" ends only a DNR."""
    answers: list[Directive] = []
    for statement in (s for s in statements if s.topic == "code_status"):
        answers += _answered(statement, reading, encounters)
    changes = [answer.start for answer in answers if answer.limit is not Limit.COMFORT_CARE]
    directives = directives + _ended(answers, Limit.COMFORT_CARE, changes)
    denials = []
    for statement in (s for s in statements if s.topic in _QUESTIONS - {"code_status"}):
        said = reading.terms["yes_no"].first(answer_of(statement.part))
        if (statement.topic, said) == ("dnr_order", "no"):
            denials.append(statement.time)
        else:
            directives += _answered(statement, reading, encounters)
    return _ended(directives, Limit.DNR, denials)


def _ended(directives: list[Directive], limit: Limit, times: list[float]) -> list[Directive]:
    """With each directive of this limit ending at the first of the times that follows its start."""
    ends = [*sorted(time for time in times if not isnan(time)), inf]
    return [
        replace(d, end=min(d.end, ends[bisect_right(ends, d.start)])) if d.limit is limit else d
        for d in directives
    ]


def _was_in_force(resource: fhir.Clinical, end: float, reading: Reading) -> bool:
    is_over = resource.status in ("completed", "revoked", "inactive") and end < reading.clock.now
    return resource.status in ("active", None) or (is_over and end < inf)


def _limits(name: Coded, reading: Reading) -> list[Limit]:
    terms = reading.terms["limit"]
    meanings = terms.all(name)
    # "Oxygen for comfort only" and "end of life care planning" must not silence every alarm.
    if Limit.COMFORT_CARE in meanings:
        declared = (m for text in name.texts for m in terms.phrases.declared(text, _PADDING))
        if Limit.COMFORT_CARE not in (*terms.by_code(name), *declared):
            meanings -= {Limit.COMFORT_CARE}
    return [Limit(meaning) for meaning in sorted(meanings)]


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
    end = _end_of_stay(statement.observation.encounter, reading, encounters)
    return _directives(limits, -inf if isnan(statement.time) else statement.time, end)


def _end_of_stay(reference: Raw, reading: Reading, encounters: dict[str, Encounter]) -> float:
    during = encounters.get(reading.record.target(decode_part(reference, fhir.Reference))[1])
    return during.end + DAY if during else inf
