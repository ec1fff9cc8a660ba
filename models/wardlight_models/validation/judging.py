"""From a sample to the findings of a report."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, date, datetime

import numpy as np

from fhir_mapping.errors import InputError
from wardlight_models.assessment.urgency import CutOffs
from wardlight_models.bundle import Bundle
from wardlight_models.cohorts.events import EVENTS
from wardlight_models.cohorts.population import INCLUDED, Cohort
from wardlight_models.evaluation.figures import Figures, figures
from wardlight_models.evaluation.record import evaluation_of
from wardlight_models.recipes import Recipe, recipe_of
from wardlight_models.validation.findings import Findings, Model, OtherOutcome, Step
from wardlight_models.validation.inputs import influences, inputs
from wardlight_models.validation.performance import Scored, has_enough_events, performance
from wardlight_models.validation.sample import Rows, Sample
from wardlight_models.validation.trial import CALIBRATED_ON, CALIBRATION, LEARNED_FROM
from wardlight_models.validation.verdict import verdict

# How the reasons for leaving a chart out begin, in the order in which they are applied.
_STEPS = (
    "no stay", "not admitted", "no longer", "age", "in another", "pregnant", "comfort", "not full",
    "on organ", "no ", "too few", "NEWS2", "outcome", LEARNED_FROM, CALIBRATED_ON,
)  # fmt: skip
_MOMENTS = {
    "regular": "every {hours:g} h",
    "first": "once a stay, at the first chance",
    "last": "once a stay, at the last chance",
    "admission": "on admission from the emergency department",
}


def outcome_column(bundle: Bundle, name: str | None) -> int:
    names = [output.name for output in bundle.manifest.outputs]
    if name is not None and name not in names:
        raise InputError(f"{bundle.manifest.name} has no outcome {name}; it has {', '.join(names)}")
    return names.index(name) if name else 0


def judge(
    bundle: Bundle,
    recipe: Recipe,
    sample: Sample,
    *,
    site: str,
    sources: Sequence[str],
    outcome: str | None = None,
    rivals: Sequence[Bundle] = (),
    cut_offs: CutOffs = CutOffs(),
) -> Findings:
    """With several outcomes, the one named, or else the commonest, is judged in full."""
    rows, manifest, column = sample.rows, bundle.manifest, outcome_column(bundle, outcome)
    if rows and outcome is None:
        column = int(np.nansum(rows.table.labels, axis=0).argmax())
    found = performance(_scored(bundle, recipe, rows, column, rivals, cut_offs)) if rows else None
    measured, development = list(inputs(bundle, sample, column)), _own(bundle, recipe, column)
    days = [_day(pick(rows.table.time)) for pick in (np.min, np.max)] if rows and found else []
    events = [name for name in recipe.outcomes[column].events if name in EVENTS]
    absent = [name for name in events if not sample.recorded[name]]
    unread: Counter[str] = Counter()
    for omission, count in sample.omissions.items():
        unread[omission.reason.value] += count
    return Findings(
        made=datetime.now(UTC).date(),
        site=site,
        sources=list(sources),
        model=Model(
            manifest.name,
            manifest.version,
            manifest.role,
            manifest.learned_from,
            manifest.validation,
        ),
        outcome=recipe.outcomes[column].name,
        outcome_label=recipe.outcomes[column].label,
        horizon_hours=recipe.outcomes[column].horizon_hours,
        cohort=_cohort_words(recipe.cohort),
        first_day=min(days, default=None),
        last_day=max(days, default=None),
        verdict=verdict(found, development, measured, absent),
        charts=sample.flow.total(),
        flow=steps(sample),
        events_not_recorded=absent,
        development=development,
        performance=found,
        other_outcomes=[
            OtherOutcome(output.name, brief(bundle, recipe, rows, other))
            for other, output in enumerate(manifest.outputs)
            if other != column and rows
        ],
        inputs=measured,
        left_unread=dict(unread.most_common()),
        influences=influences(bundle, rows.explained, column) if rows else [],
    )


def brief(bundle: Bundle, recipe: Recipe, rows: Rows, column: int) -> Figures | None:
    output = bundle.manifest.outputs[column]
    if not has_enough_events(rows.table, column):
        return None
    risk = output.calibration.apply(rows.margins[:, column], rows.table.in_emergency)
    return figures(rows.table, risk, column, recipe.comparators, output.thresholds)


def steps(sample: Sample) -> list[Step]:
    def place(why: str) -> int:
        return next((n for n, start in enumerate(_STEPS) if why.startswith(start)), len(_STEPS))

    found, remaining = [], sample.flow.total()
    for why in sorted(sample.flow.keys() - {INCLUDED}, key=lambda why: (place(why), why)):
        if left_out := sample.flow[why]:
            found.append(Step(why, left_out, remaining := remaining - left_out))
    return found


def _scored(
    bundle: Bundle,
    recipe: Recipe,
    rows: Rows,
    column: int,
    rivals: Sequence[Bundle],
    cut_offs: CutOffs,
) -> Scored:
    output, role = bundle.manifest.outputs[column], bundle.manifest.role
    rows = rows.only(~np.isnan(rows.table.labels[:, column]))
    others = {}
    for rival, risks in zip(rivals, rows.rivals, strict=False):
        is_single = len(rival.manifest.outputs) == 1
        theirs = outcome_column(rival, None if is_single else output.name)
        others[f"{rival.manifest.name} {rival.manifest.version}"] = risks[:, theirs]
    thresholds = cut_offs.for_model(output.name if role == "treatments" else role, output)
    risk = output.calibration.apply(rows.margins[:, column], rows.table.in_emergency)
    return Scored(recipe, rows.table, column, risk, thresholds, others)


def _own(bundle: Bundle, recipe: Recipe, column: int) -> Figures | None:
    """The test result from where the model was developed, if that was about the same outcome."""
    trained, outcome = recipe_of(bundle), recipe.outcomes[column]
    if trained.outcomes[column].label != outcome.label:
        return None
    results = evaluation_of(bundle).select(
        outcome=outcome.name, protocol="test", kind="view", subset=trained.views[0]
    )
    return next((r.figures for r in results if not r.dataset.endswith(CALIBRATION)), None)


def _day(seconds: float) -> date:
    day: date = np.datetime64(int(seconds), "s").astype("datetime64[D]").item()
    return day


def _cohort_words(cohort: Cohort) -> str:
    ages = [f"from {cohort.from_age:g}"] * bool(cohort.from_age)
    ages += [f"under {cohort.under_age:g}"] if cohort.under_age else []
    places = ", ".join(setting.replace("icu", "ICU") for setting in cohort.settings)
    who = f"Patients aged {' to '.join(ages)}" if ages else "Patients of any age"
    support = "" if cohort.organ_support else ", not on organ support"
    when = _MOMENTS[cohort.moments].format(hours=cohort.every_hours)
    return f"{who} ({places}){support}, scored {when}"
