"""The integration kit: synthetic patients, their hook calls, and what each should produce."""
