"""What is done to a tool has to reach it, however it is spelt, or be refused."""

import dataclasses
import functools
import sqlite3
import threading

from mcheck import Protocol, at_end, invariant, process, tool, wait_until

CAUGHT = {"untouched": "violated", "reference": False}
HOLDS = {"verdict": "holds", "reference": False}
EXPECTED = {
    "PartialMethod": CAUGHT,
    "Forwarded": CAUGHT,
    "Formatted": CAUGHT,
    "ReflectedOperator": CAUGHT,
    "Handle": {"refused": ["way into the tool"]},
    "CopiedLock": {"refused": ["way into the tool"]},
    "FalsyError": HOLDS,
    "AbandonedGenerator": HOLDS | {"schedules": 1},
    "LastRowid": HOLDS,
    "LastRowidInTransaction": HOLDS,
    "SavepointInOneCall": HOLDS,
    "OpenSavepoint": {"refused": ["savepoint a"]},
    "StaleChanges": {"refused": ["changes()"]},
    "StaleCursor": {"refused": ["lastrowid"]},
    "Timestamp": {"refused": ["CURRENT_TIMESTAMP"]},
    "DeferredKey": {"refused": ["foreign key"]},
}


class Errors(Exception):
    def __len__(self):
        return 0


class Transaction:
    def __init__(self, cell):
        self.cell = cell

    def commit(self):
        self.cell.value = 7


@dataclasses.dataclass
class Cell:
    value: int = 0
    lock: object = dataclasses.field(default_factory=threading.Lock, repr=False)

    def put(self, value):
        self.value = value

    fill = functools.partialmethod(put, 7)

    def __getattr__(self, name):
        if name != "forward":
            raise AttributeError(name)
        return lambda value: self.put(value)

    def __rsub__(self, other):
        return other - self.value

    def begin(self):
        return Transaction(self)

    def fail(self):
        raise Errors


class _Cell(Protocol):
    def __init__(self):
        self.cell = tool(Cell())

    @process
    def work(self):
        self.cell.put(7)

    @invariant
    def untouched(self):
        return self.cell.value == 0


class PartialMethod(_Cell):
    def work(self):
        self.cell.fill()


class Forwarded(_Cell):
    def work(self):
        self.cell.forward(7)


class Formatted(_Cell):
    def untouched(self):
        return not all("7" in text for text in (f"{self.cell}", str(self.cell), repr(self.cell)))


class ReflectedOperator(_Cell):
    def untouched(self):
        return 1 - self.cell == 1


class Handle(_Cell):
    def work(self):
        self.cell.begin().commit()  # refused


class CopiedLock(_Cell):
    def work(self):
        with self.cell.lock:  # refused
            self.cell.put(0)


class FalsyError(_Cell):
    def work(self):
        try:
            self.cell.fail()
        except Errors:
            return
        self.cell.put(7)


class AbandonedGenerator(_Cell):
    """The generator's `finally` must not run when a blocked step is thrown away."""

    untouched = None

    def stream(self):
        try:
            yield
        finally:
            self.cell.put(self.cell.value + 1)

    def work(self):
        stream = self.stream()
        next(stream)
        wait_until(lambda: self.cell.value == 7)
        stream.close()

    @process
    def other(self):
        self.cell.put(7)

    @at_end
    def closed_once(self):
        return self.cell.value == 8


class Database:
    def __init__(self):
        self.db = sqlite3.connect(":memory:", isolation_level=None)
        self.cursor = self.db.cursor()
        self.run(
            "PRAGMA foreign_keys = ON",
            "CREATE TABLE t (id INTEGER PRIMARY KEY, parent REFERENCES t DEFERRABLE INITIALLY DEFERRED)",
            "CREATE TABLE stamped (x, at DEFAULT CURRENT_TIMESTAMP)",
            "INSERT INTO t VALUES (9, NULL)",
        )

    def run(self, *statements):
        return [self.cursor.execute(sql).fetchall() for sql in statements][-1]

    def last(self):
        return self.cursor.lastrowid


class _Sql(Protocol):
    script = ()

    def __init__(self):
        self.db = tool(Database())

    @process
    def work(self):
        for sql in self.script:
            rows = self.db.run(*sql.split(";"))
        assert rows == [(5,)]


class LastRowid(_Sql):
    script = ("INSERT INTO t VALUES (5, NULL)", "SELECT last_insert_rowid()")


class LastRowidInTransaction(_Sql):
    script = ("BEGIN", "INSERT INTO t VALUES (5, NULL)", "SELECT 1", "SELECT last_insert_rowid()")


class SavepointInOneCall(_Sql):
    script = (
        "BEGIN; SAVEPOINT a; DELETE FROM t; RELEASE a",
        "INSERT INTO t VALUES (1, 1); SELECT 4 + changes()",
    )


class OpenSavepoint(_Sql):
    script = ("SAVEPOINT a", "ROLLBACK TO a")


class StaleChanges(_Sql):
    script = ("DELETE FROM t", "SELECT changes()")


class Timestamp(_Sql):
    script = ("INSERT INTO stamped (x) VALUES (1)",)


class DeferredKey(_Sql):
    script = ("BEGIN; INSERT INTO t VALUES (1, 2)", "COMMIT")


class StaleCursor(_Sql):
    def work(self):
        self.db.run("INSERT INTO t VALUES (5, NULL)")
        self.db.last()
