"""All that a validation report says, as it is stored in JSON. It holds no patient's own data."""

from datetime import date
from typing import Literal

from msgspec import Struct

from wardlight_models.bundle.manifest import Validation
from wardlight_models.evaluation.drift import Drift
from wardlight_models.evaluation.figures import Figures
from wardlight_models.evaluation.metrics import Estimate

Grade = Literal["good", "caution", "bad"]


class Check(Struct):
    title: str
    grade: Grade
    text: str


class Verdict(Struct):
    decision: Literal["too few events", "do not use", "recalibrate", "uncertain", "trial"]
    grade: Grade
    headline: str
    advice: str
    checks: list[Check]


class Cut(Struct):
    """What a threshold does, counted over predictions. A ratio with nothing under it is NaN."""

    threshold: float
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    flag_rate: float
    accuracy: float
    sensitivity: float
    specificity: float
    ppv: float
    npv: float
    f1: float
    f_half: float
    f2: float
    likelihood_ratio: float
    number_needed_to_evaluate: float
    number_needed_to_treat: float
    net_benefit: float


class Alarm(Struct):
    """A threshold that might be used. `lead_hours` has the 10th, 25th, 50th, 75th and 90th centile.

    An alert is a run of flagged predictions. `caught` is the share of events with one before them.
    """

    name: str
    threshold: float
    is_in_use: bool
    is_model: bool
    flag_rate: Estimate
    sensitivity: Estimate
    specificity: Estimate
    ppv: Estimate
    number_needed_to_evaluate: float
    alerts_per_100_patient_days: Estimate | None
    caught: float | None
    lead_hours: list[float]


class Rival(Struct):
    """A score on the same rows. `lead` is the model's AUROC less this one's."""

    name: str
    auroc: Estimate
    auprc: Estimate
    lead: Estimate | None
    curve: list[Cut]


class Bin(Struct):
    predicted: float
    observed: Estimate


class Histogram(Struct):
    """Shares of the predictions that were, and were not, followed by the outcome."""

    edges: list[float]
    with_outcome: list[float]
    without: list[float]


class Period(Struct):
    start: date
    outcome_rate: float
    mean_risk: float
    flag_rate: float


class Group(Struct):
    """`ratios` divides each of `rates` by that of the attribute's largest group."""

    name: str
    patients: int | None
    events: int | None
    is_largest: bool
    auroc: Estimate
    observed_to_expected: Estimate
    inputs_present: float
    rates: dict[str, Estimate]
    ratios: dict[str, Estimate]
    curve: list[Cut]


class Attribute(Struct):
    name: str
    groups: list[Group]
    hidden: int


class Performance(Struct):
    """`scores` starts with the model. `by_patient` is the AUROC of one score for each patient."""

    figures: Figures
    brier_of_base_rate: float
    scores: list[Rival]
    sensitivity_band: list[Estimate]
    calibration: list[Bin]
    histogram: Histogram
    alarms: list[Alarm]
    every_percent: list[Cut]
    by_patient: dict[str, Estimate]
    periods: list[Period]
    attributes: list[Attribute]


class Input(Struct):
    """`charts` is the share of all charts that hold it. Values are quartiles, in `unit`."""

    label: str
    unit: str
    charts: float
    drift: Drift | None
    with_outcome: list[float]
    without: list[float]
    alerts: list[str]


class Influence(Struct):
    """An input's SHAP values in log-odds: their mean size, and their 1st and 99th centile."""

    label: str
    size: float
    low: float
    high: float


class Step(Struct):
    """`left_out` charts went for the reason `why`, and `remaining` stayed."""

    why: str
    left_out: int
    remaining: int


class Model(Struct):
    name: str
    version: str
    role: str
    learned_from: str
    validation: Validation | None


class OtherOutcome(Struct):
    name: str
    figures: Figures | None


class Findings(Struct, kw_only=True):
    """`performance` is None with too few events. `development` is the model's own test result."""

    wardlight_report: int = 1  # the format's version
    made: date
    site: str
    sources: list[str]
    model: Model
    outcome: str
    outcome_label: str
    horizon_hours: float | None
    cohort: str
    first_day: date | None
    last_day: date | None
    verdict: Verdict
    charts: int
    flow: list[Step]
    events_not_recorded: list[str]
    development: Figures | None
    performance: Performance | None
    other_outcomes: list[OtherOutcome]
    inputs: list[Input]
    left_unread: dict[str, int]
    influences: list[Influence]
