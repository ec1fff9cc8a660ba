"""Reading the settings, and saying in one line what is wrong with them."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from cdshooks.settings.schema import Settings
from fhir_mapping.errors import InputError
from fhir_mapping.sheets import read_text

ENVIRONMENT_PREFIX = "WARDLIGHT_"
_TABLE_PREFIXES = tuple(f"{ENVIRONMENT_PREFIX}{table.upper()}_" for table in Settings.model_fields)

Table = dict[str, Any]


def load_settings(path: Path, environment: Mapping[str, str] = os.environ) -> Settings:
    """`WARDLIGHT_SERVER__PORT` overrides `port` under `[server]`, and so on at any depth."""
    tables = _read(path)
    variables = {}
    for name, value in environment.items():
        if name.startswith(ENVIRONMENT_PREFIX) and "__" in name:
            variables[_override(tables, name, value)] = name
        elif name.startswith(_TABLE_PREFIXES):
            raise InputError(f"{name} needs two underscores between a table and its setting")
    # Named even when empty, so that its default file is placed beside the settings.
    tables.setdefault("store", {})
    try:
        return Settings.model_validate(tables, context=path.absolute().parent)
    except ValidationError as error:
        # A mistyped key often explains the other errors, so it goes first.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise InputError(f"{path}: {'; '.join(_explain(f, variables) for f in faults)}") from None


def _read(path: Path) -> Table:
    if not os.path.lexists(path):
        raise InputError(f"{path} does not exist. Write one with `wardlight init`.")
    try:
        return _lower_keys(tomllib.loads(read_text(path)), path)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a settings file") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def _lower_keys(table: Table, path: Path) -> Table:
    lowered: Table = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise InputError(f"{path}: {key!r} is given twice, in different letter case")
        lowered[key.lower()] = _lower_keys(value, path) if isinstance(value, dict) else value
    return lowered


def _override(tables: Table, variable: str, text: str) -> tuple[str, ...]:
    """Set one value, and return its place. A list is written as in the file."""
    place = []
    *parents, last = variable[len(ENVIRONMENT_PREFIX) :].lower().split("__")
    for parent in parents:
        # A shell cannot name a variable with a hyphen, which an EHR's name may have.
        place.append(next((key for key in tables if key.replace("-", "_") == parent), parent))
        tables = tables.setdefault(place[-1], {})
        if not isinstance(tables, dict):
            raise InputError(f"{variable} names no setting")
    try:
        is_list = text.startswith("[") and text.endswith("]")
        tables[last] = tomllib.loads(f"list = {text}")["list"] if is_list else text
    except (RecursionError, ValueError):
        raise InputError(f'{variable} must be a list such as ["a", "b"]') from None
    return (*place, last)


def _explain(fault: ErrorDetails, variables: dict[tuple[str, ...], str]) -> str:
    place = tuple(part for part in fault["loc"] if isinstance(part, str) and part != "[key]")
    name = re.sub(r"\s", " ", ".".join(place))
    for overridden, variable in variables.items():
        if overridden == place or (
            fault["type"] == "extra_forbidden" and overridden[: len(place)] == place
        ):
            name += f" (from {variable})"
    if fault["type"] == "extra_forbidden":
        return f"{name} is not a setting{_hint(place)}"
    if fault["type"] == "missing":
        return f"{name} is missing"
    if fault["type"] in ("model_type", "dict_type", "dataclass_type"):
        return f"{name} must be a table, written [{name}]"
    message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{name}: {message}"


def _hint(place: tuple[str, ...]) -> str:
    schema = Settings.model_json_schema()
    tables = dict(_keys(schema, schema["$defs"], ""))
    match = get_close_matches(place[-1], tables, n=1, cutoff=0.7)
    if not match:
        return ""
    if match[0] != place[-1]:
        return f" (did you mean {match[0]}?)"
    return f" (it belongs under [{tables[match[0]]}])" if tables[match[0]] else ""


def _keys(schema: Table, definitions: Table, table: str) -> Iterator[tuple[str, str]]:
    """Each key that a JSON Schema allows, with the table that holds it."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for choice in schema.get("anyOf", ()):
        yield from _keys(choice, definitions, table)
    for entry in schema.get("patternProperties", {}).values():
        yield from _keys(entry, definitions, f"{table}.NAME")
    for key, entry in schema.get("properties", {}).items():
        yield key, table
        yield from _keys(entry, definitions, f"{table}.{key}".lstrip("."))
