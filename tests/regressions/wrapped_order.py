"""An order that shows only in a `repr`, an attribute on a container, and a traceback."""

import sys
from collections import OrderedDict, UserDict
from traceback import extract_tb

from mcheck import Protocol, action, choose, invariant, process, require, tool


class Wrapped(Protocol):
    def __init__(self):
        self.votes, self.error = UserDict(), None

    @action(voter="ab")
    def vote(self, voter):
        self.votes[voter] = True

    @action
    def reject(self):
        require(len(self.votes) == 2)
        self.error = ValueError("no quorum", dict(self.votes), set(self.votes))


class Annotated(Protocol):
    def __init__(self):
        self.cache = OrderedDict()
        self.cache.hits = 0

    @action
    def hit(self):
        self.cache.hits = min(self.cache.hits + 1, 5)

    @invariant
    def few(self):
        return self.cache.hits < 3


def first():
    raise KeyError


def second():
    raise KeyError


class Blames(Protocol):
    def __init__(self):
        self.log, self.blamed = tool([]), None

    @process
    def work(self):
        self.log.append(0)
        try:
            choose([first, second])()
        except KeyError:
            self.log.append(1)
            self.blamed = extract_tb(sys.exception().__traceback__)[-1].name

    @invariant
    def not_second(self):
        return self.blamed != "second"


EXPECTED = {
    "Wrapped": {"verdict": "holds", "states": 5, "reference": False},
    "Annotated": {"few": {"verdict": "violated", "steps": 3}, "reference": False},
    "Blames": {"not_second": "violated", "notes": [], "reference": False},
}
