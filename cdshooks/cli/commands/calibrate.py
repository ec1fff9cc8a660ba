"""`wardlight calibrate`: refit a model's percentages and thresholds to a site's patients."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cdshooks.cli.study_options import needing_the_train_extra, print_flow, study_options
from fhir_mapping.errors import InputError

if TYPE_CHECKING:
    from cdshooks.batch.studies import Inquiry
    from wardlight_models.evaluation.figures import Figures

_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
_REPORT = "validation.html"


@click.command()
@click.option("--site", required=True, help="The hospital's name, as cards will give it.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The new bundle's folder.  [default: calibrated/NAME]",
)
@click.option("--sensitivity", type=_SHARE, help="Warn before this share of events, such as 0.6.")
@click.option("--alert-rate", type=_SHARE, help="Flag this share of predictions, such as 0.05.")
@study_options
def command(
    inquiry: "Inquiry",
    site: str,
    out: Path | None,
    sensitivity: float | None,
    alert_rate: float | None,
) -> None:
    """Write a bundle whose risks and thresholds fit your patients.

    Half of the patients fit them, and the other half judge the result. With no target, the
    thresholds follow the rules of the model's recipe.
    """
    with needing_the_train_extra():
        from wardlight_models.bundle.folder import check_writable, save_bundle
        from wardlight_models.evaluation.thresholds import Rule
        from wardlight_models.progress import bar
        from wardlight_models.validation.judging import judge
        from wardlight_models.validation.recalibration import recalibrate, with_target
        from wardlight_models.validation.report import write_report

    if sensitivity and alert_rate:
        raise InputError("Give --sensitivity or --alert-rate, since each decides the other")
    if not (site := " ".join(site.split())):
        raise InputError("--site needs the hospital's name")
    bundle = inquiry.trial.bundle
    check_writable(folder := out or Path("calibrated", Path(bundle.manifest.name).name))
    datasets, recipe, sample = inquiry.run(to_calibrate=True)
    print_flow(sample)
    recipe = with_target(recipe, Rule(sensitivity, alert_rate))
    with bar("Fitting, then resampling patients"):
        result = recalibrate(bundle, recipe, sample, datasets, site)
        titles, outcome = [each.title for each in datasets], next(iter(result.after))
        findings = judge(
            result.bundle, recipe, result.judged, site=site, sources=titles, outcome=outcome
        )
    if findings.verdict.decision == "do not use" and len(bundle.manifest.outputs) == 1:
        failed = " ".join(check.text for check in findings.verdict.checks if check.grade == "bad")
        raise InputError(f"Not calibrated, since that would mark it as validated. {failed}")
    manifest = save_bundle(result.bundle, folder).manifest
    write_report(findings, folder / _REPORT)
    for name in (output.name for output in manifest.outputs):
        if name in result.after:
            _compare(name, result.before[name], result.after[name])
        else:
            click.echo(f"\n{name} could not be validated: it is unchanged, and suggests nothing.")
    click.echo(
        f"\nWrote {manifest.name} {manifest.version}. Its report, {folder / _REPORT}, says: "
        f"{findings.verdict.headline}.\nTo serve it, put this in the settings:\n\n"
        f"[models]\n{manifest.role} = {json.dumps(str(folder.resolve()), ensure_ascii=False)}"
    )


def _compare(name: str, before: "Figures", after: "Figures") -> None:
    def lines(found: "Figures") -> dict[str, str]:
        return {
            "observed / predicted": f"{found.observed_to_expected:.2f}",
            "calibration slope": f"{found.slope:.2f}",
            "Brier score": f"{found.brier.value:.5f}",
        } | {
            f"{kind} threshold": f"{point.threshold:.1%}: flags {point.alert_rate:.1%}, "
            f"catches {point.sensitivity:.0%}"
            for kind, point in found.points.items()
        }

    click.echo(f"\n{name}, on {after.patients:,} patients not fitted ({after.events:,} with it):")
    click.echo(f"  {'':<24}{'before':<34}after")
    for title, text in lines(after).items():
        click.echo(f"  {title:<24}{lines(before).get(title, ''):<34}{text}")
