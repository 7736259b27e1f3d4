"""Finds what one step does in one state, and tests that no order of a set decides it."""
