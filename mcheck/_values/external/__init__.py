"""The objects that the user's code can reach without going through the state."""
