"""A set is walked by code that is not rewritten."""

import statistics

from mcheck import Protocol, action, invariant, require


class Plan(list):
    pass


class Subclass(Protocol):
    def __init__(self):
        self.first = None

    @action
    def pick(self):
        self.first = Plan({"a", "b"})[0]

    @invariant
    def never_b(self):
        return self.first != "b"


class Deep(Protocol):
    def __init__(self):
        self.n, self.votes, self.winner = 0, {"x"}, None

    @action
    def advance(self):
        require(self.n < 100)
        self.n += 1
        self.votes, self.winner = {"x"} | set("y" * (self.n // 100)), None

    @action
    def pick(self):
        self.winner = (self.n, statistics.mode(self.votes))

    @invariant
    def x_wins(self):
        return self.winner is None or self.winner[1] == "x"


class Local(Subclass):
    def pick(self):
        self.first = statistics.mode({"a", "b"})


EXPECTED = {
    "Subclass": {"refused": ["order of a set"]},
    "Deep": {"refused": ["order of a set"]},
    "Local": {"refused": ["order of a set"]},
}
