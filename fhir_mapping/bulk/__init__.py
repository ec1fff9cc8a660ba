"""Many patients at once: files of FHIR, a server's census, and Bulk Data export."""
