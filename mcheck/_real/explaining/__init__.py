"""Says which part of a property failed, by running it again with each of its expressions recorded."""
