"""Kills, files and SQLite. A class holds, unless it says what it violates."""

import asyncio
import fcntl
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from mcheck import Scenario, at_end, invariant, process, sometimes, tool


class Replaces(Scenario):
    def __init__(self):
        Path("count").write_text("0")

    def save(self, text):
        with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file:
            file.write(text)
        os.replace(file.name, "count")

    @process(crashes=1)
    def worker(self):
        self.save(str(int(Path("count").read_text()) + 1))

    @sometimes
    def counts_twice(self):
        return Path("count").read_text() == "2"


class Overwrites(Replaces, violates="no_exceptions"):
    def save(self, text):
        Path("count").write_text(text)


class Flocked(Scenario):
    lock = staticmethod(fcntl.flock)

    def __init__(self):
        Path("count").write_text("0")

    @process(me="ab")
    def worker(self, me):
        with open("lock", "w") as lock:
            self.lock(lock, fcntl.LOCK_EX)
            Path("count").write_text(str(int(Path("count").read_text() or 0) + 1))

    @at_end
    def both_counted(self):
        return Path("count").read_text() == "2"


class Lockfed(Flocked):
    lock = staticmethod(fcntl.lockf)


class Unlocked(Flocked, violates="both_counted"):
    lock = staticmethod(lambda *_: None)


class KillFreesTheLock(Scenario):
    @process(crashes=1)
    def worker(self):
        with open("lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            Path("done").touch()


class Service:
    def __init__(self):
        self.open = 0

    async def change(self, by):
        self.open += by


class KillRunsNoFinally(Scenario, violates="closed"):
    def __init__(self):
        self.service = tool(Service())

    @process(crashes=1)
    async def worker(self):
        await self.service.change(1)
        try:
            await asyncio.sleep(1)
        finally:
            await self.service.change(-1)

    @at_end
    def closed(self):
        return self.service.open == 0


class Immediate(Scenario):
    mode, begin = "DELETE", "BEGIN IMMEDIATE"

    def __init__(self):
        self.db = sqlite3.connect("bank.db")
        self.db.executescript(
            f"PRAGMA journal_mode = {self.mode}; CREATE TABLE t(a, b); INSERT INTO t VALUES (5, 5);"
        )

    @process(me="xy")
    def teller(self, me):
        with closing(sqlite3.connect("bank.db", isolation_level=None)) as db:
            db.execute(self.begin)
            [a] = db.execute("SELECT a FROM t").fetchone()
            db.execute("UPDATE t SET a = ?", (a - 1,))
            db.execute("UPDATE t SET b = b + 1")
            db.execute("COMMIT")

    @invariant
    def conserved(self):
        return self.db.execute("SELECT a + b FROM t").fetchall() == [(10,)]


class ImmediateInWal(Immediate):
    mode = "WAL"


class Deferred(Immediate, violates="no_exceptions"):
    """SQLite really does say "database is locked" at once, to a reader that wants to write."""

    begin = "BEGIN"


class DeferredInWal(Deferred, violates="no_exceptions"):
    mode = "WAL"


class KillRollsBack(Immediate):
    @process(crashes=1)
    def teller(self):
        super().teller("x")


class LoopsThatGetOn(Scenario):
    """None of these rounds changes a variable, and yet each loop ends."""

    @process
    def worker(self):
        os.makedirs("a/b")
        Path("data").write_text("# a\n# b\n1\n")
        os.chdir("a/b")
        while not os.path.exists("data"):
            os.chdir("..")
        with open("data") as file:
            while next(file).startswith("#"):
                pass
