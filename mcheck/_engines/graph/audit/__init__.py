"""Refuses code that depends on, or changes, anything outside the state."""
