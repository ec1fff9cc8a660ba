"""`wardlight demo`: the real server, with fixture patients, a page and a stand-in for an EHR."""

from urllib.parse import urlencode

FIRST_PATIENT = "emergency"
SANDBOX = "https://sandbox.cds-hooks.org"


def sandbox_url(base_url: str, name: str) -> str:
    """Opens the CDS Hooks Sandbox with the demo as both its service and its FHIR server."""
    query = {
        "serviceDiscoveryURL": f"{base_url}/cds-services",
        "fhirServiceUrl": f"{base_url}/demo/fhir",
        "patientId": f"synthetic-{name}",
    }
    return f"{SANDBOX}/?{urlencode(query)}"
