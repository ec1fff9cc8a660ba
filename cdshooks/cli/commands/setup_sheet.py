from pathlib import Path

import click

from cdshooks.cli.settings_option import settings_option
from fhir_mapping.errors import InputError


@click.command()
@settings_option
@click.option("--ehr", help="Which EHR, when several are configured.")
def command(settings_file: Path, ehr: str | None) -> None:
    """Print the endpoints, prefetch queries and scopes that an EHR's analyst types in."""
    from cdshooks.server.setup_sheet import setup_sheet
    from cdshooks.settings import load_settings

    settings = load_settings(settings_file)
    if ehr is None and len(settings.ehr) > 1:
        raise InputError(f"Choose an EHR with --ehr. There are: {', '.join(settings.ehr)}")
    click.echo(setup_sheet(settings, ehr or next(iter(settings.ehr), None)))
