"""Scenarios, each of which is violated: threads, tasks, timers, choices, kills, files and SQLite."""

import asyncio
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from mcheck import Scenario, at_end, choose, invariant, process, scenario, tool


class Bank:
    def __init__(self):
        self.paid = []

    def pay(self, name):
        self.paid.append(name)

    async def pay_later(self, name):
        self.paid.append(name)


class Raced(Scenario):
    def __init__(self, events=1):
        self.events, self.seen, self.credited = events, set(), 0

    @process(me=("t1", "t2"))
    def request(self, me):
        for event in range(self.events):
            if event not in self.seen:
                self.credited += 10
                self.seen.add(event)

    @invariant
    def credited_once(self):
        return self.credited <= 10 * self.events


class Crossed(Scenario):
    def __init__(self):
        self.locks = [threading.Lock(), threading.Lock()]

    @process(me=(0, 1))
    def transfer(self, me):
        with self.locks[me], self.locks[1 - me]:
            pass


class Killed(Scenario):
    def __init__(self):
        Path("count").write_text("0")

    @process(crashes=1)
    def worker(self):
        Path("count").write_text(str(int(Path("count").read_text()) + 1))


class Claimed(Scenario):
    def __init__(self):
        self.winners = []
        with closing(sqlite3.connect("jobs.db")) as db:
            db.executescript("CREATE TABLE job(owner); INSERT INTO job VALUES (NULL);")

    @process(me="ab")
    def worker(self, me):
        with closing(sqlite3.connect("jobs.db", isolation_level=None)) as db:
            if db.execute("SELECT owner FROM job").fetchall() == [(None,)]:
                db.execute("UPDATE job SET owner = ?", (me,))
                self.winners.append(me)

    @at_end
    def one_winner(self):
        return len(self.winners) == 1


class Chosen(Scenario):
    """It chooses in `__init__`, and again after walking a set whose order does not matter."""

    def __init__(self):
        self.bank, self.limit = tool(Bank()), choose([5, 2])

    @process
    def payroll(self):
        for name in {"ann", "bob"}:
            self.bank.pay(name)
        if choose(["no", "maybe", "yes"], "a bonus") == "yes":
            self.bank.pay("bonus")

    @at_end
    def within_limit(self):
        return len(self.bank.paid) <= self.limit


@scenario
def ann_is_first():
    """It fails under the hash seed that it was recorded with, and not under every other."""
    assert next(iter({"ann", "bob"})) == "ann"


@scenario
def bob_is_first():
    assert next(iter({"ann", "bob"})) == "bob"


@scenario
async def retried():
    bank = tool(Bank())
    try:
        await asyncio.wait_for(bank.pay_later("ann"), timeout=5)
    except TimeoutError:
        await bank.pay_later("ann")
    assert len(bank.paid) == 1


@scenario
def outlasted():
    bank, until = tool(Bank()), time.time() + 30
    bank.pay("ann")
    assert time.time() < until


@scenario
def pooled():
    counts = {"n": 0}
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: counts.update(n=counts["n"] + 1), range(2)))
    assert counts["n"] == 2
