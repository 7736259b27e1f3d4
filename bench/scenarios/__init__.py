"""Scenarios to measure."""
