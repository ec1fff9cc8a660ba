"""Scenarios as files: transaction Bundles, a folder of NDJSON, or hook requests."""

from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from cdshooks.kit.calls import hook_request
from cdshooks.kit.records import resources_of
from cdshooks.kit.scenario import Scenario
from fhir_mapping.errors import InputError
from fhir_mapping.writing import Resource, Style
from fhir_mapping.writing.bundles import transaction, write_ndjson


def json_writer(form: str, now: float, style: Style | None) -> Callable[[Scenario], bytes]:
    """`form` is `bundle` or the name of a hook."""
    if form == "bundle":
        return lambda scenario: _text(transaction(resources_of(scenario, now, style)))
    from cdshooks.advisor import Advisor  # the models say what to prefetch, and are slow to load
    from wardlight_models.bundle import load_models

    templates = next(
        s.prefetch for s in Advisor(load_models()).discovery.services if s.hook == form
    )
    return lambda scenario: _text(hook_request(scenario, templates, now, hook=form, style=style))


def write_folder(
    scenarios: Iterable[Scenario], folder: Path, form: str, now: float, style: Style | None
) -> None:
    """The files appear only once all are written, and never take the place of others."""
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Name a new folder, or empty this one.")
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".unfinished-") as scratch:
            draft = Path(scratch)
            if form == "ndjson":
                write_ndjson((r for s in scenarios for r in resources_of(s, now, style)), draft)
            else:
                write = json_writer(form, now, style)
                for scenario in scenarios:
                    (draft / f"{scenario.name}.{form}.json").write_bytes(write(scenario))
            for file in draft.iterdir():
                file.rename(folder / file.name)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None


def _text(document: Resource) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"
