"""Reads a paused call stack, to tell when two processes are in the same place."""
