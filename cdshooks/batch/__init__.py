"""Patients outside a hook call: read from files or a server, scored, ranked and written back."""
