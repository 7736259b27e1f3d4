"""How a state becomes a vector of integers."""
