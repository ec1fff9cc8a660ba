"""Which cards a clinician sees, and what they make of them."""
