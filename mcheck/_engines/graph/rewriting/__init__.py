"""Recompiles the user's functions with hooks, so that they read less and take their orders from the run."""
