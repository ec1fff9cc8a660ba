"""The tables that ship with the package, and the short names they use for code systems."""

import csv
from importlib.resources import files

_MIMIC = "http://mimic.mit.edu/fhir/mimic/CodeSystem"
_HL7 = "http://terminology.hl7.org/CodeSystem"

SYSTEMS = {
    "loinc": "http://loinc.org",
    "snomed": "http://snomed.info/sct",
    "rxnorm": "http://www.nlm.nih.gov/research/umls/rxnorm",
    "icd10": "http://hl7.org/fhir/sid/icd-10-cm",
    "icd9": "http://hl7.org/fhir/sid/icd-9-cm",
    "ucum": "http://unitsofmeasure.org",
    "act": f"{_HL7}/v3-ActCode",
    "role": f"{_HL7}/v3-RoleCode",
    "consent": f"{_HL7}/consentcategorycodes",
    "category": f"{_HL7}/observation-category",
    "mimic-lab": f"{_MIMIC}/mimic-d-labitems",
    "mimic-chart": f"{_MIMIC}/mimic-chartevents-d-items",
    "mimic-item": f"{_MIMIC}/mimic-d-items",
    # Wardlight's own names, for what has no public code.
    "concept": "urn:wardlight:concept",
    "treatment": "urn:wardlight:treatment",
    "problem": "urn:wardlight:problem",
}

# Other names that real servers use for the same code systems.
SYSTEM_ALIASES = {
    "urn:oid:2.16.840.1.113883.6.1": SYSTEMS["loinc"],
    "https://loinc.org": SYSTEMS["loinc"],
    "urn:oid:2.16.840.1.113883.6.96": SYSTEMS["snomed"],
    "https://snomed.info/sct": SYSTEMS["snomed"],
    "urn:oid:2.16.840.1.113883.6.88": SYSTEMS["rxnorm"],
    "urn:oid:2.16.840.1.113883.6.90": SYSTEMS["icd10"],
    "http://hl7.org/fhir/sid/icd-10": SYSTEMS["icd10"],
    f"{_MIMIC}/mimic-diagnosis-icd10": SYSTEMS["icd10"],
    f"{_MIMIC}/mimic-diagnosis-icd9": SYSTEMS["icd9"],
    "http://hl7.org/fhir/v3/ActCode": SYSTEMS["act"],
    "http://hl7.org/fhir/v3/RoleCode": SYSTEMS["role"],
}


def read_table(name: str) -> list[dict[str, str]]:
    with files(__package__).joinpath(f"{name}.csv").open(encoding="utf-8") as table:
        return list(csv.DictReader(table))
