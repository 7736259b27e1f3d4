"""A paused process shares something with the state through a callback, or through an object written in C."""

import operator
import weakref
from collections import defaultdict
from functools import partial

import numpy

from mcheck import Protocol, action, invariant, process, require, tool


class Listening(Protocol):
    """`listen` shares something, `publish` runs during its call, and `heard` says whether it noticed."""

    def __init__(self):
        self.store, self.shared, self.heard = tool({}), None, False

    def share(self, got):
        return got.append

    def use(self, shared):
        shared(1)

    def pause(self):
        self.store.get("k")

    @process
    def listen(self):
        got = []
        self.shared = self.share(got)
        self.pause()
        self.heard = bool(got)

    @action(budget=1)
    def publish(self):
        require(self.shared is not None)
        self.use(self.shared)

    @invariant
    def deaf(self):
        return not self.heard


class OutOfSight(Listening):
    def pause(self):
        sorted("k", key=self.store.get)


class InAPartial(Listening):
    def share(self, got):
        return partial(operator.iadd, got)

    def use(self, shared):
        shared([1])


class InAnException(Listening):
    def share(self, got):
        return ValueError(got)

    def use(self, shared):
        shared.args[0].append(1)


class InAFactory(Listening):
    def share(self, got):
        return defaultdict(lambda: got.append(1))

    def use(self, shared):
        shared["k"]


class BehindAnIterator(Listening):
    def share(self, got):
        return iter([got])

    def use(self, shared):
        next(shared).append(1)


class BehindAView(Listening):
    @process
    def listen(self):
        got = numpy.zeros(2)
        self.shared = got[:1]
        self.pause()
        self.heard = bool(got[0])

    def use(self, shared):
        shared.fill(1)


class Idle:
    pass


class Busy(Idle):
    pass


class InANamespace(Listening):
    @process
    def listen(self):
        self.shared = Idle()
        got = vars(self.shared)
        self.pause()
        self.heard = bool(got)

    def use(self, shared):
        shared.job = 1


class NamespaceOutOfSight(InANamespace, OutOfSight):
    pass


class WeaklyHeld(InANamespace):
    @process
    def listen(self):
        self.shared = Idle()
        worker = weakref.ref(self.shared)
        self.pause()
        self.heard = hasattr(worker(), "job")


class OwnNamespace(Listening):
    @process
    def listen(self):
        for name in vars(self):
            self.store.get(name)


class OtherClass(Listening):
    @process
    def listen(self):
        worker = self.shared = Idle()
        self.pause()
        self.heard = isinstance(worker, Busy)

    def use(self, shared):
        shared.__class__ = Busy


class Unsubscribes(Protocol):
    """Each callback is found again by its identity, and the process keeps its own `self`."""

    def __init__(self):
        self.log, self.callbacks = tool([]), []

    @process
    def listen(self):
        got = []
        mine = [lambda: self.log.remove(1), lambda: 0, partial(got.append, 1), got.append]
        self.callbacks += mine
        self.log.append(1)
        self.log.append(2)
        for callback in mine:
            self.callbacks.remove(callback)
        assert not self.callbacks


HEARD = {"deaf": {"verdict": "violated", "steps": 3}, "reference": False}
EXPECTED = {
    **dict.fromkeys(["Listening", "OutOfSight", "InAPartial", "InAnException", "InAFactory"], HEARD),
    **dict.fromkeys(["InANamespace", "NamespaceOutOfSight", "WeaklyHeld", "OtherClass"], HEARD),
    **{
        key: {"refused": ["cannot keep that one shared"]}
        for key in ["BehindAnIterator", "BehindAView", "OwnNamespace"]
    },
    "Unsubscribes": {"no_exceptions": "holds", "reference": False},
}
