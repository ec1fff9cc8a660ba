"""A bundle on disk: written whole or not at all, and checked before it is believed."""

import hashlib
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from fhir_mapping.errors import InputError
from wardlight_models.bundle.manifest import FORMAT_VERSION, Manifest
from wardlight_models.bundle.model import Bundle
from wardlight_models.bundle.runtimes import load_predictor
from wardlight_models.features.base import Matrix

MANIFEST = "manifest.json"
REFERENCE = "reference.json"
RECIPE = "recipe.json"
EVALUATION = "evaluation.json"
CARD = "MODEL_CARD.md"

_DOCUMENTS = (REFERENCE, RECIPE, EVALUATION, CARD)
_REPLAY_TOLERANCE = 1e-5


class _Format(msgspec.Struct):
    format_version: int
    files: dict[str, str] = msgspec.field(default_factory=dict)


class _Reference(msgspec.Struct):
    """Invented feature rows, and what the bundle said of them when it was written."""

    rows: list[list[float | None]]
    probabilities: list[list[float]] = []


def reference_document(rows: Matrix) -> dict[str, bytes]:
    """The document that a new bundle needs, so that `save_bundle` can record its answers."""
    return {REFERENCE: msgspec.json.encode(_Reference(rows.tolist()))}


def as_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def load_bundle(folder: Path) -> Bundle:
    try:
        return _read(folder)
    except OSError as error:
        fault = f"cannot read {Path(error.filename or folder).name}: {error.strerror}"
    except (InputError, ValueError, KeyError) as error:
        fault = str(error).splitlines()[0]
    raise InputError(f"The model in {folder} cannot be used: {fault}")


def _read(folder: Path) -> Bundle:
    text = (folder / MANIFEST).read_bytes()
    if (version := msgspec.json.decode(text, type=_Format).format_version) != FORMAT_VERSION:
        raise InputError(f"it has format {version}, and this Wardlight reads {FORMAT_VERSION}")
    manifest = msgspec.json.decode(text, type=Manifest)
    if any(Path(name).name != name for name in manifest.files):
        raise InputError("it names a file outside its folder")
    files = {name: (folder / name).read_bytes() for name in manifest.files if name != MANIFEST}
    for name, checksum in _checksums(text, files).items():
        if manifest.files.get(name) != checksum:
            raise InputError(f"{name} has changed since the bundle was written")
    documents = {name: files.pop(name) for name in _DOCUMENTS if name in files}
    bundle = Bundle(manifest, load_predictor(manifest.runtime, files), documents)
    if tuple(feature.name for feature in bundle.features) != manifest.feature_names:
        raise InputError("its features are not the ones that this Wardlight computes; retrain it")
    expected = msgspec.json.decode(documents[REFERENCE], type=_Reference).probabilities
    if not np.allclose(_replay(bundle).probabilities, expected, rtol=0, atol=_REPLAY_TOLERANCE):
        built = ", ".join(f"{name} {version}" for name, version in manifest.libraries.items())
        raise InputError(f"it no longer gives its reference predictions (built with {built})")
    return bundle


def _replay(bundle: Bundle) -> _Reference:
    rows = msgspec.json.decode(bundle.documents[REFERENCE], type=_Reference).rows
    return _Reference(rows, bundle.probabilities(np.array(rows, np.float32)).tolist())


def _checksums(manifest: bytes, files: Mapping[str, bytes]) -> dict[str, str]:
    """The manifest's own checksum covers all else that it says, thresholds included."""
    said = msgspec.json.encode({**msgspec.json.decode(manifest), "files": None})
    contents = {**files, MANIFEST: said}
    return {name: hashlib.sha256(content).hexdigest() for name, content in sorted(contents.items())}


def check_writable(folder: Path) -> None:
    """Only an empty folder or an earlier bundle may be written over."""
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not is_free and not ((folder / MANIFEST).is_file() and (folder / REFERENCE).is_file()):
        raise InputError(f"{folder} exists and is not a model bundle; choose another folder")


def save_bundle(bundle: Bundle, folder: Path) -> Bundle:
    """Write the bundle, and put it in place only once it has loaded again."""
    check_writable(folder)
    files = {**bundle.documents, **bundle.predictor.files()}
    files[REFERENCE] = msgspec.json.encode(_replay(bundle))
    checksums = _checksums(as_json(bundle.manifest), files)
    manifest = msgspec.structs.replace(bundle.manifest, files=checksums)
    folder = folder.resolve()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder.parent) as scratch:
            draft = Path(scratch, "new")
            draft.mkdir()
            for name, content in {**files, MANIFEST: as_json(manifest)}.items():
                (draft / name).write_bytes(content)
            saved = load_bundle(draft)
            _replace(folder, draft)
    except OSError as error:
        raise InputError(f"Cannot write the model to {folder}: {error.strerror}") from None
    return saved


def _listed_files(folder: Path) -> Mapping[str, str]:
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_Format).files
    except (OSError, ValueError):
        return {}


def _replace(folder: Path, draft: Path) -> None:
    if folder.exists():
        # What someone else put beside the earlier bundle is theirs to keep.
        earlier = _listed_files(folder)
        for path in folder.iterdir():
            if not (draft / path.name).exists() and path.name not in earlier:
                (shutil.copytree if path.is_dir() else shutil.copy2)(path, draft / path.name)
        folder.rename(draft.with_name("old"))
    draft.rename(folder)
