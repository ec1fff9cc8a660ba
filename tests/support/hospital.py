"""The command line, and a synthetic hospital's export to run it on."""

import json

from click.testing import CliRunner

from cdshooks.cli import main
from fhir_mapping.writing import write_chart
from fhir_mapping.writing.bundles import write_ndjson
from tests.support.ward import synthetic_chart


def run(*arguments, env=None):
    return CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False)


def output(*arguments, env=None):
    result = run(*arguments, env=env)
    assert result.exit_code == 0, result.output
    return result.stdout


def refusal(*arguments, env=None):
    """The one line that a command fails with."""
    result = run(*arguments, env=env)
    assert result.exit_code == 1, result.output
    *_, line = result.stderr.splitlines()
    assert line.startswith("Error: ")
    return line


def scores(*arguments, env=None):
    lines = output("score", "--json", "--jobs", 1, *arguments, env=env).splitlines()
    return [json.loads(line) for line in lines]


def resources(patients, seed=0):
    return [
        r for number in range(patients) for r in write_chart(synthetic_chart(number, seed=seed))
    ]


def export(folder, patients, seed=0):
    write_ndjson(resources(patients, seed), folder)
    return folder
