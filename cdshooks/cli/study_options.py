"""What `validate` and `calibrate` share: the model, cohort and outcome, and the printed flow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cdshooks.cli.source_options import labels_option, option_group, source_options, worker_options
from fhir_mapping.errors import InputError

if TYPE_CHECKING:
    from cdshooks.batch.sources import Sources
    from cdshooks.batch.studies import Inquiry
    from wardlight_models.parallel import Workers
    from wardlight_models.validation.sample import Sample


@contextmanager
def needing_the_train_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"This needs {error.name}: pip install 'wardlight[train]'") from None


def _inquiry(
    model: str,
    events: Sequence[str],
    settings: Sequence[str],
    unseen: bool,
    labels_file: Path | None,
    sources: "Sources",
    workers: "Workers",
) -> "Inquiry":
    with needing_the_train_extra():
        from cdshooks.batch.studies import Inquiry
        from wardlight_models.validation.trial import Trial

    trial = Trial(sources.setup.bundle(model), (), settings, events, unseen, workers)
    return Inquiry(trial, sources, labels_file)


study_options = option_group(
    "inquiry",
    _inquiry,
    "model events settings unseen labels_file sources workers",
    click.option(
        "--model",
        metavar="ROLE|FOLDER",
        default="deterioration",
        show_default=True,
        help="One that `wardlight models` lists, or a bundle's folder.",
    ),
    click.option(
        "--event",
        "events",
        multiple=True,
        help="Count this as the outcome instead, such as unplanned_icu_transfer, cpr or death.",
    ),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        help="Change the recipe's cohort or thresholds, as in cohort.from_age=65.",
    ),
    click.option("--unseen", is_flag=True, help="The model has met none of these patients."),
    labels_option,
    source_options,
    worker_options,
)


def print_flow(sample: "Sample") -> None:
    from wardlight_models.cohorts.population import INCLUDED
    from wardlight_models.validation.judging import steps
    from wardlight_models.validation.trial import CALIBRATED_ON, LEARNED_FROM

    click.echo(f"{sample.flow.total():>10,} charts read")
    for step in steps(sample):
        is_doubt = step.why in (LEARNED_FROM, CALIBRATED_ON)
        click.echo(f"{-step.left_out:>10,} {step.why}{' (if not, add --unseen)' * is_doubt}")
    click.echo(f"{sample.flow[INCLUDED]:>10,} in the cohort")
