"""`wardlight check`: what Wardlight sees in a record, and what it passes over."""
