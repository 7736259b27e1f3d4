"""A frozen object's cached attribute is in the state and the trace, if what it came from can change."""

from dataclasses import dataclass
from functools import cached_property

from mcheck import Protocol, action, invariant, require

EXPECTED = {"Stale": {"states": 3, "fresh": {"verdict": "violated", "steps": 2}}}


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
