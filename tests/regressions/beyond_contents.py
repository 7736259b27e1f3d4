"""What contents alone do not say: which object a value is, and what is kept outside the state."""

import calendar
import csv
import logging
import math
from decimal import Decimal

from _far import SIDE, STATES, Far

from mcheck import Protocol, action, choose, invariant, require

AT_THE_END = {"fine": {"verdict": "violated", "steps": 2 * SIDE + 1}, "reference": False}
EXPECTED = {
    "ParsedStatus": {"refused": ["503", "`is` at", "=="]},
    "JoinedName": {"refused": ["'pending'", "`is` at"]},
    "InAChain": {"refused": ["'pending'", "`is` at"]},
    "OnlyConstants": {"verdict": "holds", "states": 2, "reference": False},
    "ParsedNaN": AT_THE_END,
    "ParsedDecimalNaN": AT_THE_END,
    "SameNaN": {"verdict": "holds", "reference": False},
    "Dunder": AT_THE_END,
    "FieldLimit": {"refused": ["csv.field_size_limit", "outside the state"]},
    "FirstWeekday": {"refused": ["calendar", "outside the state"]},
    "NewDefault": {"refused": ["default arguments of limit"]},
    "KeptInALogger": {"refused": ["LOG", "outside the state"]},
    "Verbose": {"refused": ["level of a logger"]},
    "OnlyReads": {"verdict": "holds", "states": STATES, "reference": False},
}
UNAVAILABLE, PENDING, DONE = 503, "pending", "done"
MISSING, NO_PRICE = float("nan"), Decimal("NaN")
LOG = logging.getLogger("mcheck.tests.beyond_contents")


class ParsedStatus(Far):
    def __init__(self):
        super().__init__()
        self.status = UNAVAILABLE

    @action
    def parse(self):
        require(self.far)
        self.status = int("503")

    @invariant
    def fine(self):
        return self.status is UNAVAILABLE


class JoinedName(Protocol):
    def __init__(self):
        self.jobs = [(0, PENDING)]

    @action
    def reload(self):
        self.jobs = [(0, "".join(["pend", "ing"]))]

    @invariant
    def fine(self):
        return self.jobs[0][1] is PENDING


class InAChain(JoinedName):
    @invariant
    def fine(self):
        return PENDING is self.jobs[0][1] is PENDING


class OnlyConstants(Protocol):
    """There is only ever one object for each value, so `is` is as good as ==."""

    def __init__(self):
        self.job = (0, PENDING)

    @action
    def finish(self):
        require(self.job[1] is PENDING)
        self.job = (1, DONE)

    @invariant
    def fine(self):
        return (self.job[1] is DONE) == (self.job[0] == 1)


class ParsedNaN(Far):
    def __init__(self):
        super().__init__()
        self.reading = MISSING

    @action
    def read(self):
        require(self.far)
        self.reading = float("nan")

    @invariant
    def fine(self):
        return not self.far or self.reading in [MISSING, math.nan]


class ParsedDecimalNaN(Far):
    def __init__(self):
        super().__init__()
        self.price = NO_PRICE

    @action
    def read(self):
        require(self.far)
        self.price = Decimal("NaN")

    @invariant
    def fine(self):
        return not self.far or self.price in [NO_PRICE]


class SameNaN(Protocol):
    def __init__(self):
        self.last, self.seen = 0.0, [0.0]

    @action(given=(1.0, float("nan")))
    def read(self, given):
        self.last = choose([given, MISSING, math.inf - math.inf])
        self.seen = [self.last]

    @invariant
    def fine(self):
        return self.last in self.seen


class Dunder(Far):
    @action
    def mark(self):
        require(self.far)
        self.__marked__ = True

    @invariant
    def fine(self):
        return not getattr(self, "__marked__", False)


class FieldLimit(Protocol):
    @action
    def widen(self):
        csv.field_size_limit(csv.field_size_limit() + 1)  # refused


class FirstWeekday(Protocol):
    @action
    def localise(self):
        calendar.setfirstweekday((calendar.firstweekday() + 1) % 7)


def limit(most=3):
    return most


class NewDefault(Protocol):
    @action
    def tighten(self):
        limit.__defaults__ = (limit() - 1,)  # refused


class KeptInALogger(Protocol):
    @action
    def count(self):
        LOG.sent = getattr(LOG, "sent", 0) + 1  # refused


class Verbose(Protocol):
    @action
    def turn_up(self):
        LOG.setLevel(LOG.level + 1)  # refused


class OnlyReads(Far):
    @action
    def load(self):
        LOG.debug("%s %s", csv.field_size_limit(), list(csv.reader(["a,b"])))
