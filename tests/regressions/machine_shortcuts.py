"""The machine may not drop a cache, a handler or a member that Python would come to, nor build all of what
Python makes lazily.
"""

import itertools
from collections import defaultdict, deque
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple

from _far import SIDE, STATES, Far

from mcheck import action, invariant, require

HOLDS = {"verdict": "holds", "states": STATES, "reference": False}
AT_THE_END = {"verdict": "violated", "steps": 2 * SIDE + 1}
EXPECTED = {
    "StaleLabel": {"refused": ["label(50", "cache", "typed=True"]},
    "StaleInPython": {"refused": ["label(50", "cache"]},
    "StaleMethod": {"refused": ["show(", "cache"]},
    "TypedLabel": HOLDS,
    "Coins": HOLDS,
    "Dropped": {"never_cancelled": AT_THE_END, "reference": False},
    "DroppedQuietly": HOLDS,
    "Lazy": HOLDS,
    "ZeroComesFirst": {"no_exceptions": AT_THE_END, "reference": False},
    "ZeroInTheMiddle": {"refused": ["order of a set"]},
    "ZeroInPython": {"refused": ["order of a set"]},
    "ZeroInAnInnerSet": {"refused": ["order of a set"]},
    "GuardedInAList": HOLDS,
    "TouchesOnlyWhatItReaches": {"refused": ["order of a set"]},
    "Incomparable": {"refused": ["order of a set"]},
    "LimitComesFirst": {"keeps_both": AT_THE_END, "reference": False},
    "Hashed": HOLDS,
    "HashedName": {"refused": ["hash()"]},
}


@lru_cache(maxsize=1000)
def label(value, unit):
    return f"{value}{unit}"


@lru_cache(maxsize=1000, typed=True)
def typed_label(value, unit):
    return f"{value}{unit}"


class StaleLabel(Far):
    """The integers go up to 50 and the floats down to it, and the cache takes the two for one key."""

    @invariant
    def formats(self):
        return "." not in label(self.a, "s") and "." in label(100.0 - self.b, "s")


class StaleInPython(Far):
    @invariant
    def formats(self):
        return Fraction(1) > 0 and "." not in label(self.a, "m") and "." in label(100.0 - self.b, "m")


@dataclass(frozen=True)
class Unit:
    name: str

    @cache  # noqa: B019
    def show(self, value):
        return f"{value}{self.name}"


class StaleMethod(Far):
    @invariant
    def formats(self):
        return "." not in Unit("s").show(self.a) and "." in Unit("s").show(100.0 - self.b)


class TypedLabel(Far):
    @invariant
    def formats(self):
        return "." not in typed_label(self.a, "s") and "." in typed_label(100.0 - self.b, "s")


@cache
def fewest(amount):
    return amount and 1 + min(fewest(amount - coin) for coin in (1, 2, 5) if coin <= amount)


class Coins(Far):
    """Up to 100, change takes at most 19 fives and two more coins. Without its cache it takes for ever."""

    @invariant
    def fits(self):
        return fewest(self.a + self.b) <= 21


class Dropped(Far):
    """With two chunks, zip() stops before the stream does, and Python closes it."""

    def __init__(self):
        super().__init__()
        self.cancelled = False

    def stream(self):
        try:
            yield from range(1 + self.far)
        except BaseException:
            self.cancelled = True
            raise

    @action
    def read(self):
        list(zip(range(2), self.stream(), strict=False))

    @invariant
    def never_cancelled(self):
        return not self.cancelled


class DroppedQuietly(Dropped):
    def stream(self):
        try:
            yield from range(1 + self.far)
        except Exception:
            self.cancelled = True


class Lazy(Far):
    @invariant
    def each_has_a_first(self):
        rows = [
            itertools.permutations(range(10)),
            itertools.product(range(10), repeat=7),
            itertools.combinations(range(30), 10),
            itertools.combinations_with_replacement(range(20), 10),
        ]
        return all(any(row[-1] != self.a + self.b for row in each) for each in rows)


class ZeroComesFirst(Far):
    """CPython walks {0, 7} from 0."""

    @action
    def check(self):
        require(not any(700 % size == 0 for size in {7, 7 - 7 * self.far}))


class ZeroInTheMiddle(Far):
    """Both the order given and its reverse stop before the member that raises."""

    @action
    def check(self):
        require(all(1 // size > 5 for _, size in {("a", 1), ("b", 1 - self.far), ("c", 1)}))


class ZeroInPython(Far):
    @action
    def check(self):
        sizes = {("a", Fraction(1)), ("b", Fraction(1 - self.far)), ("c", Fraction(1))}
        require(all(1 // size > 5 for _, size in sizes))


class ZeroInAnInnerSet(Far):
    @action
    def check(self):
        sizes = {("a", 1), ("b", 1 - self.far), ("c", 1)}
        require(all(top // size > 5 for top in (1, 2) for _, size in sizes))


class GuardedInAList(Far):
    """A list has one order, so what comes after its deciding member is never looked at."""

    @invariant
    def decided(self):
        return any(top // size > 0 for top in {1 + self.a, 2 + self.a} for size in [1, 0])


class TouchesOnlyWhatItReaches(Far):
    def __init__(self):
        super().__init__()
        self.seen = defaultdict(int, a=0, b=0, c=0)

    @action
    def check(self):
        any(self.seen[key] == 0 for key in {"a", "b" * (1 + self.far), "c"})


class Incomparable(Far):
    """min() raises only if the two tied pairs come before the least."""

    @action
    def check(self):
        require(min({(0, "x"), (1, None), (2 - self.far, "y")})[0])


class LimitComesFirst(Far):
    """Python works out `maxlen` before the generator takes anything."""

    def __init__(self):
        super().__init__()
        self.kept = 2

    @action
    def drain(self):
        spare = [0] * 9
        self.kept = len(deque((spare.pop() for _ in range(2)), maxlen=2 - self.far * (len(spare) - 7) // 2))

    @invariant
    def keeps_both(self):
        return self.kept == 2


@dataclass(frozen=True)
class Round:
    epoch: int
    view: object


class Pair(NamedTuple):
    first: int
    second: Round


class Term:
    def __init__(self, *parts):
        self.parts = parts

    def __hash__(self):
        return hash(self.parts)


class Hashed(Far):
    @invariant
    def as_its_fields(self):
        return hash(Pair(self.a, Round(1, Term(Fraction(2))))) % 7 == hash((self.a, (1, (2,)))) % 7


class HashedName(Far):
    @invariant
    def some_leader(self):
        return hash(Round(self.a, Term("x"))) % 3 < 3  # refused
