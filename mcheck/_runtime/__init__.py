"""Runs the user's code: choices, threads that take turns, unwinding, patching and an event loop."""
