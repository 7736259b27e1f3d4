"""SQLite's functions of the clock and of chance, which it would otherwise get from the real world."""

from __future__ import annotations

import os
import sqlite3
import time
from functools import cache, partial
from typing import Any

from mcheck._engines.scenario.world.kernel import world

_DATES = ("date", "time", "datetime", "julianday", "unixepoch", "strftime")


@cache
def _calculator() -> sqlite3.Connection:
    with world.aside():
        return sqlite3.connect(":memory:", check_same_thread=False)


def _date_function(name: str, *arguments: Any) -> Any:
    given = [*arguments, "now"] if len(arguments) == (name == "strftime") else arguments
    values = [time.time() / 86_400 + 2_440_587.5 if str(each).lower() == "now" else each for each in given]
    return _calculator().execute(f"SELECT {name}({', '.join('?' for _ in values)})", values).fetchone()[0]


def use_virtual_time(connection: sqlite3.Connection) -> None:
    for name in _DATES:
        connection.create_function(name, -1, partial(_date_function, name), deterministic=True)
    for name, plain in (
        ("current_timestamp", "datetime"),
        ("current_date", "date"),
        ("current_time", "time"),
    ):
        connection.create_function(name, 0, partial(_date_function, plain))
    connection.create_function("random", 0, lambda: int.from_bytes(os.urandom(8), signed=True))
    connection.create_function("randomblob", 1, os.urandom)
