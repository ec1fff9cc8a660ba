"""The arguments and options by which commands find records, and reach a FHIR server."""

import os
from collections.abc import Callable, Sequence
from functools import partial, reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from cdshooks.cli.settings_option import settings_option

if TYPE_CHECKING:
    from cdshooks.batch.setup import Setup
    from cdshooks.batch.sources import Sources
    from fhir_mapping.bulk.access import Credentials
    from wardlight_models.parallel import Workers

Command = Callable[..., None]

_FILE = click.Path(dir_okay=False, path_type=Path)


def option_group(
    name: str, build: Callable[..., object], keys: str, *options: Callable[[Command], Command]
) -> Callable[[Command], Command]:
    """Options whose values, under `keys`, reach the command as one argument made by `build`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathered(**given: Any) -> None:
            built = build(*(given.pop(key) for key in keys.split()))
            command(**given, **{name: built})

        first: Command = gathered
        return reduce(lambda inner, option: option(inner), reversed(options), first)

    return decorate


def _setup(file: Path, ehr: str | None, overlay: Path | None, zone: str | None) -> "Setup":
    from cdshooks.batch.setup import Setup

    origin = click.get_current_context().get_parameter_source("settings_file")
    is_used = origin is not ParameterSource.DEFAULT or file.exists()
    return Setup(file if is_used else None, ehr, overlay, zone)


def _credentials(*values: Any) -> "Credentials":
    from cdshooks.batch.servers import TOKEN_VARIABLE
    from fhir_mapping.bulk.access import Credentials

    *client, allow_http = values

    def is_safe(url: str) -> bool:
        from cdshooks.settings.values import is_private_in_transit

        return allow_http or is_private_in_transit(url)

    token = os.environ.get(TOKEN_VARIABLE, "").strip().removeprefix("Bearer ")
    return Credentials(token or None, *client, is_safe=is_safe)  # type: ignore[misc]


def _sources(
    names: Sequence[str], ids: Sequence[str], setup: "Setup", credentials: "Credentials"
) -> "Sources":
    from cdshooks.batch.sources import Sources

    patient_ids = dict.fromkeys(each.strip().removeprefix("Patient/") for each in ids)
    return Sources(names, setup, credentials, patient_ids, tell=partial(click.echo, err=True))


def _workers(jobs: int | None, scheduler: str | None) -> "Workers":
    from wardlight_models.parallel import Workers

    return Workers(jobs, scheduler)


setup_options = option_group(
    "setup",
    _setup,
    "settings_file ehr overlay zone",
    click.option("--overlay", type=_FILE, help="A CSV that maps local codes, units and drugs."),
    click.option("--zone", help="The zone of times that state none, such as America/Chicago."),
    settings_option,
    click.option("--ehr", help="The EHR of the settings whose overlay and zone apply."),
)

access_options = option_group(
    "credentials",
    _credentials,
    "client_id key key_id token_url scope allow_http",
    click.option(
        "--client-id",
        help="Sign in by SMART Backend Services. Or set WARDLIGHT_FHIR_TOKEN to a bearer token.",
    ),
    click.option("--key", type=_FILE, help="That client's private key, as PEM or JWK."),
    click.option("--key-id", help="The key's `kid`, as registered."),
    click.option("--token-url", help="The token endpoint, if the server does not publish it."),
    click.option("--scope", help="The scopes to ask for.  [default: just those needed]"),
    click.option("--allow-http", is_flag=True, help="Allow plain HTTP beyond this machine."),
)

worker_options = option_group(
    "workers",
    _workers,
    "jobs scheduler",
    click.option("--jobs", type=click.IntRange(1, 1024), help="Cores to use.  [default: all]"),
    click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster instead."),
)

source_options = option_group(
    "sources",
    _sources,
    "names ids setup credentials",
    click.argument("names", metavar="SOURCE...", nargs=-1, required=True),
    click.option("--patient", "ids", metavar="ID", multiple=True, help="Only this patient."),
    setup_options,
    access_options,
)

labels_option = click.option(
    "--labels",
    "labels_file",
    type=_FILE,
    help="A CSV of patients and their events, in place of the outcomes in the record.",
)
