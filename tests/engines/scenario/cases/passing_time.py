"""Clocks advance, and short timers can fire while code runs.

A class holds, unless it says what it violates.
"""

import asyncio
import contextlib
import datetime
import hashlib
import logging
import os
import pathlib
import queue
import threading
import time

from mcheck import Scenario, at_end, process


class BusyUntilADeadline(Scenario):
    """A loop that watches the clock reaches its deadline."""

    @process
    def job(self):
        end = time.monotonic() + 0.01
        n = 0
        while time.monotonic() < end:
            n += 1


def import_rows(rows):
    start = time.perf_counter()
    total = sum(len(row) for row in rows)
    return total / (time.perf_counter() - start)


class RateOfAComputation(Scenario):
    """Two readings of the clock differ, so nothing is divided by zero."""

    @process
    def job(self):
        import_rows(["a", "b"])


class RateOfAWrite(Scenario):
    """The clock moves across a write."""

    @process
    def worker(self):
        start = time.perf_counter()
        with open("out", "w") as file:
            written = file.write("x" * 1000)
        assert written / (time.perf_counter() - start) > 0


class TimestampsAsPriorities(Scenario):
    """The timestamps differ, so the dicts are never compared."""

    @process
    def job(self):
        q = queue.PriorityQueue()
        for n in (1, 2):
            q.put((time.monotonic_ns(), {"n": n}))


class UpdatedAfterCreated(Scenario):
    """`now` is later after a write than before it."""

    @process
    def job(self):
        created = datetime.datetime.now()
        pathlib.Path("doc.txt").write_text("x")
        assert datetime.datetime.now() > created


class OverdueTimers(Scenario):
    """Timers that came due while the loop was blocked fire in the order of their deadlines."""

    @process
    async def main(self):
        fired = []

        async def after(delay):
            await asyncio.sleep(delay)
            fired.append(delay)

        tasks = [asyncio.create_task(after(0.1)), asyncio.create_task(after(0.2))]
        await asyncio.sleep(0)
        time.sleep(0.3)
        await asyncio.gather(*tasks)
        assert fired == [0.1, 0.2], fired


class SameDeadline(Scenario, violates="no_exceptions"):
    """Timers with one deadline come off a heap, and not in the order in which they were set."""

    @process
    async def main(self):
        fired, loop = [], asyncio.get_running_loop()
        when = loop.time() + 0.05
        for n in range(4):
            loop.call_at(when, fired.append, n)
        await asyncio.sleep(0.1)
        assert fired == [0, 1, 2, 3], fired


class TimeoutOfALockIgnored(Scenario, violates="no_exceptions"):
    """`acquire` can time out, and then the lock is released once too often."""

    def __init__(self):
        self.lock = threading.Lock()

    @process(me=(1, 2))
    def main(self, me):
        self.lock.acquire(timeout=0.001)
        try:
            hashlib.pbkdf2_hmac("sha256", b"p", b"s", 20000)
        finally:
            self.lock.release()


class SleepInPlaceOfAJoin(Scenario, violates="no_exceptions"):
    """The sleep can end before the thread does."""

    @process
    def main(self):
        out = []
        threading.Thread(target=lambda: out.append(hashlib.pbkdf2_hmac("sha256", b"p", b"s", 20000))).start()
        time.sleep(0.001)
        assert out


class Sessions:
    def __init__(self):
        self.items = {"a": 1}
        self.sweeper = threading.Thread(target=self.sweep, daemon=True)
        self.sweeper.start()

    def sweep(self):
        while True:
            time.sleep(0.001)
            for key in self.items:
                logging.debug(key)

    def login(self, user):
        self.items[user] = time.time()


class SweeperMeetsALogin(Scenario, violates="no_exceptions"):
    """The sweeper can wake among the logins, and its loop then raises RuntimeError."""

    @process
    def main(self):
        sessions = Sessions()
        for user in "bcd":
            sessions.login(user)


def export(path):
    pathlib.Path(path).write_text(hashlib.pbkdf2_hmac("sha256", b"p", b"s", 20000).hex())


class TimeoutLeavesAThreadRunning(Scenario, violates="honest"):
    """`wait_for` can time out, and the export still goes through."""

    @process
    async def main(self):
        try:
            await asyncio.wait_for(asyncio.to_thread(export, "out"), 0.001)
        except TimeoutError:
            self.reported_failed = True

    @at_end
    def honest(self):
        return not (hasattr(self, "reported_failed") and os.path.exists("out"))


class IdleWorkerLeaves(Scenario, violates="no_exceptions"):
    """The worker's `get` can time out before the job is put."""

    @process
    def main(self):
        q, done = queue.Queue(), []

        def worker():
            with contextlib.suppress(queue.Empty):
                while True:
                    done.append(q.get(timeout=0.001))

        t = threading.Thread(target=worker)
        t.start()
        pathlib.Path("a").write_text("x")
        q.put(1)
        t.join()
        assert done
