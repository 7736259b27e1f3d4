"""A process with `crashes=` is a program, and any other a thread. A class holds, unless it says otherwise."""

import fcntl
import os
import queue
import sqlite3
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

from mcheck import Scenario, at_end, process, sometimes


def lock(how=fcntl.flock, flags=0):
    how(os.open("lock", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX | flags)


def be_alone():
    os.mkdir("inside")
    os.rmdir("inside")


class AThreadLeaksItsLock(Scenario, violates="no_deadlock"):
    @process(me="ab")
    def worker(self, me):
        lock()


class AnExitFreesIt(Scenario, preemptions=1):
    def work(self):
        lock()
        be_alone()

    @process(me="ab", crashes=0)
    def worker(self, me):
        self.work()


class OnlyOnceItsThreadsHaveEnded(AnExitFreesIt):
    def work(self):
        lock()
        threading.Thread(target=be_alone).start()


class AndItEndsItsDaemons(AnExitFreesIt, preemptions=0):
    def work(self):
        lock(fcntl.lockf)
        threading.Thread(target=queue.SimpleQueue().get, daemon=True).start()
        threading.Thread(target=lambda: (time.sleep(60), os.rmdir("never")), daemon=True).start()


class SoAJobCanRunTwice(Scenario, violates="no_exceptions"):
    @process(me="ab", crashes=0)
    def job(self, me):
        with suppress(BlockingIOError):
            lock(flags=fcntl.LOCK_NB)
            os.mkdir("done")


class ButNotOneThatAllHaveInherited(Scenario, violates="no_deadlock"):
    def __init__(self):
        self.lock = os.open("lock", os.O_CREAT | os.O_RDWR)

    @process(crashes=0)
    def first(self):
        fcntl.flock(self.lock, fcntl.LOCK_EX)

    @process(crashes=0)
    def second(self):
        lock()


class AnExitFlushesFirst(Scenario, preemptions=1):
    def __init__(self):
        self.kept, self.seen = [], []

    @process(me="ab", crashes=0)
    def worker(self, me):
        self.kept.append(file := open("log", "a"))  # noqa: SIM115
        fcntl.flock(file, fcntl.LOCK_EX)
        self.seen.append(len(Path("log").read_text()))
        file.write(me)

    @at_end
    def each_saw_the_last(self):
        return self.seen == [0, 1]


class AnExitRollsBack(Scenario, preemptions=1):
    def __init__(self):
        self.kept = []
        sqlite3.connect("db").execute("create table t(x)")

    def insert(self):
        self.kept.append(db := sqlite3.connect("db", check_same_thread=False))
        db.execute("insert into t values (1)")

    @process(me="ab", crashes=0)
    def worker(self, me):
        self.insert()

    @at_end
    def nothing_is_stored(self):
        with closing(sqlite3.connect("db")) as db:
            return not db.execute("select * from t").fetchall()


class AThreadLeaksItsTransaction(AnExitRollsBack, violates="no_exceptions"):
    @process(me="ab")
    def worker(self, me):
        self.insert()


class ProgramsHaveTheirOwnPids(Scenario):
    def __init__(self):
        self.pids, self.alive = [], []

    @process(me="ab", crashes=0)
    def worker(self, me):
        self.alive += [psutil.pid_exists(pid) for pid in self.pids]
        self.pids.append(os.getpid())

    @at_end
    def they_differ(self):
        return len(set(self.pids)) == 2

    @sometimes
    def one_finds_the_other_gone(self):
        return self.alive == [False]


class ThreadsShareOne(Scenario, violates="no_exceptions"):
    @process(me="ab")
    def worker(self, me):
        os.mkdir(str(os.getpid()))
