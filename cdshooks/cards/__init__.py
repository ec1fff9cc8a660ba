"""From an Assessment to the cards that a clinician reads."""
