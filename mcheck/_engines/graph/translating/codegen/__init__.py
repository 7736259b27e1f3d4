"""Generates the virtual machine's code and constants."""
