"""SQLite's connections and cursors. Each of their methods is a step, and is otherwise the real one.

`sqlite_files` gives the footprint of whatever SQLite does to a file. What is left for this module is the
connection itself, which threads may share, and a database in memory.
"""

from __future__ import annotations

import _sqlite3
import os
import re
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, partial, partialmethod
from itertools import count, islice
from types import GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType
from typing import Any

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.steps import FILES, PART, READ, WRITE, Location
from mcheck._engines.scenario.system import files, randomness
from mcheck._engines.scenario.system.redirect import intercepts
from mcheck._engines.scenario.system.sqlite_files import Call, Holder, Listening, count_impatient
from mcheck._engines.scenario.world.actors import Life, Strand, Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import change_class
from mcheck._results.data import clip

DEFAULT_TIMEOUT = 5.0  # seconds. Under a shorter one, a statement may give up on another that is merely slow
SHARED_MEMORY: Location = FILES, "databases in shared memory"
# These two say only whether a kill is worth trying first, and whether a loop is waiting. The rest may write.
_QUERY = re.compile(r"(?is)\s*(select|values|with(?!.*\b(insert|update|delete|replace)\b))\b")
_BRACKET = re.compile(r"(?is)\s*(begin(?!.*(immediate|exclusive))|commit|end|rollback|savepoint|release)\b")
_SHARES_MEMORY = re.compile(r"cache=shared|vfs=memdb")
_TIMEOUT = re.compile(r"(?i)\bpragma\b.*\bbusy_timeout\W+(\d+)")
# These go from reading to writing by themselves, where SQLite calls no busy handler.
_NEVER_WAITS = re.compile(r"(?is)\bpragma\b.*\b(journal_mode\s*[=(]|wal_checkpoint)")
_PARAMETERS = "database timeout detect_types isolation_level check_same_thread factory cached_statements uri"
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
        self.lives: list[Life] = []  # that have used it
        self.call: Call | None = None  # which has SQLite's real lock on the connection
        self.cursors: weakref.WeakSet[Any] = weakref.WeakSet()  # that may have rows left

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
        writes = self.has_written if _BRACKET.match(sql) else not _QUERY.match(sql)
        self.shares_memory |= bool(_SHARES_MEMORY.search(sql))
        with _impatience(bool(_NEVER_WAITS.search(sql))):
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
        self._mc_writes, self._mc_round = not _QUERY.match(sql), spins.rounds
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


class Connection(sqlite3.Connection):
    __slots__ = ()
    _mc_session: Session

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


_cover(Connection, "in_transaction total_changes isolation_level autocommit")
_cover(Cursor, "lastrowid rowcount")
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
    given = dict(zip(_PARAMETERS.split(), arguments, strict=False)) | keywords
    if not isinstance(given.get("database"), str | bytes | os.PathLike):
        return original(*arguments, **keywords)  # which raises
    check_listening()
    text, name = os.fsdecode(database := given.pop("database")), None
    if text not in ("", ":memory:") and "mode=memory" not in text:
        world.switch(Wait("connect"))
        name = files.reach(text.removeprefix("file:").partition("?")[0], None, follows=True) or text
    factory = given.pop("factory", sqlite3.Connection)
    checks_thread, given["check_same_thread"] = given.get("check_same_thread", True), False
    if not isinstance(factory, type):  # `older_databases` takes over what it makes
        return factory(database, **given | {"check_same_thread": checks_thread})
    cls: Any = _mixed(Connection, factory)
    connection = cls.__new__(cls)
    session = connection._mc_session = Session(
        weakref.ref(connection), name or "the database", shares_memory=bool(_SHARES_MEMORY.search(text))
    )
    session.opener = session.user = world.current.life
    if checks_thread:
        session.owner = world.current
        session.is_from_setup = world.current is world.main and world.current.life is None
    session.set_timeout(given.get("timeout", DEFAULT_TIMEOUT))
    files.accounted(connection.__init__, database, **given)
    replace_chance(connection)
    return connection
