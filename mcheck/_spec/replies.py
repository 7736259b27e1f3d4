"""Tells a reply that is data from one through which the caller would go on using the tool."""

from __future__ import annotations

import dis
import inspect
from functools import lru_cache, partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType
from typing import Any

from mcheck._runtime.execution import Run
from mcheck._runtime.hosts import Host, fields
from mcheck._runtime.origins import is_users_module
from mcheck._runtime.references import parts, reachable

_LOCK_MODULES = ("_thread", "threading", "asyncio.locks")
_CALLABLES = (FunctionType, MethodType, BuiltinMethodType, partial)
_NO_METHODS = ("init__", "__annotate__", "__annotate_func__")  # from 3.14 on, annotations are functions
_STORES = ("STORE_ATTR", "DELETE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE")
_MUTATORS = """
    add append appendleft clear discard extend extendleft insert move_to_end pop popitem popleft remove
    reverse rotate setdefault sort subtract update difference_update intersection_update
    symmetric_difference_update heappop heappush heappushpop heapreplace insort augment reassign
"""


def is_a_way_in(run: Run, held: object, reply: object) -> bool:
    """Whether it is the tool's lock, or holds the tool, or holds code that would act on the tool's data."""
    inside = parts(reply)
    if type(reply).__module__ in _LOCK_MODULES or id(held) in inside:
        return True
    actors = [(obj, targets) for obj in inside.values() if (targets := _acted_on(obj))]
    theirs = parts(held) if actors else {}
    return any(
        id(target) in theirs and run.contents(target) is None
        for obj, targets in actors
        if type(obj) in _CALLABLES or id(obj) not in theirs  # a copy of one of its records is only data
        for target in targets
    )


def is_a_client(attribute: object) -> bool:
    """Whether it has async methods, itself or further down, as the `chat` of `client.chat.create()` has."""

    def attributes(obj: object) -> list[Any]:
        return list(fields(obj).values()) if _methods(type(obj)) is not None else []  # type: ignore[arg-type]

    return any(
        inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)
        for obj in reachable([attribute], attributes)
        for method in map(inspect.unwrap, _methods(type(obj)) or ())  # type: ignore[arg-type]
    )


def _acted_on(obj: object) -> list[Any]:
    """What calling it, or one of its methods, could change."""
    if type(obj) in _CALLABLES:
        return [part for part in parts(obj).values() if type(part) not in (*_CALLABLES, CellType, tuple)]
    used, written = _names_in(type(obj))  # type: ignore[arg-type]
    return [
        value
        for name, value in (fields(obj).items() if used else ())
        if name in written or (name in used and _names_in(type(value))[1])  # type: ignore[arg-type]
    ]


@lru_cache(maxsize=1024)
def _methods(cls: type) -> list[FunctionType] | None:
    """Those that the user wrote, but for constructors. None for a host, and for another's class."""
    bases = [base for base in cls.__mro__ if is_users_module(base.__module__)]
    if not bases or issubclass(cls, Host):
        return None
    members = [(name, getattr(one, "fset", one)) for base in bases for name, one in vars(base).items()]
    return [one for name, one in members if type(one) is FunctionType and not name.endswith(_NO_METHODS)]


@lru_cache(maxsize=1024)
def _names_in(cls: type) -> tuple[set[str], set[str]]:
    """The names that a class's methods mention, and those that the ones which change something do."""
    used: set[str] = set()
    written: set[str] = set()
    for code in (inspect.unwrap(method).__code__ for method in _methods(cls) or ()):
        names = {*code.co_names, *(one for one in code.co_consts if type(one) is str)}  # as rewritten, too
        used |= names
        if names.intersection(_MUTATORS.split()) or any(one.opname in _STORES for one in dis.Bytecode(code)):
            written |= names
    return used, written
