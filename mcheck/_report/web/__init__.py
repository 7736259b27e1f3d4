"""The page of a counterexample, the explorer, and results in notebooks."""
