"""A tool's method can time out and be overtaken if it gives something to await, however it is written.

`Plain`, with an `async def`, is the standard that the others are held to.
"""

import asyncio
import functools
from contextlib import suppress

from mcheck import Protocol, action, choose, invariant, process, require, sometimes, tool, wait_until

OWN = {"reference": False}
AS_PLAIN = OWN | {
    "in_order": "violated",
    "once": "violated",
    "at_most_twice": "holds",
    "no_exceptions": "holds",
}
EXPECTED = {
    "Plain": AS_PLAIN,
    "Decorated": AS_PLAIN,
    "Forwarding": AS_PLAIN,
    "Streaming": AS_PLAIN,
    "CallableAttribute": AS_PLAIN,
    "Lambda": AS_PLAIN,
    "TakesItsArgumentApart": AS_PLAIN,
    "Counted": {"refused": ["changes the tool and then gives something to await"]},
    "CountedAndAwaitedAtOnce": OWN | {"verdict": "holds", "states": 2},
    "NeverAwaited": OWN | {"verdict": "holds"},
    "LandsDuringAWait": OWN | {"landed_in_the_wait": "holds"},
    "LandsAfterRun": OWN | {"first": "holds", "between": "holds", "last": "holds", "no_deadlock": "holds"},
    "PollsAfterRun": OWN | {"no_deadlock": "violated"},
    "GeneratorAction": {"refused": ["gives a generator"]},
    "Generator": {"refused": ["gives a generator"]},
}


def traced(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


class Inner:
    def __init__(self, log):
        self.log = log

    async def __call__(self, order):
        self.log.append(order)


class Bank:
    def __init__(self):
        self.log, self.calls = [], 0
        self.attribute = Inner(self.log)

    async def plain(self, order):
        self.log.append(order)

    decorated = traced(plain)

    def forwarding(self, order):
        return self.plain(order)

    def unpacking(self, orders):
        return self.plain(orders.pop())

    def counted(self, order):
        self.calls += 1
        return self.plain(order)

    async def stream(self, order):
        self.log.append(order)
        yield order


class _Base(Protocol):
    def __init__(self):
        self.bank = tool(Bank())


class Plain(_Base):
    def charge(self, order):
        return self.bank.plain(order)

    def log(self):
        return self.bank.log

    @process
    async def pay(self):
        if choose([True, False]):
            await asyncio.gather(self.charge(1), self.charge(2))
            return
        try:
            await asyncio.wait_for(self.charge(3), 5)
        except TimeoutError:
            await self.charge(3)

    @invariant
    def in_order(self):
        return self.log()[:2] != [2, 1]

    @invariant
    def once(self):
        return self.log().count(3) <= 1

    @invariant
    def at_most_twice(self):
        return self.log().count(1) <= 1 and self.log().count(3) <= 2


class Decorated(Plain):
    def charge(self, order):
        return self.bank.decorated(order)


class Forwarding(Plain):
    async def charge(self, order):
        await self.bank.forwarding(order)


class Streaming(Plain):
    async def charge(self, order):
        assert [token async for token in self.bank.stream(order)] == [order]


class CallableAttribute(Plain):
    def charge(self, order):
        return self.bank.attribute(order)


class Lambda(Plain):
    def __init__(self):
        self.orders = orders = []
        self.charge_ = tool(lambda order: Inner(orders)(order))

    def charge(self, order):
        return self.charge_(order)

    def log(self):
        return self.orders


class TakesItsArgumentApart(Plain):
    def charge(self, order):
        return self.bank.unpacking([order])


class Counted(Plain):
    def charge(self, order):
        return self.bank.counted(order)  # refused


class CountedAndAwaitedAtOnce(_Base):
    @process
    async def pay(self):
        await self.bank.counted(1)

    @invariant
    def counts(self):
        return self.bank.calls == len(self.bank.log)


class NeverAwaited(_Base):
    @process
    async def pay(self):
        self.bank.forwarding(1).close()

    @invariant
    def no_charge(self):
        return not self.bank.log


async def charge_or_give_up(bank):
    with suppress(TimeoutError):
        await asyncio.wait_for(bank.plain(1), 5)


class LandsDuringAWait(_Base):
    def __init__(self):
        super().__init__()
        self.before = self.after = None

    @process
    async def pay(self):
        await charge_or_give_up(self.bank)
        self.before = len(self.bank.log)
        wait_until(lambda: self.after is not None)

    @action
    def release(self):
        require(self.before is not None and self.after is None)
        self.after = len(self.bank.log)

    @sometimes
    def landed_in_the_wait(self):
        return (self.before, self.after) == (0, 1)


class LandsAfterRun(_Base):
    @process
    def pay(self):
        asyncio.run(charge_or_give_up(self.bank))
        asyncio.run(self.bank.forwarding(2))
        self.bank.log += [3]

    @sometimes
    def first(self):
        return self.bank.log == [1, 2, 3]

    @sometimes
    def between(self):
        return self.bank.log == [2, 1, 3]

    @sometimes
    def last(self):
        return self.bank.log == [2, 3, 1]


class PollsAfterRun(_Base):
    @process
    def pay(self):
        asyncio.run(charge_or_give_up(self.bank))
        while not self.bank.log:
            pass


class Generator(_Base):
    @process
    @traced
    def pay(self):  # refused
        yield self.bank.log


class GeneratorAction(_Base):
    @action
    @traced
    def pay(self):  # refused
        yield self.bank.log
