"""State that the interpreter or the kernel keeps, and reads that no attribute or item spells out."""

import asyncio
import functools
import operator
import os
import sched
import sys
import threading
import time
from contextlib import suppress
from enum import Enum
from pathlib import Path

from mcheck import Scenario, at_end, process, tool


class ReadThenWritten(Scenario, violates="unchanged"):
    """The reader runs first by default, so only a conflict makes the search try the other order."""

    def __init__(self):
        self.seen = None

    @process
    def reader(self):
        self.seen = self.read()

    @process
    def writer(self):
        self.write()

    @at_end
    def unchanged(self):
        return not self.seen

    def read(self):
        return Plan.FREE.users

    def write(self):
        Plan.FREE.users = 1


class Plan(Enum):
    FREE = 1
    PAID = 2

    def __init__(self, _):
        self.users = 0


class AnEnumMemberIsReadInC(ReadThenWritten, violates="unchanged"):
    def read(self):
        return sum(map(operator.attrgetter("users"), [Plan.FREE]))


class AnEnumMemberIsFoundThroughItsClass(ReadThenWritten, violates="unchanged"):
    def read(self):
        return max(Plan, key=operator.attrgetter("users")) is Plan.PAID

    def write(self):
        Plan.PAID.users = 1


class Plugin:
    pass


class Registered:
    def __init_subclass__(cls):
        pass


class ASubclassIsDefined(ReadThenWritten, violates="unchanged"):
    def read(self):
        return Plugin.__subclasses__()

    def write(self):
        class Late(Plugin):
            pass


class ASubclassIsMadeByACall(ASubclassIsDefined, violates="unchanged"):
    def write(self):
        type("Late", (Plugin,), {})


class ASubclassNeverTellsObject(ReadThenWritten, violates="unchanged"):
    def read(self):
        return Registered.__subclasses__()

    def write(self):
        type("Late", (Registered,), {})


def two_lines():
    yield
    yield


class AGeneratorsFrameMoves(ReadThenWritten, violates="unchanged"):
    def __init__(self):
        self.lines = two_lines()
        self.frame, self.first = self.lines.gi_frame, self.lines.gi_frame.f_lineno

    def read(self):
        return self.frame.f_lineno != self.first

    def write(self):
        next(self.lines)


class ATracebackIsCut(ReadThenWritten, violates="unchanged"):
    def __init__(self):
        try:
            self.fail()
        except KeyError as error:
            self.traceback = error.__traceback__

    def fail(self):
        raise KeyError

    def read(self):
        return self.traceback.tb_next is None

    def write(self):
        self.traceback.tb_next = None


class AThreadIsSeenAtWork(ReadThenWritten, violates="unchanged"):
    def read(self):
        return any(frame.f_code.co_name == "write" for frame in sys._current_frames().values())

    def write(self):
        self.written = True


class APartialCopiesAnothersKeywords(ReadThenWritten, violates="unchanged"):
    def __init__(self):
        self.inner = functools.partial(dict)

    def read(self):
        return functools.partial(self.inner).keywords

    def write(self):
        self.inner.keywords["late"] = True


class Order:
    def __init__(self):
        self.state, self.lock = "new", threading.Lock()

    def is_urgent(self):
        with self.lock:
            return False

    @property
    def urgent(self):
        return self.is_urgent()


class AGuardComesBetweenTwoCases(Scenario, violates="never_between"):
    def __init__(self):
        self.order, self.looked, self.seen = Order(), [], None

    def look(self, order):
        match order:
            case Order(state="new") if self.note():
                pass
            case Order(state="paid"):
                return True

    def note(self):
        self.was_new = True

    @process
    def reader(self):
        self.was_new = False
        self.seen = self.look(self.order)

    @process
    def writer(self):
        self.order.state = "paid"

    @at_end
    def never_between(self):
        return not (self.seen and self.was_new)


class Ticket:
    def __init__(self):
        self.state = "new"

    @property
    def pause(self):
        return 0


class APropertyComesBetweenTwoReads(Scenario, violates="no_exceptions"):
    def __init__(self):
        self.ticket = Ticket()

    @process
    def reader(self):
        match self.ticket:
            case Ticket(state="paid"):
                pass
            case Ticket(pause=0, state="new"):
                pass
            case _:
                raise AssertionError("it is neither")

    @process
    def writer(self):
        self.ticket.state = "paid"


class PatternsAloneAreAtomic(Scenario):
    def __init__(self):
        self.ticket = Ticket()

    @process
    def reader(self):
        match self.ticket:
            case Ticket(state="paid"):
                pass
            case Ticket(state="new"):
                pass
            case _:
                raise AssertionError("it is neither")

    @process
    def writer(self):
        self.ticket.state = "paid"


class TwoWriteToAPipe(Scenario, violates="in_order"):
    def __init__(self):
        self.out, self.into = os.pipe()

    @process(byte=(b"a", b"b"))
    def writer(self, byte):
        os.write(self.into, byte)

    @at_end
    def in_order(self):
        return os.read(self.out, 2) == b"ab"


class APipeIsReadWithoutWaiting(ReadThenWritten, violates="unchanged"):
    def __init__(self):
        self.seen, (self.out, self.into) = None, os.pipe()
        os.set_blocking(self.out, False)

    def read(self):
        with suppress(BlockingIOError):
            return os.read(self.out, 1)

    def write(self):
        os.write(self.into, b"a")


class AReaderWaitsForTheEndOfAPipe(Scenario):
    def __init__(self):
        self.out, self.into = os.pipe()

    @process
    def reader(self):
        with open(self.out, "rb") as file:
            assert file.read() == b"ab"

    @process
    def writer(self):
        os.write(self.into, b"a")
        os.write(self.into, b"b")
        os.close(self.into)


class AReadOfAPipeMayBeShort(Scenario, violates="no_exceptions"):
    def __init__(self):
        self.out, self.into = os.pipe()

    @process
    def writer(self):
        os.write(self.into, b"a")
        os.write(self.into, b"b")

    @process
    def reader(self):
        assert os.read(self.out, 2) == b"ab"


def logged(method):
    @functools.wraps(method)
    def wrapper(self, *arguments):
        self.requests += 1
        return method(self, *arguments)

    return wrapper


class Ledger:
    def __init__(self):
        self.entries, self.requests = [], 0

    @logged
    async def add(self, entry):
        self.entries.append(entry)


class ADecoratedCallCanTimeOut(Scenario, violates="no_exceptions"):
    def __init__(self):
        self.ledger = tool(Ledger())

    @process
    async def client(self):
        await asyncio.wait_for(self.ledger.add(1), 5)


class DecoratedCallsLandInAnyOrder(Scenario, violates="in_order"):
    def __init__(self):
        self.ledger = tool(Ledger())

    @process
    async def client(self):
        await asyncio.gather(self.ledger.add(1), self.ledger.add(2))

    @at_end
    def in_order(self):
        return self.ledger.entries == [1, 2]


class ADecoratedCallTakesEffectOnce(Scenario):
    def __init__(self):
        self.ledger = tool(Ledger())

    @process
    async def client(self):
        self.ledger.add(0).close()
        await asyncio.gather(self.ledger.add(1), self.ledger.add(2))

    @at_end
    def once(self):
        return sorted(self.ledger.entries) == [1, 2] and self.ledger.requests == 3


class OneCallTakesAllOfAGenerator(Scenario):
    """C does not switch between two members, so the other thread finds the generator running, or empty."""

    def __init__(self):
        self.got, self.numbers = [], (time.sleep(0) for _ in range(2))

    @process(me=(1, 2))
    def consumer(self, me):
        with suppress(ValueError):
            self.got.append(len(list(self.numbers)))

    @at_end
    def whole(self):
        return 1 not in self.got


class OnlyALibraryReadsTheClock(Scenario, violates="no_exceptions"):
    """The event is due if the thread is held up between the scheduler's readings."""

    @process
    def alone(self):
        ran, events = [], sched.scheduler()
        events.enter(0.5, 1, ran.append, ["late"])
        events.run(blocking=False)
        assert not ran


class TwoThreadsWriteLines(Scenario, violates="together"):
    def __init__(self):
        self.file = open("log", "w", buffering=1)  # noqa: SIM115

    @process(me=("a", "b"))
    def writer(self, me):
        self.file.writelines([f"{me}\n"] * 2)

    @at_end
    def together(self):
        return Path("log").read_text() in ("a\na\nb\nb\n", "b\nb\na\na\n")


class OneCallReadsAFileInParts(Scenario, violates="no_exceptions"):
    def __init__(self):
        Path("data").write_bytes(b"a\n" * 20)

    @process
    def writer(self):
        with open("data", "r+b", buffering=0) as file:
            file.write(b"b\n" * 20)

    @process
    def reader(self):
        with open("data", "rb", buffering=16) as file:
            assert len(set(file)) == 1


class TwoThreadsIterateOverAFile(Scenario):
    def __init__(self):
        Path("data").write_bytes(b"a\nb\n")
        self.file, self.lines = open("data", "rb"), []  # noqa: SIM115

    @process(me=("a", "b"))
    def reader(self, me):
        self.lines.extend(list(self.file))

    @at_end
    def once(self):
        return sorted(self.lines) == [b"a\n", b"b\n"]


class ALoopWaitsForAModule(Scenario):
    """No footprint has `sys.modules`."""

    @process
    def waiter(self):
        while "late" not in sys.modules:
            pass

    @process
    def importer(self):
        operator.setitem(sys.modules, "late", sys)


class TheTimesOfTheProcessFollowTheClock(Scenario):
    @process
    def alone(self):
        start = os.times().elapsed
        time.sleep(2)
        assert os.times().elapsed - start >= 2
