"""The model card: the 31 source attributes of 45 CFR 170.315(b)(11)(iv)(B), with the figures."""

from collections.abc import Iterable, Sequence

from wardlight_models.bundle.manifest import Manifest
from wardlight_models.cohorts.comparators import COMPARATORS
from wardlight_models.cohorts.population import INCLUDED
from wardlight_models.evaluation.figures import SMALLEST_CELL
from wardlight_models.evaluation.record import Evaluation, Provenance, Result
from wardlight_models.features.catalogue import features_of
from wardlight_models.recipes.schema import Recipe

_CROSS_VALIDATION = (
    "Every patient is scored here by a model and a calibration fitted to the other folds. That "
    "counts more events than the test set holds, but takes in the patients on whom the recipe's "
    "settings were chosen, so it may flatter a little."
)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        texts = (
            " ".join(str(cell).replace("|", "/").replace("<", "&lt;").split()) for cell in cells
        )
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def model_card(manifest: Manifest, recipe: Recipe, evaluation: Evaluation) -> str:
    blocks = [
        f"# Model card: {manifest.name} {manifest.version}",
        f"{recipe.about.use} Learned from {manifest.learned_from}. Not a cleared medical device: "
        "validate it on your own patients before clinical use.",
        "Intervals are 95%, from resampling patients. Events are patients with the outcome.",
    ]
    for source in (each for each in evaluation.sources if not each.related):
        for protocol, title in (("test", source.held_out), ("cross-validation", "cross-validated")):
            if results := evaluation.select(dataset=source.dataset, protocol=protocol):
                blocks.append(f"## Results: {source.title}, {title}")
                blocks += [_CROSS_VALIDATION] * (protocol != "test") + _results(results, recipe)
    for heading, words, header, rows in evaluation.learning.sections():
        blocks += [f"## {heading}", words, markdown_table(header, rows)]
    attributes = enumerate(_attributes(manifest, recipe, evaluation), 1)
    blocks += [
        "## Source attributes",
        markdown_table(("", "Attribute", "This model"), ((n, *each) for n, each in attributes)),
    ]
    if credits := dict.fromkeys(source.credit for source in evaluation.sources if source.credit):
        blocks += ["## Credits", *credits]
    return "\n\n".join(blocks) + "\n"


def _results(results: list[Result], recipe: Recipe) -> list[str]:
    views = [(r, r.figures) for r in results if r.kind == "view" and r.figures]
    scores = [COMPARATORS[name].label for name in recipe.comparators]
    header = ("Outcome", "Chart", "Rows", "Events", "AUROC", "AUPRC", "Calibration slope")
    blocks = [
        markdown_table(
            (*header, *(f"{score} {metric}" for score in scores for metric in ("AUROC", "AUPRC"))),
            (
                (
                    r.outcome,
                    r.subset,
                    f"{f.rows:,}",
                    f.events,
                    f"{f.auroc:.3f}",
                    f"{f.auprc:.3f}",
                    f"{f.slope:.2f}",
                    *tuple(f"{m:.3f}" for c in f.comparators.values() for m in (c.auroc, c.auprc)),
                )
                for r, f in views
            ),
        )
    ]
    points = []
    for result, found in (each for each in views if each[0].subset == recipe.views[0]):
        named = {f"{name}, from {p.threshold:.1%}": p for name, p in found.points.items()}
        for name, score in found.comparators.items():
            if score.alarm and score.matched:
                label = COMPARATORS[name].label
                named[f"{label} at {abs(score.alarm.threshold):g}"] = score.alarm
                named[f"model at the sensitivity of {label}"] = score.matched
        points += [
            (
                result.outcome,
                name,
                *(f"{x:.1%}" for x in (p.sensitivity, p.false_alarms, p.ppv or 0)),
            )
            for name, p in named.items()
        ]
    if points:
        header_of_points = ("Outcome", "Threshold", "Sensitivity", "False alarms", "PPV")
        blocks.append(markdown_table(header_of_points, points))
    if groups := [(r, r.figures) for r in results if r.kind == "subgroup" and r.figures]:
        blocks += [
            f"Subgroups with fewer than {SMALLEST_CELL} events are left out.",
            markdown_table(
                ("Outcome", "Subgroup", "Patients", "Events", "AUROC", "Observed / expected"),
                (
                    (
                        r.outcome,
                        r.subset,
                        f.patients,
                        f.events,
                        f"{f.auroc:.3f}",
                        f"{f.observed_to_expected:.2f}",
                    )
                    for r, f in groups
                ),
            ),
        ]
    if without := [(r, r.figures) for r in results if r.kind == "without" and r.figures]:
        rows = ((r.outcome, r.subset, f"{f.auroc:.3f}", f"{f.auprc:.3f}") for r, f in without)
        blocks.append(markdown_table(("Outcome", "Refitted without", "AUROC", "AUPRC"), rows))
    return blocks


def _flow(source: Provenance) -> str:
    left_out = "; ".join(f"{why}: {n:,}" for why, n in source.flow.items() if why != INCLUDED)
    return (
        f"{source.title}{' (related rows, which only teach)' * source.related}: "
        f"{source.flow.get(INCLUDED, 0):,} charts included, {source.training_patients:,} patients "
        f"learned from. Left out: {left_out or 'none'}."
    )


def _attributes(
    manifest: Manifest, recipe: Recipe, evaluation: Evaluation
) -> list[tuple[str, str]]:
    about, judged = recipe.about, [source for source in evaluation.sources if not source.related]
    inputs = {feature.input.key: feature.input for feature in features_of(recipe.features)}
    measured = [each.label for each in inputs.values() if each.concepts]
    others = {key.partition(":")[0] for key, each in inputs.items() if not each.concepts}
    outcomes = "; ".join(
        output.label + (f" within {output.horizon_hours:g} h" if output.horizon_hours else "")
        for output in manifest.outputs
    )
    make_up = " ".join(
        f"{s.title}, share of rows: "
        + "; ".join(f"{k} {v:.0%}" for k, v in s.make_up.items())
        + "."
        for s in judged
    )
    limits = " ".join(source.limits for source in evaluation.sources if source.limits)
    external = "None: the test set comes from the same source as the training set."
    local = "Not known until the site runs `wardlight validate`."
    if check := manifest.validation:
        local = (
            f"{check.site} validated it on {check.date}, on {check.patients:,} patients "
            f"({check.events:,} with the outcome); see that site's report."
        )
    return [
        ("Developer and contact", "Whoever ran `wardlight train`; for a shipped model, the "
            "Wardlight project, through its issue tracker."),
        ("Funding", "None is recorded."),
        ("Output", f"The probability of: {outcomes}."),
        ("Kind of output", "Prediction."),
        ("Intended use", about.use),
        ("Intended patients", about.patients),
        ("Intended users", "Clinicians who care for those patients in hospital."),
        ("Role in the decision", "Informs. It never orders, and never lowers an urgency."),
        ("Uses to avoid", f"{about.avoid} Never a reason to withhold care."),
        ("Known risks and limits", "It learns what clinicians did and charted, which is not always "
            "what patients needed. A low risk does not mean that a patient is well."),
        ("Inclusion and exclusion", " ".join(map(_flow, evaluation.sources))),
        ("Inputs", f"{', '.join([*measured, *sorted(others)])}. "
            "Never race, ethnicity, language, sexual orientation, gender identity, insurance or "
            "other social determinants."),
        ("Representativeness of the training data", make_up),
        ("Relevance to the deployment setting", limits or "It depends on how like the training "
            "patients yours are; `wardlight validate` measures the drift."),
        ("Approach to fairness", "Race, language and insurance are not inputs, and results are "
            "given by age, sex and race."),
        ("Management of bias", "No reweighting by group. The ratio of observed to expected events "
            "shows where a group's risk is misjudged."),
        ("External validation: data", external),
        ("External validation: by whom", "Nobody."),
        ("External validation: representativeness", "Does not apply."),
        ("External validation: process", "Does not apply. The internal test is on "
            + "; ".join(f"{source.held_out} of {source.title}" for source in judged) + "."),
        ("Validity on test data", "See Results."),
        ("Fairness on test data", "See the subgroups under Results."),
        ("Validity on external data", "Not measured."),
        ("Fairness on external data", "Not measured."),
        ("Studies of its effect on outcomes", f"None. {about.paper}"),
        ("Monitoring of validity", "By the site, with `wardlight validate`: before use, after any "
            "change to its EHR or patients, and at least yearly."),
        ("Validity on local data", local),
        ("Monitoring of fairness", "By the site, in the subgroups of the same report."),
        ("Fairness on local data", local),
        ("Updates", "It never changes by itself. A release or the site's `wardlight train` gives a "
            "new version."),
        ("Correction of performance", "When a report shows drift or a gap between groups, the site "
            "runs `wardlight calibrate` or retrains."),
    ]  # fmt: skip
