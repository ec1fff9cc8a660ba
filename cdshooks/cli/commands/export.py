"""`wardlight export`: a hospital's records, or a data set's, as a folder of FHIR NDJSON."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cdshooks.cli.source_options import source_options
from fhir_mapping.errors import InputError

if TYPE_CHECKING:
    from cdshooks.batch.sources import Sources
    from fhir_mapping.bulk.export import Request


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="A new folder; or that of an interrupted export, to carry on with it.",
)
@click.option("--group", metavar="ID", help="Export this Group, as Epic and Oracle require.")
@click.option("--type", "types", multiple=True, help="A resource type.  [default: all it reads]")
@click.option("--type-filter", "filters", multiple=True, help="As Observation?date=ge2026-01-01.")
@click.option("--trust", metavar="URL", multiple=True, help="Another host that may get the token.")
@source_options
def command(
    sources: "Sources",
    out: Path,
    group: str | None,
    types: tuple[str, ...],
    filters: tuple[str, ...],
    trust: tuple[str, ...],
) -> None:
    """Fetch a Bulk Data export from a FHIR server.

    SOURCE is the server's base URL. Given a data set instead, such as a MEDS or PhysioNet folder,
    this writes what Wardlight reads of it as such an export.
    """
    from fhir_mapping.bulk.export import Request

    if sources.urls and (len(sources.names) > 1 or sources.patient_ids):
        raise InputError("Export one FHIR server at a time, and pick its patients with --group")
    if not sources.urls and (group or types or filters):
        raise InputError("--group, --type and --type-filter are for a FHIR server")
    try:
        if sources.urls:
            named = [kind.strip() for each in types for kind in each.split(",")]
            _fetch(sources, Request(named or sources.resource_types, group, filters), trust, out)
        else:
            _convert(sources, out)
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}") from None


def _fetch(sources: "Sources", request: "Request", trust: tuple[str, ...], out: Path) -> None:
    from cdshooks.batch.servers import explained
    from fhir_mapping.bulk.access import Access
    from fhir_mapping.bulk.export import ERRORS, Export
    from wardlight_models.progress import stages

    access = Access(sources.urls[0], sources.credentials, request.types)
    with stages() as say, explained():
        lines = Export(access, request, trust, say).run(out)
    errors = lines.pop(ERRORS, 0)
    for kind, count in sorted(lines.items()):
        click.echo(f"{count:>12,}  {kind}")
    click.echo(f"Wrote {lines.total():,} resources to {out}. They are patient data: guard them.")
    if errors:
        raise InputError(
            f"The export may be incomplete: read the server's {errors:,} messages in "
            f"{out / ERRORS}.*.ndjson"
        )


def _convert(sources: "Sources", out: Path) -> None:
    from fhir_mapping.bulk.folder import ExportFolder
    from fhir_mapping.writing import write_chart
    from fhir_mapping.writing.bundles import write_ndjson
    from wardlight_models.progress import counted

    folder, datasets = ExportFolder(out, " ".join(sources.names)), sources.datasets()
    folder.begin()
    records = counted((r for each in datasets for r in each.records()), "Writing", sources.count())
    write_ndjson((r for record in records for r in write_chart(record.chart)), folder.drafts)
    folder.finish()
    click.echo(f"Wrote {' and '.join(each.title for each in datasets)} to {out}.")
