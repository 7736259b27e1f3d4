"""A `choose` in a loop over a set, whose order on real objects is not the search's."""

from mcheck import Protocol, action, choose, invariant


class Pick(Protocol):
    def __init__(self):
        self.servers = {"a", "b"}
        self.leader = None

    @action
    def elect(self):
        for s in self.servers:
            if choose([False, True]):
                self.leader = s
                break

    @invariant
    def not_a(self):
        return self.leader != "a"


EXPECTED = {"Pick": {"not_a": {"verdict": "violated", "steps": 1}, "reference": False}}
