"""Decides which executions to run, from the steps of earlier ones."""
