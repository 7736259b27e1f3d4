"""Runs one execution of a scenario, from `__init__` to its outcome."""
