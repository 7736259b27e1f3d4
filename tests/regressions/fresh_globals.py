"""`eval` with globals that are made anew each time."""

import mcheck


class Rule(mcheck.Protocol):
    def __init__(self):
        self.n = 0

    @mcheck.action
    def apply(self):
        self.n = eval("len(votes)", {"votes": [1]})

    @mcheck.invariant
    def small(self):
        return self.n < 3


EXPECTED = {"Rule": {"verdict": "holds", "states": 2}}
