"""A model checker for multi-agent protocols written in plain Python."""
