import numpy as np
import pytest

from fhir_mapping.state import states
from tests.support.fhir import (
    HL7,
    LOINC,
    NOW,
    SNOMED,
    WELL,
    ago,
    allergy,
    chart_from,
    charted,
    concept,
    condition,
    encounter,
    given,
    in_icu,
    observation,
    patient,
    prescription,
    procedure,
    resource,
    service_order,
)


def state(field, *resources):
    return getattr(states(chart_from(*resources), np.array([NOW])), field)[0]


def at(name, since=None, until=None, **elements):
    period = {"start": since and ago(since), "end": until and ago(until)}
    return {"location": {"display": name}, "period": period} | elements


def location(key, **elements):
    return resource("Location", id=key, subject=None, **elements)


def in_location(name, **elements):
    return {"location": {"reference": f"Location/{name}"}} | elements


ICU_TYPE = [concept(f"{HL7}/v3-RoleCode", "ICU")]
LEFT_THE_ED = at("Emergency Department", 30, 20)


@pytest.mark.parametrize(
    ("resources", "setting"),
    [
        ([encounter("IMP")], "ward"),
        ([encounter("EMER")], "emergency"),
        ([encounter("AMB", location=[at("ED clinic")])], "outpatient"),
        ([encounter(**{"class": {"code": "309308", "display": "Inpatient"}})], "ward"),
        (in_icu(), "icu"),
        ([encounter(location=[at("MICU bed 4")])], "icu"),
        ([encounter(location=[at("ICU Stepdown")])], "ward"),
        ([encounter(location=[at("MICU", 20, 5)])], "ward"),
        ([encounter(location=[at("MICU", status="completed")])], "ward"),
        ([encounter(location=[at("MICU", status="planned")])], "ward"),
        (
            [
                encounter(location=[in_location("bed")]),
                location("bed", name="Ward bed 2", partOf={"reference": "Location/unit"}),
                location("unit", type=ICU_TYPE),
            ],
            "icu",
        ),
        (
            [
                encounter(
                    "EMER", location=[LEFT_THE_ED, in_location("7", period={"start": ago(20)})]
                ),
                location("7", name="Neurology", physicalType=concept("urn:any", "wa")),
            ],
            "ward",
        ),
        (
            [encounter(id="all"), encounter("EMER", 31, partOf={"reference": "Encounter/all"})],
            "emergency",
        ),
        ([encounter("EMER", 30), encounter("IMP", 20)], "ward"),
        ([encounter("IMP", 30), encounter("AMB", 2)], "ward"),
        ([encounter(period={"start": ago(30), "end": ago(1)})], "ward"),
        ([encounter(until=5), *charted(WELL, 6)], "discharged"),
        ([encounter(status="finished")], "discharged"),
        ([encounter(until=5), *charted(WELL, 1)], "unknown"),
        ([encounter(status="planned")], "unknown"),
        ([encounter(status="cancelled")], "unknown"),
        ([encounter(id="a", partOf={"reference": "Encounter/a"})], "ward"),
        ([], "unknown"),
    ],
)
def test_setting(resources, setting):
    assert state("setting", *resources) == setting


def device(text, hours):
    return observation("107117-4", hours=hours, valueString=text)


def ventilation(**period):
    return procedure("1258985005", performedDateTime=None, performedPeriod=period)


@pytest.mark.parametrize(
    ("resources", "ventilated"),
    [
        ([ventilation(start=ago(50)) | {"status": "in-progress"}], True),
        ([ventilation(start=ago(50), end=ago(1))], False),
        ([procedure("112798008", 2)], True),
        ([procedure("112798008", 40)], False),
        ([procedure("112798008", 5), procedure("309812005", 1)], False),
        ([procedure("112798008", 5), device("nasal cannula", 1)], False),
        ([procedure("112798008", 5), device("oxygen", 1)], True),
        ([device("Endotracheal tube", 1)], True),
        ([device("BiPAP", 1)], False),
    ],
)
def test_ventilation(resources, ventilated):
    assert state("ventilated", *resources) == ventilated


@pytest.mark.parametrize(
    ("dose", "is_running"),
    [
        (given("norepinephrine", 1), True),
        (given("norepinephrine", 20, status="in-progress"), True),
        (given("norepinephrine", 20), False),
        (given("epinephrine", 1, "IM"), False),
        (prescription("norepinephrine"), False),
    ],
)
def test_vasoactive_support(dose, is_running):
    assert state("on_vasoactive", dose) == is_running


def pregnancy_status(code, hours):
    return observation("82810-3", hours=hours, valueCodeableConcept=concept(SNOMED, code))


@pytest.mark.parametrize(
    ("resources", "pregnant"),
    [
        ([condition("Z34.90")], True),
        ([pregnancy_status("77386006", 24 * 60)], True),
        ([pregnancy_status("77386006", 24 * 60), pregnancy_status("60001007", 5)], False),
        ([condition("Z34.90", hours=24 * 400)], False),
        ([condition("Z34.90", clinicalStatus=concept("urn:any", "resolved"))], False),
        ([condition("Z34.90", verificationStatus=concept("urn:any", "refuted"))], False),
        ([condition("", code={"text": "Not pregnant"})], False),
        ([condition("Z34.90", recordedDate=None, encounter={"reference": "Encounter/old"})], False),
    ],
)
def test_pregnancy(resources, pregnant):
    assert state("pregnant", patient(29), *resources) == pregnant


def answered(code, hours=1, **value):
    return observation(code, hours=hours, **value)


@pytest.mark.parametrize(
    ("resources", "limits"),
    [
        ([service_order("", code=concept(LOINC, "LA33471-6"), intent="directive")], {"dnr"}),
        ([service_order("DNR/DNI")], {"dnr", "dni"}),
        ([service_order("DNR, OK to intubate")], {"dnr"}),
        ([service_order("Intubation", doNotPerform=True)], {"dni"}),
        ([service_order("Comfort measures only")], {"comfort_care"}),
        ([resource("Flag", status="active", code={"text": "Do not intubate"})], {"dni"}),
        (
            [
                resource(
                    "Consent",
                    status="active",
                    category=[concept(f"{HL7}/consentcategorycodes", "dnr")],
                )
            ],
            {"dnr"},
        ),
        ([condition("Z66")], {"dnr"}),
        ([answered("100822-6", valueCodeableConcept=concept(LOINC, "LA33471-6"))], {"dnr"}),
        ([answered("81351-9", valueBoolean=True)], {"dnr"}),
        ([answered("75787-2", valueString="No")], {"dni"}),
        ([service_order("Full code", 9), service_order("DNR", 2)], {"dnr"}),
        ([service_order("Comfort care", 9), service_order("Full code", 2)], set()),
        ([answered("81351-9", valueBoolean=False)], set()),
        ([answered("45473-6", valueBoolean=True)], set()),
        ([condition("Z51.5")], set()),
        ([service_order("Comfort care", status="revoked")], set()),
        ([service_order("Comfort care", status="draft")], set()),
        ([service_order("Consult to discuss comfort care")], set()),
        ([service_order("DNR rescinded")], set()),
        ([resource("Flag", status="inactive", code={"text": "DNR"})], set()),
        (
            [
                encounter(id="old", since=900, until=800),
                answered(
                    "100822-6", 850, valueString="CMO", encounter={"reference": "Encounter/old"}
                ),
            ],
            set(),
        ),
    ],
)
def test_code_status_wherever_it_is_kept(resources, limits):
    assert {name for name in ("dnr", "dni", "comfort_care") if state(name, *resources)} == limits


@pytest.mark.parametrize(
    ("resources", "dead"),
    [
        ([patient(deceasedBoolean=True)], True),
        ([patient(deceasedDateTime=ago(1)[:10])], True),
        (
            [
                encounter(
                    until=2, hospitalization={"dischargeDisposition": concept("urn:any", "exp")}
                )
            ],
            True,
        ),
        ([patient(deceasedDateTime=ago(-900))], False),
        ([patient(deceasedBoolean=False)], False),
    ],
)
def test_death(resources, dead):
    assert state("dead", *resources) == dead


def test_an_undated_diagnosis_is_known_when_its_encounter_ends():
    diagnosis = condition("I50.22", recordedDate=None, encounter={"reference": "Encounter/e"})
    (problem,) = chart_from(diagnosis, encounter(id="e", until=4)).problems
    assert (problem.groups, problem.known) == ({"heart_failure"}, NOW - 4 * 3600)


def test_no_allergy_recorded_is_not_no_known_allergy():
    assert not chart_from().denies_allergies
    assert chart_from(allergy("", code=concept(SNOMED, "716186003"))).denies_allergies
    both = chart_from(
        allergy("NKDA"), allergy("latex", reaction=[{"substance": {"text": "Keflex"}}])
    )
    assert not both.denies_allergies
    assert [(a.agent, a.kinds) for a in both.allergies] == [
        ("latex", set()),
        ("Keflex", {"antimicrobial"}),
    ]
