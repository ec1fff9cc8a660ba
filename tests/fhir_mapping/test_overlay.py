import pytest

from fhir_mapping.errors import InputError
from fhir_mapping.vocabulary.site import load_vocabulary
from tests.support.fhir import chart_from, concept, encounter, given, observation, values

CLEAN = """kind,system,code,text,maps_to,unit
measurement,urn:site,T1,,temperature,[degF]
measurement,,,Work of breathing,resp_effort,
resp_effort,,,tugging,moderately_increased,
unit,,,millimolar,lactate,mmol/L
drug,urn:site,9001,,norepinephrine,
place,Location,t7,,icu,
measurement,urn:site,T2,not yet confirmed,,
"""
RESOURCES = [
    observation("x", code=concept("urn:site", "T1"), valueQuantity={"value": 102.2}),
    observation("x", code={"text": "work of breathing"}, valueString="Tugging"),
    observation("lactate", 3, unit="millimolar"),
    given(None, medicationCodeableConcept=concept("urn:site", "9001")),
    encounter(location=[{"location": {"reference": "Location/t7"}}]),
]


def overlay(tmp_path, text):
    (tmp_path / "overlay.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_vocabulary(tmp_path / "overlay.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Our local codes,,,,,\n\n" + CLEAN.replace("\n", "\n,,,,,\n"),
        CLEAN.replace("kind,", "KIND,").replace("maps_to", "Maps To").replace(",icu", ",ICU"),
    ],
)
def test_an_overlay_as_people_save_it(tmp_path, text):
    chart = chart_from(*RESOURCES, vocabulary=overlay(tmp_path, text))
    assert [values(chart, c) for c in ("temperature", "resp_effort", "lactate")] == [[39], [2], [3]]
    assert [treatment.kind for treatment in chart.treatments] == ["vasoactive"]
    assert [place.setting for place in chart.encounters[0].placements] == ["icu"]


def test_words_match_whatever_their_spaces_and_however_accents_are_encoded(tmp_path):
    sheet = "kind,text,maps_to\nmeasurement,Fre\u0301quence\u00a0 cardiaque,heart_rate\n"
    sheet += "drug,noradre\u0301naline,norepinephrine\n"
    pulse = observation("heart_rate", 80, code={"text": "Fréquence cardiaque"})
    chart = chart_from(pulse, given("Noradrénaline"), vocabulary=overlay(tmp_path, sheet))
    assert values(chart, "heart_rate") == [80]
    assert [treatment.kind for treatment in chart.treatments] == ["vasoactive"]


def test_one_sites_overlay_does_not_reach_another(tmp_path):
    overlay(tmp_path, CLEAN)
    assert len(chart_from(*RESOURCES).measurements) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("temperature", "temprature"), "line 2: .*temperature"),
        (CLEAN.replace("[degF]", "mmHg"), "line 2: the unit must be"),
        (CLEAN + "measurement,urn:site,T1,,heart_rate,\n", "line 9: line 2 maps the same"),
        (CLEAN + "drug,,,,heparin,\n", "line 9: give a code or a text"),
        (CLEAN + "drug,,,heparin, porcine,heparin,,x\n", "line 9: more cells"),
        ("code,meaning\n1,2\n", "no header row with the columns kind, maps_to"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_wrong_overlay_names_the_line_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        overlay(tmp_path, text)
