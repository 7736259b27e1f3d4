"""One SQLite file through SQLAlchemy and through aiosqlite. Bug: read, then write what was read plus one."""

import asyncio

import aiosqlite
from sqlalchemy import create_engine, text

from mcheck import Scenario, at_end, process


class Fixed(Scenario, preemptions=1):
    update = "UPDATE stock SET sold = sold + 1 WHERE :seen IS NOT NULL"

    def __init__(self, journal="DELETE"):
        self.engine = create_engine("sqlite:///shop.db")
        with self.engine.begin() as db:
            db.execute(text(f"PRAGMA journal_mode = {journal}"))
            db.execute(text("CREATE TABLE stock AS SELECT 0 AS sold"))

    @process(me=("a", "b"))
    def buyer(self, me):
        with self.engine.begin() as db:
            db.execute(text(self.update), {"seen": db.scalar(text("SELECT sold FROM stock"))})

    @at_end
    def both_sold(self):
        with self.engine.connect() as db:
            return db.scalar(text("SELECT sold FROM stock")) == 2


class Buggy(Fixed, violates="both_sold"):
    update = "UPDATE stock SET sold = :seen + 1"


class FirstConnectionKilledFixed(Scenario):
    """The engine holds a lock while it connects for the first time, which a real kill would take with it."""

    def __init__(self):
        self.engine = create_engine("sqlite:///shop.db")

    @process(crashes=1)
    def migrate(self):
        with self.engine.begin() as db:
            db.execute(text("CREATE TABLE IF NOT EXISTS stock (sold)"))


class AsyncFixed(Fixed, preemptions=0):
    def __init__(self):
        super().__init__("WAL")

    @process
    async def buyer(self):
        async with aiosqlite.connect("shop.db") as one, aiosqlite.connect("shop.db") as other:
            await asyncio.gather(self.buy(one), self.buy(other))

    async def buy(self, db):
        [[seen]] = await db.execute_fetchall("SELECT sold FROM stock")
        await db.execute_fetchall(self.update, {"seen": seen})
        await db.commit()


class AsyncBuggy(AsyncFixed, violates="both_sold"):
    update = Buggy.update
