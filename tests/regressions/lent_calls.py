"""A call that Python makes for the machine is held to all that a step is."""

import time
from datetime import date

from _far import STATES, Far

from mcheck import invariant, ltl

EXPECTED = {
    "FirstInAnException": {"refused": ["order of a set"]},
    "ClockFromATable": {"refused": ["clock", "time.ctime"]},
    "TodayFromATable": {"refused": ["clock", "today"]},
    "StructSequence": {"verdict": "holds", "states": STATES, "reference": False},
    "AtomThatForgetsACall": {"refused": ["not a truth"]},
}
CLAIMANTS = frozenset({1}), frozenset({1, 2})


class Clash(Exception):
    def __init__(self, claimants):
        self.first = next(iter(claimants))


class FirstInAnException(Far):
    @invariant
    def one_wins(self):
        try:
            raise Clash(CLAIMANTS[self.far])
        except Clash as clash:
            return clash.first == 1


class ClockFromATable(Far):
    STAMPS = str, time.ctime

    @invariant
    def stamped(self):
        return self.STAMPS[self.far]() is not None


class TodayFromATable(ClockFromATable):
    STAMPS = str, date.today


class StructSequence(Far):
    @invariant
    def same_year(self):
        return time.gmtime(self.a).tm_year == 1970


class AtomThatForgetsACall(Far):
    ready = ltl.always(lambda s: (True, len)[s.far])
