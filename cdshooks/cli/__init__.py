"""The `wardlight` command. Each module of `commands` holds one subcommand, named `command`."""

import importlib
import pkgutil
from typing import Any

import click

from cdshooks.cli import commands
from fhir_mapping.errors import InputError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands)
@click.version_option(package_name="wardlight")
def main() -> None:
    """Deterioration risk, triage and treatment advice for EHRs, over CDS Hooks."""
