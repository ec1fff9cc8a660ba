"""Trained models as folders without pickles, and the set of them that a server runs."""

from collections.abc import Mapping
from pathlib import Path

from fhir_mapping.errors import InputError
from wardlight_models.bundle.folder import load_bundle, save_bundle
from wardlight_models.bundle.manifest import Manifest, Output
from wardlight_models.bundle.model import Bundle

__all__ = [
    "Bundle",
    "Manifest",
    "Output",
    "load_bundle",
    "load_models",
    "save_bundle",
    "shipped_folders",
]

# A wheel holds the bundles inside the package; a checkout holds them beside it.
_PACKAGE = Path(__file__).resolve().parents[1]
_SHIPPED = _PACKAGE / "bundles" if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent / "bundles"


def shipped_folders() -> dict[str, Path]:
    """The folder of each shipped bundle, by role."""
    folders = (path for path in sorted(_SHIPPED.iterdir()) if not path.name.startswith("."))
    return {folder.name: folder for folder in folders if folder.is_dir()}


def load_models(overrides: Mapping[str, Path] | None = None) -> dict[str, Bundle]:
    """The shipped bundles by role, with a site's own in their place or beside them."""
    folders = {**shipped_folders(), **(overrides or {})}
    models = {role: load_bundle(Path(folder)) for role, folder in folders.items()}
    for role, bundle in models.items():
        if bundle.manifest.role != role:
            raise InputError(
                f"The model in {folders[role]} is for {bundle.manifest.role}, not {role}"
            )
    return models
