"""What pickle's recipe for an object leaves out."""

from collections import deque
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np

from mcheck import Protocol, action, invariant, require


class DictCursor(Protocol):
    def __init__(self):
        self.jobs = {"a": 0, "b": 0}
        self.cursor = iter(self.jobs)

    @action
    def take(self):
        next(self.cursor, None)

    @action
    def add(self):
        self.jobs["c"] = 0


class Sealed(Protocol):
    def __init__(self):
        self.v = np.zeros(2, int)

    @action
    def seal(self):
        self.v.flags.writeable = False

    @action
    def write(self):
        self.v[0] = 1


class Context(Protocol):
    def __init__(self):
        self.error = None

    @action
    def fail(self):
        require(self.error is None)
        try:
            try:
                raise KeyError("secret")
            except KeyError:
                raise ValueError("public")  # noqa: B904
        except ValueError as error:
            self.error = error

    @invariant
    def nothing_leaks(self):
        return self.error is None or self.error.__context__ is None


class Money(Decimal):
    currency = "EUR"


class Currency(Protocol):
    def __init__(self):
        self.price = Money("1")

    @action
    def relabel(self):
        self.price = Money("1")
        self.price.currency = "USD"

    @invariant
    def in_euros(self):
        return self.price.currency == "EUR"


class SteadyCursor(DictCursor):
    add = None


class DequeCursor(DictCursor):
    def __init__(self):
        self.jobs = deque([1, 2], maxlen=2)
        self.cursor = iter(self.jobs)

    def add(self):
        self.jobs.append(3)


@dataclass(unsafe_hash=True)
class Job:
    attempt: int = 0


class Rehashed(Protocol):
    def __init__(self):
        self.job = Job()
        self.running = {self.job}

    @action
    def retry(self):
        self.job.attempt = 1

    @invariant
    def is_running(self):
        return self.job in self.running


class Lease:
    def __init__(self, log):
        self.log = log

    def __del__(self):
        self.log.append("released")


class Finalised(Protocol):
    def __init__(self):
        self.log = []
        self.lease = Lease(self.log)

    @action
    def drop(self):
        self.lease = None


@dataclass(frozen=True)
class Cart:
    prices: list

    @cached_property
    def total(self):
        return sum(self.prices)


class StaleCache(Protocol):
    def __init__(self):
        self.cart, self.quoted = Cart([1]), None

    @action
    def quote(self):
        self.quoted = self.cart.total

    @action
    def add(self):
        require(len(self.cart.prices) < 2)
        self.cart.prices.append(1)

    @invariant
    def is_current(self):
        return self.cart.total == sum(self.cart.prices)


class SameTuple(Protocol):
    def __init__(self):
        self.current = self.first = ([],)

    @invariant
    def replaced(self):
        return self.current is not self.first


class LargeArray(Protocol):
    def __init__(self):
        self.v = np.zeros(500, int)

    @action
    def set(self):
        self.v[0] = 1


EXPECTED = {
    "DictCursor": {"refused": ["iterator over a dict"]},
    "Sealed": {"no_exceptions": {"verdict": "violated", "steps": 2}, "reference": False},
    "Context": {"nothing_leaks": {"verdict": "violated", "steps": 1}, "reference": False},
    "Currency": {"in_euros": {"verdict": "violated", "steps": 1}, "reference": False},
    "SteadyCursor": {"verdict": "holds", "reference": False},
    "DequeCursor": {"refused": ["iterator over a deque"]},
    "Rehashed": {"refused": ["hash has changed"]},
    "Finalised": {"refused": ["finaliser"]},
    "StaleCache": {"is_current": {"verdict": "violated", "steps": 2}, "reference": False},
    "SameTuple": {"refused": ["`is`"]},
    "LargeArray": {"verdict": "holds", "states": 2, "reference": False},
}
