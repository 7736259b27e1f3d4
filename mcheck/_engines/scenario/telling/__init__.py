"""Turns one execution into a trace that a person can read."""
