"""`wardlight score`: assess patients from files or a FHIR server."""

import time
from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

import click

from cdshooks.cli.source_options import source_options, worker_options
from fhir_mapping.errors import InputError

if TYPE_CHECKING:
    from cdshooks.batch.scoring import Scored, Scorer
    from cdshooks.batch.sources import Sources
    from wardlight_models.parallel import Workers


@click.command()
@click.option(
    "--at",
    metavar="TIME|latest",
    help="Assess as of this ISO time, or at each chart's last vital signs.  [default: now]",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each patient.")
@click.option("--census", is_flag=True, help="Rank everyone now in hospital on the FHIR server.")
@click.option("--write", is_flag=True, help="Store each result there as a RiskAssessment.")
@source_options
@worker_options
def command(
    sources: "Sources", workers: "Workers", at: str | None, as_json: bool, census: bool, write: bool
) -> None:
    """Assess patients, as a hook call would.

    A SOURCE is a Bundle, a hook request, an NDJSON file or folder, a MEDS, MIMIC-IV or eICU
    folder, or a FHIR server's base URL with --patient or --census.
    """
    from cdshooks.batch.scoring import Scorer

    if write and (sources.paths or at):
        raise InputError("--write stores present results on a FHIR server; give no file or --at")
    now, is_latest = time.time(), (at or "").strip().casefold() == "latest"
    as_of = now if at is None or is_latest else _moment(at, sources)
    advisor = sources.setup.advisor
    scorer = Scorer(advisor.models, advisor.policy.cut_offs, as_of, is_latest, with_resources=write)
    if not as_json:
        from cdshooks.batch.display import describe

        scorer = replace(scorer, show=describe)
    results = _scored(replace(sources, is_census=census), scorer, workers, inf if at else now)
    if census or not as_json:
        results = iter(sorted(results, key=lambda each: each.rank))
    if as_json:
        for each in results:
            click.echo(each.text[0])
    elif texts := [each.text for each in results]:
        from cdshooks.batch.display import show

        show(texts, as_table=census)
    else:
        click.echo("The server lists nobody in hospital now.")


def _moment(text: str, sources: "Sources") -> float:
    from fhir_mapping.reading.times import Clock

    moment = Clock(sources.setup.site.zone, inf).instants[text.strip().upper()]
    if moment != moment:
        raise InputError("--at takes `latest`, or a date and time such as 2027-01-04T12:00Z")
    return moment


def _scored(
    sources: "Sources", scorer: "Scorer", workers: "Workers", now: float
) -> Iterator["Scored"]:
    from cdshooks.batch.risk_assessments import store
    from cdshooks.batch.servers import explained
    from wardlight_models.datasets.record import in_batches
    from wardlight_models.progress import bar

    total, scored, stored = sources.count(), 0, 0
    entries = (entry for dataset in sources.datasets(now) for entry in dataset.entries())
    writer = sources.access(sources.urls[0], ["RiskAssessment"]) if scorer.with_resources else None
    with bar("Scoring", total) as advance, explained():
        for batch in workers(scorer, in_batches(entries)):
            for resource in (resource for each in batch for resource in each.resources):
                if writer:
                    store(writer, resource)
                    stored += 1
            yield from batch
            advance(len(batch))
            scored += len(batch)
    if scored < len(sources.patient_ids):
        raise InputError(f"Not every --patient is in {', '.join(sources.names)}")
    if writer:
        sources.tell(f"RiskAssessments stored: {stored:,}")
