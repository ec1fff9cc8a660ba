"""CDS Hooks 2.0 on the wire: https://cds-hooks.hl7.org/2.0/."""
