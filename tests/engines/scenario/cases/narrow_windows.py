"""Races that need a switch where no line of the source shows one, each beside the code that is safe."""

import asyncio
import queue
import random
import sqlite3
import threading
import time
from collections import defaultdict
from contextlib import nullcontext

from mcheck import Scenario, at_end, invariant, process, require, scenario, tool, wait_until


class SetAsItsTimeRunsOut(Scenario, violates="no_exceptions"):
    patience = 1

    def __init__(self):
        self.done = threading.Event()

    @process
    def setter(self):
        time.sleep(1)
        self.done.set()

    @process
    def waiter(self):
        assert self.done.wait(self.patience)


class SetInGoodTime(SetAsItsTimeRunsOut):
    patience = 2


class PutFromAThread(Scenario, violates="no_deadlock"):
    def deliver(self, loop, inbox):
        inbox.put_nowait(1)

    @process
    async def consumer(self):
        inbox = asyncio.Queue()
        threading.Thread(target=self.deliver, args=(asyncio.get_running_loop(), inbox)).start()
        await inbox.get()


class PutThroughTheLoop(PutFromAThread):
    def deliver(self, loop, inbox):
        loop.call_soon_threadsafe(inbox.put_nowait, 1)


@scenario
async def a_timer_wakes_the_loop_that_a_thread_did_not():
    done = asyncio.Event()
    threading.Timer(1, done.set).start()
    await asyncio.gather(done.wait(), asyncio.sleep(2))


class StopFromAThread(Scenario, violates="no_deadlock"):
    def stop(self, loop):
        loop.stop()

    @process
    def main(self):
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        time.sleep(1)
        self.stop(loop)
        thread.join()


class StopThroughTheLoop(StopFromAThread):
    def stop(self, loop):
        loop.call_soon_threadsafe(loop.stop)


# Recent releases of Python keep a value that was put there while the factory ran, and so have no such race.
probe = defaultdict(lambda: probe.setdefault("key", 1) + 1)
RACE = {"violates": "one_lock"} if probe["key"] == 2 else {}


class FactoryInPython(Scenario, **RACE):
    factory = staticmethod(lambda: threading.Lock())

    def __init__(self):
        self.locks, self.got = defaultdict(self.factory), {}

    @process(me=(0, 1))
    def take(self, me):
        self.got[me] = self.locks["key"]

    @at_end
    def one_lock(self):
        return self.got[0] is self.got[1]


class FactoryInC(FactoryInPython):
    factory = threading.Lock


def count():
    number = 0
    while True:
        number += 1
        yield number


class SharedGenerator(Scenario, violates="no_exceptions"):
    guard = nullcontext

    def __init__(self):
        self.ids, self.lock = count(), self.guard()
        next(self.ids)

    @process(me=(0, 1))
    def draw(self, me):
        with self.lock:
            for _ in self.ids:
                break


class GuardedGenerator(SharedGenerator):
    guard = threading.Lock


class KeyFunction(Scenario, violates="no_exceptions"):
    def __init__(self):
        self.ages = {"a": 1, "b": 2}

    @process
    def evict(self):
        min(self.ages.items(), key=lambda pair: pair[1])

    @process
    def add(self):
        self.ages["c"] = 3


class KeyFunctionOnACopy(KeyFunction):
    @process
    def evict(self):
        min(self.ages.copy().items(), key=lambda pair: pair[1])


@scenario(violates="no_exceptions")
def a_thread_outlives_its_last_line():
    results = queue.SimpleQueue()
    thread = threading.Thread(target=lambda: results.put(1))
    thread.start()
    results.get()
    assert not thread.is_alive()


class SeededTwice(Scenario, violates="no_exceptions"):
    @process(me=(0, 1))
    def draw(self, me):
        random.seed(me)
        assert random.random() == random.Random(me).random()


class RowsCommitAlone(Scenario, violates="no_exceptions"):
    level = None

    def __init__(self):
        sqlite3.connect("db").execute("CREATE TABLE t (a)")

    @process
    def write(self):
        with sqlite3.connect("db", isolation_level=self.level) as db:
            assert db.executemany("INSERT INTO t VALUES (?)", [(1,), (2,)]).rowcount == 2

    def source(self):
        return sqlite3.connect("db")

    @process
    def read(self):
        assert len(self.source().execute("SELECT * FROM t").fetchall()) != 1


class RowsCommitTogether(RowsCommitAlone):
    level = "DEFERRED"


class BackupBetweenRows(RowsCommitAlone, violates="no_exceptions"):
    def source(self):
        copy = sqlite3.connect(":memory:")
        sqlite3.connect("db").backup(copy)
        return copy


class Node:
    def __init__(self):
        self.leads = False

    def lead(self, leads):
        self.leads = leads


class PropertyReadsAToolsAttribute(Scenario, violates="one_leader"):
    def __init__(self):
        self.nodes = [tool(Node()), tool(Node())]

    @process(me=(0, 1))
    def term(self, me):
        self.nodes[me].lead(True)
        self.nodes[me].lead(False)

    @invariant
    def one_leader(self):
        return not (self.nodes[0].leads and self.nodes[1].leads)


class PropertyReadsAToolsItem(Scenario, violates="one_leader"):
    def __init__(self):
        self.leads = tool({0: False, 1: False})

    @process(me=(0, 1))
    def term(self, me):
        self.leads[me] = True
        self.leads[me] = False

    @invariant
    def one_leader(self):
        return not (self.leads[0] and self.leads[1])


class ConditionsAreTriedAgain(Scenario):
    def __init__(self):
        self.node, self.inbox = tool(Node()), queue.Queue()

    @process
    def follower(self):
        wait_until(lambda: self.node.leads)
        wait_until(lambda: not self.inbox.empty())

    @process
    def leader(self):
        self.node.lead(True)
        self.inbox.put(1)


class Lease:
    expiry = 0

    async def acquire(self):
        require(time.monotonic() >= self.expiry)
        self.expiry = time.monotonic() + 5


@scenario
async def time_passes_for_those_that_wait_for_it():
    lease = tool(Lease())
    await asyncio.gather(lease.acquire(), lease.acquire(), asyncio.sleep(6))
    await lease.acquire()
    wait_until(lambda: time.monotonic() >= lease.expiry)


@scenario(violates="no_deadlock")
def time_does_not_go_back():
    start = time.monotonic()
    wait_until(lambda: time.monotonic() < start)
