"""What a bundle says about itself, as stored in its `manifest.json`."""

from datetime import date

import msgspec
import numpy as np

from fhir_mapping.chart import Source
from fhir_mapping.measurements import Flags, Floats
from wardlight_models.features.catalogue import AnyFeatureSet

FORMAT_VERSION = 1


class Data(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A part of a manifest or a recipe. A misspelt key is an error, not a silent default."""


class Calibration(Data, frozen=True, omit_defaults=True):
    """From a learner's log-odds to a probability: a line, or isotonic steps where given.

    A model that knows the place may have another line for the `emergency` department.
    """

    slope: float = 1.0
    intercept: float = 0.0
    margins: tuple[float, ...] = ()
    probabilities: tuple[float, ...] = ()
    emergency: "Calibration | None" = None

    def apply(self, margins: Floats, in_emergency: Flags | bool = False) -> Floats:
        if self.margins:
            return np.interp(margins, self.margins, self.probabilities)
        risk = logistic(self.slope * margins + self.intercept)
        return (
            np.where(in_emergency, self.emergency.apply(margins), risk) if self.emergency else risk
        )


def logistic(margins: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * margins)


class Thresholds(Data, frozen=True):
    """Probabilities, each reached at or above its value, chosen on validation data.

    A risk has `warning` and `critical`. Triage is green under `amber` and red from `red`.
    A treatment has `likely`, and `likely_in_emergency` for that department.
    """

    warning: float | None = None
    critical: float | None = None
    amber: float | None = None
    red: float | None = None
    likely: float | None = None
    likely_in_emergency: float | None = None


class Distribution(Data, frozen=True):
    """Training values, for judging drift: `shares` of known values fall in the bins that
    `numpy.searchsorted(edges, value)` gives, and `missing` is the share of rows without one."""

    edges: tuple[float, ...]
    shares: tuple[float, ...]
    missing: float = 0.0


class Output(Data, frozen=True):
    """One predicted outcome. `label` is a few clinician's words that follow "risk of".

    `may_suggest` is whether held-out results beat the clock with an AUROC surely above 0.6.
    """

    name: str
    label: str
    horizon_hours: float | None
    base_rate: float
    calibration: Calibration
    thresholds: Thresholds
    may_suggest: bool = False
    scores: Distribution | None = None


class Needs(Data, frozen=True):
    """What must be fetched for this model."""

    concepts: tuple[str, ...]
    sources: tuple[Source, ...]
    look_back_hours: float
    encounter_days: float = 0.0


class Validation(Data, frozen=True):
    """A site's check of this bundle on its own patients."""

    site: str
    date: date
    patients: int
    events: int


class Manifest(Data, frozen=True, kw_only=True):
    """`learned_from` is a phrase that follows "Learned from". `files` maps names to SHA-256."""

    format_version: int = FORMAT_VERSION
    name: str
    role: str
    version: str
    learned_from: str
    outputs: tuple[Output, ...]
    needs: Needs
    validation: Validation | None = None
    runtime: str
    feature_sets: tuple[AnyFeatureSet, ...]
    feature_names: tuple[str, ...]
    inputs: dict[str, Distribution] = {}  # msgspec copies it
    libraries: dict[str, str] = {}
    files: dict[str, str] = {}
