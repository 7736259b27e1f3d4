"""The virtual world of one execution: who can move, who does, and what time it is."""
