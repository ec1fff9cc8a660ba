"""Recipes: TOML files that name a population, outcomes, features, a learner and a split."""

import tomllib
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec

from fhir_mapping.errors import InputError
from fhir_mapping.sheets import read_text
from wardlight_models.bundle import Bundle
from wardlight_models.bundle.folder import RECIPE
from wardlight_models.recipes.schema import Changes, Recipe, dotted

__all__ = ["Recipe", "built_in", "load_recipe", "recipe_of", "with_settings"]


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def load_recipe(name: str, variants: Iterable[str] = (), settings: Iterable[str] = ()) -> Recipe:
    """A built-in recipe or a file, with some of its variants and then `key.path=value` settings."""
    path = built_in().get(name, Path(name))
    if not path.is_file():
        raise InputError(f"No recipe {name}: give a TOML file or one of {', '.join(built_in())}")
    try:
        recipe = msgspec.convert(tomllib.loads(read_text(path)), Recipe)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}") from None
    for variant in variants:
        if variant not in recipe.variants:
            known = ", ".join(recipe.variants) or "none"
            raise InputError(f"Recipe {recipe.name} has no variant {variant}; it has {known}")
        recipe = recipe.changed({"name": f"{recipe.name}-{variant}", **recipe.variants[variant]})
    return with_settings(recipe, settings)


def with_settings(recipe: Recipe, settings: Iterable[str]) -> Recipe:
    return reduce(_overridden, map(_setting, settings), recipe)


def _overridden(recipe: Recipe, setting: Changes) -> Recipe:
    """A setting also outranks what a source says of the same key."""
    recipe = recipe.changed(setting)
    ((table, keys),) = setting.items()
    if table not in ("split", "cohort") or not isinstance(keys, dict):
        return recipe
    sources = msgspec.to_builtins(recipe.sources)
    for source in (each for each in sources if table == "split" or not each["related"]):
        if table in source["changes"]:
            source["changes"][table] |= keys
    return recipe.changed({"sources": sources})


def _setting(text: str) -> Changes:
    key, equals, written = text.partition("=")
    if not equals:
        raise InputError(f"Write {text!r} as key=value, such as learner.depth=3")
    try:
        value: Any = tomllib.loads(f"value = {written}")["value"]
    except tomllib.TOMLDecodeError:
        value = written.strip()  # a word, whose quotes the shell has taken
    return dotted(key.strip(), value)


def recipe_of(bundle: Bundle) -> Recipe:
    """The recipe that a bundle was trained by, with its features as fitted."""
    return msgspec.json.decode(bundle.documents[RECIPE], type=Recipe)
