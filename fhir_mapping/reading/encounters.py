"""Encounters and Locations to stays in the ICU, the emergency department, a ward or a clinic."""

from collections.abc import Iterator
from math import inf

from fhir_mapping.chart import DAY, Encounter, Placement, Reason, Setting
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.coded import coded, has_code
from fhir_mapping.reading.context import Reading
from fhir_mapping.reading.observations import Statement
from fhir_mapping.reading.values import answer_of
from fhir_mapping.vocabulary.tables import SYSTEMS
from fhir_mapping.vocabulary.terms import Coded

_UNDER_WAY = ("arrived", "triaged", "in-progress", "onleave")
# A "critical care" bay of the emergency department is no ICU, but a "ward" bed in an ICU is.
_PRECEDENCE = (Setting.EMERGENCY, Setting.ICU, Setting.WARD)
_HOSPITAL_UNIT = (SYSTEMS["role"], "HU")
# A clinic visit, or an arrival that went no further, is often never closed.
_VISIT_LEFT_OPEN_FOR = 2 * DAY
# Bed, room, unit, and a level to spare.
LOCATION_DEPTH = 4


def read_encounters(
    reading: Reading, resources: list[fhir.Encounter], statements: list[Statement]
) -> Iterator[Encounter]:
    arrivals = [s for s in statements if s.topic == "arrival_mode"]
    for resource in resources:
        start, end = reading.clock.period(resource.period)
        if resource.status in _UNDER_WAY:
            end = inf
        elif resource.status == "finished":
            unstated = end == inf
            end = (
                reading.clock.end(resource.period and resource.period.start, -inf)
                if unstated
                else end
            )
            end = min(end, reading.clock.now - 1)
        if resource.status == "planned" or end == -inf:
            continue
        if start > reading.clock.now:
            reading.omit(Reason.FUTURE, "Encounter")
            continue
        name = coded(resource.class_)
        if (meaning := reading.terms["class"].first(name)) is None:
            reading.omit(Reason.UNMAPPED_CODE, "Encounter", name)
        setting = Setting(meaning or Setting.UNKNOWN)
        placements = _placements(reading, resource, setting, start)
        is_visit = setting is Setting.OUTPATIENT or resource.status in ("arrived", "triaged")
        is_open = start > -inf and end == inf
        if is_visit and is_open and setting is not Setting.WARD and not placements:
            end = start + _VISIT_LEFT_OPEN_FOR
        came_by = coded(resource.hospitalization and resource.hospitalization.admit_source)
        for arrival in arrivals:
            if start - DAY / 4 <= arrival.time <= end:
                came_by = answer_of(arrival.part).plus(came_by)
        arrival_mode = reading.terms["arrival"].first(came_by)
        yield Encounter(
            id=str(resource.id),
            setting=setting,
            start=start,
            end=end,
            placements=placements,
            part_of=reading.record.target(resource.part_of)[1] or None,
            by_ambulance=None if arrival_mode is None else arrival_mode == "ambulance",
        )


def _placements(
    reading: Reading, encounter: fhir.Encounter, setting: Setting, start: float
) -> tuple[Placement, ...]:
    placements: list[Placement] = []
    left_open_in_icu = inf
    stays = [(reading.clock.period(w.period, start), w) for w in encounter.location or ()]
    for (since, until), where in sorted(stays, key=lambda s: (s[0][0], s[1].status == "active")):
        if where.status in ("planned", "reserved") or (where.status, until) == ("completed", inf):
            continue
        place, is_unit = _place(reading, where.location, by_name=setting is not Setting.OUTPATIENT)
        # An emergency admission keeps its class upstairs, where units are seldom typed.
        if place is None and is_unit and placements:
            place = Setting.WARD
        # An ICU bed that nobody closed must not mute the score of a patient who has moved on.
        if place is None and since > left_open_in_icu:
            place = Setting.WARD
        if place is Setting.ICU:
            left_open_in_icu = since if until == inf and where.status != "active" else inf
        if place:
            placements.append(Placement(place, since, until))
    return tuple(placements)


def _place(
    reading: Reading, reference: fhir.Reference | None, *, by_name: bool
) -> tuple[Setting | None, bool]:
    """The kind of place, climbing from a bed to its unit, and whether it lies in a unit at all."""
    name, is_unit = Coded(), False
    for _ in range(LOCATION_DEPTH):
        if reference is None:
            break
        location_id = reading.record.target(reference)[1]
        name = name.plus(Coded((("Location", location_id),), coded(reference.display).texts))
        if (location := reading.record.follow(reference, fhir.Location)) is None:
            break
        name = name.plus(coded(location.type)).plus(coded(location.name))
        is_unit |= has_code(location.physical_type, "wa")
        reference = location.part_of
    terms = reading.terms["place"]
    found = terms.by_code(name)
    if not found and by_name:
        found = terms.by_words(name)
        if Setting.ICU in found and reading.terms["below_icu"].first(name):
            found = [Setting.WARD]
    place = next((setting for setting in _PRECEDENCE if setting in found), None)
    if place is None and name.texts:
        reading.omit(Reason.UNMAPPED_CODE, "Location", Coded(texts=name.texts[-1:]))
    return place, is_unit or _HOSPITAL_UNIT in name.codes
