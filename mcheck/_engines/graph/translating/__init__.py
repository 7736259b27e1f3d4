"""Translates steps and properties for the core's virtual machine, and answers its questions."""
