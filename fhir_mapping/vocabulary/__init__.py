"""Codes, units, bounds and drug classes, kept as tables."""
