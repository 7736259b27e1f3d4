"""Tells a reply that is data from one through which the caller would go on using the tool."""

from __future__ import annotations

import ast
import dis
import gc
import inspect
import linecache
from collections import Counter, OrderedDict, defaultdict, deque
from functools import lru_cache, partial
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType
from typing import Any

from mcheck._runtime.execution import Run
from mcheck._runtime.hosts import Host, fields
from mcheck._runtime.origins import is_users, is_users_module
from mcheck._runtime.references import parts, reachable

_LOCK_MODULES = ("_thread", "threading", "asyncio.locks")
_CALLABLES = (FunctionType, MethodType, BuiltinMethodType, partial)
_NO_METHODS = ("init__", "__annotate__", "__annotate_func__")  # from 3.14 on, annotations are functions
_STORES = ("STORE_ATTR", "DELETE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE")
_CONTAINERS = (list, dict, set, tuple, frozenset, deque, defaultdict, OrderedDict, Counter)
_MUTATORS = """
    add append appendleft clear discard extend extendleft insert move_to_end pop popitem popleft remove
    reverse rotate setdefault sort subtract update difference_update intersection_update
    symmetric_difference_update heappop heappush heappushpop heapreplace insort augment reassign
    setattr delattr setitem delitem __setattr__ __setitem__ __delitem__ shuffle heapify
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


def lost_change(run: Run, held: object, reply: object, name: str, line: tuple[str, int] | None) -> str | None:
    """The method that a line calls at once on a copy of one of the tool's objects, only to change it."""
    if line is None or not (writers := _writers(type(reply))):  # type: ignore[arg-type]
        return None
    called = writers.keys() & _chained("".join(linecache.getlines(line[0]))).get((line[1], name), ())
    return min(called) if called and id(reply) in parts(held) and run.contents(reply) is None else None


@lru_cache(maxsize=64)
def _chained(text: str) -> dict[tuple[int, str], list[str]]:
    """By line and name, the method in each statement such as `x.name().method()` or `x.name.method()`."""
    found = defaultdict(list)
    for node in ast.walk(ast.parse(text)):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(source, method))):
                source = source.value if isinstance(source, ast.Await) else source
                source = source.func if isinstance(source, ast.Call) else source
                name = source.attr if isinstance(source, ast.Attribute) else "__getitem__"
                if isinstance(source, ast.Attribute | ast.Subscript):
                    for line in range(node.lineno, (node.end_lineno or 0) + 1):
                        found[line, name].append(method)
    return found


def callbacks(run: Run, arguments: tuple[Any, ...]) -> list[Any]:
    """Those of a call's arguments that are code which may change data that was copied along with it."""

    def may_change(one: Any) -> bool:
        function = one.func if type(one) is partial else one
        if type(function) is BuiltinMethodType:
            writes = function.__name__ in _MUTATORS.split()
        elif type(function) is MethodType:
            writes = function.__name__ in _writers(type(function.__self__))  # type: ignore[arg-type]
        elif type(function) is FunctionType:
            steps = dis.Bytecode(function.__code__)
            if any(
                step.opname == "STORE_DEREF" and step.argval in function.__code__.co_freevars
                for step in steps
            ):
                return True
            writes = _effects(function, {})[1]
        else:
            return False
        return writes and any(run.contents(part) is None for part in _acted_on(one))

    return [one for one in arguments if type(one) in _CALLABLES and may_change(one)]


def captured(callback: Any) -> list[Any]:
    """The data that goes with a callback, without the hosts, which are never copied."""
    return [
        part
        for part in parts(callback).values()
        if type(part) not in _CALLABLES
        and not any(issubclass(type(inner), Host) for inner in gc.get_referents(part))
    ]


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
    found = []
    for name, value in fields(obj).items() if used else ():
        if name in used:
            # There is no telling what the methods of a library's object, such as a connection, do.
            is_foreign = type(value) not in _CONTAINERS and _methods(type(value)) is None  # type: ignore[arg-type]
            if name in written or is_foreign or _writers(type(value)):  # type: ignore[arg-type]
                found.append(value)
            found += [part for part in parts(value).values() if used & _writers(type(part)).keys()]  # type: ignore[arg-type]
    return found


@lru_cache(maxsize=1024)
def _methods(cls: type) -> list[FunctionType] | None:
    """Those that the user wrote, but for constructors. None for a host, and for another's class."""
    bases = [base for base in cls.__mro__ if is_users_module(base.__module__)]
    if not bases or issubclass(cls, Host):
        return None
    members = [(name, getattr(one, "fset", one)) for base in bases for name, one in vars(base).items()]
    return [one for name, one in members if type(one) is FunctionType and not name.endswith(_NO_METHODS)]


def _effects(function: Any, members: dict[str, Any]) -> tuple[set[str], bool]:
    """The names in a function and in the user's code that it calls, and whether that changes anything.

    `members` are those of its class.
    """

    def called(one: Any) -> list[Any]:
        named = [table.get(name) for name in _mentioned(one.__code__) for table in (members, one.__globals__)]
        named = [each.fget if type(each) is property else each for each in named]
        functions = [inspect.unwrap(each) for each in named if type(each) is FunctionType]
        return [
            each for each in functions if type(each) is FunctionType and is_users(each.__code__.co_filename)
        ]

    codes = [one.__code__ for one in reachable([inspect.unwrap(function)], called)]
    names = {name for code in codes for name in _mentioned(code)}
    stores = any(one.opname in _STORES for code in codes for one in dis.Bytecode(code))
    return names, stores or not names.isdisjoint(_MUTATORS.split())


def _mentioned(code: CodeType) -> set[str]:
    names = {*code.co_names, *(one for one in code.co_consts if type(one) is str)}  # as rewritten, too
    return names.union(*(_mentioned(one) for one in code.co_consts if type(one) is CodeType))


def _effects_of_methods(cls: type) -> list[tuple[str, set[str], bool]]:
    members = {
        name: one
        for base in cls.__mro__[::-1]
        for name, one in vars(base).items()
        if not name.endswith(_NO_METHODS)
    }
    return [(method.__name__, *_effects(method, members)) for method in _methods(cls) or ()]


@lru_cache(maxsize=1024)
def _writers(cls: type) -> dict[str, set[str]]:
    """The methods of a class that change something, each with the names that it mentions."""
    return {name: names for name, names, writes in _effects_of_methods(cls) if writes}


@lru_cache(maxsize=1024)
def _names_in(cls: type) -> tuple[set[str], set[str]]:
    """The names that a class's methods mention, and those that the ones which change something do."""
    used = {name for _, names, _ in _effects_of_methods(cls) for name in names}
    return used, set[str]().union(*_writers(cls).values())
