"""Small hand-written FHIR resources, dated from one awkward, fixed moment."""

import json
from datetime import UTC, datetime, timedelta, timezone
from uuid import uuid4

from fhir_mapping.reading import read_chart
from fhir_mapping.reading.decoding import decode_resource
from fhir_mapping.reading.record import Record

# Late in the evening and off UTC by a half hour, where zone and date mistakes show.
MOMENT = datetime(2027, 3, 14, 23, 10, tzinfo=timezone(timedelta(hours=-3, minutes=-30)))
NOW = MOMENT.timestamp()

LOINC, SNOMED = "http://loinc.org", "http://snomed.info/sct"
RXNORM, ICD10 = "http://www.nlm.nih.gov/research/umls/rxnorm", "http://hl7.org/fhir/sid/icd-10-cm"
HL7 = "http://terminology.hl7.org/CodeSystem"

MEASURES = {
    "heart_rate": ("8867-4", "/min"),
    "resp_rate": ("9279-1", "/min"),
    "sbp": ("8480-6", "mm[Hg]"),
    "dbp": ("8462-4", "mm[Hg]"),
    "spo2": ("59408-5", "%"),
    "temperature": ("8310-5", "Cel"),
    "o2_flow": ("3151-8", "L/min"),
    "fio2": ("3150-0", "%"),
    "gcs_total": ("9269-2", "{score}"),
    "capillary_refill": ("44963-7", "s"),
    "weight": ("29463-7", "kg"),
}
LABS = {
    "lactate": ("2524-7", "mmol/L"),
    "creatinine": ("2160-0", "mg/dL"),
    "potassium": ("2823-3", "mmol/L"),
    "sodium": ("2951-2", "mmol/L"),
    "glucose": ("2345-7", "mg/dL"),
    "hemoglobin": ("718-7", "g/dL"),
    "platelets": ("777-3", "10*3/uL"),
    "wbc": ("6690-2", "10*3/uL"),
    "inr": ("6301-6", "{INR}"),
    "troponin_i": ("10839-9", "ng/mL"),
}
WELL = {"heart_rate": 74, "resp_rate": 15, "sbp": 126, "dbp": 76, "spo2": 98}
WELL |= {"temperature": 36.7, "o2_flow": 0, "gcs_total": 15}
SHOCKED = WELL | {"heart_rate": 136, "resp_rate": 28, "sbp": 82, "dbp": 46, "spo2": 90}
SHOCKED |= {"temperature": 39.3, "lactate": 4.6}


def ago(hours):
    return (MOMENT - timedelta(hours=hours)).isoformat()


def concept(system, code, text=None):
    return {"coding": [{"system": system, "code": code}]} | ({"text": text} if text else {})


def quantity(value, unit, **more):
    return {"value": value, "system": "http://unitsofmeasure.org", "code": unit, **more}


def resource(kind, **elements):
    """About patient `p`. An element given as None is left out."""
    about = "patient" if kind in ("AllergyIntolerance", "Consent") else "subject"
    whole = {"resourceType": kind, "id": uuid4().hex, about: {"reference": "Patient/p"}} | elements
    return {key: value for key, value in whole.items() if value is not None}


def patient(years=60, **elements):
    born = None if years is None else ago(years * 365.25 * 24 + 36)[:10]
    usual = {"id": "p", "subject": None, "gender": "female", "birthDate": born}
    return resource("Patient", **usual | elements)


def encounter(kind="IMP", since=30, until=None, **elements):
    period = {"start": ago(since)} | ({} if until is None else {"end": ago(until)})
    usual = {"status": "in-progress" if until is None else "finished", "period": period}
    usual["class"] = {"system": f"{HL7}/v3-ActCode", "code": kind}
    return resource("Encounter", **usual | elements)


def in_icu(**elements):
    unit = resource(
        "Location", id="unit", subject=None, type=[concept(f"{HL7}/v3-RoleCode", "ICU")]
    )
    return [encounter(location=[{"location": {"reference": "Location/unit"}}], **elements), unit]


def observation(name, value=None, hours=0.5, unit=None, **elements):
    """`name` is a measure above, or any LOINC code."""
    code, usual_unit = (MEASURES | LABS).get(name, (name, None))
    category = "laboratory" if name in LABS else "vital-signs"
    usual = {
        "status": "final",
        "category": [concept(f"{HL7}/observation-category", category)],
        "code": concept(LOINC, code),
        "effectiveDateTime": ago(hours),
        "valueQuantity": None if value is None else quantity(value, unit or usual_unit),
    }
    return resource("Observation", **usual | elements)


def charted(values, hours=0.5):
    return [observation(name, value, hours) for name, value in values.items()]


def given(name, hours=1, route=None, dose=None, **elements):
    dosage = {"route": route and {"text": route}, "dose": dose and quantity(*dose)}
    usual = {
        "status": "completed",
        "medicationCodeableConcept": name and {"text": name},
        "effectiveDateTime": ago(hours),
        "dosage": {key: value for key, value in dosage.items() if value},
    }
    return resource("MedicationAdministration", **usual | elements)


def prescription(name, hours=1, **elements):
    usual = {"status": "active", "intent": "order", "authoredOn": ago(hours)}
    usual["medicationCodeableConcept"] = name and {"text": name}
    return resource("MedicationRequest", **usual | elements)


def service_order(text, hours=1, **elements):
    usual = {
        "status": "active",
        "intent": "order",
        "authoredOn": ago(hours),
        "code": {"text": text},
    }
    return resource("ServiceRequest", **usual | elements)


def procedure(code, hours=1, **elements):
    usual = {"status": "completed", "code": concept(SNOMED, code), "performedDateTime": ago(hours)}
    return resource("Procedure", **usual | elements)


def condition(icd10, hours=20, **elements):
    usual = {"code": concept(ICD10, icd10), "recordedDate": ago(hours)}
    return resource("Condition", **usual | elements)


def allergy(text, **elements):
    return resource("AllergyIntolerance", **{"code": {"text": text}} | elements)


def bundle(resources, **elements):
    entries = [{"resource": each} for each in resources]
    return {"resourceType": "Bundle", "type": "searchset", "entry": entries} | elements


def chart_from(*resources, vocabulary=None, zone=UTC, now=NOW):
    """A 60-year-old's Chart, unless the resources hold a Patient."""
    has_patient = any(isinstance(r, dict) and r.get("resourceType") == "Patient" for r in resources)
    whole = bundle([*resources, *([] if has_patient else [patient()])])
    record = Record([decode_resource(json.dumps(whole).encode())])
    return read_chart(record, "p", vocabulary, zone=zone, now=now)


def values(chart, name):
    return chart.measurements.series(name).value.tolist()


def left_out(chart):
    """Counts by reason."""
    counts = {}
    for omission, count in chart.omissions.items():
        counts[str(omission.reason)] = counts.get(str(omission.reason), 0) + count
    return counts
