"""The tables of docs/recipes.md, which `python -m benchmarks.models` rewrites with its own."""

from pathlib import Path
from typing import TYPE_CHECKING

from tests.support.ward import synthetic_hospital
from wardlight_models.bundle import load_bundle, save_bundle
from wardlight_models.evaluation.card import markdown_table
from wardlight_models.evaluation.learning import ALL_OUTCOMES, STACK
from wardlight_models.evaluation.record import evaluation_of
from wardlight_models.recipes import load_recipe
from wardlight_models.training.pipeline import train
from wardlight_models.training.study import prepare

if TYPE_CHECKING:
    from benchmarks.models import Results

PAGE = Path(__file__).resolve().parents[1] / "docs" / "recipes.md"
_DATA = {"eicu": "eICU demo", "physionet2012": "PhysioNet 2012"}


def _words(name: str) -> str:
    return name.replace("_", " ").replace("lstm", "LSTM").replace("xgboost", "XGBoost")


def stacked_treatments(results: "Results") -> str:
    contests = results.evaluation("treatments stack", "eicu").learning.contests
    rows = [
        (
            _words(each.outcome),
            each.events,
            *(f"{auroc.value:.3f}" for name, auroc in each.auroc.items() if name != STACK),
            f"{each.auroc[STACK]:.3f}",
            f"{each.lead:+.3f}",
        )
        for each in contests
    ]
    learners = map(_words, contests[0].auroc)
    return markdown_table(("Treatment", "Events", *learners, "stack minus best part"), rows)


def compared_learners(results: "Results") -> str:
    studies = (
        ("Treatments at raised risk, mean of ten", "treatments paper stack", "eicu"),
        ("Triage", "triage stack", "nhamcs"),
        ("Triage, simple features", "triage simple stack", "nhamcs"),
    )
    rows = []
    for label, command, dataset in studies:
        contest = results.evaluation(command, dataset).learning.contests[-1]
        events = "" if contest.outcome == ALL_OUTCOMES else f" ({contest.events} events)"
        for number, (name, auroc) in enumerate(contest.auroc.items()):
            study = ("", "") if number else (label + events, f"`{command}`")
            rows.append((*study, _words(name), f"{auroc:.3f}"))
    return markdown_table(("Study", "Recipe and variants", "Learner", "AUROC"), rows)


def multimodal(results: "Results") -> str:
    evaluation = results.evaluation("multimodal", "")
    rows = []
    for result in evaluation.select(protocol="test", kind="view"):
        if found := result.figures:
            where = {"dataset": result.dataset, "outcome": result.outcome, "kind": "without"}
            without = {r.subset: r.figures for r in evaluation.select(**where) if r.figures}
            rows.append(
                (
                    _DATA[result.dataset],
                    _words(result.outcome.removeprefix("within_")),
                    found.events,
                    f"{found.auroc:.3f}",
                    f"{found.auprc.value:.3f}",
                    f"{found.slope.value:.2f}",
                    f"{found.comparators['news2'].auroc.value:.3f}",
                    *(
                        f"{without[group].auroc.value:.3f}"
                        for group in ("problem list", "laboratory results", "notes")
                    ),
                )
            )
    header = ("Data", "Death within", "Events", "AUROC", "AUPRC", "Slope", "NEWS2")
    return markdown_table((*header, "No diagnoses", "No results", "No notes"), rows)


def planted(results: "Results") -> str:
    rows = []
    for command in ("pediatric", "pediatric random-forest", "pediatric critical", "multimodal"):
        name, *variants = command.split()
        recipe = load_recipe(name, variants, ["ablate=false", "split.folds=3"])
        folder = results.out / f"synthetic-{recipe.name}"
        if not (results.keep and folder.exists()):
            hospital = synthetic_hospital(1000, children=name == "pediatric")
            save_bundle(train(prepare(recipe, [hospital])), folder)
        evaluation = evaluation_of(load_bundle(folder))
        if found := evaluation.select(protocol="test", kind="view")[0].figures:
            (score,) = found.comparators.values()
            rows.append((f"`{command}`", found.events, f"{found.auroc:.3f}", f"{score.auroc:.3f}"))
    return markdown_table(("Recipe and variants", "Events", "AUROC", "PEWS or NEWS2"), rows)


TABLES = (stacked_treatments, compared_learners, multimodal, planted)
