"""The EHRs that may call, and the advisor that answers them, built from the settings."""

from dataclasses import dataclass

from cdshooks.advisor import Advisor, Policy, Site
from cdshooks.settings import EhrSettings, Settings, SmartApp
from fhir_mapping.vocabulary.site import load_vocabulary
from wardlight_models.bundle import load_models


@dataclass(frozen=True, slots=True)
class Ehr:
    """`origins` may call from a browser. In `shadow`, calls are recorded and get no cards."""

    name: str
    site: Site
    origins: tuple[str, ...] = ()
    smart: SmartApp | None = None
    shadow: bool = False


def configured_ehr(name: str, ehr: EhrSettings) -> Ehr:
    site = Site(ehr.fhir_bases, ehr.time_zone, load_vocabulary(ehr.overlay))
    return Ehr(name, site, ehr.origins, ehr.smart, ehr.shadow)


def configured_advisor(settings: Settings) -> Advisor:
    return Advisor(load_models(settings.models), Policy())
