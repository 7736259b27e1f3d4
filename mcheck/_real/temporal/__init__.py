"""Judges formulas and refinements on real objects."""
