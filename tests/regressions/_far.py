"""A protocol whose last state lies beyond the samples of the audits and of the cross-examination."""

from mcheck import Protocol, action, require

SIDE = 50
STATES = (SIDE + 1) ** 2


class Far(Protocol):
    """`a` and `b` count to SIDE in any order."""

    def __init__(self):
        self.a = self.b = 0

    @property
    def far(self):
        return (self.a + self.b) // (2 * SIDE)  # 1 in the last state, with no branch that would be new code

    @action
    def count_a(self):
        require(self.a < SIDE)
        self.a += 1

    @action
    def count_b(self):
        require(self.b < SIDE)
        self.b += 1
