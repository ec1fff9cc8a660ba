from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from cdshooks.cli.settings_option import settings_option
from fhir_mapping.errors import InputError


@click.command()
@settings_option
@click.option("--days", type=click.IntRange(1, 36500), default=30, show_default=True)
@click.option(
    "--until",
    type=click.DateTime(["%Y-%m-%d"]),
    help="The period's last day, in UTC.  [default: now]",
)
@click.option("--ehr", help="Report on this EHR alone.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
def command(
    settings_file: Path, days: int, until: datetime | None, ehr: str | None, as_json: bool
) -> None:
    """Alert burden, acceptance, override reasons, abstentions and drift, from the audit trail."""
    import msgspec
    from rich.console import Console

    from cdshooks.monitoring.display import render
    from cdshooks.monitoring.report import build_reports
    from cdshooks.settings import load_settings
    from cdshooks.store import Store, StoreError
    from wardlight_models.bundle import load_models

    settings = load_settings(settings_file)
    if ehr is not None:
        settings.ehr_named(ehr)
    try:
        end = until.replace(tzinfo=UTC) + timedelta(days=1) if until else datetime.now(UTC)
        start = end - timedelta(days=days)
    except OverflowError:
        raise InputError("--until and --days give a period outside the calendar") from None
    manifests = {role: bundle.manifest for role, bundle in load_models(settings.models).items()}
    zones = {name: each.time_zone for name, each in settings.ehr.items()}
    store = Store(settings.store)
    try:
        calls = store.calls(start.timestamp(), end.timestamp())
        wanted = (call for call in calls if ehr in (None, call.ehr))
        reports = build_reports(wanted, store.feedback(start.timestamp()), zones, manifests)
    except StoreError as error:
        raise InputError(
            f"The store at {store} cannot be read ({error}). `wardlight serve` creates it."
        ) from None
    if as_json:
        click.echo(msgspec.json.encode({"start": start, "end": end, "ehrs": reports}))
        return
    console = Console(highlight=False)
    console.print(f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC")
    if not reports:
        console.print("No calls came in this period.")
    for report in reports:
        console.print(*render(report), sep="\n")
