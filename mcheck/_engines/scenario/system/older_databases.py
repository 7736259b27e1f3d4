"""SQLite connections from before the scenario, or made past `sqlite3.connect`, which become like others."""

from __future__ import annotations

import os
import sqlite3
from contextlib import suppress
from functools import partial
from typing import Any

from mcheck._engines.scenario.system import files
from mcheck._engines.scenario.system.databases import (
    IN_MEMORY,
    Connection,
    Cursor,
    check_listening,
    convert,
    replace_chance,
    rows_of,
)
from mcheck._engines.scenario.system.sqlite_sessions import DEFAULT_TIMEOUT, Session
from mcheck._engines.scenario.world.kernel import world


def _take_over(connection: Any, name: str, timeout: float, *, shares_memory: bool) -> Session:
    session = Session(partial(lambda kept: kept, connection), name, shares_memory=shares_memory)
    session.set_timeout(timeout)
    convert(connection, Connection, _mc_session=session)
    return session


def adopt(objects: list[Any]) -> None:
    """Make steps of the statements on the connections from before the execution, as those of a fixture."""
    for connection in [each for each in objects if issubclass(type(each), sqlite3.Connection)]:
        path, timeout = "", 1000 * DEFAULT_TIMEOUT
        with suppress(sqlite3.Error):  # it is closed, or it belongs to another thread
            _, _, path = rows_of(connection, "PRAGMA database_list")[0]
            [[timeout]] = rows_of(connection, "PRAGMA busy_timeout")
            replace_chance(connection)
        name = files.name_of(os.fsdecode(path)) or os.fsdecode(path) or IN_MEMORY
        # Nothing says whether two of these in memory share a cache.
        _take_over(connection, name, timeout / 1000, shares_memory=not path).is_adopted = True
    for cursor in objects:
        if issubclass(type(cursor), sqlite3.Cursor) and isinstance(cursor.connection, Connection):
            convert(cursor, Cursor)


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    """For `sqlite3.Connection(path)`, and the same with a subclass. Its timeout could be 0."""
    if not world.is_live():
        return
    if event == "sqlite3.connect" and world.current not in files.Folder.accounting:
        check_listening()
        files.step("connect")
    elif event == "sqlite3.connect/handle" and not hasattr(arguments[0], "_mc_session"):
        _take_over(arguments[0], IN_MEMORY, 0, shares_memory=True).opener = world.current.life
