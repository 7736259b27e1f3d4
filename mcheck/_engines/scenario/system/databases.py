"""SQLite's connections, cursors and blobs. Each of their methods is a step, and is otherwise the real one."""

from __future__ import annotations

import _sqlite3
import os
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import cache, partial, partialmethod
from itertools import count, islice
from types import GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType
from typing import Any

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.steps import READ, WRITE
from mcheck._engines.scenario.system import files, randomness
from mcheck._engines.scenario.system.redirect import intercepts
from mcheck._engines.scenario.system.sqlite_files import Listening
from mcheck._engines.scenario.system.sqlite_sessions import (
    DEFAULT_TIMEOUT,
    QUERY,
    SHARES_MEMORY,
    Session,
    is_in_transaction,
)
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import change_class

_PARAMETERS = "database timeout detect_types isolation_level check_same_thread factory cached_statements uri"

IN_MEMORY = "the database"  # what a trace calls one that has no file


def _statements(script: str) -> Iterator[str]:
    statement = ""
    for piece in script.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement[:-1]


_connection_of = vars(sqlite3.Cursor)["connection"].__get__


class Cursor(sqlite3.Cursor):
    __slots__ = ()  # so that an older cursor can become one
    _mc_open = False  # it may have rows left, and so hold a lock
    _mc_writes = False  # its statement may commit only when its last row is fetched
    _mc_round = 0  # of loops, in which it ran its statement

    @property
    def _mc_session(self) -> Session:
        return _connection_of(self)._mc_session  # type: ignore[no-any-return]

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        work, session = partial(super().execute, sql, parameters), self._mc_session
        if not isinstance(sql, str):
            return work()  # which raises
        session.statement(sql, work, parameters)
        self._mc_open = vars(sqlite3.Cursor)["description"].__get__(self) is not None
        self._mc_writes, self._mc_round = not QUERY.match(sql), spins.rounds
        if self._mc_open:
            session.cursors.add(self)
        return self

    def executemany(self, sql: str, rows: Iterable[Any], /) -> Any:
        session, connection = self._mc_session, _connection_of(self)

        def in_turn() -> Iterator[Any]:
            """Outside a transaction each row is committed by itself."""
            left = iter(rows)
            for index in count():
                with session.between_rows():
                    following = list(islice(left, 1))
                    if following and index and not is_in_transaction(connection):
                        world.switch(Wait("sql"))
                if not following:
                    return
                yield following[0]

        is_step = world.is_live() and not session.is_inside()
        if not isinstance(sql, str):
            return super().executemany(sql, rows)  # which raises
        self._mc_open = False
        return session.statement(sql, partial(super().executemany, sql, in_turn() if is_step else rows))

    def executescript(self, script: str, /) -> Any:
        session, connection = self._mc_session, _connection_of(self)
        if not isinstance(script, str) or "\0" in script:
            return super().executescript(script)  # which raises
        if getattr(connection, "autocommit", -1) == -1:  # the real one begins so
            Connection.commit(connection)
        for statement in _statements(script):
            if statement.strip(" \n\t;"):
                session.statement(statement, partial(self._mc_run_bare, statement))
        return self

    def _mc_run_bare(self, statement: str) -> None:
        """`executescript` would commit a transaction that is open, and `execute` might begin one."""
        if is_in_transaction(connection := _connection_of(self)):
            rows_of(connection, statement)
        else:
            super().executescript(statement)

    def _mc_fetch(self, work: Callable[[], Any], is_last: Callable[[Any], bool]) -> Any:
        session = self._mc_session
        if not world.is_live():
            return work()
        writes = self._mc_open and self._mc_writes
        if writes and not session.is_inside():
            world.switch(Wait("fetch"))
        else:
            session.pause_if_shared()
        if self._mc_open and spins.rounds > self._mc_round:  # a loop over rows is not waiting
            spins.progress()
        was_open = self._mc_open
        try:
            rows = session.run(work, writes=writes)
        except StopIteration:
            self._mc_open = False
            raise
        self._mc_open = was_open and not is_last(rows)
        if was_open and world.narrator:
            world.narrator.answer(world.narrator.spell(rows))
        return rows

    def fetchone(self) -> Any:
        return self._mc_fetch(super().fetchone, lambda row: row is None)

    def fetchmany(self, *size: Any, **named: Any) -> Any:
        return self._mc_fetch(partial(super().fetchmany, *size, **named), lambda rows: not rows)

    def fetchall(self) -> Any:
        return self._mc_fetch(super().fetchall, lambda _: True)

    def __next__(self) -> Any:
        return self._mc_fetch(super().__next__, lambda _: False)

    def close(self) -> None:
        self._mc_close(super().close)

    def _mc_close(self, work: Callable[[], Any]) -> None:
        session, writes = self._mc_session, self._mc_open and self._mc_writes
        if writes:
            session.method(work)
        elif world.is_live():
            session.run(work, writes=False)
        else:
            work()
        self._mc_open = False

    def __del__(self) -> None:
        """Freeing it would reset its statement, which can commit, and has to wait for the connection."""
        if self._mc_open and self._mc_session.is_abandoned:
            _kept.append(self)
        elif self._mc_open:
            with suppress(sqlite3.Error):
                self._mc_close(super().close)


_kept: list[Cursor] = []  # that must never be reset


class Blob:
    """Stands for `sqlite3.Blob`, which cannot have a subclass."""

    def __init__(self, real: Any, session: Session, *, writes: bool) -> None:
        self._real, self._session, self._writes = real, session, writes

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return sqlite3.Blob

    def _call(self, name: str, *arguments: Any) -> Any:
        result = self._session.method(partial(getattr(self._real, name), *arguments), writes=self._writes)
        if world.is_live():  # it may have moved on
            world.touch(world.place(self), WRITE)
        return self if result is self._real else result


def _by_name(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(_PARAMETERS.split(), arguments, strict=False)) | keywords


class Connection(sqlite3.Connection):
    __slots__ = ()
    _mc_session: Session

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        check_listening()
        given = _by_name(arguments, keywords)
        text, name = os.fsdecode(given["database"]), IN_MEMORY
        if text not in ("", ":memory:") and "mode=memory" not in text:
            world.switch(Wait("connect"))
            name = files.reach(text.removeprefix("file:").partition("?")[0], None, follows=True) or text
        session = Session(weakref.ref(self), name, shares_memory=bool(SHARES_MEMORY.search(text)))
        self._mc_session = session
        session.opener = session.user = world.current.life
        if given.get("check_same_thread", True):
            session.owner = world.current
            session.is_from_setup = world.current is world.main and world.current.life is None
        files.accounted(super().__init__, **given | {"check_same_thread": False})
        session.set_timeout(given.get("timeout", DEFAULT_TIMEOUT))
        replace_chance(self)

    def cursor(self, factory: Any = sqlite3.Cursor) -> Any:
        if world.is_live():
            self._mc_session.check_thread()
        if isinstance(factory, type):
            return super().cursor(_mixed(Cursor, factory))
        return convert(super().cursor(factory), Cursor)

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return Connection.cursor(self).execute(sql, parameters)

    def executemany(self, sql: str, rows: Iterable[Any], /) -> Any:
        return Connection.cursor(self).executemany(sql, rows)

    def executescript(self, script: str, /) -> Any:
        return Connection.cursor(self).executescript(script)

    def blobopen(self, *arguments: Any, **keywords: Any) -> Any:
        session, writes = self._mc_session, not keywords.get("readonly")
        real = session.method(partial(super().blobopen, *arguments, **keywords), writes=writes)
        return Blob(real, session, writes=writes)

    def backup(self, target: Any, *, progress: Any = None, **options: Any) -> None:
        def between_parts(status: int, left: int, total: int) -> None:
            if progress:
                progress(status, left, total)
            if left and world.is_live():
                world.switch(Wait("sql method"))

        work = partial(super().backup, target, progress=between_parts, **options)
        if isinstance(target, Connection) and target is not self and world.is_live():
            work = partial(target._mc_session.run, work, writes=True)
        self._mc_session.method(work)

    def _mc_end(self, word: str, work: Callable[[], Any]) -> Any:
        session = self._mc_session
        if not world.is_live():
            return work()
        session.pause_if_shared()
        if is_in_transaction(self):
            return session.statement(word, work)
        return session.run(work, writes=False)

    def commit(self) -> None:
        self._mc_end("COMMIT", super().commit)

    def rollback(self) -> None:
        self._mc_end("ROLLBACK", super().rollback)

    def __exit__(self, kind: Any, *rest: Any) -> Any:
        return self._mc_end("ROLLBACK" if kind else "COMMIT", partial(super().__exit__, kind, *rest))

    def close(self) -> None:
        session = self._mc_session
        if world.is_live():
            session.pause_if_shared()
        if not session.is_abandoned:
            session.method(super().close, writes=False)
            session.set_timeout(DEFAULT_TIMEOUT)


def _as_step(method: Any) -> Any:
    """For a method that has no handler above, as one that a later Python adds."""

    def call(holder: Any, *arguments: Any, **keywords: Any) -> Any:
        session, work = holder._mc_session, partial(method, holder, *arguments, **keywords)
        if not world.is_live():
            return work()
        if session.files:
            return session.method(work)
        session.pause_if_shared("sql method")  # it has not used a file yet, as when it is being set up
        return session.run(work, writes=True)

    return call


def _as_shared(attribute: Any) -> property:
    """For an attribute that another thread's statement can change, or whose setting can commit."""

    def read(holder: Any) -> Any:
        if world.is_live():
            holder._mc_session.pause_if_shared()
            world.touch(world.place(holder._mc_session, "use"), READ)
        return attribute.__get__(holder)

    return property(read, _as_step(attribute.__set__))


def _cover(ours: type, attributes: str) -> None:
    for name, member in vars(ours.__base__).items():
        # `interrupt` is meant to be called while another thread's statement runs.
        if type(member) is MethodDescriptorType and name not in (*vars(ours), "interrupt", "__enter__"):
            setattr(ours, name, _as_step(member))
        elif type(member) in (GetSetDescriptorType, MemberDescriptorType) and name in attributes.split():
            setattr(ours, name, _as_shared(member))


_cover(Connection, "in_transaction total_changes isolation_level autocommit row_factory text_factory")
_cover(Cursor, "lastrowid rowcount description row_factory")
for _name, _member in vars(sqlite3.Blob).items():
    if callable(_member) and _name not in vars(object):
        setattr(Blob, _name, partialmethod(Blob._call, _name))


def _bases_for(ours: type, theirs: type) -> tuple[type, ...]:
    """For a class with their methods on top of ours."""
    return (ours,) if theirs is ours.__base__ else (theirs, ours)


@cache
def _mixed(ours: type, theirs: type) -> type:
    return theirs if issubclass(theirs, ours) else type(theirs.__name__, _bases_for(ours, theirs), {})


def convert(made: Any, ours: type, **members: Any) -> Any:
    """Give an object our methods. It may have no room for our fields, so a class of its own holds them."""

    def set_field(self: Any, name: str, value: Any) -> None:
        if name.startswith("_mc_"):
            setattr(cls, name, value)
        else:
            theirs.__setattr__(self, name, value)

    theirs: Any = type(made)
    if not issubclass(theirs, ours):
        members |= {"__slots__": (), "__setattr__": set_field}
        change_class(made, cls := type(theirs.__name__, _bases_for(ours, theirs), members))
    elif members:
        vars(made).update(members)
    return made


def rows_of(connection: Any, sql: str) -> list[Any]:
    """As tuples, whatever `row_factory` the connection has, and without taking a step."""
    return sqlite3.Cursor(connection).execute(sql).fetchall()


def replace_chance(connection: Any) -> None:
    """SQLite has one generator for all connections, whose state differs from run to run."""
    create = partial(sqlite3.Connection.create_function, connection)
    draw = partial(randomness.some_bytes, "SQLite's random() and randomblob()")
    create("random", 0, lambda: int.from_bytes(draw(8), signed=True))
    create("randomblob", 1, lambda size: draw(max(int(size or 0), 1)))


with closing(sqlite3.Connection(":memory:")) as _connection:
    _CURSOR = _connection.cursor()


@intercepts(_CURSOR, "execute executemany executescript")
def _execute(original: Any, *arguments: Any) -> Any:
    """For a cursor that was made by its class, and not by its connection."""
    cursor = original.__self__
    session = getattr(_connection_of(cursor), "_mc_session", None)
    if isinstance(cursor, Cursor) or session is None or session.is_inside():
        return original(*arguments)
    return getattr(Cursor, original.__name__)(convert(cursor, Cursor), *arguments)


def check_listening() -> None:
    if Listening.failure:
        world.director.refuse(f"uses SQLite, which cannot be scheduled here: {Listening.failure}.")


@intercepts(_sqlite3, "connect")
def _connect(original: Any, *arguments: Any, **keywords: Any) -> Any:
    given = _by_name(arguments, keywords)
    factory = given.get("factory", sqlite3.Connection)
    if "database" not in given or not (isinstance(factory, type) and issubclass(factory, sqlite3.Connection)):
        return original(*arguments, **keywords)  # `older_databases` takes over what it makes
    cls: Any = factory
    return _mixed(Connection, cls)(given.pop("database"), **given)
