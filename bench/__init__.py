"""Measures mcheck against other model checkers. Run `python -m bench --help` from the checkout."""
