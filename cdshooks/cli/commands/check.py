"""`wardlight check`: what was mapped, what was not, and why."""

import json
import time
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cdshooks.cli.source_options import source_options
from fhir_mapping.errors import InputError

if TYPE_CHECKING:
    from cdshooks.batch.sources import Sources


@click.command()
@click.option(
    "--at",
    type=click.Choice(["latest", "now"], case_sensitive=False),
    default="latest",
    show_default=True,
    help="Judge each chart at its last vital signs, or at present as a hook call would.",
)
@click.option("--json", "as_json", is_flag=True, help="Print everything as one JSON object.")
@click.option("--rows", type=click.IntRange(1), default=15, help="Rows shown of each long table.")
@click.option(
    "--write-overlay",
    "starter",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a new overlay CSV of the unknown codes, with likely matches to confirm.",
)
@source_options
def command(sources: "Sources", at: str, as_json: bool, rows: int, starter: Path | None) -> None:
    """Show what Wardlight sees in a record, and what it passes over.

    A SOURCE is a Bundle, a hook request, an NDJSON file or folder, or a FHIR server's base URL
    with --patient.
    """
    from cdshooks.checking.report import sections, show
    from cdshooks.checking.starter import starter_overlay
    from cdshooks.checking.survey import Survey
    from fhir_mapping.reading.times import Clock
    from wardlight_models.progress import bar

    if starter and starter.exists():
        raise InputError(f"{starter} exists; give --write-overlay a new file")
    advisor, site, now = sources.setup.advisor, sources.setup.site, time.time()
    survey = Survey(advisor, site, Clock(site.zone, now if at == "now" else inf), now)
    with bar("Checking", sources.count()) as advance:
        for patient_id, record in sources.records(survey.clock.now):
            survey.add(patient_id, record)
            advance(1)
    found = sections(survey)
    if as_json:
        click.echo(json.dumps({"patients": survey.patients} | found))
    else:
        show(found, survey.patients, rows)
    if starter:
        try:
            # With a byte-order mark, which Excel needs to read it as UTF-8.
            starter.write_text(starter_overlay(survey.omissions, site.vocabulary), "utf-8-sig")
        except OSError as error:
            raise InputError(f"cannot write {starter}: {error.strerror}") from None
        click.echo(f"Wrote {starter}. To confirm a row, fill in its `maps_to`.", err=True)
