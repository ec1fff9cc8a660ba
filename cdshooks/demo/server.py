"""The demo's Flask app: the one that `serve` runs, with the demo's routes beside it."""

from collections.abc import Sequence
from pathlib import Path

from flask import Blueprint, Flask
from pydantic import TypeAdapter, ValidationError

from cdshooks.advisor import Advisor, Policy
from cdshooks.demo import SANDBOX, authorization, fhir, pages
from cdshooks.server.app import create_app
from cdshooks.server.ehrs import Ehr
from cdshooks.settings import Server, Settings, SmartApp, Storage
from cdshooks.settings.values import BaseUrl
from cdshooks.site import Site
from fhir_mapping.errors import InputError
from wardlight_models.bundle import load_models

PUBLIC_SANDBOXES = (
    "https://launch.smarthealthit.org",
    "https://r4.smarthealthit.org",
    "https://r3.smarthealthit.org",
    "https://r2.smarthealthit.org",
    "https://hapi.fhir.org",
    "https://fhir-open.cerner.com",
    "https://fhir-ehr-code.cerner.com",
    "https://fhir.epic.com/interconnect-fhir-oauth",
)
# Public servers are slow, and an old chart is read whole.
_FETCH_SECONDS, _FETCH_SECONDS_AT_LATEST = 10, 30


def demo_app(
    folder: Path,
    port: int,
    *,
    workers: int = 1,
    at_latest: bool = False,
    allow_fhir: Sequence[str] = (),
) -> Flask:
    """`folder` takes the store."""
    settings = Settings(
        server=Server(port=port, workers=workers, log_level="warning"),
        store=Storage.model_validate({"url": f"sqlite:///{folder / 'demo.db'}"}),
    )
    try:
        allowed = TypeAdapter(list[BaseUrl]).validate_python(allow_fhir)
    except ValidationError:
        raise InputError("--allow-fhir takes a URL such as https://fhir.example.org/r4") from None
    base_url = settings.server.base_url
    site = Site((*PUBLIC_SANDBOXES, *allowed), app_url=f"{base_url}/app/launch", any_loopback=True)
    own_pages = (base_url, f"http://localhost:{port}")
    app = SmartApp(client_id=authorization.CLIENT_ID, frame_origins=own_pages)
    seconds = _FETCH_SECONDS_AT_LATEST if at_latest else _FETCH_SECONDS
    policy = Policy(fetch_seconds=seconds, at_latest=at_latest, explain_silence=True)
    stand_in = Blueprint("stand_in", __name__, url_prefix="/demo")
    stand_in.register_blueprint(fhir.blueprint, url_prefix="/fhir")
    stand_in.register_blueprint(
        fhir.blueprint, url_prefix="/what-if/<changes>/fhir", name="what_if"
    )
    return create_app(
        settings,
        Advisor(load_models(), policy),
        unsigned=Ehr("demo", site, origins=(SANDBOX,), smart=app),
        blueprints=[pages.blueprint, authorization.blueprint, stand_in],
    )
