"""Python's threads, locks, loops, clocks, files and databases, redirected into the virtual world."""
