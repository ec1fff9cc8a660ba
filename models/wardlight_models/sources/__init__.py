"""A hospital's own records as data sets: FHIR, MEDS and MIMIC-IV, with its overlay and labels."""
