"""What a property gives, or is given, must not pass for true when it says nothing."""

import itertools

from mcheck import Protocol, action, eventually, invariant, ltl, require


class _Counts(Protocol):
    def __init__(self):
        self.n, self.info = 0, {}

    @action(fair="weak")
    def up(self):
        require(self.n < 3)
        self.n += 1


class ComputesNone(_Counts):
    @invariant
    def small(self):
        assert self.n >= 0
        return self.info.get("limit") and self.n < 3


class FallsOff(_Counts):
    @eventually
    def large(self):
        assert self.n >= 0
        if self.n > 5:
            return True


class ReturnsEarly(_Counts):
    @invariant
    def small(self):
        if not self.n:
            return self.n < 1 and not self.info
        assert self.n < 4


class Awaitable(_Counts):
    async def is_large(self):
        return self.n > 5

    large = ltl.eventually(lambda s: s.is_large())


class OneIteratorTwice(_Counts):
    pairs = itertools.combinations(range(3), 2)

    @action(pair=pairs)
    def link(self, pair):
        self.info = {"last": pair}

    @invariant(pair=pairs)
    def unlinked(self, pair):
        return self.info.get("last") != pair


class EmptyDomain(_Counts):
    @invariant(i=range(0))
    def never(self, i):
        return False


class InASet(_Counts):
    goals = frozenset({ltl.always(lambda s: s.n == 0)})


class InANestedClass(_Counts):
    class Goals:
        never = ltl.always(lambda s: s.n == 0)


EXPECTED = {
    "InASet": {"refused": ["frozenset of formulas"]},
    "InANestedClass": {"refused": ["nested class"]},
    "ComputesNone": {"refused": ["returns None"]},
    "FallsOff": {"refused": ["returns None"]},
    "ReturnsEarly": {"small": "holds"},
    "Awaitable": {"refused": ["coroutine"]},
    "OneIteratorTwice": {"unlinked": "violated"},
    "EmptyDomain": {"never": {"verdict": "holds", "message": "only because the domain of i is empty"}},
}
