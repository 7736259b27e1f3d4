"""Annotations in more places, and dicts whose keys change under a paused loop."""

from collections import defaultdict
from collections.abc import Callable

from mcheck import Protocol, action, invariant, process, require, tool

kind = str


def scaler(factor):
    def scale(total: int, *, spare: list[int] | None = None) -> "int":
        return total * factor

    return scale


def after(inner):
    def step(total: int, then: Callable[[int], int] = inner) -> int:
        return then(total) + 1

    return step


class Nested(Protocol):
    """No closure is in the initial state, and a process that holds none sees them in its history."""

    def __init__(self):
        self.rules, self.total, self.log = {}, 1, tool([])

    @action(factor=(2, 3))
    def install(self, factor):
        require(not self.rules)
        self.rules["next"] = after(scaler(factor))

    @action(budget=2)
    def apply(self):
        require(self.rules)
        self.total = self.rules["next"](self.total)

    @process
    def report(self):
        self.log.append(self.total)
        self.log.append(self.total)

    @invariant
    def keeps_its_hints(self):
        return all(rule.__defaults__ and len(rule.__annotations__) in (0, 3) for rule in self.rules.values())


def parser(kind):
    def parse(text: kind):
        return kind(text)

    return parse


class HintedByACall(Protocol):
    def __init__(self):
        self.parse, self.total = parser(int), 0

    @action
    def apply(self):
        require(self.total < 8)
        self.total += self.parse("1")


class DefaultDictLoop(Protocol):
    def __init__(self):
        self.counts, self.log = defaultdict(int, a=1, b=2), tool([])

    @process(worker=(0, 1))
    def report(self, worker):
        for name in self.counts:
            self.log.append(name)

    @action(budget=2)
    def count(self):
        self.counts["a"] += 1


class KeysReplaced(Protocol):
    """That release saw nothing wrong. On real objects, the loop may meet "b" twice or not at all."""

    def __init__(self):
        self.counts, self.log = {"a": 1, "b": 2}, tool([])

    @process
    def report(self):
        for name in self.counts:
            self.log.append(name)

    @action(budget=3)
    def renew(self):
        self.counts["b"] = self.counts.pop("b")
