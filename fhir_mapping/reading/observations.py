"""Observations to Measurements. A chart may hold tens of thousands, so the usual case is short."""

from collections.abc import Iterable, Sequence
from functools import reduce
from math import isnan
from typing import NamedTuple

import numpy as np
from msgspec import Raw
from msgspec.structs import replace

from fhir_mapping.chart import Omission, Reason
from fhir_mapping.measurements import Measurements, is_possible
from fhir_mapping.reading.coded import coded_json
from fhir_mapping.reading.context import Reading
from fhir_mapping.reading.decoding import decode_leniently
from fhir_mapping.reading.resources import Observation
from fhir_mapping.reading.times import CLOCK_SKEW
from fhir_mapping.reading.values import Part, Value, scale_value, values_of
from fhir_mapping.vocabulary.concepts import CONCEPTS, CONCEPTS_BY_INDEX
from fhir_mapping.vocabulary.measures import ANY_OXYGEN_SATURATION, Measure, Scales
from fhir_mapping.vocabulary.terms import Coded

_GCS_PARTS = ("gcs_eye", "gcs_verbal", "gcs_motor")
_UNMAPPED = Measure("unmapped")
_BY_CATEGORY: Scales = {}


class Statement(NamedTuple):
    """An Observation that is no number: code status, pregnancy, a complaint, how they came."""

    topic: str
    part: Part
    observation: Observation
    time: float
    known: float


class ObservationReader:
    def __init__(self, reading: Reading) -> None:
        self.statements: list[Statement] = []
        self._reading = reading
        self._rows: list[float] = []  # concept, time, known and value, one row after another
        self._measures: dict[bytes, Measure] = {}
        self._scales: dict[bytes, Scales] = {}

    def read(self, observations: Iterable[Observation]) -> None:
        instants, scales, rows = self._reading.clock.instants, self._scales, self._rows
        for observation in observations:
            if observation.focus:
                self._reading.omit(Reason.OTHER_PATIENT, "Observation")
                continue
            time = instants[effective := observation.effective_date_time]
            known = time if observation.issued == effective else instants[observation.issued]
            parts: Sequence[Part] = (observation,)
            if components := observation.component:
                parts = (observation, *components) if _has_value(observation) else components
            for part in parts:
                quantity = part.value_quantity
                if (
                    quantity
                    and time == time  # not NaN
                    and type(value := quantity.value) is float
                    and not quantity.comparator
                ):
                    units = scales.get(code := bytes(part.code))
                    if units is _BY_CATEGORY:
                        units = scales.get(code + bytes(observation.category))
                    if units is None:
                        units = self._measure(observation, part).scales
                    if scale := units.get(quantity.code or quantity.unit):
                        rows += (scale[0], time, known, value * scale[1] + scale[2])
                        continue
                self._read_in_full(observation, part)
            if observation.contained:
                self.read(self._contained_members(observation))

    def _measure(self, observation: Observation, part: Part) -> Measure:
        """Also notes the code's units, so that the next plain number under it is read at once."""
        code, category = bytes(part.code), bytes(observation.category)
        if (measure := self._measures.get(code + category)) is None:
            name = coded_json(code)
            in_lab = b"laboratory" in category.lower()
            measure = self._reading.vocabulary.measures.find(*name, in_lab=in_lab) or _UNMAPPED
            self._measures[code + category] = measure
            self._scales[code + category] = measure.scales
            is_ambiguous = ANY_OXYGEN_SATURATION in name.codes
            self._scales[code] = _BY_CATEGORY if is_ambiguous else measure.scales
        return measure

    def _read_in_full(self, observation: Observation, part: Part) -> None:
        reading, measure = self._reading, self._measure(observation, part)
        time, known = self._times(observation, measure)
        if measure is _UNMAPPED:
            name, findings, is_limit = reading.once(_code_itself, part.code)
            values = [] if part.value_boolean is False else findings
            if not values and is_limit:
                self.statements.append(Statement("limit", part, observation, time, known))
            elif not values:
                reading.omit(Reason.UNMAPPED_CODE, "Observation", name)
        elif measure.concept or measure.name.startswith(("bp_panel", "spo2_scale")):
            values = list(values_of(part, measure, reading))
        elif measure.name != "panel":
            self.statements.append(Statement(measure.name, part, observation, time, known))
            return
        else:
            # Epic files many flowsheet rows under the generic "vital signs" code alone.
            if _has_value(part):
                reading.omit(Reason.UNMAPPED_CODE, "Observation", coded_json(part.code))
            return
        for concept, value in values:
            self._rows += (concept.index, time, known, value)

    def _times(self, observation: Observation, measure: Measure) -> tuple[float, float]:
        clock = self._reading.clock
        text = observation.effective_date_time or observation.effective_instant
        period, timing = observation.effective_period, observation.effective_timing
        if timing:
            text = text or (timing.event and timing.event[-1]) or None
            period = period or (timing.repeat and timing.repeat.bounds_period)
        if period and not text:
            is_over = clock.end(period.end) <= clock.now and period.end
            text = period.end if is_over else period.start
        time, known = clock.instants[text or observation.issued], clock.instants[observation.issued]
        if isnan(time) and not (measure.concept and measure.concept.kind == "vital"):
            # A bare date will do for a laboratory result, but never makes a vital sign fresh.
            time, end_of_day = clock.span(text)
            known = end_of_day if isnan(known) else known
        return time, known

    def _contained_members(self, panel: Observation) -> Iterable[Observation]:
        for raw in panel.contained or ():
            member = decode_leniently(raw)
            if isinstance(member, Observation) and self._reading.stands(member):
                time = member.effective_date_time or panel.effective_date_time
                yield replace(member, effective_date_time=time, contained=None)

    def measurements(self) -> Measurements:
        index, time, known, value = np.fromiter(self._rows, float).reshape(-1, 4).T.copy()
        concept, now = index.astype(np.intp), self._reading.clock.now
        # Inspired oxygen of 0.2 to 1 is a fraction, whatever its unit says.
        value[(concept == CONCEPTS["fio2"].index) & (value >= 0.2) & (value <= 1)] *= 100
        keep = np.ones(len(time), bool)
        for reason, usable in (
            (Reason.NO_TIME, time == time),
            (Reason.FUTURE, time <= now + CLOCK_SKEW),
            (Reason.IMPOSSIBLE, is_possible(concept, value)),
        ):
            if not usable.all():
                self._count(reason, concept[keep & ~usable].tolist())
                keep &= usable
        time, known = np.minimum(time, now), np.minimum(np.fmax(known, time), now)
        return _with_gcs_totals(
            Measurements.of(concept[keep], time[keep], known[keep], value[keep])
        )

    def _count(self, reason: Reason, concepts: list[int]) -> None:
        self._reading.omissions.update(
            Omission(reason, CONCEPTS_BY_INDEX[i].name) for i in concepts
        )


def _code_itself(reading: Reading, code: Raw) -> tuple[Coded, list[Value], bool]:
    """Its name, and the findings or limit of care that it states, as "breathing room air" does."""
    name = coded_json(code)
    found = (scale_value(reading, c, name._replace(texts=())) for c in ("o2_device", "acvpu"))
    return name, list(filter(None, found)), bool(reading.terms["limit"].by_code(name))


def _has_value(part: Part) -> bool:
    return bool(
        part.value_quantity
        or part.value_codeable_concept
        or part.value_string
        or part.value_integer is not None
        or part.value_boolean is not None
    )


def _with_gcs_totals(rows: Measurements) -> Measurements:
    """Add the total wherever all three parts of the Glasgow score were charted together."""
    if not len(rows.series(_GCS_PARTS[0])):
        return rows
    parts = [rows.series(name) for name in _GCS_PARTS]
    times = reduce(np.intersect1d, (part.time for part in parts))
    together = [part[part.time.searchsorted(times, "right") - 1] for part in parts]
    return Measurements.of(
        np.append(rows.concept, np.full(len(times), CONCEPTS["gcs_total"].index)),
        np.append(rows.time, times),
        np.append(rows.known, np.max([part.known for part in together], axis=0)),
        np.append(rows.value, np.sum([part.value for part in together], axis=0)),
    )
