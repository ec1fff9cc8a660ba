"""Where the patient is and what support and limits apply, at any number of times."""

from dataclasses import dataclass
from math import inf, nan

import numpy as np
from numpy.typing import NDArray

from fhir_mapping.chart import DAY, HOUR, YEAR, Chart, Encounter, Evidence, Limit, Setting, Source
from fhir_mapping.measurements import Flags, Floats, Measurements
from fhir_mapping.vocabulary.concepts import CONCEPTS, OxygenDevice

CORE_VITALS = ("heart_rate", "resp_rate", "sbp", "spo2")

# Infusions and ventilators are often charted as moments, so each entry is trusted for a while.
VASOACTIVE_LINGERS = 4 * HOUR
VENTILATION_LINGERS = 12 * HOUR
# Problem lists keep a pregnancy long after it has ended.
PREGNANCY_LASTS = 300 * DAY
PREGNANCY_AGES = (10, 60)
# Comfort care silences every alarm, so it is trusted no longer than a hospice certifies it.
COMFORT_CARE_LASTS = 180 * DAY

# Ends a `partOf` that loops.
_DEEPEST_PART = 8
_IS_CORE_VITAL = np.array([name in CORE_VITALS for name in CONCEPTS])
_ACUITY = (Setting.UNKNOWN, Setting.OUTPATIENT, Setting.WARD, Setting.EMERGENCY, Setting.ICU)


@dataclass(frozen=True, slots=True)
class States:
    """One entry per time. `age` is in years, NaN when unknown; `setting` holds `Setting`s."""

    age: Floats
    setting: NDArray[np.object_]
    dead: Flags
    ventilated: Flags
    on_vasoactive: Flags
    pregnant: Flags
    comfort_care: Flags
    dnr: Flags
    dni: Flags


def states(chart: Chart, times: Floats) -> States:
    age = ages(chart, times)
    comfort_care, dnr, dni = _limits(chart, times)
    return States(
        age=age,
        setting=_settings(chart, times),
        dead=times >= chart.patient.death,
        ventilated=_ventilated(chart, times),
        on_vasoactive=_last_charted(chart, times, "vasoactive", VASOACTIVE_LINGERS) > -inf,
        pregnant=_pregnant(chart, times, age),
        comfort_care=comfort_care,
        dnr=dnr,
        dni=dni,
    )


def ages(chart: Chart, times: Floats) -> Floats:
    birth = chart.patient.birth
    return (times - (nan if birth is None else birth)) / YEAR


def core_vitals(chart: Chart) -> Measurements:
    return chart.measurements[_IS_CORE_VITAL[chart.measurements.concept]]


def innermost_last(chart: Chart) -> list[Encounter]:
    """Encounters so ordered that, of two that overlap, the later says where the patient is.

    A part outranks its whole, and any hospital stay outranks a visit left open in a clinic.
    """
    parents = {encounter.id: encounter.part_of for encounter in chart.encounters}

    def rank(encounter: Encounter) -> tuple[bool, float, int, int]:
        start, depth, parent = encounter.start, 0, encounter.part_of
        while parent is not None and parent in parents and depth < _DEEPEST_PART:
            start, depth, parent = max(start, starts[parent]), depth + 1, parents[parent]
        acuity = _ACUITY.index(encounter.setting)
        return acuity >= _ACUITY.index(Setting.WARD), start, depth, acuity

    starts = {encounter.id: encounter.start for encounter in chart.encounters}
    return sorted(chart.encounters, key=rank)


def _settings(chart: Chart, times: Floats) -> NDArray[np.object_]:
    setting = np.empty(len(times), object)
    setting[:] = Setting.UNKNOWN
    covered = np.zeros(len(times), bool)
    left_at = np.full(len(times), -inf)
    for encounter in innermost_last(chart):
        during = (times >= encounter.start) & (times <= encounter.end)
        covered |= during
        left_at[(times > encounter.end) & (left_at < encounter.end)] = encounter.end
        setting[during] = encounter.setting
        for place in encounter.placements:
            setting[during & (times >= place.start) & (times <= place.end)] = place.setting
    # Only a record read in full can show that nothing has happened since discharge.
    if not covered.all() and all(map(chart.has_all_of, (Source.VITALS, Source.ENCOUNTERS))):
        vitals = np.append(-inf, np.sort(core_vitals(chart).time))
        last_vital = vitals[vitals.searchsorted(times, "right") - 1]
        setting[~covered & (left_at > -inf) & (last_vital <= left_at)] = Setting.DISCHARGED
    return setting


def _last_charted(chart: Chart, times: Floats, kind: str, lingers: float) -> Floats:
    """When a treatment that still counts as running was last charted; `-inf` where none is."""
    last = np.full(len(times), -inf)
    for given in chart.treatments:
        if given.kind == kind and given.evidence is Evidence.GIVEN:
            # An infusion with a stated end may be followed by another bag; a ventilation is over.
            is_over = kind == "invasive_ventilation" and given.end > given.start
            until = given.end if is_over else given.end + lingers
            running = (times >= max(given.start, given.known)) & (times <= until)
            last[running & (last < given.start)] = given.start
    return last


def _ventilated(chart: Chart, times: Floats) -> Flags:
    """The newest word wins among ventilation, extubation and the charted oxygen device."""
    began = _last_charted(chart, times, "invasive_ventilation", VENTILATION_LINGERS)
    ended = _last_charted(chart, times, "extubation", inf)
    devices = chart.measurements.series("o2_device")
    if len(devices):
        row = devices.time.searchsorted(times, "right") - 1
        recent = (devices.known[row] <= times) & (devices.time[row] > times - VENTILATION_LINGERS)
        charted = np.where(recent, devices.time[row], -inf)
        invasive = devices.value[row] == OxygenDevice.INVASIVE_VENTILATION
        # A bare "on oxygen" is as true of a ventilated patient as of any other.
        other = ~invasive & (devices.value[row] != OxygenDevice.OXYGEN)
        began = np.where(invasive, np.maximum(began, charted), began)
        ended = np.where(other, np.maximum(ended, charted), ended)
    return (began > -inf) & (began >= ended)


def _pregnant(chart: Chart, times: Floats, age: Floats) -> Flags:
    pregnant = np.zeros(len(times), bool)
    for problem in chart.problems:
        if "pregnancy" in problem.groups and chart.patient.sex != "male":
            end = problem.end
            if problem.known > -inf:
                end = min(end, problem.known + PREGNANCY_LASTS)
            possible = ~((age < PREGNANCY_AGES[0]) | (age > PREGNANCY_AGES[1]))
            pregnant |= (times >= problem.known) & (times < end) & possible
    return pregnant


def _limits(chart: Chart, times: Floats) -> tuple[Flags, Flags, Flags]:
    """Comfort care, DNR and DNI. The newest directive wins; of two equally new, the limit does."""
    comfort_care, dnr, dni = np.zeros((3, len(times)), bool)
    lifts = (Limit.FULL_CODE, Limit.MAY_INTUBATE)
    for directive in sorted(chart.directives, key=lambda d: (d.start, d.limit not in lifts)):
        during = (times >= directive.start) & (times < directive.end)
        match directive.limit:
            case Limit.FULL_CODE:
                comfort_care[during] = dnr[during] = dni[during] = False
            case Limit.MAY_INTUBATE:
                dni[during] = False
            case Limit.DNI:
                dni[during] = True
            case Limit.DNR:
                dnr[during] = True
            case Limit.COMFORT_CARE:
                lapsed = times > directive.start + COMFORT_CARE_LASTS
                comfort_care[during & ~(lapsed & (directive.start > -inf))] = True
    return comfort_care, dnr, dni
