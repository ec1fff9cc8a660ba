"""What is to be judged: which model, on whom, and against which outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from fhir_mapping.errors import InputError
from fhir_mapping.measurements import Flags
from wardlight_models.bundle import Bundle
from wardlight_models.cohorts.splits import lots
from wardlight_models.cohorts.table import Table
from wardlight_models.cohorts.views import AS_CHARTED
from wardlight_models.datasets.record import DataSet
from wardlight_models.evaluation.record import evaluation_of
from wardlight_models.parallel import Workers
from wardlight_models.recipes import Recipe, recipe_of, with_settings
from wardlight_models.recipes.schema import Source
from wardlight_models.training.study import sources_for
from wardlight_models.validation.sample import Sample, sample_of

LEARNED_FROM = "may have been learned from"
CALIBRATED_ON = "used to calibrate"
# Ends the name under which a bundle's evaluation records the data that calibrated it.
CALIBRATION = " calibration"

_MAY_CHANGE = ("cohort", "outcomes", "comparators", "thresholds", "calibration", "min_events")
_EVENT_WORDS = {"cpr": "CPR", "vasoactive": "vasoactive drug"}


def is_judged(table: Table) -> Flags:
    """The half of the patients that calibration never fits, drawn apart from any training split."""
    return lots(table.person + CALIBRATION) < 0.5


@dataclass(frozen=True)
class Trial:
    """`settings` change the recipe's cohort or outcomes, and `events` replace its outcome's own.

    Unless the records are declared `unseen`, patients that a model may have met are left out.
    """

    bundle: Bundle
    rivals: Sequence[Bundle] = ()
    settings: Sequence[str] = ()
    events: Sequence[str] = ()
    unseen: bool = False
    workers: Workers = field(default_factory=Workers)

    def recipe(self, dataset: DataSet | None = None) -> Recipe:
        base = _adapted(recipe_of(self.bundle), dataset)
        for setting in self.settings:
            if setting.partition("=")[0].partition(".")[0].strip() not in _MAY_CHANGE:
                raise InputError(f"--set can change only {', '.join(_MAY_CHANGE)} here")
        recipe = with_settings(self._with_events(base), self.settings)
        bedside = "pews" if (recipe.cohort.under_age or np.inf) <= 18 else "news2"
        scores = list(dict.fromkeys((bedside, *recipe.comparators)))
        recipe = recipe.changed({"views": [AS_CHARTED], "comparators": scores})
        if [each.name for each in recipe.outcomes] != [each.name for each in base.outcomes]:
            raise InputError("--set must keep the names of the model's outcomes")
        return recipe

    def sample(self, datasets: Sequence[DataSet], *, to_calibrate: bool = False) -> Sample:
        """A calibration replaces any earlier one, so may use that one's patients again."""
        return Sample.joined(self._sample(each, to_calibrate) for each in datasets)

    def _sample(self, dataset: DataSet, to_calibrate: bool) -> Sample:
        bundles = [self.bundle, *self.rivals]
        sample = sample_of(dataset, self.recipe(dataset), bundles, self.workers)
        # Splits are drawn from patients' ids, so they say who was held out of data of this kind.
        for bundle in () if self.unseen else bundles:
            used = evaluation_of(bundle).sources
            roles = {source.related for source in used if source.dataset == dataset.name}
            if roles and sample.rows:
                table, split = sample.rows.table, _adapted(recipe_of(bundle), dataset).split
                held_out = split.is_test(table.site, table.person, table.time) & (False in roles)
                sample = sample.only(held_out, LEARNED_FROM)
            was_calibrated = any(each.dataset == dataset.name + CALIBRATION for each in used)
            if sample.rows and was_calibrated and not to_calibrate:
                sample = sample.only(is_judged(sample.rows.table), CALIBRATED_ON)
        return sample

    def _with_events(self, recipe: Recipe) -> Recipe:
        if not self.events:
            return recipe
        if len(recipe.outcomes) > 1:
            raise InputError(f"--event is for a model with one outcome, which {recipe.name} is not")
        outcome = recipe.outcomes[0]
        *others, last = (
            _EVENT_WORDS.get(event, event.replace("_", " ").replace("icu", "ICU"))
            for event in self.events
        )
        changed = {
            "name": outcome.name,
            "label": f"{', '.join(others)} or {last}" if others else last,
            "events": dict.fromkeys(self.events, outcome.horizon_hours or "stay"),
        }
        return recipe.changed({"outcomes": [changed]})


def _adapted(recipe: Recipe, dataset: DataSet | None) -> Recipe:
    """With the changes that the recipe asks for on a public data set."""
    uses = sources_for(recipe, dataset) if dataset else []
    use = min(uses, key=lambda source: source.related, default=Source(""))
    return msgspec.structs.replace(recipe.changed(use.changes), variants={})
