"""Tests of a learner whose libraries are an extra."""

import pytest

from fhir_mapping.errors import InputError
from wardlight_models.extras import require


def or_skip(recipe):
    try:
        require(recipe.learner.extras(), "this test")
    except InputError as error:
        pytest.skip(str(error))
    return recipe
