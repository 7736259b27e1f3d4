"""A protocol as the core sees it: its initial states and its numbered steps."""
