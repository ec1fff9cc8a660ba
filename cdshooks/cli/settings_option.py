"""The option by which every command finds the settings."""

from pathlib import Path

import click

settings_option = click.option(
    "--settings",
    "settings_file",
    type=click.Path(dir_okay=False, path_type=Path),
    default="wardlight.toml",
    envvar="WARDLIGHT_SETTINGS",
    show_default=True,
    show_envvar=True,
    help="The settings file.",
)
