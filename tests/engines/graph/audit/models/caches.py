"""A cache is fine exactly when nothing that it holds can go out of date."""

import functools
import operator
from dataclasses import dataclass

from _counter import Counter

from mcheck import choose, invariant


class KeyedOnSelf(Counter):
    @functools.cache  # noqa: B019  # refused: cache is keyed on
    def doubled(self):
        return 2 * self.n

    def work(self):
        self.twice = self.doubled()


class _Account:
    balance = 0


@functools.lru_cache(maxsize=8)  # refused: cache is keyed on a _Account
def balance_of(account):
    return account.balance


class KeyedOnPartOfTheState(Counter):
    def prepare(self):
        self.account = _Account()

    def work(self):
        self.account.balance = balance_of(self.account) + 1


@functools.cache
def row(size):
    return [0] * size


class MutableResultChanged(Counter):
    def work(self):
        row(2)[0] += 1  # refused: the cached result of row


@functools.lru_cache(maxsize=4)
def settings():
    return {}


settings()


class MutableResultFromImportTime(Counter):
    def work(self):
        settings()["n"] = self.n  # refused: the cached result of settings


@functools.cache  # refused: choose() inside answer
def answer(question):
    return choose([True, False])


class ChoosesInside(Counter):
    def work(self):
        self.answer = answer("safe?")


@functools.cache
def first(members):
    return next(iter(members))  # refused: order of a set


class HidesAnOrder(Counter):
    def work(self):
        self.first = first(frozenset({"a", "b", "c"}))


@dataclass(frozen=True)
class _Bag:
    items: list

    @functools.cached_property
    def size(self):
        return len(self.items)


class PropertyOfAFrozenHolderOfAList(Counter):  # states: 3
    def prepare(self):
        self.bag = _Bag([])

    def work(self):
        self.bag.items.append(self.bag.size)


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


class KeyedOnImmutableValues(Counter):  # states: 3
    def work(self):
        assert fibonacci(self.n + 10) in (55, 89)


@functools.cache
def squares(size):
    return [n * n for n in range(size)]


class MutableResultOnlyRead(Counter):  # states: 3
    def work(self):
        assert squares(self.n + 1)[-1] == self.n**2


class LocalToTheStep(Counter):  # states: 3
    def work(self):
        @functools.cache
        def scaled(k):
            return k * self.n

        assert scaled(2) == 2 * self.n


@dataclass(frozen=True)
class _Point:
    x: int

    @functools.cached_property
    def far(self):
        return self.x > 1


class PropertyOfAFrozenValue(Counter):  # states: 3
    def prepare(self):
        self.point = _Point(0)

    def work(self):
        assert not self.point.far
        self.point = _Point(self.n)


class PropertyKeptInTheState(Counter):  # states: 3
    @functools.cached_property
    def first_seen(self):
        return self.n

    def work(self):
        assert self.first_seen == 0

    @invariant
    def kept_after_the_first_step(self):
        return ("first_seen" in vars(self)) == (self.n > 0)


@functools.cache
def get_store():
    return {"writes": 0}


class SingletonThatInitAskedFor(Counter):
    def prepare(self):
        self.store = get_store()

    def work(self):
        self.store["writes"] += 1  # refused: the cached result of get_store


n_of = functools.cache(operator.attrgetter("n"))


class AroundABuiltIn(Counter):
    def work(self):
        self.seen = n_of(self)  # refused: the cache n_of
