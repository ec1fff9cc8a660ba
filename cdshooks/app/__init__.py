"""The SMART app: one page that answers "why, and since when?"."""

_READS = (
    *("Patient", "Encounter", "Location", "Observation", "Condition", "AllergyIntolerance"),
    *("MedicationAdministration", "MedicationRequest", "Medication", "Procedure"),
    *("ServiceRequest", "Flag", "Consent"),
)
SCOPES = ("launch", "openid", "fhirUser", *(f"patient/{kind}.rs" for kind in _READS))
