"""A comprehension that looks harmless can have effects, or raise, and then its order counts.

The values "a" and "b" come in either order, but only in a late state that no sample takes. Run by hand in one
of those orders, each protocol ends with `outcome == WRONG`.
"""

import logging
from collections import OrderedDict, defaultdict

from mcheck import Protocol, action, choose, invariant, require

log = logging.getLogger(__name__)
CAUGHT = {"fine": "violated", "reference": False}
EXPECTED = {
    "Get": CAUGHT,
    "Property": CAUGHT,
    "Missing": CAUGHT,
    "Consumes": CAUGHT,
    "Raises": CAUGHT,
    "InASet": {"refused": ["order of a set"]},
}


class Cache:
    def __init__(self):
        self.data = OrderedDict(a=1, b=1)
        self.count = 0

    def get(self, key):
        self.data.move_to_end(key)
        return 1

    @property
    def next_number(self):
        self.count += 1
        return self.count


class _Late(Protocol):
    def __init__(self):
        self.user, self.day, self.items, self.outcome = choose(range(20)), 0, {}, None

    @property
    def is_late(self):
        return (self.day, self.user) == (13, 17)

    @action
    def next_day(self):
        require(self.day < 20 and not self.items)
        self.day += 1

    @action(slot=(0, 1))
    def add(self, slot):
        self.items[slot] = ("b", "ab"[slot])[self.is_late]

    @action
    def review(self):
        require(len(self.items) == 2 and self.outcome is None and self.day + self.user >= 0)
        log.info("keeps this step in Python")
        self.outcome = self.work()

    @invariant
    def fine(self):
        return self.outcome != self.WRONG


class Get(_Late):
    WRONG = "a"

    def work(self):
        cache = Cache()
        sum(cache.get(item) for item in self.items.values())
        return list(cache.data)[-1]


class Property(_Late):
    WRONG = 2

    def work(self):
        cache = Cache()
        return sum(cache.next_number * (item == "a") for item in self.items.values())


class Missing(_Late):
    WRONG = ("b", "a")

    def work(self):
        counts = defaultdict(int)
        sum(counts[item] for item in self.items.values())
        return tuple(counts)


class Consumes(_Late):
    WRONG = (1, True)

    def work(self):
        rest = iter("ab")
        return sum(item in rest for item in self.items.values()), self.is_late


class Raises(_Late):
    WRONG = ("b", True)

    def work(self):
        prices = {}
        try:
            return sum(prices[item] for item in self.items.values())
        except KeyError as error:
            return error.args[0], self.is_late


class InASet(Missing):
    def work(self):
        counts = defaultdict(int)
        sum(counts[item] for item in {"b", self.items[0]})
        return tuple(counts)
