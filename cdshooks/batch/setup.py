"""The site and the models that a command works with: the settings', with the options on top."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cdshooks.site import Site
from fhir_mapping.errors import InputError
from fhir_mapping.vocabulary.site import load_vocabulary

if TYPE_CHECKING:
    from cdshooks.advisor import Advisor
    from cdshooks.settings import Settings
    from wardlight_models.bundle import Bundle


@dataclass(frozen=True)
class Setup:
    """With no settings file, the shipped models and vocabulary and this machine's zone apply."""

    settings_file: Path | None = None
    ehr: str | None = None
    overlay: Path | None = None
    zone: str | None = None

    @cached_property
    def settings(self) -> "Settings | None":
        if self.settings_file is None:
            return None
        from cdshooks.settings import load_settings

        return load_settings(self.settings_file)

    @cached_property
    def ehr_name(self) -> str | None:
        ehrs = self.settings.ehr if self.settings else {}
        if self.ehr and not self.settings:
            raise InputError("--ehr names an EHR of the settings, and there is no settings file")
        if self.ehr is None and len({(each.time_zone, each.overlay) for each in ehrs.values()}) > 1:
            if self.overlay and self.zone:
                return None
            raise InputError(f"Say whose records these are with --ehr: {', '.join(ehrs)}")
        return self.ehr or next(iter(ehrs), None)

    @cached_property
    def site(self) -> Site:
        site = Site()
        if (name := self.ehr_name) and self.settings:
            from cdshooks.server.ehrs import configured_ehr

            site = configured_ehr(self.settings, name).site
        if self.overlay:
            site = replace(site, vocabulary=load_vocabulary(self.overlay))
        if self.zone:
            from pydantic import TypeAdapter

            from cdshooks.settings.values import Zone

            try:
                site = replace(site, zone=TypeAdapter(Zone).validate_python(self.zone))
            except ValueError:
                raise InputError("--zone must be a time zone such as America/Chicago") from None
        return site

    @cached_property
    def advisor(self) -> "Advisor":
        from cdshooks.advisor import Advisor
        from wardlight_models.bundle import load_models

        if self.settings is None:
            return Advisor(load_models())
        from cdshooks.server.ehrs import configured_advisor

        return configured_advisor(self.settings)

    def bundle(self, name: str) -> "Bundle":
        """The model that would be served in a role, or else the one in a folder."""
        from wardlight_models.bundle import load_bundle

        if name in (models := self.advisor.models):
            return models[name]
        if not Path(name).is_dir():
            raise InputError(f"No model {name}: give a folder, or one of {', '.join(models)}")
        return load_bundle(Path(name))
