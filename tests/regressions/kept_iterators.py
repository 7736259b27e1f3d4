"""Iterators that are kept in the state while their list shrinks, or after they have ended."""

import sys
from itertools import chain, islice

from mcheck import Protocol, action, invariant, require

EXPECTED = {
    "PastTheEnd": {
        "states": 5,
        "none_skipped": {"verdict": "violated", "steps": 4},
        "notes": [],
        "reference": False,
    },
    "Backwards": {"states": 5, "none_skipped": "holds", "verdict": "holds", "reference": False},
    "Ended": {"states": 3, "verdict": "holds", "reference": False},
}


class PastTheEnd(Protocol):
    def __init__(self):
        self.jobs, self.turn, self.got = ["a"], 0, None
        self.cursor = iter(self.jobs)

    @action
    def go(self):
        require(self.turn < 4)
        self.turn += 1
        if self.turn == 2:
            self.jobs.clear()
        elif self.turn == 3:
            self.jobs += ["b", "c"]
        else:
            self.got = next(self.cursor)

    @invariant
    def none_skipped(self):
        return self.got != "c"


class Backwards(PastTheEnd):
    def __init__(self):
        self.jobs, self.turn, self.got = ["a", "a"], 0, None
        self.cursor = reversed(self.jobs)


class Ended(Protocol):
    def __init__(self):
        self.turn, self.cursors = 0, [chain([1]), islice([1, 2], 1)]

    @action
    def go(self):
        require(self.turn < 2)
        self.turn += 1
        for cursor in self.cursors:
            next(cursor, None)


if sys.version_info >= (3, 14):  # which cannot copy them
    del Ended, EXPECTED["Ended"]
