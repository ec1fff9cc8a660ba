"""A Chart as a less watched patient's would look, so that models do not lean on ICU habits."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fhir_mapping.chart import HOUR, Availability, Chart, Source
from fhir_mapping.state import CORE_VITALS
from fhir_mapping.vocabulary.concepts import CONCEPTS

AS_CHARTED = "as charted"

_IS_VITAL = np.array([concept.kind == "vital" for concept in CONCEPTS.values()])
_IS_BASIC = np.array([name in (*CORE_VITALS, "dbp", "temperature") for name in CONCEPTS])
_ROUND = 4 * HOUR


def _four_hourly(chart: Chart) -> Chart:
    """Of each vital sign, the first value in every four hours from the first one charted."""
    rows = chart.measurements
    vital = _IS_VITAL[rows.concept]
    start = rows.time[rows.concept == CONCEPTS["heart_rate"].index].min(initial=np.inf)
    round_number = (rows.time - (start if start < np.inf else 0)) // _ROUND
    keep = ~vital
    keep[:1] = True
    keep[1:] |= (round_number[1:] != round_number[:-1]) | (rows.concept[1:] != rows.concept[:-1])
    return replace(chart, measurements=rows[keep])


def _without_medications(chart: Chart) -> Chart:
    unavailable = {**chart.sources, Source.ADMINISTRATIONS: Availability.UNAVAILABLE}
    return replace(chart, treatments=(), sources=unavailable)


def _without_history(chart: Chart) -> Chart:
    visits = tuple(replace(visit, by_ambulance=None) for visit in chart.encounters)
    unavailable = {**chart.sources, Source.CONDITIONS: Availability.UNAVAILABLE}
    return replace(chart, problems=(), complaints=(), encounters=visits, sources=unavailable)


def _vitals_only(chart: Chart) -> Chart:
    bare = _without_history(_without_medications(_four_hourly(chart)))
    return replace(bare, measurements=bare.measurements[_IS_BASIC[bare.measurements.concept]])


VIEWS: dict[str, Callable[[Chart], Chart]] = {
    AS_CHARTED: lambda chart: chart,
    "four-hourly vitals": _four_hourly,
    "no medications": _without_medications,
    "no complaint or problems": _without_history,
    "vital signs only": _vitals_only,
}
