"""Recompiles functions with a hook at each access to memory."""
