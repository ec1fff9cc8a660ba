"""The optional libraries that some learners and bundles need."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec

from fhir_mapping.errors import InputError

_LIBRARIES = {
    "lightgbm": ("lightgbm",),
    "networks": ("torch", "onnx", "onnxruntime", "captum"),
    "onnx": ("onnxruntime",),
    "train": ("optuna",),
}


def require(extras: Iterable[str], needed_by: str) -> None:
    """Name every missing extra in one line, before any long work begins."""
    missing = ",".join(sorted(e for e in extras if not all(map(find_spec, _LIBRARIES[e]))))
    if missing:
        raise InputError(f"{needed_by} needs an extra: pip install 'wardlight[{missing}]'")


def versions(extras: Iterable[str]) -> dict[str, str]:
    return {name: version(name) for extra in sorted(extras) for name in _LIBRARIES[extra]}


@contextmanager
def hidden(*modules: str) -> Iterator[None]:
    """Tree libraries import scikit-learn and pandas wherever they are installed, for wrappers that
    Wardlight does not use. That would cost a server 130 MB and a second."""
    unloaded = [name for name in modules if name not in sys.modules]
    sys.modules.update(dict.fromkeys(unloaded))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in unloaded:
            del sys.modules[name]
