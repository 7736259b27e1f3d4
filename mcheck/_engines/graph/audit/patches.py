"""Refuses the impure built-ins that the call monitor could miss.

A profiler sees neither the arguments of a built-in function nor a call that C code makes, and it watches
only audited executions. These patches see all of that, in every execution.
"""

from __future__ import annotations

import _sqlite3
import io
import os
import random
import sys
import time
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType
from typing import Any

from mcheck._engines.graph.audit.purity import CLOCK, CLOCKS, FILE, RANDOM, Impurity, judge
from mcheck._engines.graph.audit.tracebacks import watching_tracebacks
from mcheck._runtime.execution import current, refuse
from mcheck._runtime.patching import Patches
from mcheck._values.external.ownership import is_shared_generator

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND


def _opens_to_write(file: Any = None, mode: Any = "r", *_: Any, **__: Any) -> bool:
    return isinstance(mode, str) and not set(mode).isdisjoint("wax+") and file not in (1, 2, os.devnull)


def _no_time_given(seconds: Any = None, *_: Any) -> bool:
    return seconds is None


def _always(*_: Any, **__: Any) -> bool:
    return True


def _descriptor_writes(path: Any = None, flags: Any = 0, *_: Any, **__: Any) -> bool:
    return bool(flags & _WRITING) and path != os.devnull


def _check(impurity: Impurity, name: str, applies: Any, original: Any, /, *args: Any, **keywords: Any) -> Any:
    if run := current.get():
        receiver = original.__self__
        is_own_generator = isinstance(receiver, random.Random) and not is_shared_generator(receiver)
        is_impure = not is_own_generator and applies(*args, **keywords)
        if is_impure and (refusal := judge(run, impurity, name, sys._getframe().f_back)):
            run.abort(refusal)
    return original(*args, **keywords)


patches = Patches()
patches.add(watching_tracebacks)
PATCHED: dict[str, Any] = {"time.sleep": time.sleep}  # by name; the executor sees to `sleep`


def _refuse(module: Any, names: str, impurity: Impurity, applies: Callable[..., object] = _always) -> None:
    for name in names.split():
        function = getattr(module, name, None)
        if type(function) is BuiltinFunctionType:
            title = f"{module.__name__}.{name}".removeprefix("io.")
            PATCHED[title] = function
            patches.intercept(function, partial(_check, impurity, title, applies))


_refuse(time, CLOCKS, CLOCK)
_refuse(time, "localtime gmtime ctime asctime", CLOCK, _no_time_given)
_refuse(time, "strftime", CLOCK, lambda *args: len(args) == 1)
_refuse(os, "urandom", RANDOM)
_refuse(random, "random getrandbits", RANDOM)
_refuse(io, "open", FILE, _opens_to_write)
_refuse(os, "open", FILE, _descriptor_writes)


def _connect(original: Any, /, database: Any, *args: Any, **keywords: Any) -> Any:
    """A database that outlasts its connection is outside the state, so a step may only read it."""
    connection, run = original(database, *args, **keywords), current.get()
    name = os.fsdecode(database)
    is_memory = name in ("", ":memory:") or (
        name.startswith("file:") and any(map(name.__contains__, _IN_MEMORY))
    )
    if run and is_memory and any(map(name.__contains__, _SHARED)):
        refuse(f"opens the SQLite database {name}, which other connections share. {_ONE_CONNECTION}")
    if run and not is_memory:
        connection.set_authorizer(partial(_only_reading, name))
    return connection


def _only_reading(name: str, action: int, *_: object) -> int:
    run = current.get()
    if (
        run
        and run.mode != "init"
        and action in (_sqlite3.SQLITE_INSERT, _sqlite3.SQLITE_UPDATE, _sqlite3.SQLITE_DELETE)
    ):
        refuse(f"writes to the SQLite file {name}, which mcheck cannot undo. {_ONE_CONNECTION}")
    return _sqlite3.SQLITE_OK


_IN_MEMORY = (":memory:", "mode=memory", "vfs=memdb")
_SHARED = ("cache=shared", "vfs=memdb")
_ONE_CONNECTION = "Keep one connection to ':memory:' in the state, or check the code as a Scenario."
patches.intercept(_sqlite3.connect, _connect)
