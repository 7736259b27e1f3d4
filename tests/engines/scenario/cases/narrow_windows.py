"""Races that need a switch where no line of the source shows one, each beside the code that is safe."""

import asyncio
import queue
import random
import sqlite3
import threading
import time
from collections import defaultdict
from contextlib import nullcontext

from mcheck import Scenario, at_end, process, scenario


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


class FactoryInPython(Scenario, violates="one_lock"):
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
