import gzip
import json
import random
from codecs import BOM_UTF8
from datetime import UTC

import numpy as np
import pytest

from fhir_mapping.bulk import files as files_module
from fhir_mapping.bulk.files import FhirFiles
from fhir_mapping.bulk.parcels import Parcels
from fhir_mapping.errors import InputError
from fhir_mapping.reading import read_chart
from fhir_mapping.writing.bundles import searchset, transaction
from tests.support.hospital import resources

RESOURCES = [entry["resource"] for entry in transaction(resources(4))["entry"]]
LINES = [json.dumps(each).encode() for each in RESOURCES]


def read(*paths, **options):
    files = FhirFiles(**options)
    files.read(paths)
    charts = [read_chart(each.open(), each.patient_id, zone=UTC) for each in files.parcels]
    return charts, files.notes


def content(charts):
    return [
        (
            chart.patient,
            np.array([chart.measurements.time, chart.measurements.value]).tolist(),
            {*chart.encounters, *chart.treatments, *chart.problems},
        )
        for chart in charts
    ]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    (path := tmp_path_factory.mktemp("clean") / "all.ndjson").write_bytes(b"\n".join(LINES))
    charts, notes = read(path)
    assert (len(charts), notes) == (4, [])
    assert all(len(c.measurements) > 50 and c.encounters[-1].placements for c in charts)
    return content(charts)


@pytest.mark.parametrize(
    "saved",
    [
        BOM_UTF8 + b"\r\n".join(LINES) + b"\r\n",
        b"\n\n" + b"\n \n".join(LINES),
        b"\n".join(BOM_UTF8 + line for line in LINES),
        gzip.compress(b"\n".join(LINES[::-1])),
        json.dumps(transaction(RESOURCES)).encode(),
        BOM_UTF8 + json.dumps(searchset(RESOURCES), indent=2).replace("\n", "\r\n").encode(),
        json.dumps(RESOURCES).encode() + b"\n",
        b"\n".join(json.dumps(searchset([each])).encode() for each in RESOURCES),
    ],
    ids="crlf blanks joined gzip bundle pretty array bundles".split(),
)
def test_every_way_of_saving_gives_the_same_charts(saved, clean, tmp_path):
    (tmp_path / "records").write_bytes(saved)
    charts, notes = read(tmp_path / "records")
    assert (content(charts), notes) == (clean, [])


def test_shuffled_files_larger_than_memory_give_the_same_charts(clean, tmp_path, monkeypatch):
    monkeypatch.setattr(files_module, "_BLOCK", 5000)
    lines = random.Random(0).sample(LINES, len(LINES))
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "a.txt").write_bytes(b"\n".join(lines[::2]))
    (tmp_path / "b.ndjson").write_bytes(gzip.compress(b"\n".join(lines[1::2])))
    (tmp_path / "Flag.ndjson").touch()
    (tmp_path / "README").write_text("An export")
    (tmp_path / "log.ndjson").write_text('{"eventId": "kickoff"}\n')
    charts, notes = read(tmp_path, tmp_path / "b.ndjson", parcels=Parcels(held_bytes=2000))
    assert content(charts) == clean
    assert [note.rpartition("/")[2] for note in notes] == [
        f"{name} is not FHIR JSON, and was passed over" for name in ("README", "log.ndjson")
    ]


@pytest.mark.parametrize("bad", [LINES[9][:40], b"{", b"[1]", b'{"a": "\xff"}', b"[" * 50_000])
@pytest.mark.parametrize("place", [0, 7])
def test_a_bad_line_is_counted_and_costs_nothing_else(bad, place, clean, tmp_path):
    (path := tmp_path / "a.ndjson").write_bytes(b"\n".join([*LINES[:place], bad, *LINES[place:]]))
    charts, (note,) = read(path)
    assert content(charts) == clean
    assert note.endswith(f"left out: 1 (first: line {place + 1})")


def test_a_malformed_resource_is_counted_in_its_patients_chart(clean, tmp_path):
    subject = {"reference": "Patient/synthetic-1"}
    odd = {"resourceType": "Observation", "subject": subject, "component": 3}
    (path := tmp_path / "a.ndjson").write_bytes(b"\n".join([*LINES, json.dumps(odd).encode()]))
    charts, _ = read(path)
    assert content(charts) == clean
    assert [sum(o.reason == "malformed" for o in c.omissions) for c in charts] == [0, 1, 0, 0]


def test_a_bundle_of_several_patients_may_refer_by_urn(clean, tmp_path):
    text = json.dumps(RESOURCES)
    urns = {f"{r['resourceType']}/{r['id']}": f"urn:uuid:{n}" for n, r in enumerate(RESOURCES)}
    for reference, urn in urns.items():
        if not reference.startswith("Observation"):
            text = text.replace(f'"{reference}"', f'"{urn}"')
    pairs = zip(urns.values(), json.loads(text), strict=True)
    entries = [{"fullUrl": urn, "resource": resource} for urn, resource in pairs]
    (tmp_path / "a.json").write_text(json.dumps({"resourceType": "Bundle", "entry": entries}))
    assert content(read(tmp_path)[0]) == clean


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (gzip.compress(b"\n".join(LINES))[:-40], "incomplete gzip"),
        (b"\n".join(LINES).decode().encode("utf-16"), "UTF-16"),
        (json.dumps(searchset(RESOURCES), indent=1).encode()[:-90], "no FHIR"),
        (b"<html>Sign in</html>", "no FHIR"),
    ],
    ids="gzip utf-16 cut html".split(),
)
def test_a_bad_file_among_good_ones_is_named(saved, cause, tmp_path):
    (tmp_path / "good.ndjson").write_bytes(b"\n".join(LINES))
    (tmp_path / "bad.ndjson").write_bytes(saved)
    with pytest.raises(InputError, match=rf"bad\.ndjson .*{cause}"):
        read(tmp_path)
