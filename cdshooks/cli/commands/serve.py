from pathlib import Path
from typing import TYPE_CHECKING

import click

from cdshooks.cli.settings_option import settings_option
from fhir_mapping.errors import InputError

if TYPE_CHECKING:
    from flask import Flask


@click.command()
@settings_option
@click.option("--port", type=click.IntRange(1, 65535), help="Overrides server.port.")
@click.option("--workers", type=click.IntRange(1, 256), help="Overrides server.workers.")
@click.option("--check", is_flag=True, help="Load settings, keys, bundles and store; then exit.")
def command(settings_file: Path, port: int | None, workers: int | None, check: bool) -> None:
    """Answer the configured EHRs. SIGHUP reloads; SIGTERM finishes open calls and stops."""
    import os

    from cdshooks.server.runner import run
    from cdshooks.settings import load_settings

    flags = {"WARDLIGHT_SERVER__PORT": port, "WARDLIGHT_SERVER__WORKERS": workers}
    environment = os.environ | {name: str(value) for name, value in flags.items() if value}

    def load() -> "Flask":
        settings = load_settings(settings_file, environment)
        if not settings.ehr:
            raise InputError(
                f"No EHR is configured. Add an [ehr.NAME] table to {settings_file} with its "
                "issuer, jwks_url, fhir_bases and time_zone. To try Wardlight without one, "
                "run `wardlight demo`."
            )
        from cdshooks.server.app import create_app
        from cdshooks.server.ehrs import configured_advisor

        return create_app(settings, configured_advisor(settings))

    if check:
        load()
        click.echo(f"{settings_file} is ready to serve.")
    else:
        run(load)
