"""Reads and writes that Python makes of something other than what the code names."""

import asyncio
import builtins
import collections
import contextvars
import ctypes
import dataclasses
import datetime
import decimal
import gettext
import itertools
import operator
import os
import pathlib
import signal
import threading
import time
import weakref
from contextlib import suppress

from mcheck import Scenario, at_end, process


class Base:
    limit = 1


class ReadTwice(Scenario, violates="no_exceptions"):
    """In either order of the two whole threads, both reads agree."""

    def read(self):
        return Base.limit

    def write(self):
        Base.limit = 2

    @process
    def reader(self):
        assert self.read() == self.read()

    @process
    def writer(self):
        self.write()


class Child(Base):
    def inherited(self):
        return super().limit


class ThroughSuper(ReadTwice, violates="no_exceptions"):
    def read(self):
        return Child().inherited()


class InAClassBody(ReadTwice, violates="no_exceptions"):
    def read(self):
        class Options:
            limit = Base.limit

        return Options.limit


class Local(Base, threading.local):
    pass


class TheDefaultOfAThreadLocal(ReadTwice, violates="no_exceptions"):
    def read(self):
        return Local().limit


class Meta(Base, type):
    pass


class Model(metaclass=Meta):
    pass


class OnAMetaclass(ReadTwice, violates="no_exceptions"):
    def read(self):
        return Model.limit


class Account:
    balance = property(operator.attrgetter("limit"))

    def __init__(self):
        self.limit = 1


class ByAGetterInC(ReadTwice, violates="no_exceptions"):
    def __init__(self):
        self.account = Account()

    def read(self):
        return self.account.balance

    def write(self):
        self.account.limit = 2


class ALoopWaitsOnAGetterInC(ByAGetterInC):
    @process
    def reader(self):
        while self.read() == 1:
            pass


class ThroughABoundMethod(ReadTwice, violates="no_exceptions"):
    def read(self):
        return hasattr(self.write, "busy")

    def write(self):
        ThroughABoundMethod.write.busy = True


class ABuiltInIsReplaced(ReadTwice, violates="no_exceptions"):
    def read(self):
        return ascii

    def write(self):
        builtins.ascii = repr


class ABuiltInIsShadowed(ABuiltInIsReplaced, violates="no_exceptions"):
    def write(self):
        globals()["ascii"] = repr


class ALibraryImportsWhatItChanges(ReadTwice, violates="no_exceptions"):
    def read(self):
        return hasattr(builtins, "_")

    def write(self):
        gettext.NullTranslations().install()


class Inner(ctypes.Structure):
    _fields_ = [("count", ctypes.c_int)]


class Outer(ctypes.Structure):
    _fields_ = [("inner", Inner)]


class AStructureInAnother(ReadTwice, violates="no_exceptions"):
    def __init__(self):
        self.outer = Outer()

    def read(self):
        return self.outer.inner.count

    def write(self):
        self.outer.inner.count = 1


class AnOperatorWithANumber(ReadTwice, violates="no_exceptions"):
    def __init__(self):
        self.items = [1]
        self.read = self.items.copy

    def write(self):
        items = self.items
        items *= 2


PENDING = {}


@dataclasses.dataclass
class Batch:
    size: int = 0
    items: dict = dataclasses.field(default_factory=PENDING.copy)


class ADataclassIsReset(ReadTwice, violates="no_exceptions"):
    def __init__(self):
        self.batch = Batch(1)

    def read(self):
        return self.batch.size

    def write(self):
        self.batch.__init__()


class ADefaultComesFromC(ReadTwice, violates="no_exceptions"):
    def read(self):
        return Batch().items

    def write(self):
        PENDING["key"] = 1


class AFactoryHasState(ReadTwice, violates="no_exceptions"):
    def __init__(self):
        self.counter = itertools.count()
        self.ids = collections.defaultdict(self.counter.__next__)

    def read(self):
        return self.ids[len(self.ids)] - len(self.ids)

    def write(self):
        next(self.counter)


class AWeakReferenceCallsC(ReadTwice, violates="no_exceptions"):
    def __init__(self):
        self.held, self.live = Base(), set()
        self.live.add(weakref.ref(self.held, self.live.discard))

    def read(self):
        return len(self.live)

    def write(self):
        self.held = None


class TheTimeZoneChanges(ReadTwice, violates="no_exceptions"):
    def __init__(self):
        os.environ["TZ"] = "UTC0"
        time.tzset()

    def read(self):
        return datetime.datetime.fromtimestamp(0).hour

    def write(self):
        os.environ["TZ"] = "JST-9"
        time.tzset()


class TwoContextsShareAPrecision(ReadTwice, violates="no_exceptions"):
    def __init__(self):
        self.precision, self.context = decimal.getcontext(), contextvars.copy_context()

    def read(self):
        return self.context.run(operator.truediv, decimal.Decimal(1), 3)

    def write(self):
        self.precision.prec = 2


class AGeneratorExpressionSeesAVariable(ReadTwice, violates="no_exceptions"):
    def __init__(self):
        self.steps = self.rebind()
        self.read = next(self.steps).__next__

    def rebind(self):
        factor = 1
        yield (factor for _ in range(2))
        factor = 2
        yield

    def write(self):
        next(self.steps)


class TwoThreadsShareAQueueOfAsyncio(Scenario, violates="no_exceptions"):
    def __init__(self):
        self.queue = asyncio.Queue()
        self.queue.put_nowait(1)

    @process(me=(1, 2))
    def take(self, me):
        with suppress(asyncio.QueueEmpty):
            self.queue.get_nowait()


class AnAlarmInterruptsALoneThread(Scenario, violates="sent_once"):
    seconds = 0.01

    def __init__(self):
        self.waiting, self.sent = [1], []

    def flush(self, *_):
        self.sent.extend(self.waiting)
        self.waiting.clear()

    @process
    def main(self):
        signal.signal(signal.SIGALRM, self.flush)
        signal.setitimer(signal.ITIMER_REAL, self.seconds)
        self.flush()
        signal.setitimer(signal.ITIMER_REAL, 0)

    @at_end
    def sent_once(self):
        return self.sent == [1]


class ALongAlarmDoesNot(AnAlarmInterruptsALoneThread):
    seconds = 5


class TwoFilesAreWritten(Scenario, violates=("same_time", "later_time")):
    """The kernel's clock may tick between the two, or not."""

    @process
    def main(self):
        for name in "ab":
            pathlib.Path(name).write_text(name)
        self.gap = os.path.getmtime("b") - os.path.getmtime("a")

    @at_end
    def same_time(self):
        return self.gap == 0

    @at_end
    def later_time(self):
        return self.gap > 0


@dataclasses.dataclass(frozen=True)
class Job:
    name: str

    def __lt__(self, other):
        return False


class ATieInASet(Scenario, violates="no_exceptions"):
    @process
    def main(self):
        assert min({Job("a"), Job("b")}).name == "a"


class FloatsAreSummedOverASet(Scenario, violates="no_exceptions"):
    """Python 3.12 makes up for rounding in a sum, but not for an overflow."""

    @process
    def main(self):
        prices = {"a": -1e308, "b": 1e308, "c": 1e308}
        assert sum(prices[name] for name in set(prices)) == 1e308


class AnyStopsBeforeAnError(Scenario, violates="no_exceptions"):
    @process
    def main(self):
        allowed = {"admin": True}
        assert any(allowed[role] for role in {"admin", "guest"})
