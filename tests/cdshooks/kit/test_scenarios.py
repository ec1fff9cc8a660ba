from dataclasses import replace

import msgspec
import numpy as np
import pytest

from cdshooks.kit.calls import hook_request
from cdshooks.kit.cohort import cohort
from cdshooks.kit.records import chart_of, resources_of
from cdshooks.kit.scenario import builtin, read_scenario, select
from fhir_mapping.chart import HOUR, Reason
from fhir_mapping.errors import InputError
from fhir_mapping.reading import Record, read_chart
from fhir_mapping.reading.decoding import decode_resource
from fhir_mapping.writing import Style
from fhir_mapping.writing.bundles import transaction
from tests.support.validators import assert_valid, independent_faults

NOW = 1_800_000_000.0
CLEAN = """\
title = "Example"
age = 40
sex = "female"
setting = "ward"
arrived_hours_ago = 9
problems = ["heart_failure"]
given = [{ what = "furosemide", hours_ago = 2 }]

[vitals]
hours_ago = [4, 0.5]
heart_rate = [80, "-"]
acvpu = "responds to voice"

[[expect]]
urgency = "info"
"""


def saved(folder, text, name="example.toml"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def read_back(scenario, style=None):
    bundle = msgspec.json.encode(transaction(resources_of(scenario, NOW, style)))
    return read_chart(Record([decode_resource(bundle)]), scenario.patient_id, now=NOW)


def everything():
    resources = [
        r for s in builtin().values() for style in Style for r in resources_of(s, NOW, style)
    ]
    for style in Style:
        for draft in ("heparin", "acetaminophen", "ward admission", "fluid bolus"):
            call = hook_request(
                builtin()["well"], {}, NOW, hook="order-sign", draft=draft, style=style
            )
            resources += [entry["resource"] for entry in call["context"]["draftOrders"]["entry"]]
    return resources


def test_a_table_gives_a_reading_for_each_charted_cell(tmp_path):
    measurements = chart_of(read_scenario(saved(tmp_path, CLEAN)), NOW).measurements
    assert measurements.series("heart_rate").time.tolist() == [NOW - 4 * HOUR]
    assert measurements.series("acvpu").value.tolist() == [2, 2]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper().replace("EXAMPLE", "Example"),
        CLEAN.replace('"heart_failure"', '"Heart failure"'),
    ],
)
def test_a_file_as_people_save_it_is_the_same_scenario(tmp_path, text):
    assert read_scenario(saved(tmp_path, text)) == read_scenario(saved(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("heart_rate", "heartrate", "'heartrate' is not known; try heart_rate"),
        ('[80, "-"]', "[80]", "heart_rate has 1 values, but hours_ago has 2"),
        ('[80, "-"]', "[80, 800]", "heart_rate takes a number from 0 to 350"),
        ('[80, "-"]', "[80, true]", "heart_rate takes a number"),
        ("[4, 0.5]", "[4, 0,5]", "but hours_ago has 3"),
        ("[4, 0.5]", '[4, "noon"]', "hours_ago"),
        ("hours_ago = [4, 0.5]", "", "needs a row such as hours_ago"),
        ("acvpu", "HEART_RATE = 70\nacvpu", "heart_rate is given twice"),
        ("age = 40", "age = 40\nAge = 4", "age is given twice"),
        ("age = 40", "age = nan", "age"),
        ("age = 40", "aeg = 40", "aeg"),
        ("age = 40", "age = 40,5", "line 2"),
        ("age = 40", "icu_hours_ago = 20", "must count down"),
        ('"furosemide"', '"frusemid"', "try furosemide"),
        ('"ward"', '"theatre"', "setting"),
        ("[[expect]]", '[awkward.units]\nsbp = "psi"\n[[expect]]', "try mm[Hg], kPa"),
    ],
)
def test_a_mistake_is_named_in_one_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=r"example\.toml") as error:
        read_scenario(saved(tmp_path, CLEAN.replace(old, new)))
    assert message in str(error.value)
    assert "\n" not in str(error.value)


def test_scenarios_are_chosen_by_name_file_or_folder(tmp_path):
    file = saved(tmp_path, CLEAN, "My Case.TOML")
    assert [s.name for s in select(["Well", str(file), str(tmp_path)])] == ["well", "my-case"]
    with pytest.raises(InputError, match="Two different scenarios are named well"):
        select(["well", str(saved(tmp_path, CLEAN, "well.toml"))])
    with pytest.raises(InputError, match="fixtures list"):
        select(["no-such-patient"])


@pytest.mark.parametrize("style", Style)
def test_each_record_reads_back_as_its_scenario(style):
    for scenario in builtin().values():
        meant, read = chart_of(scenario, NOW), read_back(scenario, style)
        expected = meant.measurements[meant.measurements.time <= NOW]
        for concept in scenario.awkward.local_codes:
            expected = expected[expected.concept != expected.series(concept).concept[0]]
        assert read.measurements.time.tolist() == expected.time.tolist(), scenario.name
        np.testing.assert_allclose(read.measurements.value, expected.value, atol=1e-3)
        stays = [[replace(e, end=min(e.end, NOW)) for e in c.encounters] for c in (read, meant)]
        assert (read.patient, stays[0]) == (meant.patient, stays[1])
        assert (read.directives, read.complaints) == (meant.directives, meant.complaints)
        given = [
            [(t.kind, t.start, min(t.end, NOW), t.volume_ml) for t in chart.treatments]
            for chart in (read, meant)
        ]
        assert given[0] == given[1], scenario.name
        for found, problem in zip(read.problems, meant.problems, strict=True):
            assert found.groups >= problem.groups, scenario.name


def test_awkward_records_are_as_awkward_as_they_claim():
    assert b'"[degF]"' in msgspec.json.encode(resources_of(builtin()["other-units"], NOW))
    reasons = {omission.reason for omission in read_back(builtin()["retracted-values"]).omissions}
    assert reasons == {Reason.RETRACTED, Reason.FUTURE}
    (omission,) = read_back(builtin()["patchy-record"]).omissions
    assert (omission.reason, omission.code) == (Reason.UNMAPPED_CODE, "LACTATE")


def test_every_generated_resource_is_valid():
    assert_valid(everything())


def test_independent_validators_find_no_fault():
    assert independent_faults(everything()) == []


def test_a_cohort_is_repeatable_and_varied():
    scenarios = select([])
    first = list(cohort(scenarios, 40, seed=7))
    assert first[:10] == list(cohort(scenarios, 10, seed=7))
    assert [s.vitals for s in first] != [s.vitals for s in cohort(scenarios, 40, seed=8)]
    assert len({s.patient_id for s in first}) == len({str(s.vitals) for s in first}) == 40
    for scenario in first:
        assert len(chart_of(scenario, NOW).measurements) == len(scenario.vitals + scenario.labs)
