"""When things happened, read from the Chart alone, so any source gives the same outcomes."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from math import inf

from fhir_mapping.chart import DAY, HOUR, Chart, Evidence, Setting
from fhir_mapping.vocabulary.concepts import TREATMENTS
from fhir_mapping.vocabulary.tables import SYSTEMS
from wardlight_models.cohorts.stays import SAME_STAY, legs

_SEPSIS_CODES = {
    SYSTEMS["icd10"]: ("A40", "A41", "R65.2", "R652"),
    SYSTEMS["snomed"]: ("91302008", "76571007"),
}


def _treatment(kind: str, chart: Chart) -> list[float]:
    return [t.start for t in chart.treatments if t.kind == kind and t.evidence is Evidence.GIVEN]


def _death(chart: Chart) -> list[float]:
    return [chart.patient.death] if chart.patient.death < inf else []


def _icu_admission(chart: Chart) -> list[float]:
    return [leg.start for leg in legs(chart) if leg.setting is Setting.ICU]


def _unplanned_icu_transfer(chart: Chart) -> list[float]:
    """Each move from a ward to an ICU, but for those within a day of an operation."""
    operations = [t for t in chart.treatments if t.kind == "surgery"]
    return [
        then.start
        for here, then in pairwise(legs(chart))
        if (here.setting, then.setting) == (Setting.WARD, Setting.ICU)
        and then.start <= here.end + SAME_STAY
        # An arrival from theatre is often charted a little after the bed is taken.
        and not any(op.start - 2 * HOUR <= then.start <= op.end + DAY for op in operations)
    ]


def _critical_deterioration(chart: Chart) -> list[float]:
    """Each unplanned transfer that ventilation, a vasoactive drug or death follows within 12 h."""
    spans = [
        (t.start, t.end)
        for t in chart.treatments
        if t.kind in ("invasive_ventilation", "vasoactive") and t.evidence is Evidence.GIVEN
    ]
    spans.append((chart.patient.death, inf))
    return [
        transfer
        for transfer in _unplanned_icu_transfer(chart)
        if any(start <= transfer + 12 * HOUR and end >= transfer for start, end in spans)
    ]


def _sepsis(chart: Chart) -> list[float]:
    return [
        problem.known
        for problem in chart.problems
        if any(code.startswith(_SEPSIS_CODES.get(system, ())) for system, code in problem.codes)
    ]


EVENTS: dict[str, Callable[[Chart], Iterable[float]]] = {
    "death": _death,
    "icu_admission": _icu_admission,
    "unplanned_icu_transfer": _unplanned_icu_transfer,
    "critical_deterioration": _critical_deterioration,
    "sepsis": _sepsis,
    **{kind: partial(_treatment, kind) for kind in (*TREATMENTS, "cpr")},
}

# A record without administrations cannot say that these did not happen.
DRUG_EVENTS = frozenset(TREATMENTS) - {"transfusion", "invasive_ventilation"}
