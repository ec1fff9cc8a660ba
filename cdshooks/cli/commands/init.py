import os
from pathlib import Path

import click

from cdshooks.cli.settings_option import settings_option
from fhir_mapping.errors import InputError


@click.command()
@settings_option
def command(settings_file: Path) -> None:
    """Write a commented settings file, readable by its owner only."""
    import secrets
    from importlib.resources import files

    template = files("cdshooks").joinpath("settings/template.toml").read_text(encoding="utf-8")
    try:
        descriptor = os.open(settings_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise InputError(f"{settings_file} exists. Name another with --settings.") from None
    except OSError as error:
        raise InputError(f"Cannot write {settings_file}: {error.strerror}") from None
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(template.replace("{secret}", secrets.token_urlsafe(32)))
    click.echo(f"Wrote {settings_file}. Add your EHR to it, then run `wardlight serve`.")
