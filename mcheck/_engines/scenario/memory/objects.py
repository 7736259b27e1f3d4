"""What kind of thing an object is to an execution, and all that an operation on it may touch."""

from __future__ import annotations

import asyncio
import gc
import logging
import sys
import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Hashable, Iterable
from enum import Enum
from types import (
    AsyncGeneratorType,
    BuiltinFunctionType,
    CodeType,
    CoroutineType,
    FrameType,
    FunctionType,
    GeneratorType,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    TracebackType,
)
from typing import Any, Literal

from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import EVERYTHING, READ, WRITE, Footprint
from mcheck._engines.scenario.world.kernel import LIBRARY_STATE, world
from mcheck._runtime.origins import REPORTERS, origin
from mcheck._runtime.references import ATOMS
from mcheck._spec.tool import Tool

Nature = Literal[
    "inert",  # it never changes, or it is accounted for elsewhere
    "holder",  # it never changes, but what it holds may: a tuple, or a view of a dict
    "container",  # a list, dict, set or the like
    "iterator",
    "generator",
    "instance",  # of a watched class, or of Python's own
    "library",  # of a class that is installed and not watched
]
CONTAINERS = (list, dict, set, deque, bytearray, OrderedDict, defaultdict)
_VIEWS = [
    type(view())
    for mapping in ({0: 0}, OrderedDict({0: 0}))
    for view in (mapping.keys, mapping.values, mapping.items)
]
_HOLDERS = (tuple, frozenset, slice, MappingProxyType, *_VIEWS)
_INERT = (
    *ATOMS,
    *(type, ModuleType, FunctionType, BuiltinFunctionType, MethodType, CodeType, FrameType, TracebackType),
    *(
        Enum,
        Tool,
        logging.Logger,
        asyncio.AbstractEventLoop,
        asyncio.Future,
        asyncio.Handle,
        threading.Thread,
    ),
)
_INERT_MODULES = {"datetime", "decimal", "fractions", "uuid", "pathlib", "re", "typing", "types", "ipaddress"}
_INERT_MODULES |= {
    "_thread",
    "_queue",
    "_contextvars",
    "zoneinfo",
    "sqlite3",
    "weakref",
    "mcheck",
    *REPORTERS,
}
_MOST_WALKED = 5_000
_LOOKING_METHODS = {"get", "count", "index", "copy", "__getitem__", "__contains__", "__len__"}

_natures: dict[int, tuple[Nature, type]] = {}
escaped: set[int] = set()  # the numbers of objects that a library has had, and may have kept


def nature(cls: type) -> Nature:
    known = _natures.get(id(cls))
    if known is None:
        known = _natures[id(cls)] = _nature(cls), cls
    return known[0]


def _nature(cls: type) -> Nature:
    module = str(cls.__module__)
    file = getattr(sys.modules.get(module), "__file__", None)
    if cls is object or (
        issubclass(cls, _INERT) and not (file and watcher.is_watched(file) and _has_fields(cls))
    ):
        return "inert"
    if issubclass(cls, CONTAINERS):
        return "container"
    if issubclass(cls, _HOLDERS):
        return "holder"
    if cls in (GeneratorType, CoroutineType, AsyncGeneratorType):
        return "generator"
    if module in ("builtins", "itertools", "collections", "_collections") and hasattr(cls, "__next__"):
        return "iterator"
    is_watched = file is not None and watcher.is_watched(file)
    has_fields = cls.__name__ in ("SimpleNamespace", "_local") or cls.__name__.startswith("Weak")
    if module.partition(".")[0] in _INERT_MODULES and not is_watched and not has_fields:
        return "inert"
    return "library" if file and origin(file) == "installed" and not is_watched else "instance"


def _has_fields(cls: type) -> bool:
    """Whether a watched subclass of an inert class has attributes that matter, as a thread's may."""
    return not issubclass(cls, type | Enum | Tool)


def key_of(key: Any) -> Hashable:
    """What stands for a key in a location. None, for the whole container, if hashing it could run code."""
    kind = type(key)
    if kind in ATOMS or isinstance(key, Enum) or kind.__module__ == "uuid":
        return hash(key)
    if kind is tuple:
        parts = tuple(map(key_of, key))
        return None if None in parts else hash(parts)
    return None


def is_library_code(generator: Any) -> bool:
    """Whether resuming a generator or a coroutine runs code that has no hooks."""
    for prefix in ("gi", "cr", "ag"):
        if frame := getattr(generator, f"{prefix}_frame", None):
            return watcher.role(frame.f_code, frame.f_globals) in ("library", "unreadable")
    return False


def _is_bound_built_in(value: Any) -> bool:
    """Such as `d.get`. Whoever is given it can use its receiver with no hook in between."""
    return type(value) in (BuiltinFunctionType, MethodWrapperType) and nature(type(value.__self__)) != "inert"


def may_change(value: Any) -> bool:
    """Whether another actor could make a difference to an operation on this value."""
    kind = nature(type(value))
    if kind == "holder" and isinstance(value, tuple | frozenset):
        return any(map(may_change, value if type(value) in (tuple, frozenset) else gc.get_referents(value)))
    return kind != "inert" or _is_bound_built_in(value)


def reach(roots: Iterable[Any], mode: int, *, deep: bool, private: bool = False) -> Footprint:
    """The footprint of an operation on some values: on their own members, or on all that they hold.

    Iterators among them are taken to be advanced, unless they are `private`.
    """
    footprint: Footprint = {}
    called: Footprint = {}
    pending, seen = list(roots), set()
    while pending:
        obj = pending.pop()
        if _is_bound_built_in(obj):
            only_looks = obj.__name__ in _LOOKING_METHODS
            called |= reach([obj.__self__], READ if only_looks else WRITE, deep=False)
            continue
        if type(obj) in ATOMS or id(obj) in seen or (kind := nature(type(obj))) == "inert":
            continue
        seen.add(id(obj))
        if len(seen) > _MOST_WALKED:
            return {EVERYTHING: WRITE}
        if kind == "library" or (kind == "generator" and is_library_code(obj)):
            footprint[LIBRARY_STATE] = WRITE
        if kind != "holder" and not (private and kind == "iterator"):
            footprint[world.names.of(obj), None] = WRITE if kind in ("iterator", "generator") else mode
        is_window = kind == "iterator" or (kind == "holder" and not isinstance(obj, tuple | frozenset))
        if is_window or (deep and kind not in ("library", "generator")):
            held = gc.get_referents(obj)
            pending += held
            if kind == "iterator" and not deep:  # `zip` keeps its sources in a tuple
                pending += [
                    part
                    for each in held
                    if type(each) is tuple
                    for part in each
                    if nature(type(part)) == "iterator"
                ]
    return footprint | {location: how | footprint.get(location, 0) for location, how in called.items()}


def touch_all(footprint: Footprint) -> None:
    for location, mode in footprint.items():
        world.touch(location, mode)
        if location[0] in escaped:
            world.touch(LIBRARY_STATE, READ)


def let_escape(footprint: Footprint) -> None:
    escaped.update(number for number, _ in footprint if number != LIBRARY_STATE[0])


def number_state(scenario: object) -> None:
    """Number what `__init__` made, so that every execution knows those objects by the same numbers."""
    pending, seen = deque([scenario]), set[int]()
    while pending and len(seen) < _MOST_WALKED:
        obj = pending.popleft()
        if type(obj) not in ATOMS and id(obj) not in seen:
            seen.add(id(obj))
            if type(obj).__module__ in ("_thread", "_queue"):
                world.names.of(obj)
            elif issubclass(type(obj), Tool) or nature(type(obj)) in ("container", "holder", "instance"):
                world.names.of(obj)
                pending += gc.get_referents(obj)
