"""Paths, each read as what it holds: FHIR, hook requests, MEDS, MIMIC-IV or a public data set."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cdshooks.protocol.errors import RefusedError
from cdshooks.protocol.request import HookCall, decode_call
from cdshooks.site import Site
from fhir_mapping.bulk.files import FhirFiles, files_in
from fhir_mapping.errors import InputError
from wardlight_models.datasets.record import DataSet
from wardlight_models.progress import bar

if TYPE_CHECKING:
    from wardlight_models.sources.tables import EventSet

_JSON = {".json", ".ndjson", ".jsonl"}
_TABLES = {".csv", ".parquet", ".psv", ".tar", ".txt", ".zip"}


class Local(NamedTuple):
    files: FhirFiles
    calls: list[HookCall]
    event_sets: list["EventSet"]
    public: list[DataSet]


def read_local(paths: Sequence[Path], site: Site, public_names: Collection[str]) -> Local:
    calls: list[HookCall] = []
    local = Local(FhirFiles(partial(_take_call, calls)), calls, [], [])
    fhir = [path for path in paths if not _take_tables(local, path, site, public_names)]
    size = sum(file.stat().st_size for path in fhir for file in files_in(path) if file.exists())
    with bar("Sorting records by patient", size) as advance:
        local.files.read(fhir, advance)
    return local


def _take_tables(local: Local, path: Path, site: Site, public_names: Collection[str]) -> bool:
    suffixes = [{suffix.lower() for suffix in file.suffixes} for file in files_in(path)]
    if not path.is_dir() or all(_JSON & each for each in suffixes):
        return False
    try:
        from wardlight_models.sources.tables import event_set, public_sets
    except ModuleNotFoundError:
        has_tables = any(_TABLES & each for each in suffixes)
        if has_tables and not any(_JSON.intersection(f.suffixes) for f in path.iterdir()):
            raise InputError(f"Reading {path} needs: pip install 'wardlight[train]'") from None
        return False
    if events := event_set(path, site.vocabulary, site.zone):
        local.event_sets.append(events)
        return True
    local.public.extend(found := public_sets(path, public_names))
    return bool(found)


def _take_call(calls: list[HookCall], path: Path, json: bytes) -> bool:
    is_call = b'"hookInstance"' in json or b'"prefetch"' in json
    if not (is_call and json.lstrip().startswith(b"{")):
        return False
    try:
        calls.append(call := decode_call(json))
    except RefusedError as error:
        raise InputError(f"{path}: {error}") from None
    if not call.prefetch:
        raise InputError(f"{path} has no prefetch; give its FHIR server's URL and --patient")
    return True
