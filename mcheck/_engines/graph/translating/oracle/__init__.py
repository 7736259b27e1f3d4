"""Answers the virtual machine's questions about Python's objects."""
