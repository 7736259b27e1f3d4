"""SQLite. Each statement is a step, and where SQLite would wait for a lock, the thread blocks in the world.

The real busy timeout is 0. When a statement comes back busy, this decides whether SQLite would have called
its busy handler: it does unless the connection is reading and wants to write, since that could wait for ever.
"""

from __future__ import annotations

import _sqlite3
import os
import re
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import cache, partial
from typing import Any
from urllib.parse import unquote, urlsplit

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.steps import FILES, PART, READ, WRITE, Location
from mcheck._engines.scenario.system.files import contents_of, name_in_folder, touch_name
from mcheck._engines.scenario.system.redirect import intercepts
from mcheck._engines.scenario.system.sql_functions import use_virtual_time
from mcheck._engines.scenario.world.actors import Life, Strand, Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._results.data import clip

_FIRST_WORD = re.compile(r"(?:\s|--[^\n]*|/\*.*?\*/)*(\w*)", re.DOTALL)
_NO_READING = ("BEGIN", "SAVEPOINT", "RELEASE", "COMMIT", "END", "ROLLBACK")
_OTHER_THREAD = (
    "uses a SQLite connection that was opened before the scenario began, on another thread than the one that "
    "opened it. Open it with check_same_thread=False, or in __init__."
)
_PARAMETERS = (
    "database",
    "timeout",
    "detect_types",
    "isolation_level",
    "check_same_thread",
    "factory",
    "cached_statements",
    "uri",
)


class Session:
    """What the world knows of one connection."""

    def __init__(self, connection: Callable[[], Any], name: str, key: str, timeout: float) -> None:
        self.connection, self.name, self.timeout = connection, name, timeout
        self.data: Location = FILES, f"contents of {key}"
        self.readers: Location = FILES, f"readers of {key}"  # who holds a shared lock
        self.owner: Strand | None = None  # the only thread that may use it
        self.is_adopted = False  # it is from before the execution, so SQLite's own test of the thread applies
        self.has_read = self.has_written = False  # in the transaction that is open
        self.cursors = 0  # that have rows left
        self.user: Life | None = None  # whose transaction it is
        self.inside = False  # in a statement, whose own calls of other methods are no further steps

    def touch(self, *, writes: bool) -> None:
        world.touch(self.data, WRITE if writes else READ)
        world.mark(self.readers, WRITE if writes else PART)


is_in_transaction = vars(sqlite3.Connection)["in_transaction"].__get__
_rowcount = vars(sqlite3.Cursor)["rowcount"].__get__


def _use(connection: Any, part: object, mode: int) -> None:
    """Use a connection, or one of its cursors, outside a statement. Threads may share either."""
    session: Session = connection._mc_session
    if world.is_live() and not session.inside and session.owner is None:
        if world.threaded:
            world.switch(Wait("sql", has_effect=False))
        (world.touch if mode == READ else world.mark)(world.place(part), mode)


def _shared(cls: type, name: str) -> property:
    """An attribute that another thread's statement can change."""

    def read(holder: Any) -> Any:
        _use(holder.connection if cls is sqlite3.Cursor else holder, holder, READ)
        return vars(cls)[name].__get__(holder)

    return property(read)


def _is_busy(error: sqlite3.OperationalError) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _only_reads(word: str, sql: str) -> bool:
    return word in ("SELECT", "VALUES") or (
        word == "WITH" and not re.search(r"(?i)\b(insert|update|delete|replace)\b", sql)
    )


def _is_reading(connection: Any) -> bool:
    """Whether a statement has rows left. Python steps one row ahead, so only SQLite itself can tell."""
    if not connection._mc_session.cursors:
        return False
    try:
        connection.create_function("mcheck_probe", 0, int)
        connection.create_function(
            "mcheck_probe", 0, int
        )  # which cannot be replaced under a running statement
    except sqlite3.OperationalError:
        return True
    return False


def _perform(connection: Any, sql: str, work: Callable[[], Any], shown: Any = ()) -> Any:
    """Take the step of one statement."""
    session: Session = connection._mc_session
    if session.inside or not world.is_live():
        return work()
    strand = world.current
    if session.owner not in (None, strand) and not (strand.atomic or world.judging):
        raise sqlite3.ProgrammingError(
            "SQLite objects created in a thread can only be used in that same thread."
        )
    word = _FIRST_WORD.match(sql)[1].upper()  # type: ignore[index]
    if word == "ATTACH" or (word == "VACUUM" and re.search(r"(?i)\binto\b", sql)):
        world.director.refuse(
            f"runs {word} on a second database, where races would be missed. Give that one a connection of "
            "its own."
        )
    writes = session.has_written if word in _NO_READING else not _only_reads(word, sql)
    writes = writes or (word == "BEGIN" and bool(re.search(r"(?i)\b(immediate|exclusive)\b", sql)))
    world.switch(Wait("sql", has_effect=writes))
    world.mark(world.place(connection), WRITE)
    text = clip(" ".join(sql.split()), 110) + (
        f" with {clip(repr(shown), 60)}" if shown and world.narrator else ""
    )
    deadline, attempts = world.timing.seconds() + session.timeout, 0
    while True:
        is_upgrade = writes and not session.has_written and (session.has_read or _is_reading(connection))
        session.inside = True
        try:
            result = work()
            break
        except sqlite3.Error as error:
            world.director.check_limits(error)
            if session.is_adopted and "same thread" in str(error) and (world.judging or strand.is_process):
                world.director.refuse(_OTHER_THREAD)
            left = deadline - world.timing.seconds()
            if (
                not (isinstance(error, sqlite3.OperationalError) and _is_busy(error))
                or is_upgrade
                or left < 1e-5
            ):
                session.touch(writes=writes)
                world.tell("sql", f"runs {text} on {session.name}", f"raises {type(error).__name__}: {error}")
                raise
        finally:
            session.inside = False
        watching = {session.data: READ, session.readers: READ}
        world.mark(
            session.data, WRITE if session.has_written and not attempts else READ
        )  # a commit bars new readers
        world.mark(session.readers, READ)
        if not attempts:
            world.tell("sql", f"waits for the lock on {session.name}, to run {text}")
        attempts += 1
        world.switch(
            Wait("sql", seconds=left, watching=watching, reason=lambda: f"the lock on {session.name}")
        )
    _account(connection, session, word, sql, writes)
    world.tell("sql", f"runs {text} on {session.name}")
    return result


def _account(connection: Any, session: Session, word: str, sql: str, writes: bool) -> None:
    session.touch(writes=writes)
    is_open = is_in_transaction(connection)
    reads_table = word not in _NO_READING and (writes or bool(re.search(r"(?i)\bfrom\b", sql)))
    session.has_read = is_open and (session.has_read or (reads_table and word != "PRAGMA"))
    session.has_written = is_open and (session.has_written or (writes and word != "PRAGMA"))
    if is_open and (life := world.current.life) and not world.current.atomic and session.user is not life:
        session.user = life
        life.on_kill.append(partial(_roll_back, session.connection, life))
    if word == "PRAGMA" and (setting := re.search(r"(?i)busy_timeout\s*[=(]\s*(\d+)", sql)):
        session.timeout = int(setting[1]) / 1000
        sqlite3.Cursor(connection).execute("PRAGMA busy_timeout = 0")


def _roll_back(reference: Any, life: Any) -> str | None:
    connection = reference()
    if connection is None or connection._mc_session.user is not life:
        return None
    session, lost = connection._mc_session, None
    with suppress(sqlite3.ProgrammingError):  # it is closed already
        for cursor in list(connection._mc_cursors):
            sqlite3.Cursor.close(cursor)
        if is_in_transaction(connection):
            sqlite3.Connection.rollback(connection)
            lost = f"its transaction on {session.name} is rolled back"
    session.has_read = session.has_written = False
    session.cursors = 0
    session.touch(writes=True)
    return lost


def _statements(script: str) -> Iterator[str]:
    statement = ""
    for piece in script.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement[:-1]


class Cursor(sqlite3.Cursor):
    __slots__ = ()  # so that an older cursor can become one
    _mc_open = False  # it has rows left, and so holds a shared lock
    _mc_round = 0  # of loops, in which it ran its statement
    lastrowid: Any = _shared(sqlite3.Cursor, "lastrowid")
    _mc_earlier = 0  # rows that the same `executemany` changed in earlier steps

    @property
    def rowcount(self) -> int:
        _use(self.connection, self, READ)
        return int(_rowcount(self)) + self._mc_earlier

    def _mc_begin(self, sql: str, work: Callable[[], Any], shown: Any) -> Any:
        self._mc_finish()
        self._mc_earlier = 0
        connection: Any = self.connection
        _perform(connection, sql, work, shown)
        self._mc_round = spins.rounds
        if world.is_live():
            world.mark(world.place(self), WRITE)
        if self.description is not None and world.is_live():
            self._mc_open = True
            connection._mc_session.cursors += 1
            connection._mc_cursors.add(self)
        return self

    def _mc_finish(self) -> None:
        if self._mc_open:
            self._mc_open = False
            session = self.connection._mc_session  # type: ignore[attr-defined]
            session.cursors = max(session.cursors - 1, 0)
            if world.is_live():
                session.touch(writes=False)

    def _mc_fetching(self) -> None:
        _use(self.connection, self, WRITE)
        if self._mc_open and spins.rounds > self._mc_round:  # a loop over rows is not waiting
            spins.progress()

    def _mc_fetched(self, rows: Any, *, is_all: bool) -> Any:
        if self._mc_open and world.is_live():
            self.connection._mc_session.touch(writes=False)  # type: ignore[attr-defined]
            if world.narrator:
                world.narrator.answer(world.narrator.spell(rows))
        if is_all:
            self._mc_finish()
        return rows

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return self._mc_begin(sql, partial(super().execute, sql, parameters), parameters)

    def executemany(self, sql: str, rows: Iterable[Any], /) -> Any:
        connection: Any = self.connection
        listed, mode = list(rows), getattr(connection, "autocommit", -1)
        commits_each = connection.isolation_level is None if mode == -1 else mode
        if not listed or not commits_each or is_in_transaction(connection):
            return self._mc_begin(sql, partial(super().executemany, sql, listed), ())
        earlier = 0
        for row in listed:
            self._mc_begin(sql, partial(super().executemany, sql, [row]), row)
            self._mc_earlier = earlier
            earlier += max(_rowcount(self), 0)
        return self

    def executescript(self, script: str, /) -> Any:
        connection: Any = self.connection
        is_legacy = getattr(connection, "autocommit", -1) == -1
        if is_legacy:
            connection.commit()
        level, connection.isolation_level = connection.isolation_level, None
        try:
            for statement in _statements(script):
                if statement.strip(" \n\t;"):
                    _perform(connection, statement, partial(self._mc_exhaust, statement))
        finally:
            if level is not None:
                connection.isolation_level = level
        return self

    def _mc_exhaust(self, statement: str) -> None:
        sqlite3.Cursor.execute(self, statement)
        sqlite3.Cursor.fetchall(self)

    def fetchone(self) -> Any:
        self._mc_fetching()
        row = super().fetchone()
        return self._mc_fetched(row, is_all=row is None)

    def fetchmany(self, size: int | None = None) -> Any:
        self._mc_fetching()
        size = self.arraysize if size is None else size
        rows = super().fetchmany(size)
        return self._mc_fetched(rows, is_all=len(rows) < size)

    def fetchall(self) -> Any:
        self._mc_fetching()
        return self._mc_fetched(super().fetchall(), is_all=True)

    def __next__(self) -> Any:
        self._mc_fetching()
        try:
            return self._mc_fetched(super().__next__(), is_all=False)
        except StopIteration:
            self._mc_finish()
            raise

    def close(self) -> None:
        self._mc_finish()
        super().close()

    def __del__(self) -> None:
        self._mc_finish()


class Connection(sqlite3.Connection):
    __slots__ = ()
    _mc_session: Session
    _mc_cursors: weakref.WeakSet[Any]
    in_transaction: Any = _shared(sqlite3.Connection, "in_transaction")

    def cursor(self, factory: Any = sqlite3.Cursor) -> Any:
        return super().cursor(_mixed(Cursor, factory))

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return Connection.cursor(self).execute(sql, parameters)

    def executemany(self, sql: str, rows: Iterable[Any], /) -> Any:
        return Connection.cursor(self).executemany(sql, rows)

    def executescript(self, script: str, /) -> Any:
        return Connection.cursor(self).executescript(script)

    def backup(self, target: Any, **options: Any) -> None:
        """SQLite would retry for ever while the source is locked, so wait until it can be read."""
        Connection.execute(self, "SELECT count(*) FROM sqlite_master").fetchall()
        super().backup(target, **options)
        if world.is_live() and isinstance(target, Connection):
            target._mc_session.touch(writes=True)

    def commit(self) -> None:
        _use(self, self, READ)
        if is_in_transaction(self):
            _perform(self, "COMMIT", super().commit)

    def rollback(self) -> None:
        _use(self, self, READ)
        if is_in_transaction(self):
            _perform(self, "ROLLBACK", super().rollback)

    def __exit__(self, kind: Any, *_: Any) -> Any:
        try:
            if kind is None:
                Connection.commit(self)
        finally:
            if getattr(self, "autocommit", None) is not False or kind is not None:
                Connection.rollback(self)
        return False

    def close(self) -> None:
        _use(self, self, WRITE)
        self.__del__()
        super().close()

    def __del__(self) -> None:
        session = getattr(self, "_mc_session", None)
        if session and world.is_live() and (session.has_read or session.has_written or session.cursors):
            session.touch(writes=session.has_written)
            session.has_read = session.has_written = False


def bases_for(ours: type, theirs: type) -> tuple[type, ...]:
    """For a class with their methods on top of ours."""
    return (ours,) if theirs is ours.__base__ else (theirs, ours)


@cache
def _mixed(ours: type, theirs: type) -> type:
    return theirs if issubclass(theirs, ours) else type(theirs.__name__, bases_for(ours, theirs), {})


def _file_of(database: Any, is_uri: bool) -> str | None:
    """The path of a database, or None for one in memory."""
    text = os.fsdecode(database)
    if is_uri and text.startswith("file:"):
        parts = urlsplit(text)
        return None if "mode=memory" in parts.query or parts.path in ("", ":memory:") else unquote(parts.path)
    return None if text in ("", ":memory:") else text


def rows_of(connection: Any, sql: str) -> list[Any]:
    """As tuples, whatever `row_factory` the connection has, and without taking a step."""
    return sqlite3.Cursor(connection).execute(sql).fetchall()


def set_up(connection: Any) -> None:
    """Waiting is done in the world, and nothing here can lose power."""
    rows_of(connection, "PRAGMA busy_timeout = 0")
    with suppress(sqlite3.OperationalError):
        rows_of(connection, "PRAGMA synchronous = OFF")


def keep_temporary_files_in(folder: str) -> None:
    """SQLite has read TMPDIR already. This setting is for all its connections."""
    with closing(sqlite3.Connection(":memory:")) as connection:
        connection.execute("PRAGMA temp_store_directory = '{}'".format(folder.replace("'", "''")))


@intercepts(_sqlite3, "connect")
def _connect(original: Any, *arguments: Any, **keywords: Any) -> Any:
    given = dict(zip(_PARAMETERS, arguments, strict=False)) | keywords
    path = _file_of(given["database"], bool(given.get("uri")))
    name = path and name_in_folder(path)
    if name:
        touch_name(name, READ if contents_of(name) else WRITE)
    factory: Any = _mixed(Connection, given.get("factory", sqlite3.Connection))
    timeout, checks_thread = given.get("timeout", 5.0), given.get("check_same_thread", True)
    connection = factory.__new__(factory)
    is_shared = path is None and "cache=shared" in os.fsdecode(given["database"])
    key = (
        name or path or (given["database"] if is_shared else f"memory {world.actor.child(world.step).number}")
    )
    session = connection._mc_session = Session(
        weakref.ref(connection), name or path or "the database", key, timeout
    )
    session.user = world.current.life
    session.owner = world.current if checks_thread and world.current.life else None
    connection._mc_cursors = weakref.WeakSet()
    given |= {"timeout": 0, "check_same_thread": False}
    given.pop("factory", None)
    connection.__init__(given.pop("database"), **given)
    set_up(connection)
    use_virtual_time(connection)
    if life := world.current.life:
        life.on_kill.append(partial(_roll_back, session.connection, life))
    return connection
