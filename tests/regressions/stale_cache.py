"""A frozen object's cached attribute is in the state and the trace, if what it came from can change."""

from dataclasses import dataclass
from functools import cached_property

from mcheck import Protocol, action, invariant, process, require, tool

EXPECTED = {
    "Stale": {"states": 3, "fresh": {"verdict": "violated", "steps": 2}},
    "UnderTwoNames": {"fresh": {"verdict": "violated", "steps": 3}, "reference": False},
    "AcrossACall": {"fresh": {"verdict": "violated", "steps": 4}, "reference": False},
    "Chain": {"states": 3, "long_enough": "holds"},
}


@dataclass(frozen=True)
class Cart:
    prices: list

    @cached_property
    def total(self):
        return sum(self.prices)


class Stale(Protocol):
    def __init__(self):
        self.cart, self.quoted = Cart([1]), None

    @action
    def quote(self):
        self.quoted = self.cart.total

    @action
    def add(self):
        require(self.quoted and len(self.cart.prices) < 2)
        self.cart.prices.append(1)

    @invariant
    def fresh(self):
        return self.quoted in (None, sum(self.cart.prices))


class UnderTwoNames(Stale):
    def __init__(self):
        self.cart = self.same = Cart([1])
        self.quoted, self.is_stale = None, False

    @action
    def pay(self):
        require(self.quoted and len(self.same.prices) == 2)
        self.is_stale = self.same.total != sum(self.same.prices)

    @invariant
    def fresh(self):
        return not self.is_stale


class AcrossACall(UnderTwoNames):
    def __init__(self):
        self.cart, self.log, self.quoted, self.is_stale = Cart([1]), tool([]), None, False

    @process
    def pay(self):
        cart, is_early = self.cart, self.quoted is None
        self.log.append(1)
        self.is_stale = is_early and len(cart.prices) == 2 and cart.total != sum(cart.prices)


@dataclass(frozen=True)
class Link:
    rest: object

    @cached_property
    def size(self):
        return 1 + (self.rest.size if self.rest else 0)


class Chain(Protocol):
    """Asking about each link anew, for each link around it, would never end."""

    def __init__(self):
        self.head = None
        for _ in range(40):
            self.head = Link(self.head)

    @action(budget=2)
    def pop(self):
        self.head = self.head.rest

    @invariant
    def long_enough(self):
        return self.head.size >= 38
