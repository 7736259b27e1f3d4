"""SQLite's locks, as in https://sqlite.org/lockingv3.html. A class holds, unless it says what it violates."""

import os
import sqlite3
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

from mcheck import Scenario, at_end, process


def connect(name="a.db", **options):
    return closing(sqlite3.connect(name, **{"isolation_level": None} | options))


def rows(sql, name="a.db"):
    with connect(name) as db:
        return db.execute(sql).fetchall()


def prepare(mode="DELETE", name="a.db"):
    with connect(name) as db:
        db.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE t(n); INSERT INTO t VALUES (0), (0);")


class TwoCounters(Scenario):
    mode, timeout = "DELETE", 5

    def __init__(self):
        prepare(self.mode)

    def first(self, db):
        db.execute("UPDATE t SET n = n + 1")

    second = first

    @process(part=("first", "second"))
    def worker(self, part):
        with connect(timeout=self.timeout) as db:
            getattr(self, part)(db)


class WithNoTimeout(TwoCounters, violates="no_exceptions"):
    """Even a single statement holds its lock for a while."""

    timeout = 0


class WithNoTimeoutInWal(WithNoTimeout, violates="no_exceptions"):
    mode = "WAL"


class AWaitingStatementKeepsItsLock(TwoCounters, violates="no_exceptions"):
    def first(self, db):
        db.executescript("BEGIN; SELECT n FROM t; UPDATE t SET n = 1; COMMIT;")


class ReturningCommitsInItsFetch(TwoCounters):
    def first(self, db):
        db.execute("UPDATE t SET n = n + 1 RETURNING n").fetchall()

    def second(self, db):
        for _ in db.execute("SELECT n FROM t"):
            Path("report").touch()


class SwitchToWalNeverWaits(TwoCounters, violates="no_exceptions"):
    def first(self, db):
        db.execute("PRAGMA journal_mode = WAL").fetchall()

    second = first


class TimeoutIsOnTheClock(TwoCounters):
    def first(self, db):
        db.execute("BEGIN IMMEDIATE")
        time.sleep(100)
        db.execute("COMMIT")

    def second(self, db):
        time.sleep(10)
        db.execute("PRAGMA busy_timeout = 20000")
        began = time.monotonic()
        try:
            db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            assert 19.9 < time.monotonic() - began < 25
        else:
            raise AssertionError


class AnOpenBlobKeepsWritersOut(TwoCounters, violates="no_exceptions"):
    def __init__(self):
        super().__init__()
        rows("UPDATE t SET n = 'text'")

    def first(self, db):
        with db.blobopen("t", "n", 1, readonly=True) as blob:
            assert isinstance(blob, sqlite3.Blob) and blob[:2] == blob.read(2)
            time.sleep(60)

    def second(self, db):
        db.execute("UPDATE t SET n = 'more'")


class Attached(TwoCounters, violates="no_exceptions"):
    def first(self, db):
        with connect(":memory:") as other:
            other.execute("ATTACH 'a.db' AS a")
            assert other.execute("SELECT n FROM a.t").fetchall() == [(0,), (0,)]


class DumpedInPieces(TwoCounters, violates="no_exceptions"):
    def __init__(self):
        super().__init__()
        rows("CREATE TABLE u AS SELECT n FROM t")

    def first(self, db):
        assert "".join(db.iterdump()).count("VALUES(0)") in (0, 4)

    def second(self, db):
        db.executescript("BEGIN IMMEDIATE; DELETE FROM t; DELETE FROM u; COMMIT;")


class ByItsClass(TwoCounters, violates="no_exceptions"):
    def first(self, _):
        with closing(sqlite3.Connection("a.db", isolation_level=None)) as db:
            assert db.execute("SELECT n FROM t").fetchall() == db.execute("SELECT n FROM t").fetchall()


class CursorByItsClass(TwoCounters, violates="no_exceptions"):
    def first(self, db):
        cursor = sqlite3.Cursor(db)
        assert cursor.execute("SELECT n FROM t").fetchall() == cursor.execute("SELECT n FROM t").fetchall()


class PollsInATransaction(TwoCounters, violates="no_deadlock"):
    def first(self, db):
        while True:
            with db:
                db.execute("BEGIN")
                if db.execute("SELECT max(n) FROM t").fetchall() == [(2,)]:
                    break


class KilledBetweenRows(Scenario, violates="all_or_nothing"):
    def __init__(self):
        self.db = sqlite3.connect("a.db", isolation_level=None)
        self.db.execute("CREATE TABLE t(n UNIQUE)")
        try:  # noqa: SIM105
            self.db.executemany("INSERT INTO t VALUES (?)", [[0], [0], [1]])
        except sqlite3.IntegrityError:
            pass

    @process(crashes=1)
    def worker(self):
        if rows("SELECT n FROM t") == [(0,)]:
            self.db.executemany("INSERT INTO t VALUES (?)", [[1], [2]])

    @at_end
    def all_or_nothing(self):
        return len(rows("SELECT n FROM t")) == 3


class SharedWhileItWaits(Scenario, preemptions=1):
    """One thread is inside SQLite's busy handler when the other wants the same connection."""

    def __init__(self):
        prepare()
        self.db = sqlite3.connect("a.db", isolation_level=None, check_same_thread=False)

    @process
    def holder(self):
        with connect() as db:
            db.executescript("BEGIN IMMEDIATE; COMMIT;")

    @process(me="ab")
    def sharer(self, me):
        self.db.execute("UPDATE t SET n = n + 1")

    @at_end
    def both_counted(self):
        return rows("SELECT n FROM t") == [(2,), (2,)]


class KilledWhileItWaits(Scenario, preemptions=1):
    mode = "DELETE"

    def __init__(self):
        prepare(self.mode)

    @process(crashes=1)
    def writer(self):
        time.sleep(1)
        with connect(timeout=60) as db:
            db.execute("UPDATE t SET n = 1")

    @process
    def other(self):
        with connect(timeout=60) as db:
            db.execute("BEGIN IMMEDIATE" if self.mode == "WAL" else "BEGIN")
            db.execute("SELECT n FROM t").fetchall()
            time.sleep(10)

    @at_end
    def written(self):
        return rows("SELECT n FROM t") == [(1,), (1,)]


class KilledWhileItWaitsInWal(KilledWhileItWaits):
    mode = "WAL"


class APooledConnectionOutlivesAKill(Scenario):
    def __init__(self):
        prepare("WAL")
        self.pool = []

    @process(crashes=1)
    def worker(self):
        self.pool = self.pool or [sqlite3.connect("a.db", check_same_thread=False)]
        with self.pool[0] as db:
            db.execute("UPDATE t SET n = 1")

    @at_end
    def written(self):
        return rows("SELECT n FROM t") == [(1,), (1,)]


class KillFreesAnExclusiveLock(Scenario):
    @process(crashes=1)
    def worker(self):
        with connect() as db:
            db.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; CREATE TABLE IF NOT EXISTS t(n); DELETE FROM t;"
            )


class KillCommitsNoReturning(Scenario):
    def __init__(self):
        prepare()

    @process(crashes=1)
    def worker(self):
        assert os.path.exists("fetching") or rows("SELECT n FROM t") == [(0,), (0,)]
        with connect() as db:
            cursor = db.execute("UPDATE t SET n = 1 RETURNING n")
            Path("fetching").touch()
            cursor.fetchall()


class ConnectMakesTheFile(Scenario, violates="set_up_once"):
    def __init__(self):
        self.firsts = []

    @process(me="ab")
    def start(self, me):
        is_new = not os.path.exists("a.db")
        with connect():
            self.firsts += [me] * is_new

    @at_end
    def set_up_once(self):
        return len(self.firsts) == 1


class ClosedOnAnotherThread(Scenario, violates="no_exceptions"):
    @process
    def main(self):
        opened = []
        (worker := threading.Thread(target=lambda: opened.append(sqlite3.connect("a.db")))).start()
        worker.join()
        opened[0].close()


class SetUpOnAnotherThread(Scenario, violates="no_exceptions"):
    def __init__(self):
        self.db = sqlite3.connect("a.db")

    @process
    def main(self):
        threading.Thread(target=self.db.execute, args=["SELECT 1"]).start()


class NothingOfOursShows(Scenario):
    @process
    def main(self):
        Path("junk.db").write_text("garbage" * 100)
        with connect("junk.db"):  # only a statement reads the file
            pass
        with connect(timeout=7, isolation_level="IMMEDIATE") as db:
            assert db.execute("SELECT * FROM pragma_busy_timeout, pragma_synchronous").fetchall() == [
                (7000, 2)
            ]
            db.executescript("CREATE TABLE t(n UNIQUE); BEGIN; INSERT INTO t VALUES (1);")
            assert db.in_transaction and db.isolation_level == "IMMEDIATE"
            assert db.executemany("INSERT INTO t VALUES (?)", ([n] for n in (2, 3))).rowcount == 2
            db.rollback()
            assert db.execute("SELECT count(*) FROM t").fetchone() == (0,)
            time.sleep(1000)
            assert abs(int(db.execute("SELECT strftime('%s')").fetchone()[0]) - time.time()) < 5
            db.execute("VACUUM INTO 'copy.db'")
            assert time.time() - os.path.getmtime("copy.db") < 5 < time.time() - os.path.getmtime("junk.db")
        if sys.version_info >= (3, 12):
            with connect(autocommit=False) as db:
                db.execute("INSERT INTO t VALUES (1)")
                db.executescript("INSERT INTO t VALUES (2);")
                db.rollback()
                assert db.execute("SELECT n FROM t").fetchall() == []
