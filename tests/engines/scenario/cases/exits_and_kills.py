"""What an exit cuts short, and what a kill takes with it. A class holds, unless it says what it violates."""

import functools
import logging
import os
import pathlib
import queue
import threading
import uuid

from mcheck import Scenario, at_end, process


class ExitBeforeADaemonShips(Scenario, violates="shipped"):
    """The program can exit before the daemon has shipped the event."""

    def __init__(self):
        self.sent = []

    @process
    def main(self):
        q = queue.Queue()

        def ship():
            while True:
                self.sent.append(q.get())

        threading.Thread(target=ship, daemon=True).start()
        q.put("event")

    @at_end
    def shipped(self):
        return self.sent == ["event"]


LOCK = threading.Lock()


class KillFreesAModulesLock(Scenario):
    """The next life has a lock of its own, which is free."""

    @process(crashes=1)
    def save(self):
        with LOCK:
            pathlib.Path("t").write_text("x")
            os.replace("t", "s")


class KillBetweenLoggedLines(Scenario, violates="whole"):
    """A kill can come between two lines that a FileHandler writes."""

    @process(crashes=1)
    def pay(self):
        log = logging.Logger("journal")
        log.addHandler(logging.FileHandler("journal"))
        if not os.path.getsize("journal"):
            log.warning("debit")
            log.warning("credit")

    @at_end
    def whole(self):
        return pathlib.Path("journal").read_text().split() == ["debit", "credit"]


@functools.cache
def idempotency_key(order):
    return uuid.uuid4().hex


class KillEmptiesACache(Scenario, violates="once"):
    """The next life has an empty cache, so it makes a new key and charges again."""

    def __init__(self):
        os.mkdir("charges")

    @process(crashes=1)
    def pay(self):
        pathlib.Path("charges", idempotency_key("order")).touch()

    @at_end
    def once(self):
        return len(os.listdir("charges")) == 1


class LocalDiesWithItsThread(Scenario):
    """A thread's local data is freed when it ends, which flushes the file."""

    @process
    def main(self):
        local = threading.local()

        def work():
            local.log = open("log", "w")  # noqa: SIM115
            local.log.write("done")

        worker = threading.Thread(target=work)
        worker.start()
        worker.join()
        with open("log") as log:
            assert log.read() == "done"


class Lease:
    __slots__ = ("pool",)

    def __init__(self, pool):
        self.pool = pool
        pool.append(1)

    def __del__(self):
        self.pool.pop()


class FinalizerRunsAtOnce(Scenario):
    """An object with slots is finalized as soon as nothing refers to it."""

    @process
    def main(self):
        pool = []
        Lease(pool)
        assert not pool
