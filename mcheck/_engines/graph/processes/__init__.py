"""Takes up a paused process by replay, and tells when two are in the same place."""
