"""Runs the variants of `mcheck bench`."""
