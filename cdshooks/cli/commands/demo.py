import os
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from flask import Flask

_WELCOME = """
Wardlight's demo is running, with synthetic patients. Ctrl-C stops it.

  Demo page   {url}

  A hook call, as an EHR makes it:
    curl -s {url}/demo/requests/{patient} | curl -s -H 'Content-Type: application/json' -d @- \
{url}/cds-services/wardlight-patient-view

  The CDS Hooks Sandbox, with this demo as its service and its FHIR server:
    {sandbox}
"""


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=8000, show_default=True)
@click.option("--workers", type=click.IntRange(1, 256), default=1, show_default=True)
@click.option("--no-browser", is_flag=True, help="Do not open the demo page.")
@click.option(
    "--at",
    type=click.Choice(["latest"], case_sensitive=False),
    help="Assess each chart at its last vital signs, however old, and not now.",
)
@click.option(
    "--allow-fhir",
    metavar="URL",
    multiple=True,
    help="Also fetch from this FHIR server. Loopback and the public sandboxes are allowed already.",
)
def command(
    port: int, workers: int, no_browser: bool, at: str | None, allow_fhir: tuple[str, ...]
) -> None:
    """Try Wardlight: the real server on loopback, with synthetic patients and unsigned calls."""
    from tempfile import TemporaryDirectory

    from cdshooks.demo import FIRST_PATIENT, sandbox_url
    from cdshooks.server.runner import run

    url = f"http://127.0.0.1:{port}"

    def load() -> "Flask":
        from cdshooks.demo.server import demo_app

        return demo_app(
            Path(folder), port, workers=workers, at_latest=bool(at), allow_fhir=allow_fhir
        )

    def welcome() -> None:
        sandbox = sandbox_url(url, FIRST_PATIENT)
        click.echo(_WELCOME.format(url=url, patient=FIRST_PATIENT, sandbox=sandbox))
        if not no_browser and _has_a_screen():
            # In a process of its own, since some browsers return only when they are closed.
            opener = [sys.executable, "-m", "webbrowser", "-t", url]
            quiet = subprocess.DEVNULL
            subprocess.Popen(opener, stdout=quiet, stderr=quiet, start_new_session=True)  # noqa: S603

    with TemporaryDirectory(prefix="wardlight-demo-") as folder:
        run(load, welcome)


def _has_a_screen() -> bool:
    return sys.platform == "darwin" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())
