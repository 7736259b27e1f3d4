"""Captures in-memory SQLite databases. Importing this module registers them.

A database is saved as its schema and rows, since its pages also depend on how the rows came about.
"""

from __future__ import annotations

import gc
import sqlite3
from contextlib import closing
from functools import cache, lru_cache, partial
from itertools import takewhile
from operator import eq
from typing import Any

from mcheck._runtime.errors import ModelError
from mcheck._runtime.execution import refuse
from mcheck._spec.capture import Capture, captures

Table = tuple[str, tuple[str, ...], tuple[tuple[Any, ...], ...]]  # its name, columns and rows
Image = tuple[tuple[tuple[str, str], ...], tuple[Table, ...]]  # each object's kind and SQL, and the tables

_PRAGMAS = (
    "foreign_keys", "recursive_triggers", "user_version", "application_id", "ignore_check_constraints",
    "query_only",
)  # fmt: skip
_RARE_PRAGMAS = (
    "automatic_index", "count_changes", "full_column_names", "journal_mode", "legacy_alter_table",
    "max_page_count", "reverse_unordered_selects", "short_column_names", "trusted_schema",
)  # fmt: skip
_LIMITS = [value for name, value in vars(sqlite3).items() if name.startswith("SQLITE_LIMIT_")]
_OPTIONS = [
    value
    for name, value in vars(sqlite3).items()
    if name.startswith("SQLITE_DBCONFIG_") and "FKEY" not in name
]
_EXTENDING = (
    "create_aggregate", "create_collation", "create_function", "create_window_function", "set_authorizer",
    "set_progress_handler",
)  # fmt: skip
_UNREPEATABLE = {"current_timestamp": 0, "current_date": 0, "current_time": 0, "random": 0, "randomblob": 1}
_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_SETTINGS = ("isolation_level", "row_factory", "text_factory", "autocommit")
_EXTENSIONS = (
    "SELECT name FROM pragma_function_list WHERE NOT builtin UNION SELECT name FROM pragma_collation_list"
)
_SETUP = "_mc_setup"  # all but the rows, which are saved under their tables' names
_WAY_OUT = "or say how to save and restore the object that holds it with mcheck.capture()"


class _Restored(sqlite3.Connection):
    """A connection that mcheck made. It knows what it was made from, and closes when it is dropped."""

    _mc_class = sqlite3.Connection
    detect_types: int
    made_from: tuple[bytes, Image] | None = None  # while `_edition` is the same
    extended = ""  # the method by which it was given a function of the user's
    watch: _Watch | None = None

    def __del__(self) -> None:
        self.close()


def _noted(name: str) -> Any:
    def extend(connection: _Restored, *arguments: Any, **keywords: Any) -> None:
        getattr(sqlite3.Connection, name)(connection, *arguments, **keywords)
        connection.extended = name

    return extend


for _name in _EXTENDING:
    setattr(_Restored, _name, _noted(_name))


class _Watch:
    """An authorizer that follows what SQLite remembers of earlier statements but a state does not."""

    def __init__(self) -> None:
        self.savepoints: set[str] = set()
        self.wrote = False

    def __call__(self, action: int, first: str | None, second: str | None, *_: object) -> int:
        self.wrote = self.wrote or action in _WRITES
        if action == sqlite3.SQLITE_SAVEPOINT and second:
            self.savepoints.add(second)
        elif action == sqlite3.SQLITE_FUNCTION and (
            second == "total_changes" or (second == "changes" and not self.wrote)
        ):
            refuse(
                f"asks SQLite for {second}(), which does not last from one step to the next. Use the "
                "cursor's rowcount, in the call that makes the change."
            )
        return sqlite3.SQLITE_OK


class _RestoredCursor(sqlite3.Cursor):
    """It knows nothing of the statement that it ran in an earlier step."""

    _mc_class = sqlite3.Cursor
    used = False

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("execute"):
            self.used = True
        elif name in ("lastrowid", "rowcount", "description") and not self.used:
            refuse(f"reads a cursor's {name} from an earlier step. Read it in the call that runs the SQL.")
        return super().__getattribute__(name)


def _unrepeatable(name: str, *_: object) -> None:
    refuse(
        f"runs SQL that uses {name.upper()}, which differs from run to run. Pass the value in: a counter "
        "that is kept in the state, or one that choose() gives."
    )


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _rows(connection: sqlite3.Connection, sql: str) -> tuple[Any, ...]:
    cursor = sqlite3.Cursor(connection)  # which has no row factory
    return tuple(cursor.execute(sql))


def _edition(connection: sqlite3.Connection) -> bytes:
    """Its pages, which also show what no count of changes does: blobs, backups and `deserialize`."""
    return connection.serialize() if _rows(connection, "PRAGMA page_count")[0][0] else b""


def _tuning(connection: Any) -> dict[str | tuple[str, int], Any]:
    """The settings that few programs change."""
    found: dict[str | tuple[str, int], Any] = {
        name: _rows(connection, f"PRAGMA {name}")[0][0] for name in _RARE_PRAGMAS
    }
    found["case_sensitive_like"] = _rows(connection, "SELECT 'a' NOT LIKE 'A'")[0][0]
    found |= {("setlimit", limit): connection.getlimit(limit) for limit in _LIMITS}
    return found | {("setconfig", option): connection.getconfig(option) for option in _OPTIONS}


@cache
def _usual_tuning() -> dict[str | tuple[str, int], Any]:
    with closing(sqlite3.connect(":memory:")) as connection:
        return _tuning(connection)


def _table(connection: sqlite3.Connection, name: str) -> Table:
    described = _rows(connection, f"PRAGMA table_xinfo({_quoted(name)})")
    columns = tuple(column[1] for column in described if not column[6])
    indexes = _rows(connection, f"PRAGMA index_list({_quoted(name)})")
    if not any(column[5] for column in described) or any(index[3] == "pk" for index in indexes):
        try:
            _rows(connection, f"SELECT _rowid_ FROM {_quoted(name)} LIMIT 0")
        except sqlite3.OperationalError:
            pass
        else:
            columns = ("_rowid_", *columns)
    # As expressions with plain names, the columns are left alone by converters.
    listed = ", ".join(f"+{_quoted(column)} AS c" for column in columns)
    return name, columns, _rows(connection, f"SELECT {listed} FROM {_quoted(name)} NOT INDEXED")


def _image(connection: sqlite3.Connection) -> Image:
    objects = _rows(
        connection, "SELECT +type, +name, +sql FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid"
    )
    if any(sql.upper().startswith("CREATE VIRTUAL") for _, _, sql in objects):
        raise ModelError(f"a SQLite database with a virtual table. Use an ordinary table, {_WAY_OUT}")
    schema = [(kind, sql) for kind, name, sql in objects if not name.startswith("sqlite_")]
    names = [name for kind, name, _ in objects if kind == "table" and not name.startswith("sqlite_stat")]
    names.sort(key=lambda name: (name == "sqlite_sequence", name))
    schema.sort(key=lambda entry: entry[0] != "table")
    return tuple(schema), tuple(_table(connection, name) for name in names)


def _fill(connection: sqlite3.Connection, image: Image) -> None:
    """Replace all that a database holds, within its open transaction. Triggers come after the rows."""
    schema, tables = image
    _rows(connection, "PRAGMA defer_foreign_keys = ON")
    listing = (
        "SELECT +name, +sql FROM sqlite_master WHERE type = '{}' AND name NOT GLOB 'sqlite_*' ORDER BY rowid"
    )
    for kind in ("trigger", "view", "index"):
        for name, _ in _rows(connection, listing.format(kind)):
            _rows(connection, f"DROP {kind} {_quoted(name)}")
    # Tables that foreign keys join cannot be dropped one by one while they have rows, so most are kept.
    held, wanted = (
        _rows(connection, listing.format("table")),
        [sql for kind, sql in schema if kind == "table"],
    )
    for name, _ in reversed(held):
        _rows(connection, f"DELETE FROM {_quoted(name)}")
    kept = len(list(takewhile(bool, map(eq, (sql for _, sql in held), wanted))))
    for name, _ in reversed(held[kept:]):
        _rows(connection, f"DROP TABLE {_quoted(name)}")
    for sql in wanted[kept:]:
        _rows(connection, sql)
    for name, columns, rows in tables:
        if name == "sqlite_sequence" and _rows(
            connection, f"SELECT 1 FROM sqlite_master WHERE name = '{name}'"
        ):
            _rows(connection, f"DELETE FROM {name}")
        if rows:
            into = f"{_quoted(name)} ({', '.join(map(_quoted, columns))})"
            connection.executemany(f"INSERT INTO {into} VALUES ({', '.join('?' * len(columns))})", rows)
    for sql in (sql for kind, sql in schema if kind != "table"):
        _rows(connection, sql)
    _rows(connection, "PRAGMA defer_foreign_keys = OFF")


@cache
def _usual_extensions() -> frozenset[tuple[str]]:
    with closing(sqlite3.connect(":memory:")) as connection:
        return frozenset([*_rows(connection, _EXTENSIONS), ("like",)])  # which a pragma replaces


def _check(connection: sqlite3.Connection) -> None:
    databases = _rows(connection, "PRAGMA database_list")
    if databases[0][2]:
        raise ModelError(f"a connection to the SQLite file {databases[0][2]}. Connect to ':memory:' instead")
    if type(connection) is not _Restored and _has_callback(connection):
        raise ModelError(f"a SQLite connection with an authorizer or a callback. Do without it, {_WAY_OUT}")
    if len(databases) > 1 and (
        databases[-1][1] != "temp" or _rows(connection, "SELECT 1 FROM temp.sqlite_master")
    ):
        raise ModelError(
            f"a SQLite connection with temporary or attached tables. Use ordinary ones, {_WAY_OUT}"
        )
    if type(connection) is not _Restored and (
        own := set(_rows(connection, _EXTENSIONS)) - _usual_extensions()
    ):
        raise ModelError(
            f"a SQLite connection with its own function {min(own)[0]}. Do without it, {_WAY_OUT}"
        )
    if type(connection) is _Restored and connection.extended:
        raise ModelError(
            f"a SQLite connection that {connection.extended}() changed. Do without it, {_WAY_OUT}"
        )


def _has_callback(connection: sqlite3.Connection) -> bool:
    """Whether it has an authorizer, a progress handler, or a trace callback that does more than print."""
    known = (connection.row_factory, connection.text_factory, print)
    return any(
        callable(part)
        and not (isinstance(part, type) or part in known or hasattr(part, "cache_info"))
        and getattr(part, "__module__", None) != "logging"
        for part in gc.get_referents(connection)
    )


def _detect_types(connection: sqlite3.Connection) -> int:
    """The `detect_types` that a connection was made with, which it shows only by converting."""
    if type(connection) is _Restored:
        return connection.detect_types
    sqlite3.register_converter("mcheck_probe", bytes)
    _rows(connection, "CREATE TEMP TABLE mcheck_probe (x mcheck_probe PRIMARY KEY) WITHOUT ROWID")
    try:
        _rows(
            connection, "WITH t AS (SELECT 1) INSERT INTO mcheck_probe SELECT * FROM t"
        )  # opens no transaction
        declared, named = _rows(connection, 'SELECT x, 1 AS "y [mcheck_probe]" FROM mcheck_probe')[0]
    finally:
        _rows(connection, "DROP TABLE temp.mcheck_probe")
        del sqlite3.converters["MCHECK_PROBE"]
    return bool(declared != 1) * sqlite3.PARSE_DECLTYPES | bool(named != 1) * sqlite3.PARSE_COLNAMES


def _check_transaction(connection: sqlite3.Connection) -> None:
    watch = connection.watch if type(connection) is _Restored else None
    if watch:
        for name in sorted(watch.savepoints):
            try:
                _rows(connection, f"RELEASE {_quoted(name)}")
            except sqlite3.OperationalError:
                continue
            raise ModelError(
                f"a SQLite connection with the savepoint {name} still open. Release it in the same call, or "
                "use BEGIN and COMMIT"
            )
    if _rows(connection, "PRAGMA foreign_keys")[0][0] and _rows(connection, "PRAGMA foreign_key_check"):
        raise ModelError(
            "a SQLite transaction with a deferred foreign key still unmet. Write both rows in the same call"
        )


def _last_rowid(connection: sqlite3.Connection) -> int:
    return int(_rows(connection, "SELECT last_insert_rowid()")[0][0])


def _set_last_rowid(connection: sqlite3.Connection, rowid: int) -> None:
    if _last_rowid(connection) != rowid:
        _rows(connection, "CREATE TEMP TABLE mcheck_last (x)")
        _rows(connection, f"WITH t AS (SELECT {rowid}) INSERT INTO mcheck_last (rowid) SELECT * FROM t")
        _rows(connection, "DROP TABLE temp.mcheck_last")


def _save(connection: sqlite3.Connection) -> dict[str, Any]:
    """With a transaction open, what a rollback would go back to is found by rolling back and redoing it."""
    try:
        is_open = connection.in_transaction
    except sqlite3.ProgrammingError:
        return {_SETUP: None}
    settings = {name: getattr(connection, name) for name in _SETTINGS if hasattr(connection, name)}
    connection.text_factory = str
    try:
        _check(connection)
        pragmas = tuple((name, _rows(connection, f"PRAGMA {name}")[0][0]) for name in _PRAGMAS)
        tuning = tuple(pair for pair in _tuning(connection).items() if pair[1] != _usual_tuning()[pair[0]])
        made_from = connection.made_from if type(connection) is _Restored else None
        image = made_from[1] if made_from and made_from[0] == _edition(connection) else _image(connection)
        committed, rowid = None, _last_rowid(connection)
        if is_open:
            _check_transaction(connection)
            _rows(connection, "ROLLBACK")
            committed = _image(connection)
            _rows(connection, "BEGIN")
            _fill(connection, image)
            _set_last_rowid(connection, rowid)
        columns, detect_types = tuple(table[:2] for table in image[1]), _detect_types(connection)
        setup = (image[0], columns, tuple(settings.items()), pragmas, detect_types, committed, rowid)
    finally:
        connection.text_factory = settings["text_factory"]
    return {name: list(rows) for name, _, rows in image[1]} | {_SETUP: (*setup, *tuning)}


@lru_cache(maxsize=512)
def _template(image: Image, _spelling: str) -> sqlite3.Connection:
    """The spelling keeps 1 and 1.0 apart in the cache."""
    connection = sqlite3.connect(":memory:", check_same_thread=False, factory=_Restored)
    _rows(connection, "BEGIN")
    _fill(connection, image)
    connection.commit()
    return connection


def _restore(saved: dict[str, Any]) -> sqlite3.Connection:
    if saved[_SETUP] is None:
        connection = sqlite3.connect(":memory:", check_same_thread=False, factory=_Restored)
        connection.close()
        return connection
    schema, columns, settings, pragmas, detect_types, committed, rowid, *tuning = saved[_SETUP]
    connection = sqlite3.connect(
        ":memory:", detect_types=detect_types, check_same_thread=False, factory=_Restored
    )
    connection.detect_types = detect_types
    image = (schema, tuple((name, names, tuple(saved[name])) for name, names in columns))
    base = committed or image
    _template(base, repr(base)).backup(connection)
    _set_last_rowid(connection, rowid)
    for name, value in pragmas:
        if value:
            _rows(connection, f"PRAGMA {name} = {value}")
    for name, value in settings:
        setattr(connection, name, value)
    if committed:
        if not connection.in_transaction:
            _rows(connection, "BEGIN")
        _fill(connection, image)
        _set_last_rowid(connection, rowid)
    else:
        connection.made_from = _edition(connection), image
    connection.watch = _Watch()
    for name, value in tuning:
        if isinstance(name, tuple):
            getattr(connection, name[0])(name[1], value)
        elif name != "journal_mode" or not connection.in_transaction:
            _rows(connection, f"PRAGMA {name} = {value}")
    sqlite3.Connection.set_authorizer(connection, connection.watch)
    for name, count in _UNREPEATABLE.items():
        sqlite3.Connection.create_function(connection, name, count, partial(_unrepeatable, name))
    return connection


def _save_cursor(cursor: sqlite3.Cursor) -> tuple[Any, ...]:
    if cursor.fetchone() is not None:
        raise ModelError("a SQLite cursor with rows still to fetch. Call fetchall() before the step ends")
    return cursor.connection, cursor.row_factory, cursor.arraysize


def _restore_cursor(saved: tuple[Any, ...]) -> sqlite3.Cursor:
    cursor = _RestoredCursor(saved[0])
    cursor.row_factory, cursor.arraysize = saved[1:]
    return cursor


@lru_cache(maxsize=256)
def _describing(names: tuple[str, ...]) -> sqlite3.Cursor:
    connection = sqlite3.connect(":memory:", check_same_thread=False, factory=_Restored)
    return connection.execute(f"SELECT {', '.join(f'0 AS {_quoted(name)}' for name in names)} WHERE 0")


def _save_row(row: sqlite3.Row) -> tuple[tuple[str, Any], ...]:
    return tuple(zip(row.keys(), row, strict=True))


def _restore_row(saved: tuple[tuple[str, Any], ...]) -> sqlite3.Row:
    names, values = zip(*saved, strict=True)
    return sqlite3.Row(_describing(names), values)


captures.setdefault(sqlite3.Connection, Capture(_save, _restore))
captures.setdefault(_Restored, Capture(_save, _restore))
captures.setdefault(sqlite3.Cursor, Capture(_save_cursor, _restore_cursor))
captures.setdefault(_RestoredCursor, Capture(_save_cursor, _restore_cursor))
captures.setdefault(sqlite3.Row, Capture(_save_row, _restore_row))
