"""Functions in the state, and processes that pause in a loop over a dict."""

from collections import defaultdict

from mcheck import Protocol, action, at_end, eventually, invariant, process, require, tool


def adder(amount):
    def add(total: int, times: int = 1) -> int:
        """Adds."""
        return total + amount * times

    return add


class Annotated(Protocol):
    def __init__(self):
        self.add, self.total = adder(1), 0

    @action(amount=(1, 2, 3))
    def swap(self, amount):
        self.add = adder(amount)

    @action(fair="weak")
    def apply(self):
        require(self.total < 8)
        self.total = self.add(self.total)

    @invariant
    def small(self):
        return self.total < 11

    @eventually
    def fills(self):
        return self.total >= 8


class SharedLambda(Protocol):
    def __init__(self):
        self.first = self.second = lambda total: total + 1
        self.rules, self.total = [self.first, self.first], 0

    @action
    def renew(self):
        self.first = lambda total: total + 2

    @action
    def share(self):
        self.second = self.first

    @action(at=(0, 1))
    def keep(self, at):
        self.rules[at] = self.second

    @action(at=(0, 1))
    def apply(self, at):
        require(self.total < 6)
        self.total = self.rules[at](self.total)

    @invariant
    def small(self):
        return self.total < 8


class Factories(Protocol):
    def __init__(self):
        self.counts = defaultdict(lambda: 0)
        self.groups = {"a": defaultdict(lambda: defaultdict(int))}

    @action(key="abc")
    def count(self, key):
        require(self.counts.get(key, 0) < 2)
        self.counts[key] += 1
        self.groups["a"][key][key] += 1


class DictLoop(Protocol):
    def __init__(self):
        self.balances, self.log = {"a": 1, "b": 2, "c": 3}, tool([])

    @process
    def report(self):
        for name, balance in self.balances.items():
            self.log.append((name, balance))

    @action(name="abc", budget=2)
    def deposit(self, name):
        self.balances[name] += 1

    @at_end
    def reported(self):
        return len(self.log) == 3


class DictLoopUnderChange(DictLoop):
    @action(budget=1)
    def open(self):
        self.balances["d"] = 0

    @at_end
    def reported(self):
        return len(self.log) >= 3


class LocalDictLoop(Protocol):
    def __init__(self):
        self.log = tool([])

    @process(worker=(0, 1))
    def report(self, worker):
        for name in {"a": 1, "b": 2, "c": 3}:
            self.log.append((name, worker))

    @at_end
    def reported(self):
        return len(self.log) == 6
