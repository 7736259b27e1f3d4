"""A call that Python makes for the machine is held to all that a step is."""

import time
from datetime import date
from functools import cached_property

import msgspec
import pydantic
from _far import STATES, Far

from mcheck import action, invariant, ltl, require

EXPECTED = {
    "FirstInAnException": {"refused": ["order of a set"]},
    "ClockFromATable": {"refused": ["clock", "time.ctime"]},
    "TodayFromATable": {"refused": ["clock", "today"]},
    "StructSequence": {"verdict": "holds", "states": STATES, "reference": False},
    "AtomThatForgetsACall": {"refused": ["not a truth"]},
    "Repriced": {"refused": ["model_copy", "cached total"]},
    "Retried": {"verdict": "holds", "states": 3 * STATES, "reference": False},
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


class Order(pydantic.BaseModel, frozen=True):
    price: int

    @cached_property
    def total(self):
        return 2 * self.price


class Repriced(Far):
    @invariant
    def charged_the_new_price(self):
        order = Order(price=1)
        assert order.total == 2
        return order.model_copy(update=({}, {"price": 2})[self.far]).total == 2 + 2 * self.far  # refused


class Job(msgspec.Struct):
    tries: int


class Retried(Far):
    def __init__(self):
        super().__init__()
        self.job = Job(0)

    @action
    def retry(self):
        require(self.job.tries < 2)
        self.job.tries += 1
