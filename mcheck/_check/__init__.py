"""Searches a compiled protocol and judges its properties."""
