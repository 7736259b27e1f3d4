"""SQLite connections and cursors from before the scenario began, which become like those that it opens."""

from __future__ import annotations

import os
import sqlite3
import weakref
from contextlib import suppress
from functools import partial
from typing import Any

from mcheck._engines.scenario.system.databases import (
    Connection,
    Cursor,
    Session,
    bases_for,
    is_in_transaction,
    rows_of,
    set_up,
)
from mcheck._engines.scenario.system.files import name_in_folder
from mcheck._engines.scenario.system.sql_functions import use_virtual_time
from mcheck._native import change_class


def _convert(older: Any, ours: type, **members: Any) -> None:
    """Give an object our methods. It may have no room for our fields, so a class of its own holds them."""

    def set_field(self: Any, name: str, value: Any) -> None:
        if name.startswith("_mc_"):
            setattr(cls, name, value)
        else:
            theirs.__setattr__(self, name, value)

    theirs: Any = type(older)
    cls = type(
        theirs.__name__, bases_for(ours, theirs), {"__slots__": (), "__setattr__": set_field, **members}
    )
    change_class(older, cls)


def adopt(objects: list[Any]) -> None:
    """Make steps of the statements on the connections from before the execution, as those of a fixture."""
    connections = [each for each in objects if issubclass(type(each), sqlite3.Connection)]
    for connection in connections:
        path, timeout = "", 0
        with suppress(sqlite3.Error):  # it is closed, or it belongs to another thread
            _, _, path = rows_of(connection, "PRAGMA database_list")[0]
            [[timeout]] = rows_of(connection, "PRAGMA busy_timeout")
            set_up(connection)
            use_virtual_time(connection)
        name = path and (name_in_folder(path) or os.fsdecode(path))
        key = name or "the older databases in memory"  # which may be one, if they share a cache
        session = Session(partial(lambda kept: kept, connection), name or "the database", key, timeout / 1000)
        session.is_adopted = True
        with suppress(sqlite3.Error):
            session.has_read = session.has_written = is_in_transaction(connection)
        _convert(connection, Connection, _mc_session=session, _mc_cursors=weakref.WeakSet())
    for cursor in objects:
        if issubclass(type(cursor), sqlite3.Cursor) and isinstance(cursor.connection, Connection):
            _convert(cursor, Cursor)
