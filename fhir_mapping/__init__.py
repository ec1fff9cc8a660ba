"""FHIR to Chart and back: vocabulary, reading, writing and the FHIR client."""
