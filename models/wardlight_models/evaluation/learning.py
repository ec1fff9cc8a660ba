"""What training found out about the learner itself, for `evaluation.json` and the model card."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from wardlight_models.evaluation.metrics import Estimate

ALL_OUTCOMES = "mean"
STACK = "stack"


class Search(msgspec.Struct, frozen=True):
    """The validation `metric` with the recipe's settings, `before`, and with those `chosen`."""

    metric: str
    trials: int
    before: float
    after: float
    chosen: dict[str, bool | int | float | str]


class Contest(msgspec.Struct, frozen=True):
    """Test AUROCs of a stack and its parts. `lead` is the stack's over the best of the parts."""

    dataset: str
    outcome: str
    events: int
    auroc: dict[str, Estimate]
    lead: Estimate


class TokenEffect(msgspec.Struct, frozen=True):
    """A token's mean attribution, in log-odds, wherever it stood in the rows of test `patients`."""

    outcome: str
    modality: str
    token: str
    patients: int
    effect: float


class Alerting(msgspec.Struct, frozen=True):
    """One threshold. `lead_hours` holds the quartiles over the events that were `caught`."""

    dataset: str
    name: str
    sensitivity: float
    ppv: float | None
    events: int
    caught: int
    lead_hours: tuple[float, ...]

    def cells(self) -> tuple[object, ...]:
        cost = (f"{self.ppv:.1%}", f"{1 / self.ppv:.1f}") if self.ppv else ("", "")
        lead = "{1:.0f} ({0:.0f} to {2:.0f})".format(*self.lead_hours) if self.caught else ""
        caught = f"{self.caught} of {self.events}"
        return self.dataset, self.name, f"{self.sensitivity:.0%}", *cost, caught, lead


class Section(NamedTuple):
    title: str
    words: str
    header: tuple[str, ...]
    rows: list[tuple[object, ...]]


class Learning(msgspec.Struct, frozen=True, omit_defaults=True):
    search: Search | None = None
    contests: tuple[Contest, ...] = ()
    tokens: tuple[TokenEffect, ...] = ()
    # For each input, its mean contribution in each hour before the event, the last hour first.
    over_time: dict[str, tuple[float | None, ...]] = msgspec.field(default_factory=dict)
    alerting: tuple[Alerting, ...] = ()

    def sections(self) -> Iterator[Section]:
        if self.alerting:
            costs = ("Sensitivity", "PPV", "Number needed to evaluate")
            yield Section(
                "Lead time and workload",
                "Sensitivity and PPV count test rows. Lead time runs from the start of an unbroken "
                "alert to the event, and is given as median and quartiles.",
                ("Data", "Alert", *costs, "Events caught", "Lead time, h"),
                [each.cells() for each in self.alerting],
            )
        if search := self.search:
            yield Section(
                "Tuning",
                f"{search.trials} trials took the {search.metric.upper()} on the validation folds "
                f"from {search.before:.3f} to {search.after:.3f}. No trial saw the test set.",
                ("Setting", "Chosen"),
                [*search.chosen.items()] or [("all", "as in the recipe")],
            )
        if self.contests:
            yield Section(
                "The stack and its parts",
                "AUROC on the test set. The best part is picked on that set, which favours it.",
                ("Data", "Outcome", "Events", *self.contests[0].auroc, "Stack minus best part"),
                [
                    (
                        c.dataset,
                        c.outcome,
                        c.events,
                        *(f"{x:.3f}" for x in (*c.auroc.values(), c.lead)),
                    )
                    for c in self.contests
                ],
            )
        if self.tokens:
            yield Section(
                "Tokens that move the risk most",
                f"Mean GradientShap attribution to {self.tokens[0].outcome}, in log-odds before "
                "calibration, on a sample of the test set. These are associations, not causes.",
                ("Input", "Token", "Patients", "Attribution"),
                [(t.modality, t.token, t.patients, f"{t.effect:+.3f}") for t in self.tokens],
            )
        if self.over_time:
            hours = range(1, len(next(iter(self.over_time.values()))) + 1)
            yield Section(
                "Drivers as the event nears",
                "Mean SHAP value, in log-odds before calibration, of the strongest inputs among "
                "test patients, by hour before their event. Hours with few patients are blank.",
                ("Input", *(f"{hour} h" for hour in hours)),
                [
                    (label, *("" if share is None else f"{share:+.2f}" for share in shares))
                    for label, shares in self.over_time.items()
                ],
            )
