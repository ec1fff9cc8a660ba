"""A Chart as FHIR R4 resources, such that reading them gives the same Chart."""

from itertools import chain

from fhir_mapping.chart import Chart
from fhir_mapping.writing import background, observations, stays, treatments
from fhir_mapping.writing.elements import Record, Resource, Style

__all__ = ["Resource", "Style", "write_chart"]


def write_chart(
    chart: Chart, style: Style = Style.US_CORE, name: str | None = None
) -> list[Resource]:
    """Plain dicts, the Patient first. For speed they share elements: copy one before editing it.

    What the Chart says of its own reading (`sources`, `omissions`) is not part of the record.
    """
    record = Record(chart, style)
    return list(
        chain(
            [stays.patient(record, name)],
            stays.encounters(record),
            observations.measurements(record),
            treatments.treatments(record),
            background.conditions(record),
            background.allergies(record),
            background.directives(record),
            background.complaints(record),
            background.notes(record),
        )
    )
