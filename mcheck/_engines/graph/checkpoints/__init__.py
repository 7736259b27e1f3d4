"""Saves a search to disk, and takes it up again."""
