"""The value of an Observation or a component, in any shape, as canonical numbers."""

import re
from collections.abc import Iterator

from fhir_mapping.chart import Reason
from fhir_mapping.reading.coded import coded, coded_json
from fhir_mapping.reading.context import Reading
from fhir_mapping.reading.resources import Component, Observation, Quantity
from fhir_mapping.vocabulary.concepts import CONCEPTS, SCALES, Concept, OxygenDevice
from fhir_mapping.vocabulary.measures import Measure
from fhir_mapping.vocabulary.terms import Coded

Part = Observation | Component
Value = tuple[Concept, float]

# A comma is a decimal sign only where it cannot be a thousands separator.
_NUMBER = re.compile(r"\s*([<>]=?)?\s*(-?\d*\.?\d+|-?\d+,\d\d?)(?![\d.,])\s*(.*?)\s*")
_PRESSURES = re.compile(r"\s*(\d+) ?/ ?(\d+)\s*(.*?)\s*")
_LONGEST_NUMBER = 64


def answer_of(part: Part) -> Coded:
    if part.value_boolean is not None:
        return Coded(texts=("yes" if part.value_boolean else "no",))
    return coded(part.value_codeable_concept or part.value_string)


def values_of(part: Part, measure: Measure, reading: Reading) -> Iterator[Value]:
    """Whatever cannot be read is counted with its reason."""
    named = reading.vocabulary.measures.named
    if measure.name == "bp_panel":
        if both := _PRESSURES.fullmatch((part.value_string or "")[:_LONGEST_NUMBER]):
            yield from _converted(part, Quantity(float(both[1]), both[3]), named["sbp"], reading)
            yield from _converted(part, Quantity(float(both[2]), both[3]), named["dbp"], reading)
    elif measure.name.startswith("spo2_scale_"):
        yield CONCEPTS["spo2_scale"], float(measure.name[-1])
    elif measure.concept:
        if quantities := _quantities(part):
            for quantity in quantities:
                yield from _converted(part, quantity, measure, reading)
        elif any(answer := answer_of(part)):
            if value := reading.once(scale_value, measure.concept.name, answer):
                yield value
            else:
                reading.omit(Reason.UNKNOWN_ANSWER, measure.concept.name, answer)
        else:
            reading.omit(Reason.NO_VALUE, measure.concept.name)


def _quantities(part: Part) -> list[Quantity]:
    if (quantity := part.value_quantity) and isinstance(quantity.value, float):
        return [quantity]
    if part.value_integer is not None:
        return [Quantity(part.value_integer)]
    if part.value_range:
        # Of two values at one time the more abnormal stands, which is the safe end of a range.
        ends = (part.value_range.low, part.value_range.high)
        return [end for end in ends if end and isinstance(end.value, float)]
    if ratio := part.value_ratio:
        top, per = ratio.numerator or Quantity(), ratio.denominator or Quantity()
        if isinstance(top.value, float) and isinstance(per.value, float) and per.value:
            unit = f"{top.code or top.unit or ''}/{per.code or per.unit}"
            return [Quantity(top.value / per.value, unit)]
    stated = quantity or Quantity()
    text = str(stated.value or part.value_string or "")
    if len(text) <= _LONGEST_NUMBER and (written := _NUMBER.fullmatch(text)):
        value = float(written[2].replace(",", "."))
        comparator = written[1] or stated.comparator
        return [Quantity(value, written[3] or stated.unit, stated.code, comparator)]
    return []


def _converted(part: Part, quantity: Quantity, measure: Measure, reading: Reading) -> list[Value]:
    concept = measure.concept
    if concept is None or not isinstance(quantity.value, float):
        return []
    value = measure.convert(quantity.value, quantity.code, quantity.unit)
    if value is None:
        unit = quantity.code or quantity.unit or "(none)"
        reading.omit(Reason.UNKNOWN_UNIT, measure.name, coded_json(part.code), unit)
        return []
    if quantity.comparator and (value := _bound(concept, quantity.comparator, value)) is None:
        reading.omit(Reason.NO_VALUE, concept.name)
        return []
    return [(concept, value)]


def _bound(concept: Concept, comparator: str, value: float) -> float | None:
    """A bound stands in for the value only if it cannot mislead: "SpO2 > 90" is not 90."""
    is_vital = concept.kind == "vital"
    # Score bands turn on the last digit: a refill of "< 3 s" must not score as 3.
    step = 10.0**-concept.digits if is_vital and "=" not in comparator else 0.0
    if comparator.startswith(">"):
        return min(value + step, concept.highest) if value >= concept.normal_high else None
    harmless_when_low = not is_vital or concept.normal_low <= 0
    ceiling = concept.normal_high if harmless_when_low else concept.normal_low
    return value - step if value - step <= ceiling else None


def scale_value(reading: Reading, name: str, answer: Coded) -> Value | None:
    """The worst step of a scale that an answer names."""
    concept = CONCEPTS["o2_device" if name in ("o2_flow", "fio2") else name]
    if (terms := reading.terms.get(concept.name)) is None:
        return None
    steps = terms.by_code(answer) or terms.by_words(answer)
    if (
        concept.name == "o2_device"
        and not steps
        and (said := reading.terms["yes_no"].first(answer))
    ):
        return concept, OxygenDevice.OXYGEN if said == "yes" else OxygenDevice.ROOM_AIR
    if not steps:
        return None
    scale = SCALES.get(concept.name)
    return concept, max(scale[s.upper()] for s in steps) if scale else min(map(int, steps))
