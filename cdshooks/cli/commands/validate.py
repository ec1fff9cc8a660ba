"""`wardlight validate`: judge a model on a site's own records."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cdshooks.cli.study_options import needing_the_train_extra, print_flow, study_options

if TYPE_CHECKING:
    from cdshooks.batch.studies import Inquiry


@click.command()
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="validation.html",
    show_default=True,
    help="The report. Its figures go beside it, as JSON.",
)
@click.option("--site", default="this site", help="The hospital's name, for the title.")
@click.option("--outcome", help="Of a model with several, the one to judge in full.")
@click.option("--against", metavar="ROLE|FOLDER", multiple=True, help="A model to compare with.")
@study_options
def command(
    inquiry: "Inquiry", out: Path, site: str, outcome: str | None, against: tuple[str, ...]
) -> None:
    """Write a report on how a model does with your patients.

    A SOURCE is the folder that `wardlight export` wrote, or any other that `score` takes.
    """
    with needing_the_train_extra():
        from wardlight_models.progress import bar
        from wardlight_models.validation.judging import judge, outcome_column
        from wardlight_models.validation.report import check_writable, write_report

    check_writable(out)
    setup, bundle = inquiry.sources.setup, inquiry.trial.bundle
    outcome_column(bundle, outcome)
    rivals = [setup.bundle(name) for name in against]
    datasets, recipe, sample = replace(inquiry, trial=replace(inquiry.trial, rivals=rivals)).run()
    print_flow(sample)
    with bar("Resampling patients"):
        findings = judge(
            bundle,
            recipe,
            sample,
            site=site,
            sources=[each.title for each in datasets],
            outcome=outcome,
            rivals=rivals,
            cut_offs=setup.advisor.policy.cut_offs,
        )
        write_report(findings, out)
    click.secho(f"\n{findings.verdict.headline}", bold=True)
    for check in findings.verdict.checks:
        click.echo(f"  {check.grade:<8} {check.title}: {check.text}")
    click.echo(f"\nWrote {out} and {out.with_suffix('.json')}.")
