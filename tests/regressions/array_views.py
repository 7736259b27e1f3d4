"""A slice of an array is a view of it."""

import numpy as np

from mcheck import Protocol, action, invariant, require


class Snapshot(Protocol):
    def __init__(self):
        self.balances, self.saved = np.array([2, 2]), None

    @action
    def snapshot(self):
        require(self.saved is None and self.balances[0] == 2)
        self.saved = self.balances[:]

    @action
    def spend(self):
        require(self.balances[0] > 0)
        self.balances[0] -= 1

    @invariant
    def snapshot_is_stable(self):
        return self.saved is None or bool(self.saved[0] == 2)


EXPECTED = {"Snapshot": {"snapshot_is_stable": {"verdict": "violated", "steps": 2}, "reference": False}}
