"""FHIR validators that Wardlight's authors did not write. Each misses faults that another finds."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from fhir.resources.R4B import get_fhir_model_class


def node_modules():
    folder = os.environ.get("TEST_NODE_MODULES")
    packages = "@medplum/core, @medplum/definitions, fhir and axe-core"
    return Path(folder or pytest.skip(f"set TEST_NODE_MODULES to a folder that holds {packages}"))


def assert_valid(resources):
    for resource in resources:
        get_fhir_model_class(resource["resourceType"]).model_validate(resource)


def independent_faults(resources):
    done = subprocess.run(
        ["node", Path(__file__).with_name("validate_fhir.cjs")],
        input=json.dumps(resources),
        env=os.environ | {"NODE_PATH": str(node_modules())},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)
