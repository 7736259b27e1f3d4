"""Arguments and replies are copies. A change that would go to such a copy alone is refused."""

import copy
import sqlite3
from dataclasses import dataclass

from mcheck import Protocol, at_end, invariant, process, tool


def record(rows, row):
    rows.append(row)


class View:
    def __init__(self, rows):
        self.rows = rows

    def first(self):
        return next((row for row in self.rows), None)


class ByAHelper(View):
    def insert(self, row):
        record(self.rows, row)


class ByAnAccessor(View):
    def _held(self):
        return self.rows

    def insert(self, row):
        self._held().append(row)


class BySql(View):
    def insert(self, row):
        self.rows.execute("CREATE TABLE t (x)")


class Store:
    def __init__(self):
        self.table, self.listeners, self.sql = ByAHelper([0]), [], sqlite3.connect(":memory:")

    def open(self, kind):
        return kind(self.sql if kind is BySql else self.table.rows)

    def get(self):
        return self.table

    def put(self, table):
        self.table = table

    def add(self, row):
        self.table.insert(row)

    def each(self, visit):
        return [visit(row) for row in self.table.rows]

    def subscribe(self, listener):
        self.listeners.append(listener)

    def publish(self):
        for listener in self.listeners:
            listener(1)


class Helper(Protocol):
    kind = ByAHelper

    def __init__(self):
        self.store, self.heard = tool(Store()), []

    @process
    def work(self):
        self.store.open(self.kind).insert(1)


class Accessor(Helper):
    kind = ByAnAccessor


class Sql(Helper):
    kind = BySql


class Chained(Helper):
    def work(self):
        self.store.get().insert(1)  # refused


class Unbound(Helper):
    def work(self):
        Store.add(self.store, 1)


class KeptCallback(Helper):
    def work(self):
        self.store.subscribe(self.heard.append)  # refused


class CalledBack(Helper):
    def work(self):
        seen = View([])
        self.store.each(lambda row: seen.rows.append(row))  # refused


class Innocent(Helper):
    def work(self):
        wanted = [0]
        assert self.store.open(View).first() == 0
        assert self.store.each(lambda row: row in wanted) == [True]
        table = self.store.get()
        table.insert(1)
        self.store.put(table)
        self.store.subscribe(lambda event: self.heard.append(event))
        self.store.publish()

    @at_end
    def all_arrived(self):
        return self.heard == [1] and self.store.table.rows == [0, 1]


@dataclass(frozen=True)
class Version:
    number: int


class HashesTools(Protocol):
    def __init__(self):
        self.replicas = [tool(Version(0)), tool(Version(0))]

    @invariant
    def agree(self):
        return len({self.replicas[0], self.replicas[1]}) == 1  # refused


class HashesCopies(HashesTools):
    def agree(self):
        return len({copy.copy(one) for one in self.replicas}) == 1


WAY_IN, CALLBACK = {"refused": ["way into the tool"]}, {"refused": ["passes a callback"]}
EXPECTED = {
    **dict.fromkeys(["Helper", "Accessor", "Sql"], WAY_IN),
    **dict.fromkeys(["KeptCallback", "CalledBack"], CALLBACK),
    "Chained": {"refused": ["would be lost"]},
    "Unbound": {"refused": ["as its self"]},
    "Innocent": {"verdict": "holds", "reference": False},
    "HashesTools": {"refused": ["hashes a tool"]},
    "HashesCopies": {"verdict": "holds", "reference": False},
}
