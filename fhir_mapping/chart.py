"""The Chart: one patient's record, typed and in canonical units, whatever its source.

Times are seconds since 1970 in UTC. `-inf` is "since always" and `inf` is "not yet over".
An event's `known` is when it could first be read, so that no feature sees the future.
"""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf
from typing import NamedTuple

from fhir_mapping.measurements import Measurements

HOUR = 3600.0
DAY = 24 * HOUR
YEAR = 365.25 * DAY

Code = tuple[str, str]  # system, code


class Setting(StrEnum):
    ICU = "icu"
    EMERGENCY = "emergency"
    WARD = "ward"
    OUTPATIENT = "outpatient"
    DISCHARGED = "discharged"
    UNKNOWN = "unknown"


class Evidence(StrEnum):
    """How sure the record is that a treatment happened."""

    GIVEN = "given"
    POSSIBLY_GIVEN = "possibly_given"
    ORDERED = "ordered"


class Limit(StrEnum):
    """What a directive says about the care that the patient accepts."""

    FULL_CODE = "full_code"
    DNR = "dnr"
    DNI = "dni"
    MAY_INTUBATE = "may_intubate"
    COMFORT_CARE = "comfort_care"


class Source(StrEnum):
    """The parts of a record that are asked for, and can fail, separately."""

    PATIENT = "patient"
    ENCOUNTERS = "encounters"
    VITALS = "vitals"
    LABS = "labs"
    ASSESSMENTS = "assessments"
    STATUSES = "statuses"
    ADMINISTRATIONS = "administrations"
    PRESCRIPTIONS = "prescriptions"
    PROCEDURES = "procedures"
    CONDITIONS = "conditions"
    ALLERGIES = "allergies"
    ORDERS = "orders"
    FLAGS = "flags"
    CONSENTS = "consents"
    NOTES = "notes"


class Availability(StrEnum):
    COMPLETE = "complete"
    EMPTY = "empty"
    PARTIAL = "partial"
    UNAVAILABLE = "unavailable"


class Reason(StrEnum):
    """Why something in the record was left out."""

    MALFORMED = "malformed"
    OTHER_PATIENT = "about someone else"
    RETRACTED = "retracted"
    NOT_DONE = "not done"
    NO_VALUE = "no value"
    NO_TIME = "no usable time"
    FUTURE = "in the future"
    UNMAPPED_CODE = "unmapped code"
    UNKNOWN_UNIT = "unknown unit"
    UNKNOWN_ANSWER = "unknown answer"
    IMPOSSIBLE = "impossible value"
    UNIDENTIFIED_DRUG = "unidentified drug"


class Omission(NamedTuple):
    """One kind of thing left out. `subject` is a concept name, else a resource type."""

    reason: Reason
    subject: str
    system: str = ""
    code: str = ""
    text: str = ""  # the display name, unit or answer as charted


@dataclass(frozen=True, slots=True)
class Patient:
    id: str
    birth: float | None = None
    sex: str | None = None  # female or male
    death: float = inf
    race: str | None = None  # for audits of fairness; never a model's input


@dataclass(frozen=True, slots=True)
class Placement:
    """Time spent in one place during an encounter."""

    setting: Setting
    start: float
    end: float = inf


@dataclass(frozen=True, slots=True)
class Encounter:
    """`setting` comes from the encounter's class; a placement overrides it while it lasts."""

    id: str
    setting: Setting
    start: float
    end: float = inf
    placements: tuple[Placement, ...] = ()
    part_of: str | None = None
    by_ambulance: bool | None = None


@dataclass(frozen=True, slots=True)
class Treatment:
    """A dose, an infusion, a procedure or an order for one. A single dose ends as it starts.

    `kind` is a key of `TREATMENTS`, or one of: `antiplatelet`, `thrombolytic`,
    `prophylactic_anticoagulant`, `cpr`, `surgery`, `extubation`, `other_drug`.
    `name` comes from Wardlight's own tables, never from the record's text.
    """

    kind: str
    name: str
    start: float
    end: float
    known: float
    evidence: Evidence = Evidence.GIVEN
    volume_ml: float = 0.0


@dataclass(frozen=True, slots=True)
class Problem:
    """A diagnosis. `groups` names the groups of `problems.csv` that it falls in."""

    groups: frozenset[str]
    codes: tuple[Code, ...] = ()
    known: float = -inf
    end: float = inf


@dataclass(frozen=True, slots=True)
class Allergy:
    """`kinds` holds the treatments that the agent belongs to; `agent` is the record's own text."""

    agent: str
    kinds: frozenset[str] = frozenset()
    known: float = -inf


@dataclass(frozen=True, slots=True)
class Directive:
    limit: Limit
    start: float = -inf
    end: float = inf


@dataclass(frozen=True, slots=True)
class Note:
    """Words from the record: a chief complaint or a clinical note."""

    text: str
    time: float
    known: float
    codes: tuple[Code, ...] = ()


@dataclass(frozen=True, slots=True)
class Chart:
    patient: Patient
    measurements: Measurements
    encounters: tuple[Encounter, ...] = ()
    treatments: tuple[Treatment, ...] = ()
    problems: tuple[Problem, ...] = ()
    allergies: tuple[Allergy, ...] = ()
    denies_allergies: bool = False
    directives: tuple[Directive, ...] = ()
    complaints: tuple[Note, ...] = ()
    notes: tuple[Note, ...] = ()
    sources: dict[Source, Availability] = field(default_factory=dict)
    omissions: Counter[Omission] = field(default_factory=Counter)

    def has_all_of(self, source: Source) -> bool:
        """Whether absence from this source means that nothing was recorded."""
        return self.sources.get(source) not in (Availability.PARTIAL, Availability.UNAVAILABLE)
