"""A synthetic hospital with a planted signal, for the outcomes that open data lacks.

Over the 20 hours before a transfer from the ward to the ICU, pulse, breathing and lactate rise and
oxygen saturation falls, all within much noise, and notes begin to say `WARNING_WORD`. Patients with
`RISKY_CODE` are transferred more often. Sodium and `IDLE_WORD` mean nothing.
"""

from datetime import UTC, datetime
from math import inf

import numpy as np

from fhir_mapping.chart import (
    DAY,
    HOUR,
    YEAR,
    Chart,
    Encounter,
    Note,
    Patient,
    Placement,
    Problem,
    Setting,
    Treatment,
)
from fhir_mapping.measurements import Measurements
from fhir_mapping.vocabulary.concepts import TREATMENTS
from fhir_mapping.vocabulary.tables import SYSTEMS
from wardlight_models.datasets.record import DataSet, Record

WARNING_WORD, IDLE_WORD = "mottled", "breakfast"
RISKY_CODE = "J45.909"

_OPENED = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
_DECLINE = 20 * HOUR
# Usual value in an adult and in a child, noise, and the change when sickest.
_VITALS = {
    "heart_rate": (80, 100, 9, 28),
    "resp_rate": (16, 22, 2.5, 8),
    "sbp": (124, 104, 10, -14),
    "dbp": (72, 62, 8, -6),
    "spo2": (96, 97, 1.3, -4),
    "temperature": (36.9, 37.0, 0.4, 0.5),
}
_LABS = {"lactate": (1.3, 1.3, 0.35, 2.5), "wbc": (8, 9, 2, 4), "sodium": (139, 139, 3, 0)}
_WORDS = (IDLE_WORD, "resting", "visited", "walking", "awake", "reviewed", "talking", "washed")


def synthetic_hospital(patients, *, children=False, seed=0):
    records = [
        Record(synthetic_chart(number, children=children, seed=seed)) for number in range(patients)
    ]
    return DataSet("synthetic", "a synthetic hospital", lambda: iter(records))


def synthetic_chart(number, *, children=False, seed=0):
    random = np.random.default_rng([seed, number])
    name, start = f"synthetic-{number}", _OPENED + random.integers(700 * 24) * HOUR
    is_risky = random.random() < 0.25
    path = _path(random, start, 0.5 if is_risky else 0.2)
    end, crises = path[-1].end, [leg.start for leg in path if leg.setting is Setting.ICU]
    death = end if path[-1].setting is Setting.ICU else inf

    def sickness(times):
        peaks = np.array([*crises, death])[:, None]
        return (1 - np.abs(times - peaks) / _DECLINE).clip(0).max(axis=0)

    rows = []
    for table, every in ((_VITALS, 2 * HOUR), (_LABS, 8 * HOUR)):
        times = np.arange(start, end, every)
        for concept, (*usual, noise, change) in table.items():
            values = random.normal(usual[children] + random.normal(0, noise / 2), noise, len(times))
            values = (values + change * sickness(times)).round(1)
            rows += zip([concept] * len(times), times, values, strict=True)
    noted = np.arange(start + HOUR, end, 8 * HOUR)
    notes = [
        Note(" ".join([*random.choice(_WORDS, 3), *[WARNING_WORD] * random.binomial(1, s)]), t, t)
        for t, s in zip(noted.tolist(), sickness(noted), strict=True)
    ]
    problems = [_problem(RISKY_CODE, start, "asthma") if is_risky else _problem("M54.50", start)]
    if crises and random.random() < 0.6:
        problems.append(_problem("A41.9", crises[0] + HOUR, "infection"))
    encounters = [Encounter(name, Setting.WARD, start, end, tuple(path))]
    if random.random() < 0.3:
        earlier = start - random.integers(60, 300) * DAY
        encounters.insert(
            0, Encounter(f"{name}-earlier", Setting.WARD, earlier, earlier + HOUR / 2)
        )
    age = random.integers(2, 15) if children else random.integers(20, 90)
    return Chart(
        Patient(name, start - (age + 0.5) * YEAR, ("female", "male")[number % 2], death),
        Measurements.from_rows(rows),
        tuple(encounters),
        tuple(_treatments(random, crises)),
        tuple(problems),
        notes=tuple(notes),
    )


def _path(random, start, chance_of_transfer):
    """From the emergency department, between ward and ICU. One that ends in the ICU is a death."""
    path = [Placement(Setting.EMERGENCY, start, start + 3 * HOUR)]

    def move(setting, shortest, longest):
        now = path[-1].end
        path.append(Placement(setting, now, now + random.integers(shortest, longest) * HOUR))

    needs_icu = random.random() < 0.1
    while True:
        if needs_icu:
            move(Setting.ICU, 14, 30)
            if random.random() < 0.25:
                return path
        move(Setting.WARD, 20, 60)
        if not (needs_icu := random.random() < chance_of_transfer):
            return path


def _treatments(random, crises):
    for crisis in crises:
        for kind in TREATMENTS:
            if random.random() < 0.5:
                time = crisis + random.integers(1, 6) * HOUR
                yield Treatment(kind, "", time, time, time)


def _problem(code, known, *groups):
    return Problem(frozenset(groups), ((SYSTEMS["icd10"], code),), known)
