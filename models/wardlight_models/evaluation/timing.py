"""When alerts come: how often, and how long before the event."""

import numpy as np

from fhir_mapping.chart import HOUR
from fhir_mapping.measurements import Flags, Floats
from wardlight_models.cohorts.table import Table


def new_alerts(table: Table, flagged: Flags, every_hours: float = 1.0) -> Flags:
    """The first row of each unbroken run of flagged rows. A patient's rows must be in order."""
    follows = (table.patient[1:] == table.patient[:-1]) & (
        np.diff(table.time) < 1.5 * every_hours * HOUR
    )
    firsts: Flags = flagged & ~np.append(False, follows & flagged[:-1])
    return firsts


def lead_hours(table: Table, flagged: Flags, output: int = 0, every_hours: float = 1.0) -> Floats:
    """For each timed event, how long before it the alert began; NaN where none came in time.

    An alert counts if it stands within the outcome's horizon, and dates from the start of its run.
    """
    when = table.event_time[:, output]
    rows = np.flatnonzero((table.labels[:, output] == 1) & (when > table.time) & (when < np.inf))
    began = np.maximum.accumulate(new_alerts(table, flagged, every_hours) * np.arange(len(table)))
    leads = np.where(flagged[rows], (when[rows] - table.time[began[rows]]) / HOUR, np.nan)
    patient, event = table.patient[rows], when[rows]
    firsts = np.append(True, (patient[1:] != patient[:-1]) | (event[1:] != event[:-1]))
    return np.fmax.reduceat(leads, np.flatnonzero(firsts)) if len(rows) else leads
