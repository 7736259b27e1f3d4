"""Python lets a program assign to some values that a state takes for immutable, or fill their caches."""

from collections import UserString, namedtuple
from copy import copy
from dataclasses import dataclass
from functools import cached_property

from _far import STATES, Far

from mcheck import Protocol, action, invariant, process, require, tool


class Token(str):
    spent = 0


class Job(namedtuple("Job", "notes")):
    spent = 0


class Money(int):
    def __new__(cls, amount, currency):
        money = super().__new__(cls, amount)
        money.currency = currency
        return money


@dataclass(frozen=True)
class Quote:
    price: int

    @cached_property
    def total(self):
        return self.price * 2


class Ticket(Quote):
    spent = 0


class Spent(Far):
    def __init__(self):
        super().__init__()
        self.token = Token("a")

    @action
    def spend(self):
        self.token.spent = self.far  # refused


class SpentByName(Spent):
    @action
    def spend(self):
        setattr(self.token, "spent", self.far)  # noqa: B010  # refused


class SharedJob(Spent):
    def __init__(self):
        super().__init__()
        self.token = self.same = Job([])


class Subclassed(Spent):
    def __init__(self):
        super().__init__()
        self.token = Ticket(1)


class Text(Spent):
    def __init__(self):
        super().__init__()
        self.token = UserString("a")


@dataclass(frozen=True)
class Batch:
    closed: int = 0


class Forced(Spent):
    def __init__(self):
        super().__init__()
        self.token = Batch()

    @action
    def spend(self):
        object.__setattr__(self.token, "closed", self.far)  # refused


class ForcedThroughVars(Forced):
    @action
    def spend(self):
        vars(self.token)["closed"] = self.far  # refused


@dataclass(frozen=True)
class Order:
    lines: list
    closed: bool = False


class ForcedUnderTwoNames(Protocol):
    def __init__(self):
        self.order = self.same = Order([])

    @action
    def close(self):
        object.__setattr__(self.order, "closed", True)

    @invariant
    def stays_open(self):
        return not self.same.closed


class ForcedAcrossACall(Protocol):
    def __init__(self):
        self.order, self.log = Order([]), tool([])

    @process
    def close(self):
        order = self.order
        self.log.append(1)
        object.__setattr__(order, "closed", True)

    @invariant
    def stays_open(self):
        return not self.order.closed


class SpentAfterAPause(Protocol):
    def __init__(self):
        self.log, self.token = tool([]), None

    @process
    def spend(self):
        token = self.token = Token("a")
        self.log.append(1)
        token.spent = 1  # refused


class Built(Protocol):
    def __init__(self):
        self.token = self.price = None

    @action
    def issue(self):
        token = Token("a")
        token.spent = 2
        self.token, self.price = vars()["token"], Money(3, "EUR")

    @invariant
    def unspent(self):
        return self.token is None or (self.token.spent, self.price.currency) != (2, "EUR")


class StaleCopy(Protocol):
    def __init__(self):
        self.quote = Quote(1)

    @action
    def reprice(self):
        require(self.quote.total == 2)
        self.quote = copy(self.quote)
        object.__setattr__(self.quote, "price", 2)  # refused


class Seeded(StaleCopy):
    @action
    def reprice(self):
        self.quote = Quote(2)
        self.quote.__dict__["total"] = 0  # refused


class SeededThroughVars(StaleCopy):
    @action
    def reprice(self):
        self.quote = Quote(2)
        vars(self.quote).update(total=0)  # refused


FREE, WARM = Quote(1), Quote(1)
vars(FREE)["total"] = 0
assert WARM.total


class SeededOnImport(Far):
    def __init__(self):
        super().__init__()
        self.quote = Quote(1)

    @action
    def reprice(self):
        self.quote = (WARM, FREE)[self.far]

    @invariant
    def costs_something(self):
        return self.quote.total > 0


class FilledOnImport(SeededOnImport):
    @action
    def reprice(self):
        self.quote = WARM


ASSIGNED, CACHED = {"refused": ["assigns an attribute", "immutable"]}, {"refused": ["total", "@property"]}
EXPECTED = {
    **dict.fromkeys(
        ["Spent", "SpentByName", "SharedJob", "Subclassed", "Text", "SpentAfterAPause"], ASSIGNED
    ),
    **dict.fromkeys(["StaleCopy", "Seeded", "SeededThroughVars"], CACHED),
    "Forced": {"refused": ["changes a Batch in place"]},
    "ForcedThroughVars": {"refused": ["changes a Batch in place"]},
    "SeededOnImport": {"costs_something": {"verdict": "violated", "steps": 101}, "reference": False},
    "FilledOnImport": {"costs_something": "holds", "states": STATES, "reference": False},
    "ForcedUnderTwoNames": {"stays_open": {"verdict": "violated", "steps": 1}, "reference": False},
    "ForcedAcrossACall": {"stays_open": {"verdict": "violated", "steps": 2}, "reference": False},
    "Built": {"unspent": {"verdict": "violated", "steps": 1}, "reference": False},
}
