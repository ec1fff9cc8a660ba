"""Coverage-guided fuzzing: python -m benchmarks.fuzz hook|reader|settings [libFuzzer's flags]

Each input is a recipe for damaging a good file. Anything but an answer or a typed error is a crash.
"""

import json
import re
import sys
from contextlib import suppress
from copy import deepcopy
from datetime import UTC
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

with atheris.instrument_imports(include=["cdshooks", "fhir_mapping", "wardlight_models"]):
    from cdshooks.advisor import Advisor, Site
    from cdshooks.protocol.errors import RefusedError
    from cdshooks.protocol.request import decode_call
    from cdshooks.settings import load_settings
    from fhir_mapping.errors import InputError
    from fhir_mapping.reading import read_chart
    from fhir_mapping.reading.decoding import NOT_JSON, decode_resource
    from fhir_mapping.reading.record import Record
    from fhir_mapping.writing import write_chart
    from tests.support import fhir
    from tests.support.fuzzing import AWKWARD, RICH_CALL, paths_in, replaced
    from tests.support.hooks import shipped_models
    from tests.support.hospital import output

BUNDLE = fhir.bundle(RICH_CALL["prefetch"].values())
_TOML_VALUES = (*map(json.dumps, AWKWARD), "[]", "{}", "inf", "nan", "2027-01-04", '["x"]')


def value_at(node, path):
    for key in path:
        node = node[key]
    return node


def spliced(text, choices):
    at, cut = choices.ConsumeIntInRange(0, len(text)), choices.ConsumeIntInRange(0, 8)
    return text[:at] + choices.ConsumeBytes(choices.ConsumeIntInRange(0, 16)) + text[at + cut :]


def damaging(clean):
    """A function from the fuzzer's choices to `clean`, damaged, as JSON."""
    paths = paths_in(clean)

    def damaged(choices):
        copy = deepcopy(clean)
        for _ in range(choices.ConsumeIntInRange(1, 6)):
            path = choices.PickValueInList(paths)
            match choices.ConsumeIntInRange(0, 4):
                case 0:
                    value = choices.PickValueInList(list(AWKWARD))
                case 1:
                    value = deepcopy(value_at(clean, choices.PickValueInList(paths)))
                case 2:
                    value = choices.ConsumeUnicode(choices.ConsumeIntInRange(0, 30))
                case 3:
                    value = choices.ConsumeRegularFloat()
                case _:
                    value = spliced(str(value_at(clean, path)).encode(), choices).decode("latin-1")
            replaced(copy, path, value)
        text = json.dumps(copy).encode()
        return spliced(text, choices) if choices.ConsumeIntInRange(0, 9) == 9 else text

    return damaged


def hook(_folder):
    advisor, damaged = Advisor(shipped_models()), damaging(RICH_CALL)

    def attempt(choices):
        # This site allows no FHIR server, so nothing is fetched whatever the call names.
        with suppress(RefusedError):
            advisor.advise(decode_call(damaged(choices)), Site(), fhir.NOW)

    return attempt


def reader(_folder):
    damaged = damaging(BUNDLE)

    def attempt(choices):
        try:
            record = Record([decode_resource(damaged(choices))])
        except NOT_JSON:
            return
        with suppress(InputError):
            json.dumps(list(write_chart(read_chart(record, "p", zone=UTC))), allow_nan=False)

    return attempt


def settings(folder):
    path = folder / "wardlight.toml"
    output("init", "--settings", path)
    lines = re.findall(r"^(?:# ?)?(\[[\w.-]+\]|\w+ = .*)$", path.read_text(), re.MULTILINE)

    def attempt(choices):
        changed = lines.copy()
        for _ in range(choices.ConsumeIntInRange(1, 4)):
            number = choices.ConsumeIntInRange(0, len(lines) - 1)
            key, is_setting, value = lines[number].partition(" = ")
            if choices.ConsumeBool():
                value = choices.PickValueInList(list(_TOML_VALUES))
            else:
                value = spliced(value.encode(), choices).decode("latin-1")
            changed[number] = f"{key} = {value}" if is_setting else ""
        path.write_text("\n".join(changed))
        with suppress(InputError):
            load_settings(path, {})

    return attempt


def main():
    _, target, *flags = sys.argv
    with TemporaryDirectory() as folder:
        attempt = {"hook": hook, "reader": reader, "settings": settings}[target](Path(folder))
        flags = ["-max_total_time=300", "-len_control=0", "-max_len=256", *flags]
        atheris.Setup([target, *flags], lambda data: attempt(atheris.FuzzedDataProvider(data)))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
