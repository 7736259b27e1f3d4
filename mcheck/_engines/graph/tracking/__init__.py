"""Runs a step on proxies, which record what it reads and writes."""
