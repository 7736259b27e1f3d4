"""Lowers Python's syntax tree to a small language."""
