"""The breadth-first search, the liveness check, and the paths to what they find."""
