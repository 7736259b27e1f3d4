"""Properties with no clear answer, values that no state can hold, and the stated limits."""

import itertools
import threading

from _counter import Counter

from mcheck import action, choose, invariant, require


class ReturnsNothing(Counter):
    @invariant
    def fine(self):  # refused: None
        self.n < 5  # noqa: B015


class ReturnsANumber(Counter):
    @invariant
    def fine(self):  # refused: bool
        return self.n + 1


class PropertyWrites(Counter):
    @invariant
    def fine(self):
        self.checked = True  # refused nearby: checked
        return True


class PropertyRaises(Counter):
    @invariant
    def fine(self):
        return {}[self.n]  # refused: KeyError


class PropertyRequires(Counter):
    @invariant
    def fine(self):
        require(self.n < 5)  # refused: require()
        return True


class PropertyChooses(Counter):
    @invariant
    def fine(self):
        return choose([True])  # refused: choose()


class InitRaises(Counter):
    def prepare(self):
        raise ValueError("no")  # refused: ValueError


class HoldsAFile(Counter):
    def work(self):
        with open(__file__) as self.file:  # refused nearby: file holding
            pass


class HoldsAGenerator(Counter):
    def work(self):
        self.rest = (n for n in range(3))  # refused nearby: rest holding


class HoldsAHeldLock(Counter):
    def work(self):
        self.lock = threading.Lock()
        self.lock.acquire()  # refused nearby: lock that is still held


class TooDeep(Counter):
    def work(self):
        self.nest = ()
        for _ in range(200):  # refused nearby: nested more than
            self.nest = (self.nest,)


class TooBig(Counter):
    def work(self):
        self.big = [(0,) * 2_000_000]  # refused nearby: members


class TooManyInstances(Counter):
    @action(a=range(1000), b=range(1000))
    def other(self, a, b):  # refused: instances
        pass


class TooManyOptions(Counter):
    def work(self):
        choose(itertools.count())  # refused: options


class EndlessChoices(Counter):
    def work(self):
        while choose([True, False]):  # refused: Does the loop always end
            pass


class Recursion(Counter):
    def work(self):
        self.work()  # refused nearby: recursion
