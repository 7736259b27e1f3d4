"""What the world knows of a SQLite connection: who may use it, who is inside it, and what a kill does to it.

`sqlite_files` gives the footprint of whatever SQLite does to a file. What is left for this module is the
connection itself, which threads may share, and a database in memory.
"""

from __future__ import annotations

import re
import sqlite3
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from mcheck._engines.scenario.steps import FILES, PART, READ, WRITE, Location
from mcheck._engines.scenario.system import files
from mcheck._engines.scenario.system.sqlite_files import Call, Holder, Listening, count_impatient, is_in_wal
from mcheck._engines.scenario.world.actors import Life, Strand, Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import ignore
from mcheck._results.data import clip

DEFAULT_TIMEOUT = 5.0  # seconds. Under a shorter one, a statement may give up on another that is merely slow
SHARED_MEMORY: Location = FILES, "databases in shared memory"
# These two say only whether a kill is worth trying first, and whether a loop is waiting. The rest may write.
QUERY = re.compile(r"(?is)\s*(select|values|with(?!.*\b(insert|update|delete|replace)\b))\b")
_BRACKET = re.compile(r"(?is)\s*(begin(?!.*(immediate|exclusive))|commit|end|rollback|savepoint|release)\b")
SHARES_MEMORY = re.compile(r"cache=shared|vfs=memdb")
_TIMEOUT = re.compile(r"(?i)\bpragma\b.*\bbusy_timeout\W+(\d+)")
# These go from reading to writing by themselves, where SQLite calls no busy handler.
_NEVER_WAITS = re.compile(r"(?is)\bpragma\b.*\b(journal_mode\s*[=(]|wal_checkpoint)")
_TO_WAL = re.compile(r"(?i)\bpragma\s+journal_mode\W+wal\b")
_OTHER_THREAD = (
    "uses a SQLite connection that was opened before the scenario began, on another thread than the one that "
    "opened it. Open it with check_same_thread=False, or in __init__."
)
_ABANDONED = "uses a SQLite connection that died with a killed process. Open it anew in each life."

is_in_transaction = vars(sqlite3.Connection)["in_transaction"].__get__


class Session(Holder):
    """What the world knows of one connection."""

    def __init__(self, connection: Callable[[], Any], name: str, *, shares_memory: bool) -> None:
        super().__init__(DEFAULT_TIMEOUT)
        self.connection, self.name, self.shares_memory = connection, name, shares_memory
        self.owner: Strand | None = None  # the only thread that may use it
        self.is_from_setup = False  # so any process may use it too, as its owner's heir
        self.is_adopted = False  # SQLite's own test of the thread applies
        self.opener: Life | None = None
        self.user: Life | None = None  # whose transaction or rows it has
        self.has_written = False  # in the transaction that is open, as far as its SQL shows
        self.keeps_locks = False  # it may do so between transactions
        self.lives: list[Life] = []  # that have used it
        self.call: Call | None = None  # which has SQLite's real lock on the connection
        self.cursors: weakref.WeakSet[Any] = weakref.WeakSet()  # that may have rows left
        ignore(self.cursors)

    def set_timeout(self, seconds: float) -> None:
        if change := (seconds < DEFAULT_TIMEOUT) - (self.timeout < DEFAULT_TIMEOUT):
            count_impatient(change)
        self.timeout = seconds

    def touch(self, *, writes: bool) -> None:
        """Note a use of what it keeps in memory."""
        world.touch(world.place(self, "data"), WRITE if writes else READ)
        world.mark(world.place(self, "use"), WRITE)
        if self.shares_memory:  # a reader locks its tables, which only a writer notices
            world.touch(SHARED_MEMORY, WRITE if writes else READ)
            world.mark((FILES, "readers of shared memory"), WRITE if writes else PART)

    def check_thread(self) -> None:
        """The real test would fail a property and a tool, which run on any thread."""
        strand = world.current
        is_heir = self.is_from_setup and strand.is_process
        if self.owner not in (None, strand) and not (is_heir or strand.atomic or world.judging):
            raise sqlite3.ProgrammingError(
                "SQLite objects created in a thread can only be used in that same thread."
            )

    def is_inside(self) -> bool:
        """Whether the caller is a function that one of this connection's own statements has called."""
        return self.call is not None and (self.call.strand, self.call.is_judging) == (
            world.current,
            world.judging,
        )

    def pause_if_shared(self, operation: str = "sql") -> None:
        if world.threaded and (self.owner is None or self.is_from_setup) and not self.is_inside():
            world.switch(Wait(operation, has_effect=False))

    def _enter(self, call: Call) -> None:
        while self.call and not self.is_abandoned:
            world.mark(use := world.place(self, "use"), READ)
            world.switch(Wait("sql", watching={use: READ}, reason=lambda: "another thread's statement"))
        if self.is_abandoned:
            world.director.refuse(_ABANDONED)
        self.call = call
        Listening.calls.append(call)
        call.strand.borrowed += self._outlives(call)

    def _leave(self, call: Call) -> None:
        if self.call is call:
            call.strand.borrowed -= self._outlives(call)
            Listening.calls.remove(call)
            self.call = None

    def _outlives(self, call: Call) -> bool:
        """A kill in the midst of a statement would end its connection, which one from `__init__` survives."""
        return self.opener is None and not call.is_judging

    @contextmanager
    def between_rows(self) -> Iterator[None]:
        """While SQLite is not running, although the call of `executemany` has not returned."""
        call = self.call
        assert call
        self._leave(call)
        self.touch(writes=True)
        try:
            yield
        finally:
            self._enter(call)
            self.touch(writes=True)

    def run(self, work: Callable[[], Any], *, writes: bool, purpose: str = "") -> Any:
        """Call into SQLite. The caller has begun the step."""
        if self.is_inside():
            return work()
        self.check_thread()
        strand = world.current
        # Connections that share a cache also share a real lock.
        self._enter(call := Call(self, strand, purpose, may_pause=not self.shares_memory))
        if not world.judging:
            Listening.orphans.pop(self, None)
            if (life := strand.life) and not strand.atomic:
                self.user = life
            if life and life not in self.lives:
                self.lives.append(life)
                life.on_kill.append(partial(self._lose, life))
                life.on_exit.append(partial(self._close_at_exit, life))
        self.touch(writes=writes)
        self.has_written |= writes
        try:
            return files.accounted(work)
        except sqlite3.Error as error:
            world.director.check_limits(error)
            if self.is_adopted and "same thread" in str(error) and (world.judging or strand.is_process):
                world.director.refuse(_OTHER_THREAD)
            raise
        finally:
            self._leave(call)
            self.touch(writes=writes)
            with suppress(sqlite3.ProgrammingError, TypeError):  # it has been closed, or is being freed
                self.has_written &= is_in_transaction(self.connection())
            if call.error:
                raise call.error from None

    def statement(self, sql: str, work: Callable[[], Any], shown: Any = ()) -> Any:
        """Take the step of one statement."""
        if self.is_inside() or not world.is_live():
            return work()
        text = clip(" ".join(sql.split()), 110) if world.narrator else ""
        text += f" with {clip(repr(shown), 60)}" if world.narrator and shown else ""
        writes = self.has_written if _BRACKET.match(sql) else not QUERY.match(sql)
        self.shares_memory |= bool(SHARES_MEMORY.search(sql))
        self.keeps_locks |= "locking_mode" in sql.lower()
        is_in_vain = _TO_WAL.search(sql) and is_in_wal(self.name)  # as whenever a program connects again
        with _impatience(bool(_NEVER_WAITS.search(sql)) and not is_in_vain):
            world.switch(Wait("sql", has_effect=writes))
            try:
                result = self.run(work, writes=writes, purpose=f"run {text}")
            except sqlite3.Error as error:
                world.tell("sql", f"runs {text} on {self.name}", f"raises {type(error).__name__}: {error}")
                raise
        if setting := _TIMEOUT.search(sql):
            self.set_timeout(int(setting[1]) / 1000)
        world.tell("sql", f"runs {text} on {self.name}")
        return result

    def method(self, work: Callable[[], Any], *, writes: bool = True) -> Any:
        """Take the step of anything else, which may free a lock or use the file."""
        if not world.is_live():
            return work()
        if not self.is_inside():
            world.switch(Wait("sql method", has_effect=writes))
        return self.run(work, writes=writes)

    def _close_at_exit(self, life: Life) -> str | None:
        """A database in memory locks nobody out, and is left for the properties to look at."""
        has_locks = self.keeps_locks or bool(self.call) or any(cursor._mc_open for cursor in self.cursors)
        with suppress(sqlite3.ProgrammingError, TypeError):  # it has been closed, or freed
            has_locks = is_in_transaction(self.connection()) or has_locks
        return self._lose(life) if has_locks and self.opener is life and self.files else None

    def _lose(self, life: Life) -> str | None:
        connection = self.connection()
        if self.call and self.call.strand.life is life:
            self.abandon()
            self.touch(writes=True)
            return f"its statement on {self.name} is cut short"
        if connection is None or self.call or self.is_abandoned or self.user is not life:
            return None
        self.mark_freed()
        self.touch(writes=True)
        if self.opener is life:
            Listening.orphans[self] = connection
        with suppress(sqlite3.ProgrammingError):  # it is closed already
            sqlite3.Connection.interrupt(connection)  # or closing a cursor would commit what it has changed
            for cursor in list(self.cursors):
                with suppress(sqlite3.OperationalError):
                    sqlite3.Cursor.fetchone(cursor)
                sqlite3.Cursor.close(cursor)
            if is_in_transaction(connection):
                files.accounted(sqlite3.Connection.rollback, connection)
                return f"its transaction on {self.name} is rolled back"
        return None


@contextmanager
def _impatience(is_impatient: bool) -> Iterator[None]:
    if is_impatient:
        count_impatient(1)
    try:
        yield
    finally:
        if is_impatient:
            count_impatient(-1)
