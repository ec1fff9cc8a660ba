import time
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fhir_mapping.errors import InputError

if TYPE_CHECKING:
    from cdshooks.kit.scenario import Scenario
    from fhir_mapping.writing import Style


def _as_style(
    _context: click.Context, _option: click.Parameter, name: str | None
) -> "Style | None":
    from fhir_mapping.writing import Style

    return Style(name) if name else None


def _as_seconds(_context: click.Context, _option: click.Parameter, text: str | None) -> float:
    try:
        moment = datetime.fromisoformat(text) if text else datetime.now(UTC)
    except ValueError:
        raise click.BadParameter("must be a time such as 2027-01-04T12:00:00Z") from None
    if not 1900 <= moment.year <= 2500:
        raise click.BadParameter("must lie between the years 1900 and 2500")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


_scenarios = click.argument("choices", metavar="[SCENARIO]...", nargs=-1)
_style = click.option(
    "--style",
    type=click.Choice(["us-core", "epic", "oracle"], case_sensitive=False),
    callback=_as_style,
    help="Whose habits to write in.  [default: each scenario's own]",
)
_form = click.option(
    "--format",
    "form",
    type=click.Choice(
        ["bundle", "ndjson", "patient-view", "order-select", "order-sign"], case_sensitive=False
    ),
    default="bundle",
    show_default=True,
    help="Transaction Bundles, Bulk Data files, or ready requests for one hook.",
)
_at = click.option(
    "--at", "now", metavar="TIME", callback=_as_seconds, help="The moment that counts as now (UTC)."
)
_seed = click.option("--seed", type=click.IntRange(0, 10**9), default=1, show_default=True)
_token = click.option(
    "--token",
    envvar="WARDLIGHT_FHIR_TOKEN",
    show_envvar=True,
    help="The FHIR server's bearer token.",
)
_FOLDER = click.Path(file_okay=False, path_type=Path)
_FILE = click.Path(dir_okay=False, path_type=Path)
_SIZE = click.IntRange(1, 10**9)


@click.group()
def command() -> None:
    """List, write, load and replay synthetic patients.

    A SCENARIO is a name from `list`, a scenario file or a folder of them. With none, all that ship
    are meant.
    """


@command.command("list")
@_scenarios
def list_scenarios(choices: tuple[str, ...]) -> None:
    """Show each scenario's name, patient and story."""
    from cdshooks.kit.records import who
    from cdshooks.kit.scenario import select

    rows = [(s.name, who(s), f"{s.title}. {s.story}") for s in select(choices)]
    _print_table(("Name", "Patient", "Story"), rows)


@command.command()
@_scenarios
@click.option("--out", type=_FOLDER, help="A new folder. Without it, one scenario is printed.")
@_form
@_style
@_at
def write(
    choices: tuple[str, ...], out: Path | None, form: str, style: "Style | None", now: float
) -> None:
    """Write scenarios as FHIR or as hook requests."""
    from cdshooks.kit.output import json_writer, write_folder
    from cdshooks.kit.scenario import select

    scenarios = select(choices)
    if out:
        write_folder(scenarios, out, form, now, style)
        click.echo(f"Patients written to {out}: {len(scenarios)}")
    elif len(scenarios) == 1 and form != "ndjson":
        click.echo(json_writer(form, now, style)(scenarios[0]), nl=False)
    else:
        raise InputError("That makes several files: name a folder for them with --out.")


@command.command()
@click.argument("size", type=_SIZE)
@_scenarios
@click.option("--out", type=_FOLDER, required=True, help="A new folder.")
@_seed
@_form
@_style
@_at
def cohort(
    size: int,
    choices: tuple[str, ...],
    out: Path,
    seed: int,
    form: str,
    style: "Style | None",
    now: float,
) -> None:
    """Write SIZE patients, each a scenario with its age and values disturbed."""
    from cdshooks.kit.output import write_folder

    write_folder(_patients(choices, size, seed), out, form, now, style)
    click.echo(f"Patients written to {out}: {size}")


@command.command()
@click.argument("fhir_url")
@_scenarios
@click.option("--cohort", "size", type=_SIZE, help="Load this many variants of the scenarios.")
@_seed
@_style
@_token
def load(
    fhir_url: str,
    choices: tuple[str, ...],
    size: int | None,
    seed: int,
    style: "Style | None",
    token: str | None,
) -> None:
    """Store scenarios in a FHIR server. Loading again brings their times up to date."""
    from cdshooks.kit import remote
    from cdshooks.kit.records import resources_of

    records = (resources_of(s, time.time(), style) for s in _patients(choices, size, seed))
    click.echo(f"Patients stored as Patient/synthetic-*: {remote.load(fhir_url, records, token)}")


@command.command()
@click.argument("url")
@_scenarios
@click.option("--key", type=_FILE, help="A private key (PEM or JWK), to sign calls as an EHR does.")
@click.option("--issuer", help="That EHR's issuer, as in the deployment's settings.")
@click.option("--kid", default="fixtures", show_default=True, help="The key's id.")
@click.option("--tenant", help="That EHR's tenant, if it has one.")
@click.option("--fhir", metavar="URL", help="Send no prefetch: the patients were loaded here.")
@_token
@_style
@click.option("--junit", type=_FILE, help="Also write the results here as JUnit XML.")
def replay(
    url: str,
    choices: tuple[str, ...],
    key: Path | None,
    issuer: str | None,
    kid: str,
    tenant: str | None,
    fhir: str | None,
    token: str | None,
    style: "Style | None",
    junit: Path | None,
) -> None:
    """Call the deployment at URL, and exit with 1 unless its cards are as each scenario expects."""
    from cdshooks.kit import replay as calls
    from cdshooks.kit.calls import fhir_access
    from cdshooks.kit.remote import Deployment, Signer
    from cdshooks.kit.scenario import select

    if bool(key) != bool(issuer):
        raise InputError("--key and --issuer go together.")
    scenarios = select(choices)
    deployment = Deployment(url, Signer(key, issuer, kid, tenant) if key and issuer else None)
    access = fhir_access(fhir, token) if fhir else None
    results = list(calls.replay(deployment, scenarios, style, access))
    rows = [
        (r.scenario, r.call, r.urgency, f"FAIL: {'; '.join(r.faults)}" if r.faults else "ok")
        for r in results
    ]
    _print_table(("Scenario", "Call", "Urgency", "Result"), rows)
    failed = sum(bool(result.faults) for result in results)
    click.echo(f"\n{len(results) - failed} of {len(results)} calls were answered as expected.")
    if junit:
        try:
            junit.write_bytes(calls.junit_xml(results))
        except OSError as error:
            raise InputError(f"Cannot write {junit}: {error.strerror}.") from None
    if failed:
        raise SystemExit(1)


def _patients(choices: tuple[str, ...], size: int | None, seed: int) -> Iterable["Scenario"]:
    from rich.console import Console
    from rich.progress import track

    from cdshooks.kit.cohort import cohort
    from cdshooks.kit.scenario import select

    scenarios, console = select(choices), Console(stderr=True)
    patients = cohort(scenarios, size, seed) if size else scenarios
    return track(patients, "Patients", size, console=console, disable=not console.is_terminal)


def _print_table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from cdshooks.kit.replay import printable

    columns = [Column(name, no_wrap=name != header[-1], overflow="fold") for name in header]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        styles = ("red" if cell.startswith("FAIL") else "" for cell in row)
        table.add_row(*map(Text, map(printable, row), styles))
    # In a log or a pipe, a row stays on one line.
    console = Console(width=None if Console().is_terminal else 400)
    with console.capture() as drawn:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in drawn.get().splitlines()))
