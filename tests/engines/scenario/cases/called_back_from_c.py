"""A function in C is atomic only until it calls Python. A class holds, unless it says what it violates."""

import collections
import dataclasses
import functools
import heapq
import queue
import uuid

from mcheck import Scenario, at_end, process


def _overwrites():
    """Whether a `defaultdict` replaces what was stored while its factory ran. Newer releases keep it."""
    held = collections.defaultdict(lambda: held.update(key="first"))
    return held["key"] is None


LOST = "both" if _overwrites() else None


class CounterAsAFactory(Scenario, violates=LOST):
    """`Counter.__init__` is Python, so two counters can be made and a hit lost."""

    def __init__(self):
        self.hits = collections.defaultdict(collections.Counter)

    @process(me=(1, 2))
    def hit(self, me):
        self.hits["/"][me] = 1

    @at_end
    def both(self):
        return len(self.hits["/"]) == 2


class QueueAsAFactory(Scenario, violates=LOST):
    """`Queue.__init__` is Python, so two queues can be made and a message lost."""

    def __init__(self):
        self.inbox = collections.defaultdict(queue.Queue)

    @process(me=(1, 2))
    def send(self, me):
        self.inbox["bob"].put(me)

    @at_end
    def both(self):
        return self.inbox["bob"].qsize() == 2


@dataclasses.dataclass(order=True)
class Urgent:
    priority: int


class HeapOfDataclasses(Scenario, violates="no_exceptions"):
    """Threads can switch in the generated `__lt__`, and `heappush` then raises RuntimeError."""

    def __init__(self):
        self.heap = [Urgent(5), Urgent(7)]

    @process(me=(1, 2))
    def submit(self, me):
        heapq.heappush(self.heap, Urgent(me))


@dataclasses.dataclass
class Job:
    id: int


class RemovalOfDataclasses(Scenario, violates=("left", "no_exceptions")):
    """Threads can switch in the generated `__eq__`. `remove` then misses its job, or takes out another."""

    def __init__(self):
        self.running = [Job(1), Job(2), Job(3)]

    @process(me=(1, 2))
    def finish(self, me):
        self.running.remove(Job(me))

    @at_end
    def left(self):
        return self.running == [Job(3)]


class MinOverUuidKeys(Scenario, violates="no_exceptions"):
    """`UUID.__hash__` is Python, so an insertion can make `min` raise RuntimeError."""

    def __init__(self):
        self.seen = {uuid.UUID(int=1): 1.0, uuid.UUID(int=2): 2.0}

    @process
    def oldest(self):
        min(self.seen, key=self.seen.get)

    @process
    def touch(self):
        self.seen[uuid.UUID(int=3)] = 3.0


PRICES = {"a": 1}


@functools.lru_cache
def price(key):
    return PRICES.get(key)


def set_price(key, value):
    PRICES[key] = value
    price.cache_clear()


class StaleLruCache(Scenario, violates="fresh"):
    """The old price can be stored after the cache has been cleared, and then it stays."""

    @process
    def read(self):
        price("a")

    @process
    def write(self):
        set_price("a", 2)

    @at_end
    def fresh(self):
        return price("a") == 2


class Rules:
    def __init__(self):
        self.limit = 5

    def limit_for(self, user):
        return self.limit

    def allows(self, rule, amount):
        return eval(rule, {"amount": amount, "limit_for": self.limit_for})


class EvalCallsAMethod(Scenario):
    """A rule that is given to `eval` calls a method, which only reads."""

    def __init__(self):
        self.rules = Rules()

    @process(me=(1, 2))
    def main(self, me):
        assert self.rules.allows("amount < limit_for('a')", me)
