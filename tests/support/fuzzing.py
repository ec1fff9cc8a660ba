"""A call that holds every kind of resource, and ways to damage it."""

from contextlib import suppress

from hypothesis import strategies as st

from tests.support import fhir
from tests.support.fhir import LOINC, RXNORM, ago, concept, observation, quantity, resource
from tests.support.hooks import hook_call

_PERIOD = {"start": ago(30), "end": ago(29)}
_DOSAGE = {
    "dose": quantity(500, "mL"),
    "rateRatio": {"numerator": quantity(500, "mL"), "denominator": quantity(30, "min")},
}
RICH_CALL = hook_call(
    fhir.patient(deceasedDateTime=ago(-9000)),
    fhir.encounter(
        "EMER", id="e", reasonCode=[{"text": "chest pain"}], location=[{"period": _PERIOD}]
    ),
    *fhir.in_icu(since=200, until=100),
    *fhir.charted(fhir.SHOCKED | {"weight": 70, "hemoglobin": 8}),
    observation(
        "85354-9", component=[{"code": concept(LOINC, "8480-6"), "valueQuantity": {"value": 80}}]
    ),
    observation("67775-7", valueString="Alert", issued=ago(0.2)),
    observation("9267-6", valueQuantity=quantity(4, "{score}", comparator="<=")),
    observation("82810-3", valueCodeableConcept={"text": "not pregnant"}),
    observation("100822-6", valueBoolean=True, encounter={"reference": "Encounter/e"}),
    observation("8661-1", valueString="short of breath"),
    fhir.given("saline bolus", effectiveDateTime=None, effectivePeriod=_PERIOD, dosage=_DOSAGE),
    fhir.given(None, medicationReference={"reference": "Medication/m"}),
    resource("Medication", id="m", ingredient=[{"itemCodeableConcept": concept(RXNORM, "2193")}]),
    fhir.prescription(
        "warfarin", dosageInstruction=[{"timing": {"repeat": {"boundsPeriod": _PERIOD}}}]
    ),
    fhir.procedure("116863004"),
    fhir.service_order("DNR"),
    fhir.condition("I50.9", abatementDateTime=ago(-50)),
    fhir.allergy("penicillin", recordedDate="2019", reaction=[{"substance": {"text": "Keflex"}}]),
    resource("Flag", status="active", code={"text": "DNI"}, period={"start": "2027-03"}),
    resource("Consent", status="active", category=[{"text": "DNR"}], dateTime=ago(90)),
    drafts=[fhir.prescription("enoxaparin 80 mg"), fhir.service_order("Admit to ward")],
)

AWKWARD = (
    *(None, True, 0, -1, 1e308, 10**30, "", " ", "NaN", "inf", "#", "urn:uuid:", "<", "\0", "٣"),
    *("0001-01-01", "0001-01-01T00:00:00+14:00", "9999-12-31", "9999-12-31T23:59:59-14:00"),
    *("2027", "2027-02-30", "1970-01-01T00:00:00Z", "finished", "completed", "in-progress"),
)
JSON_VALUES = st.sampled_from(AWKWARD) | st.recursive(
    st.sampled_from(AWKWARD) | st.text(max_size=12),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["value", "code", "coding", "start", "reference"]), inner)
    ),
    max_leaves=4,
)


def paths_in(node, path=()):
    children = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node)
        if isinstance(node, list)
        else ()
    )
    return [
        found for key, child in children for found in ((*path, key), *paths_in(child, (*path, key)))
    ]


def replaced(node, path, value):
    """Does nothing where earlier damage has removed the path."""
    with suppress(LookupError, TypeError):
        for key in path[:-1]:
            node = node[key]
        node[path[-1]] = value
