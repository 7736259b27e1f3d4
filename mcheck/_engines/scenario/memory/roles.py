"""How the profile function treats each piece of Python code."""

from __future__ import annotations

import abc
import asyncio
import contextlib
import typing
from enum import IntEnum
from types import CodeType
from typing import Any

from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._native import forget_role
from mcheck._runtime.origins import author, is_forwarding_code
from mcheck._runtime.places import call_user_code
from mcheck._spec.calls import apply


class Role(IntEnum):
    """`native/scenario/scenario.h` has the same numbers, and says what each means."""

    WATCHED = 1
    TRACKED = 2
    CARRIER = 3
    STANDARD = 4
    PASSING = 5
    LIBRARY = 6
    RUNTIME = 7
    OURS = 8


# `system/` schedules what these modules do, so a thread must not be left in the midst of it. The parts of
# them that are tracked have hooks.
_IMPORTS = ("importlib._bootstrap", "_frozen_importlib", "zipimport")
_ASYNCIO = """
    base_events base_futures coroutines events futures mixins runners selector_events tasks threads
    unix_events
"""
_SCHEDULED = {"threading", "selectors", *(f"asyncio.{name}" for name in _ASYNCIO.split())}

_MANAGERS = (
    contextlib._GeneratorContextManagerBase,
    contextlib._GeneratorContextManager,
    contextlib._AsyncGeneratorContextManager,
)
# These never look into their arguments. Without this, they would be taken to read all that those lead to.
PASSING = [
    typing.cast,
    abc.ABCMeta.__instancecheck__,
    abc.ABCMeta.__subclasscheck__,
    contextlib.contextmanager(lambda: iter(())),
    contextlib.asynccontextmanager(lambda: aiter(())),  # type: ignore[arg-type]
    *(each for cls in _MANAGERS for each in vars(cls).values() if hasattr(each, "__code__")),
]
_CARRYING = call_user_code, apply, asyncio.Handle._run
_PASSING, _CARRIERS = ({id(function.__code__) for function in group} for group in (PASSING, _CARRYING))
_MIXED_FILES = {function.__code__.co_filename for function in (*PASSING, *_CARRYING)}

_known: dict[int, tuple[Role, CodeType]] = {}
by_file: dict[str, Role] = {}  # where all code has one role. A framework runs thousands of functions


def role_of(code: CodeType, scope: dict[str, Any]) -> Role:
    known = _known.get(id(code))
    if known is None:
        known = _known[id(code)] = _role(code, scope), code
        name = code.co_filename
        if not (name.startswith("<") or name in _MIXED_FILES or watcher.may_have_hooks(name)):
            by_file[name] = known[0]
    return known[0]


def stop_passing(code: CodeType) -> None:
    """From now on, follow some code as the standard library's is."""
    _known[id(code)] = Role.STANDARD, code
    forget_role(code)


def _role(code: CodeType, scope: dict[str, Any]) -> Role:
    kind = watcher.role(code, scope)
    if kind in ("library", "watched", "tracked"):
        return Role[kind.upper()]
    if id(code) in _CARRIERS or is_forwarding_code(code):
        return Role.CARRIER
    if id(code) in _PASSING or (kind == "generated" and code.co_name in ("__init__", "__new__", "<lambda>")):
        return Role.PASSING
    module = str(scope.get("__name__"))
    if kind == "mcheck":
        return Role.OURS
    if kind != "unreadable" and (module in _SCHEDULED or module.startswith(_IMPORTS)):
        return Role.RUNTIME
    return Role.LIBRARY if kind == "reporter" and author(code, scope) == "installed" else Role.STANDARD
