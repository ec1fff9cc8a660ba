"""The EHRs that may call, and the advisor that answers them, built from the settings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from msgspec.structs import asdict

from cdshooks.advisor import Advisor, Policy
from cdshooks.cards.orders import STANDARD_ORDERS
from cdshooks.discovery import discovery_of, searches_for
from cdshooks.protocol.response import Coding, Discovery
from cdshooks.settings import Settings, SmartApp
from cdshooks.settings.schema import Thresholds
from cdshooks.site import Site
from fhir_mapping.errors import InputError
from fhir_mapping.vocabulary.site import load_vocabulary
from wardlight_models.assessment.urgency import CutOffs
from wardlight_models.bundle import Bundle, Output, load_models


@dataclass(frozen=True, slots=True)
class Ehr:
    """`origins` may call from a browser. In `shadow`, calls are recorded and get no cards."""

    name: str
    site: Site
    origins: tuple[str, ...] = ()
    smart: SmartApp | None = None
    shadow: bool = False


def configured_ehr(settings: Settings, name: str) -> Ehr:
    ehr = settings.ehr_named(name)
    _check_keys(f"ehr.{name}.orders", ehr.orders, STANDARD_ORDERS)
    site = Site(
        fhir_bases=ehr.fhir_bases,
        zone=ehr.time_zone,
        vocabulary=load_vocabulary(ehr.overlay),
        orders={kind: Coding(**order.model_dump()) for kind, order in ehr.orders.items()},
        app_url=f"{settings.server.base_url}/app/launch" if ehr.smart else None,
    )
    return Ehr(name, site, ehr.origins, ehr.smart, ehr.shadow)


def discovery_for(advisor: Advisor, site: Site) -> Discovery:
    """The templates ask for the codes of this site's overlay too."""
    return discovery_of(searches_for(advisor.models, site.vocabulary))


def configured_advisor(settings: Settings) -> Advisor:
    models = load_models(settings.models)
    cut_offs = _cut_offs(settings.thresholds, models)
    return Advisor(models, Policy(cut_offs, settings.limits.fetch_seconds))


def _cut_offs(thresholds: Thresholds, models: Mapping[str, Bundle]) -> CutOffs:
    cut_offs = CutOffs(**thresholds.model_dump(exclude_none=True))
    outputs: dict[str, Output] = {}
    for role, bundle in models.items():
        if role == "treatments":
            outputs |= {output.name: output for output in bundle.manifest.outputs}
        else:
            outputs[role] = bundle.manifest.outputs[0]
    _check_keys("thresholds.models", cut_offs.models, outputs)
    for name, own in cut_offs.models.items():
        table, output = f"thresholds.models.{name}", outputs[name]
        kinds = [kind for kind, value in asdict(output.thresholds).items() if value is not None]
        _check_keys(table, own, kinds)
        merged = asdict(cut_offs.for_model(name, output))
        for lower, upper in (("warning", "critical"), ("amber", "red")):
            if (merged[lower] or 0) > (merged[upper] or 1):
                stated = f"{lower} {merged[lower]:g} is above {upper} {merged[upper]:g}"
                raise InputError(f"{table}: {stated}")
    return cut_offs


def _check_keys(table: str, given: Collection[str], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            raise InputError(f"{table}.{key} is not a setting. There are: {', '.join(known)}")
