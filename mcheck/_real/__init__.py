"""Runs a protocol on real objects, as it was written: one schedule, a replay, or a walk by hand."""
