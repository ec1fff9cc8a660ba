"""Trains every model that docs/models.md reports on, and rewrites that page's tables.

python -m benchmarks.models DATA_FOLDER [--out trained] [--ship] [--keep]
"""

import argparse
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks import learners
from wardlight_models.bundle import load_bundle, save_bundle, shipped_folders
from wardlight_models.cohorts.comparators import COMPARATORS
from wardlight_models.datasets.catalogue import find_datasets
from wardlight_models.datasets.record import DataSet, Record
from wardlight_models.evaluation.card import markdown_table
from wardlight_models.evaluation.figures import Figures
from wardlight_models.evaluation.record import Evaluation, evaluation_of
from wardlight_models.parallel import Workers
from wardlight_models.recipes import load_recipe
from wardlight_models.training.judging import UNTREATED
from wardlight_models.training.pipeline import train
from wardlight_models.training.study import prepare

PAGE = Path(__file__).resolve().parents[1] / "docs" / "models.md"
SHIPPED = ("deterioration", "triage", "pediatric-triage", "treatments", "cardiac-arrest")
FOLDS = "cross-validation"


class Run(NamedTuple):
    """`command` is a recipe and its variants. With `alone`, it learns from `dataset` only."""

    command: str
    dataset: str = "eicu"
    subset: str = "as charted"
    protocol: str = "test"
    outcome: str = ""
    alone: bool = False


class Results:
    def __init__(self, data: Path, out: Path, *, ship: bool, keep: bool) -> None:
        self.data, self.out, self.ship, self.keep = data, out, ship, keep
        self.evaluation = cache(self._evaluation)
        self._records: dict[str, list[Record]] = {}

    def _evaluation(self, command: str, only: str = "") -> Evaluation:
        name, *variants = command.split()
        recipe = load_recipe(name, variants)
        is_shipped = command in SHIPPED and self.ship
        folder = shipped_folders()[recipe.role] if is_shipped else self.out / recipe.name
        if self.keep and folder.exists():
            return evaluation_of(load_bundle(folder))
        print(f"Training {command}", flush=True)
        wanted = {only} if only else {source.dataset for source in recipe.sources}
        found = [self._held(each) for each in find_datasets([self.data], wanted)]
        study = prepare(recipe, found, Workers())
        return evaluation_of(save_bundle(train(study), folder))

    def _held(self, dataset: DataSet) -> DataSet:
        """Read once, since dozens of runs use it."""
        if dataset.name not in self._records:
            self._records[dataset.name] = list(dataset.records())
        return replace(dataset, entries=self._records[dataset.name].copy)

    def by_outcome(self, run: Run) -> dict[str, Figures]:
        evaluation = self.evaluation(run.command, run.dataset if run.alone else "")
        found = evaluation.select(dataset=run.dataset, subset=run.subset, protocol=run.protocol)
        return {r.outcome: r.figures for r in found if r.figures and run.outcome in ("", r.outcome)}

    def one(self, run: Run) -> Figures:
        (figures,) = self.by_outcome(run).values()
        return figures

    def auroc(self, run: Run) -> str:
        found = list(self.by_outcome(run).values())
        if len(found) == 1:
            return f"{found[0].auroc:.3f}"
        return f"{fmean(each.auroc.value for each in found):.3f} (mean of {len(found)})"

    def events(self, run: Run) -> str:
        counts = [each.events for each in self.by_outcome(run).values()]
        return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))

    def score(self, run: Run, name: str) -> str:
        return (
            f"{fmean(f.comparators[name].auroc.value for f in self.by_outcome(run).values()):.3f}"
        )


def _both(label: str, run: Run) -> list[tuple[str, Run]]:
    return [(f"{label}, test", run), (f"{label}, all folds", run._replace(protocol=FOLDS))]


def goals(results: Results) -> str:
    """A baseline that is a number was measured on the very same cohort and split."""
    four_hourly = Run("deterioration", subset="four-hourly vitals")
    tasks: list[tuple[list[tuple[str, Run]], str, str | None, str]] = [
        (_both("Deterioration", Run("deterioration")), "news2", None, "0.78"),
        (_both("The same, 4-hourly vitals", four_hourly), "news2", None, "0.76"),
        (_both("Arrest or death in 6 h", Run("cardiac-arrest")), "mews", None, "0.86"),
        (
            _both("The same, with cosine features", Run("cardiac-arrest cosine")),
            "mews",
            None,
            "0.86",
        ),
        (_both("Ten treatments, untreated", Run("treatments")), "clock", None, "0.74"),
        ([("Triage of admitted adults", Run("triage", "nhamcs"))], "triage_level", "0.696", "0.74"),
        ([("Children, test", Run("pediatric-triage", "nhamcs"))], "triage_level", "0.886", "0.886"),
        (
            [("Children, all years", Run("pediatric-triage", "nhamcs", protocol=FOLDS))],
            *("triage_level", "", ""),
        ),
        (
            [("Hospital death, 2012", Run("hospital-death", "physionet2012"))],
            "news2",
            "0.871",
            "0.88",
        ),
        ([("Hourly sepsis, 2019", Run("sepsis", "physionet2019"))], "news2", "0.719", "0.77"),
    ]
    rows = []
    for runs, score, stated, goal in tasks:
        for label, run in runs:
            baseline = stated
            if baseline is None:
                untuned = run._replace(command=f"{run.command.split()[0]} baseline", alone=True)
                baseline = results.auroc(untuned).split()[0]
            found = results.by_outcome(run).values()
            auprc = f"{fmean(each.auprc.value for each in found):.3f}"
            beside = f"{COMPARATORS[score].label} {results.score(run, score)}"
            rows.append(
                (label, results.events(run), beside, baseline, results.auroc(run), auprc, goal)
            )
    header = ("Task", "Events", "Bedside AUROC", "Baseline", "Wardlight AUROC", "AUPRC", "Goal")
    return markdown_table(header, rows)


def false_alarms(results: Results) -> str:
    rows = []
    for view in ("as charted", "four-hourly vitals", "no medications", "vital signs only"):
        for label, run in _both(view.capitalize(), Run("deterioration", subset=view)):
            figures = results.one(run)
            news2 = figures.comparators["news2"]
            if news2.alarm and news2.matched:
                shares = (
                    news2.alarm.sensitivity,
                    news2.alarm.false_alarms,
                    news2.matched.false_alarms,
                )
                rows.append((label, f"{figures.auroc.value:.3f}", *(f"{x:.1%}" for x in shares)))
    without = results.one(Run("deterioration", subset="medication administrations"))
    rows.append(("Refitted without medications, test", f"{without.auroc.value:.3f}", "", "", ""))
    header = ("Chart", "AUROC", "Sensitivity of NEWS2 ≥ 5", "Its false alarms", "The model's")
    return markdown_table(header, rows)


def calibration(results: Results) -> str:
    runs = [
        *_both("deterioration", Run("deterioration")),
        *_both("arrest", Run("cardiac-arrest")),
        ("triage, test", Run("triage", "nhamcs")),
        *_both("pediatric-triage", Run("pediatric-triage", "nhamcs")),
    ]
    found = ((label, results.one(run)) for label, run in runs)
    rows = ((label, f"{f.slope:.2f}", f"{f.observed_to_expected:.2f}") for label, f in found)
    return markdown_table(("Model", "Calibration slope", "Observed / expected"), rows)


def treatments(results: Results) -> str:
    published = {
        "antimicrobial": 0.761, "fluid_bolus": 0.700, "antiarrhythmic": 0.822, "diuretic": 0.669,
        "inhaled_bronchodilator": 0.778, "transfusion": 0.818, "invasive_ventilation": 0.671,
        "vasoactive": 0.666, "anticoagulant": 0.585, "steroid": 0.770,
    }  # fmt: skip
    icu = results.by_outcome(Run("treatments"))
    emergency = results.by_outcome(Run("treatments", "nhamcs"))
    untuned = results.by_outcome(Run("treatments emergency-baseline", "nhamcs", alone=True))
    folder = shipped_folders()["treatments"] if results.ship else results.out / "treatments"
    rows = []
    for output in load_bundle(folder).manifest.outputs:
        here, there = icu[output.name], emergency.get(output.name)
        rows.append(
            (
                output.label,
                f"{published[output.name]:.3f}",
                f"{here.auroc:.2f}, {here.events} events",
                f"{here.comparators['clock'].auroc.value:.2f}",
                f"{here.slope:.2f}",
                f"{there.auroc:.2f}" if there else "",
                f"{untuned[output.name].auroc.value:.2f}" if there else "",
                f"{there.slope:.2f}" if there else "",
                "yes" if output.may_suggest else "no",
            )
        )
    header = ("Treatment", "Paper, untreated", "eICU AUROC", "Clock", "Slope", "NHAMCS AUROC")
    return markdown_table((*header, "Baseline", "Slope", "May suggest"), rows)


def papers(results: Results) -> str:
    at_alert = Run("treatments paper", protocol=FOLDS, alone=True)
    arrest = Run("cardiac-arrest paper", protocol=FOLDS)
    rows = (
        ("Treatments, at raised risk", "0.744", at_alert),
        ("Treatments, the untreated of those", "0.724", at_alert._replace(subset=UNTREATED)),
        ("Triage, simple features", "0.82", Run("triage simple", "nhamcs")),
        ("Triage, full features", "0.88", Run("triage full", "nhamcs")),
        ("Cardiac arrest, statistics alone", "", arrest),
        (
            "Cardiac arrest, with cosine features",
            "0.86; 0.74 on eICU",
            arrest._replace(command="cardiac-arrest paper cosine"),
        ),
        ("Multimodal, 14 days, eICU", "0.898", Run("multimodal", outcome="within_14_days")),
        (
            "Multimodal, 14 days, PhysioNet 2012",
            "0.898",
            Run("multimodal", "physionet2012", outcome="within_14_days"),
        ),
    )
    return markdown_table(
        ("Study", "Published AUROC", "Ours", "Events", "Recipe and variants"),
        (
            (label, figure, results.auroc(run), results.events(run), f"`{run.command}`")
            for label, figure, run in rows
        ),
    )


def rewrite(page: Path, tables: Iterable[Callable[[Results], str]], results: Results) -> None:
    for table in tables:
        made = table(results)
        between = rf"(?<=<!-- {table.__name__} -->\n).*?(?=<!-- end -->)"
        page.write_text(re.sub(between, f"{made}\n", page.read_text(), count=1, flags=re.DOTALL))
    print(f"Rewrote the tables of {page}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the open data sets")
    parser.add_argument("--out", type=Path, default=Path("trained"))
    parser.add_argument("--ship", action="store_true", help="write over the shipped bundles")
    parser.add_argument("--keep", action="store_true", help="reuse bundles that are already there")
    arguments = parser.parse_args()
    results = Results(arguments.data, arguments.out, ship=arguments.ship, keep=arguments.keep)
    rewrite(PAGE, (goals, false_alarms, calibration, treatments, papers), results)
    rewrite(learners.PAGE, learners.TABLES, results)


if __name__ == "__main__":
    main()
