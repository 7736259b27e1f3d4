"""Turns a protocol into slots, steps and learned paths, and audits it on the way."""
