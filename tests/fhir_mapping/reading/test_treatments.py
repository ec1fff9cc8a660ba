import pytest

from tests.support.fhir import (
    NOW,
    RXNORM,
    ago,
    chart_from,
    concept,
    encounter,
    given,
    left_out,
    observation,
    patient,
    prescription,
    procedure,
    quantity,
    resource,
    service_order,
)


def kinds(*resources):
    treatments = chart_from(*resources).treatments
    return [(t.kind, str(t.evidence)) for t in treatments if t.kind != "other_drug"]


def medication(name="m", **elements):
    return resource("Medication", id=name, subject=None, **elements)


@pytest.mark.parametrize(
    ("name", "route", "dose", "kind", "evidence"),
    [
        ("Zosyn 4.5 g", "IV", None, "antimicrobial", "given"),
        ("NOREPINEPHRINE 8 mg in 250 mL NS", None, None, "vasoactive", "given"),
        ("epinephrine", "intramuscular", None, "vasoactive", "possibly_given"),
        ("phenylephrine", None, None, "vasoactive", "possibly_given"),
        ("milrinone lactate", "IV", None, "vasoactive", "given"),
        ("albuterol nebuliser solution", None, None, "inhaled_bronchodilator", "given"),
        ("Spiriva", "inhaled", None, "inhaled_bronchodilator", "possibly_given"),
        ("Lasix", "PO", None, "diuretic", "given"),
        ("spironolactone", "PO", None, "diuretic", "possibly_given"),
        ("heparin", "IV", (4000, "U"), "anticoagulant", "given"),
        ("heparin", "subcutaneous", (5000, "U"), "prophylactic_anticoagulant", "given"),
        ("enoxaparin 40 mg", None, None, "prophylactic_anticoagulant", "given"),
        ("enoxaparin", "SC", (80, "mg"), "anticoagulant", "given"),
        ("enoxaparin", "SC", None, "anticoagulant", "possibly_given"),
        ("clopidogrel", "PO", None, "antiplatelet", "given"),
        ("sodium chloride 0.9% bolus", "IV", (1, "L"), "fluid_bolus", "given"),
        ("Lactated Ringer's", "IV", (1000, "mL"), "fluid_bolus", "possibly_given"),
        ("Packed Red Blood Cells", None, None, "transfusion", "given"),
    ],
)
def test_what_a_dose_counts_as(name, route, dose, kind, evidence):
    assert kinds(given(name, route=route, dose=dose)) == [(kind, evidence)]


@pytest.mark.parametrize(
    ("name", "route", "dose"),
    [
        ("hydrocortisone 1% cream", None, None),
        ("ciprofloxacin", "ophthalmic", None),
        ("phenylephrine", "nasal", None),
        ("phenylephrine tablet", None, None),
        ("lidocaine 1% with epinephrine", "IV", None),
        ("lidocaine", None, None),
        ("heparin flush 10 units/mL", "IV", None),
        ("sodium chloride 0.9% flush", "IV", (500, "mL")),
        ("sodium chloride 0.9%", "IV", (100, "mL")),
        ("sodium chloride 0.45% bolus", "IV", (1000, "mL")),
        ("dextrose 5% and sodium chloride 0.9%", "IV", (1000, "mL")),
        ("albumin 25%", "IV", (250, "mL")),
        ("albuterol", "oral", None),
        ("midodrine", "oral", None),
        ("nystatin", "oral", None),
    ],
)
def test_what_counts_as_no_treatment(name, route, dose):
    assert kinds(given(name, route=route, dose=dose)) == []


@pytest.mark.parametrize(("minutes", "is_bolus"), [(30, True), (480, False)])
def test_a_bolus_is_told_from_maintenance_by_its_rate(minutes, is_bolus):
    period = {"start": ago(9), "end": ago(9 - minutes / 60)}
    run = given(
        "normal saline", 0, "IV", (1000, "mL"), effectiveDateTime=None, effectivePeriod=period
    )
    assert kinds(run) == [("fluid_bolus", "given")] * is_bolus


def test_doses_are_judged_by_weight():
    dosage = {"dose": quantity(150, "mL"), "rateQuantity": quantity(300, "mL/h")}
    fluid = given("normal saline", dosage=dosage)
    assert kinds(fluid) == []
    assert kinds(fluid, patient(2), observation("weight", 12, 5)) == [("fluid_bolus", "given")]
    enoxaparin = given("enoxaparin", dose=(40, "mg"))
    assert kinds(enoxaparin, observation("weight", 42, 5)) == [("anticoagulant", "given")]


VANCOMYCIN = concept(RXNORM, "11124")
MIXTURE = [{"itemReference": {"reference": "Medication/part"}}]


@pytest.mark.parametrize(
    ("elements", "others"),
    [
        ({"medicationCodeableConcept": VANCOMYCIN}, []),
        ({"medicationCodeableConcept": concept("urn:oid:2.16.840.1.113883.6.88", "11124")}, []),
        ({"medicationCodeableConcept": concept(RXNORM, "999999999", "Vancomycin 1 g")}, []),
        ({"medicationCodeableConcept": concept("urn:local", "Vancomycin")}, []),
        (
            {
                "medicationReference": {"reference": "#m"},
                "contained": [medication(code=VANCOMYCIN)],
            },
            [],
        ),
        ({"medicationReference": {"reference": "Medication/m"}}, [medication(code=VANCOMYCIN)]),
        ({"medicationReference": {"reference": "Medication/gone", "display": "vancomycin"}}, []),
        (
            {"medicationReference": {"reference": "https://ehr.example/Medication/m"}},
            [medication(ingredient=[{"itemCodeableConcept": VANCOMYCIN}])],
        ),
        (
            {"medicationReference": {"reference": "Medication/m"}},
            [
                medication(ingredient=MIXTURE),
                medication("part", identifier=[{"value": "Vancocin"}]),
            ],
        ),
    ],
)
def test_each_way_of_naming_a_drug(elements, others):
    assert kinds(given(None, **elements), *others) == [("antimicrobial", "given")]


def test_a_dose_with_only_a_local_code_is_named_by_its_order():
    def dose_of(name, route):
        order = prescription(name, id="o", status="completed")
        order["dosageInstruction"] = [{"route": {"text": route}}]
        local = {"medicationCodeableConcept": concept("urn:formulary", "X1F")}
        return kinds(given(None, request={"reference": "MedicationRequest/o"}, **local), order)

    assert dose_of("vancomycin", "IV") == [("antimicrobial", "given")]
    assert dose_of("ciprofloxacin", "eye") == []


def test_a_product_code_brings_its_dose_form():
    assert kinds(given(None, medicationCodeableConcept=concept(RXNORM, "437349"))) == []


def test_a_medication_that_contains_itself_is_only_unidentified():
    dose = given(None, medicationReference={"reference": "Medication/part"})
    assert left_out(chart_from(dose, medication("part", ingredient=MIXTURE))) == {
        "unidentified drug": 1
    }


@pytest.mark.parametrize(
    ("status", "evidence"),
    [
        ("in-progress", ["given"]),
        ("stopped", ["given"]),
        ("on-hold", ["possibly_given"]),
        ("unknown", ["possibly_given"]),
        ("not-done", []),
        ("entered-in-error", []),
    ],
)
def test_statuses_of_a_dose(status, evidence):
    assert [e for _, e in kinds(given("ceftriaxone", status=status))] == evidence


def test_a_dose_planned_for_later_is_not_given():
    assert left_out(chart_from(given("ceftriaxone", hours=-2))) == {"in the future": 1}


@pytest.mark.parametrize(
    ("order", "is_ordered"),
    [
        (prescription("ceftriaxone"), True),
        (service_order("Antibiotic therapy"), True),
        (prescription("sodium chloride 0.9%"), False),
        (prescription("spironolactone"), False),
        (prescription("ceftriaxone", doNotPerform=True), False),
        (prescription("ceftriaxone", status="draft"), False),
        (prescription("ceftriaxone", status="stopped"), False),
        (prescription("ceftriaxone", intent="proposal"), False),
        (prescription("ceftriaxone", dosageInstruction=[{"asNeededBoolean": True}]), False),
    ],
)
def test_an_order_is_never_a_dose(order, is_ordered):
    assert kinds(order) == [("antimicrobial", "ordered")] * is_ordered


@pytest.mark.parametrize(
    ("done", "expected"),
    [
        ([procedure("116863004")], [("transfusion", "given")]),
        ([procedure("112798008")], [("invasive_ventilation", "given")]),
        ([procedure("40617009")], [("invasive_ventilation", "possibly_given")]),
        ([procedure("0") | {"code": {"text": "Non-invasive ventilation"}}], []),
        ([procedure("112798008", 3), procedure("387713003", 2.8)], [("surgery", "given")]),
    ],
)
def test_procedures(done, expected):
    assert kinds(*done) == expected


def test_a_stay_in_the_recovery_room_is_an_operation():
    recovery = {"location": {"display": "PACU 2"}, "period": {"start": ago(3), "end": ago(1)}}
    assert kinds(encounter(location=[recovery])) == [("surgery", "given")]


def test_an_infusion_left_open_does_not_run_for_ever():
    (infusion,) = chart_from(given("dopamine", 24 * 30, status="in-progress")).treatments
    assert infusion.start < infusion.end < NOW
