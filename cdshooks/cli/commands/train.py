"""`wardlight train`: fit a recipe to data and write a bundle."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cdshooks.cli.source_options import labels_option, setup_options, worker_options
from fhir_mapping.errors import InputError

if TYPE_CHECKING:
    from cdshooks.batch.setup import Setup
    from wardlight_models.bundle import Bundle
    from wardlight_models.parallel import Workers


@click.command()
@click.argument("recipe")
@click.option(
    "--data",
    "paths",
    type=click.Path(path_type=Path),
    multiple=True,
    required=True,
    help="Your own FHIR, MEDS or MIMIC-IV records; a public data set; or a folder that holds "
    "those the recipe names. May be repeated.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="The bundle's folder.  [default: trained/RECIPE]",
)
@click.option("--variant", "variants", multiple=True, help="Apply one of the recipe's variants.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change the recipe, as in learner.depth=3.",
)
@click.option(
    "--tune",
    "minutes",
    type=click.FloatRange(0),
    metavar="MINUTES",
    help="First search the learner's settings for this long.",
)
@labels_option
@setup_options
@worker_options
def command(
    recipe: str,
    paths: tuple[Path, ...],
    out: Path | None,
    variants: tuple[str, ...],
    settings: tuple[str, ...],
    minutes: float | None,
    labels_file: Path | None,
    setup: "Setup",
    workers: "Workers",
) -> None:
    """Train, calibrate and test a model.

    RECIPE is a TOML file or the name of a built-in recipe, such as deterioration, triage,
    pediatric-triage, treatments, cardiac-arrest, pediatric or multimodal.
    """
    try:
        from cdshooks.batch.sources import Sources
        from cdshooks.batch.studies import labelled_datasets
        from wardlight_models.bundle.folder import CARD, check_writable, save_bundle
        from wardlight_models.recipes import load_recipe
        from wardlight_models.training.pipeline import train
        from wardlight_models.training.study import prepare
    except ModuleNotFoundError as error:
        raise InputError(f"Training needs {error.name}: pip install 'wardlight[train]'") from None

    chosen = load_recipe(recipe, variants, settings)
    if minutes is not None:
        chosen = chosen.changed({"tuning": {"minutes": minutes}})
    folder = out or Path("trained", Path(chosen.name).name)
    check_writable(folder)
    sources = Sources([str(path) for path in paths], setup, tell=partial(click.echo, err=True))
    with labelled_datasets(sources, chosen, labels_file) as datasets:
        study = prepare(chosen, datasets, workers)
    bundle = save_bundle(train(study), folder)
    _summarise(bundle)
    click.echo(
        f"Wrote {chosen.name} {bundle.manifest.version}. Read {folder / CARD} before using it."
    )


def _summarise(bundle: "Bundle") -> None:
    from wardlight_models.cohorts.comparators import COMPARATORS
    from wardlight_models.evaluation.record import evaluation_of
    from wardlight_models.recipes import recipe_of

    evaluation, view = evaluation_of(bundle), recipe_of(bundle).views[0]
    for source in evaluation.sources:
        click.echo(f"{source.title}{' (related rows)' * source.related}")
        for why, count in source.flow.items():
            click.echo(f"  {count:>9,} charts: {why}")
        results = evaluation.select(dataset=source.dataset, protocol="test", subset=view)
        for result in () if source.related else results:
            if found := result.figures:
                beside = "".join(
                    f"; {COMPARATORS[name].label} {score.auroc.value:.3f}"
                    for name, score in found.comparators.items()
                )
                click.echo(
                    f"  {result.outcome}, {source.held_out} ({found.events:,} events): "
                    f"AUROC {found.auroc:.3f}{beside}"
                )
