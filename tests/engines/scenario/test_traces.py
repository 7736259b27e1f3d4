"""What a scenario's trace says: the pair that decides the failure, and the events around it."""

import asyncio
import json
import os
import sqlite3
import threading
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import pytest
from sortedcontainers import SortedDict

import mcheck
from mcheck import Scenario, at_end, process, tool
from mcheck._engines.scenario import replay
from mcheck._report.text.results import report


class HarmlessPairs(Scenario):
    def __init__(self):
        self.last, self.balance = {}, 10

    @process(me=("a", "b"))
    def withdraw(self, me):
        for key in range(8):
            self.last[key] = me
        if self.balance >= 10:
            for key in range(8):
                self.last.get(key)
            self.balance -= 10

    @at_end
    def not_overdrawn(self):
        return self.balance >= 0


class Store:
    value = 0

    def get(self):
        return self.value

    def put(self, value):
        self.value = value


class ThroughATool(Scenario):
    def __init__(self):
        self.store = tool(Store())

    @process(me=("a", "b"))
    def add(self, me):
        self.store.put(self.store.get() + 1)

    @at_end
    def both_added(self):
        return self.store.value == 2


class InSql(Scenario):
    def __init__(self):
        with closing(sqlite3.connect("db", isolation_level=None)) as db:
            db.execute("CREATE TABLE t AS SELECT 0 AS n")
        self.written = set()

    @process(me=("a", "b"))
    def add(self, me):
        with closing(sqlite3.connect("db", isolation_level=None)) as db:
            [[seen]] = db.execute("SELECT n FROM t").fetchall()
            db.execute("UPDATE t SET n = ?", (seen + 1,))
        self.written.add(seen + 1)

    @at_end
    def both_added(self):
        return self.written == {1, 2}


class OnAFile(Scenario):
    def __init__(self):
        Path("job").touch()

    @process(me=("a", "b"))
    def take(self, me):
        if os.path.exists("job"):
            os.remove("job")


class AmongTasks(Scenario):
    tasks = 2

    def __init__(self):
        self.count = 0

    async def add(self):
        seen = self.count
        await asyncio.sleep(1)
        self.count = seen + 1

    @process
    async def main(self):
        await asyncio.gather(*(self.add() for _ in range(self.tasks)))

    @at_end
    def all_added(self):
        return self.count == self.tasks


class AmongThreeTasks(AmongTasks):
    tasks = 3


class UnderALock(Scenario):
    def __init__(self):
        self.lock, self.calls, self.count = threading.Lock(), 0, 0

    @process(me=("a", "b"))
    def add(self, me):
        with self.lock:
            self.calls += 1
            seen = self.count
        with self.lock:
            self.count = seen + 1

    @at_end
    def both_added(self):
        return self.count == 2


class TooEarly(Scenario):
    def __init__(self):
        self.name = None

    @process
    def user(self):
        self.name.upper()

    @process
    def opener(self):
        self.name = "ann"


class InALibrary(Scenario):
    def __init__(self):
        self.book = SortedDict()

    @process(me=("a", "b"))
    def put(self, me):
        self.book[100] = me

    @at_end
    def one_key(self):
        return list(self.book) == [100]


class InEitherOrder(Scenario):
    def __init__(self):
        self.winner = None

    @process(me=("a", "b"))
    def claim(self, me):
        self.winner = me

    @at_end
    def nobody_wins(self):
        return self.winner is None


LOCKS = [threading.Lock(), threading.Lock()]


class LockOrder(Scenario):
    @process(i=(0, 1))
    def teller(self, i):
        first, second = LOCKS[i], LOCKS[1 - i]
        with first, second:
            pass


class TaskLockOrder(Scenario):
    @process
    async def main(self):
        stock, ledger = asyncio.Lock(), asyncio.Lock()

        async def both(first, second):
            async with first:
                await asyncio.sleep(0)
                async with second:
                    pass

        await asyncio.gather(both(stock, ledger), both(ledger, stock))


class CancelledHolder(Scenario):
    @process
    async def main(self):
        slots = asyncio.Semaphore(1)

        async def job():
            await slots.acquire()
            await asyncio.sleep(5)
            slots.release()

        task = asyncio.create_task(job())
        await asyncio.sleep(0)
        task.cancel()
        await job()


class FailingFiles(Scenario):
    @process
    def main(self):
        for operation in (os.listdir, os.chdir, os.rmdir, open):
            with suppress(OSError):
                operation("missing")
        raise AssertionError


class Killed(Scenario):
    def __init__(self):
        self.store = tool(Store())

    @process(crashes=1)
    def worker(self):
        if not self.store.get():
            self.store.put("claimed")
            self.store.put("done")

    @at_end
    def is_done(self):
        return self.store.value == "done"


@cache
def checked(cls):
    return mcheck.verify(cls, threads=1)


def violation(cls):
    [found] = [each for each in checked(cls).properties if each.verdict == "violated"]
    return found


def marked(found):
    events = [event for step in found.trace.steps for event in step.events if event.race]
    assert [event.race for event in events] == [1, 2][: len(events)]
    return events


@pytest.mark.parametrize(
    ("cls", "first", "second"),
    [
        (HarmlessPairs, "read self.balance", "write self.balance"),
        (ThroughATool, "call get()", "call put(1)"),
        (InSql, "sql runs SELECT n", "sql runs UPDATE t"),
        (OnAFile, "file looks for job", "file removes job"),
        (AmongTasks, "read self.count", "write self.count"),
        (AmongThreeTasks, "read self.count", "write self.count"),
        (UnderALock, "read self.count", "write self.count"),
        (LockOrder, "sync acquires LOCKS", "sync waits for LOCKS"),
    ],
)
def test_the_pair_that_decides_is_named_and_marked(cls, first, second):
    one, other = marked(found := violation(cls))
    assert f"{one.kind} {one.text}".startswith(first) and f"{other.kind} {other.text}".startswith(second)
    assert one.source != other.source
    assert found.hint.index(one.text) < found.hint.rindex(other.text)
    assert [report(checked(cls)).count(f"<- race, {word}") for word in ("first", "second")] == [1, 1]


def test_an_access_that_the_failure_forestalled_is_named():
    [event] = marked(found := violation(TooEarly))
    assert (event.source, event.kind, event.outcome) == ("user", "read", "None")
    assert "before opener writes `self.name`" in found.hint


def test_no_pair_is_blamed_if_both_orders_fail():
    assert (violation(InEitherOrder).hint, marked(violation(InEitherOrder))) == ("", [])


def test_a_limit_loses_the_hint_and_keeps_the_violation(monkeypatch):
    def narrated(run, job, blueprint, original=replay.narrated):
        if job.reversal:
            raise replay.Unfinished("--max-seconds 1")
        return original(run, job, blueprint)

    monkeypatch.setattr(replay, "narrated", narrated)
    result = mcheck.verify(ThroughATool, threads=1)
    assert (result.verdict, result["both_added"].hint) == ("violated", "")
    assert result["both_added"].trace.steps


def test_steps_that_do_not_bear_on_the_failure_are_folded():
    steps, text = violation(HarmlessPairs).trace.steps, report(checked(HarmlessPairs))
    assert len(steps) > 30 and len(text.splitlines()) < 60
    assert not [step for step in steps if step.folded and "balance" in step.changes]
    assert " folded: " in text


@pytest.mark.parametrize(
    ("cls", "phrases"),
    [
        (LockOrder, ["teller(0) acquires LOCKS[0]", "teller(1) acquires LOCKS[1]", "(0) waits for LOCKS[1]"]),
        (
            TaskLockOrder,
            ["(task 2) acquires stock", "(task 3) acquires ledger", "for stock, held by both (task 2), at"],
        ),
        (
            CancelledHolder,
            ["main cancels job (task 2), which is at `await asyncio.sleep(5)`", "CancelledError"],
        ),
        (
            FailingFiles,
            [f"{what} -> raises FileNotFoundError" for what in ("lists missing", "chdir()", "opens missing")],
        ),
        (Killed, ['it had yet to make the call in `self.store.put("done")`']),
        (InALibrary, ["a calls self.book[100]", "is pre-empted inside sortedcontainers."]),
    ],
)
def test_the_trace_tells_what_happened(cls, phrases):
    text = report(checked(cls))
    assert [phrase for phrase in phrases if phrase not in text] == []


CREDITS = """
import threading
from mcheck import Scenario, at_end, process

class Retried(Scenario):
    def __init__(self):
        self.seen, self.credited, self.lock = set(), 0, threading.Lock()

    @process(me=("t1", "t2"))
    def request(self, me):
        if True:
            if "evt" not in self.seen:
                self.credited += 10
                self.seen.add("evt")

    @at_end
    def credited_once(self):
        return self.credited == 10
"""


@pytest.mark.parametrize(
    ("edits", "status"),
    [
        ({"seen": "known"}, 1),
        ({"    @process(me": "    @process\n    def idle(self): pass\n    @process(me"}, 1),
        ({"if True": "with self.lock"}, 0),
        ({"if True": "with self.lock", "seen": "known"}, 0),
    ],
    ids=["renamed", "another process", "fixed", "fixed and renamed"],
)
def test_a_replay_that_cannot_follow_its_trace_passes_only_on_a_fix(edits, status, mcheck, write):
    write("credits.py", CREDITS)
    assert mcheck("verify", "credits.py").exit_code == 1
    [trace] = Path("mcheck-out").glob("*.json")
    steps = json.loads(trace.read_text())["property"]["trace"]["steps"]
    assert [event["race"] for step in steps for event in step["events"] if event["race"]] == [1, 2]
    source = CREDITS
    for old, new in edits.items():
        source = source.replace(old, new)
    write("edited.py", source)
    done = mcheck("replay", str(trace), "--against", "edited.py::Retried")
    assert (done.exit_code, "does not recur" in done.output) == (status, not status), done.output
