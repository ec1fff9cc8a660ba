"""When things happened, read from the Chart alone, so any source gives the same outcomes."""

from collections.abc import Callable, Iterable
from functools import partial
from math import inf

from fhir_mapping.chart import Chart, Evidence, Setting
from fhir_mapping.vocabulary.concepts import TREATMENTS
from fhir_mapping.vocabulary.tables import SYSTEMS
from wardlight_models.cohorts.stays import legs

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


def _sepsis(chart: Chart) -> list[float]:
    return [
        problem.known
        for problem in chart.problems
        if any(code.startswith(_SEPSIS_CODES.get(system, ())) for system, code in problem.codes)
    ]


EVENTS: dict[str, Callable[[Chart], Iterable[float]]] = {
    "death": _death,
    "icu_admission": _icu_admission,
    "sepsis": _sepsis,
    **{kind: partial(_treatment, kind) for kind in (*TREATMENTS, "cpr")},
}

# A record without administrations cannot say that these did not happen.
DRUG_EVENTS = frozenset(TREATMENTS) - {"transfusion", "invasive_ventilation"}
