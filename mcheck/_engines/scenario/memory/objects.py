"""What kind of thing an object is to an execution.

The state of a class that is written in Python is its attributes. A class that is written in C is *opaque*
unless it is listed here, which means that any use of an instance counts as a change to it.
"""

from __future__ import annotations

import _random
import _thread
import asyncio
import contextvars
import datetime
import functools
import gc
import io
import ipaddress
import itertools
import operator
import queue
import re
import sqlite3
import struct
import sys
import types
import weakref
from abc import ABC
from collections import OrderedDict, defaultdict, deque
from collections.abc import Hashable, Iterable
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from typing import Any, Literal
from uuid import UUID
from zoneinfo import ZoneInfo

from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import READ, WRITE, Footprint
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import dict_of
from mcheck._runtime.origins import module_origin
from mcheck._runtime.references import ATOMS
from mcheck._spec.tool import Tool

Nature = Literal[
    "inert",  # it never changes, or else what it does is scheduled in `system/`
    "channel",  # that too, but it carries other objects from one actor to another
    "code",  # a function, a method, a class or a module
    "holder",  # it never changes, but what it holds may, as with a tuple or a view of a dict
    "instance",  # of a class that is written in Python
    "container",  # a list, a dict, a set or the like
    "comparable",  # it is written in C, and a change shows in its bytes or its references
    "generator",
    "opaque",
    "extension",  # opaque, and from an installed package
]


def _types(*examples: Any) -> tuple[type, ...]:
    return tuple(dict.fromkeys(map(type, examples)))


CONTAINERS = (list, dict, set, deque, OrderedDict, defaultdict)
_MAPPINGS = ({0: 0}, OrderedDict({0: 0}))
_SAMPLE_VIEWS = [view() for each in _MAPPINGS for view in (each.keys, each.values, each.items)]
VIEWS = _types(*_SAMPLE_VIEWS)
# These iterators look at nothing but their sources' own members, and run nothing.
_VIEWED: list[Any] = [*_SAMPLE_VIEWS, [], (), deque()]
PLAIN_ITERATORS = (
    *_types(*map(iter, _VIEWED), *map(reversed, _VIEWED), *map(iter, (set(), "", "é", b"", range(0)))),
    *(enumerate, zip),
)
GENERATOR_FRAMES: dict[type, str] = {
    types.GeneratorType: "gi_frame",
    types.CoroutineType: "cr_frame",
    types.AsyncGeneratorType: "ag_frame",
}
IMMUTABLE: tuple[Any, ...] = (
    *ATOMS,
    *_types(..., NotImplemented, int | str, vars(ABC)["_abc_impl"]),
    *(types.CodeType, types.GenericAlias),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone, ZoneInfo),
    *(Decimal, re.Pattern, re.Match, struct.Struct),
)
# These are written in Python. They may fill caches, which no caller can notice. A subclass of the user's, as
# an enum is, may keep more.
_VALUES = (Enum, Fraction, PurePath, UUID, ipaddress.IPv4Address, ipaddress.IPv6Address)
_SCHEDULED = (
    *(_thread.LockType, _thread.RLock, asyncio.AbstractEventLoop, asyncio.Handle),
    *(sqlite3.Connection, sqlite3.Cursor, Tool),
)
COMPARABLE: tuple[Any, ...] = (
    *PLAIN_ITERATORS,
    *(map, filter, *(each for each in vars(itertools).values() if hasattr(each, "__next__"))),
    *(types.CellType, types.SimpleNamespace, _thread._local, contextvars.Context, contextvars.Token),
    *(types.FrameType, types.TracebackType),
    *(weakref.ref, *weakref.ProxyTypes, _random.Random, functools._lru_cache_wrapper),
    *(io.StringIO, io.BytesIO, io.TextIOWrapper, io.IncrementalNewlineDecoder, io.FileIO),
    *(io.BufferedReader, io.BufferedWriter, io.BufferedRandom),
)
_NATURES: dict[type, Nature] = {
    **dict.fromkeys((object, *IMMUTABLE), "inert"),
    **dict.fromkeys((type, types.ModuleType, types.FunctionType, types.MethodType), "code"),
    **dict.fromkeys((*_types(len, re.compile("").search), types.MethodWrapperType), "code"),
    **dict.fromkeys((tuple, frozenset, slice, types.MappingProxyType, *VIEWS), "holder"),
    **dict.fromkeys((functools.partial, operator.itemgetter, operator.attrgetter, super), "holder"),
    **dict.fromkeys(
        (property, staticmethod, classmethod, operator.methodcaller, contextvars.ContextVar), "holder"
    ),
    **dict.fromkeys(CONTAINERS, "container"),
    **dict.fromkeys(COMPARABLE, "comparable"),
    **dict.fromkeys(GENERATOR_FRAMES, "generator"),
}
_IMMUTABLE_TYPE, _HEAP_TYPE, _NO_INSTANCES = 1 << 8, 1 << 9, 1 << 7  # among the flags of a class
_MOST_NUMBERED = 5_000  # objects of a scenario, at its start. More only make the search a little longer
_DEEPEST, _LONGEST = 4, 64  # of tuples that are looked into. A larger one is taken to hold anything

_known: dict[int, tuple[Nature, type]] = {}


def nature(cls: type) -> Nature:
    known = _known.get(id(cls))
    if known is None:
        known = _known[id(cls)] = _nature(cls), cls
    return known[0]


def _is_written_in_c(cls: type) -> bool:
    flags = cls.__flags__
    has_own_maker = type(vars(cls).get("__new__")) is types.BuiltinFunctionType
    return has_own_maker or not flags & _HEAP_TYPE or bool(flags & (_IMMUTABLE_TYPE | _NO_INSTANCES))


def _module_of(cls: type) -> Any:
    return sys.modules.get(str(cls.__module__))


def _nature(cls: type) -> Nature:
    bases = cls.__mro__
    if asyncio.Future in bases or queue.SimpleQueue in bases:
        return "channel"
    whose = module_origin(_module_of(cls))
    is_value = whose != "user" and any(base in bases for base in _VALUES)
    if whose == "mcheck" or is_value or any(base in bases for base in _SCHEDULED):
        return "inert"
    native = next(filter(_is_written_in_c, bases))
    if module_origin(_module_of(native)) != "standard":
        return "extension"
    if BaseException in bases:
        return "comparable"
    found = "holder" if tuple in bases else _NATURES.get(native, "opaque")
    has_attributes = native is not cls and (native is object or cls.__dictoffset__)
    return "instance" if has_attributes and found in ("inert", "holder") else found


def is_installed(cls: type) -> bool:
    """Whether a class is a library's, and not watched."""
    module = _module_of(cls)
    return module_origin(module) == "installed" and not watcher.is_watched(
        getattr(module, "__file__", None) or ""
    )


def key_of(key: Any, depth: int = _DEEPEST) -> Hashable:
    """What stands for a key in a location. None, for the whole container, if other keys may equal it."""
    kind: Any = type(key)
    if kind in ATOMS:
        return hash(key)
    if kind is tuple and depth:
        parts = tuple(key_of(part, depth - 1) for part in key)
        return None if None in parts else hash(parts)
    if isinstance(key, Enum):
        return key_of(key._value_ if isinstance(key, int | str) else key._name_)
    return hash(key.int) if kind is UUID else None


def may_change(value: Any, depth: int = _DEEPEST) -> bool:
    """Whether another actor could make a difference to what a function in C does with this value.

    Python code that it calls does not count, since that is seen when it runs.
    """
    kind = type(value)
    if kind is tuple or kind is frozenset:
        is_large = not depth or len(value) > _LONGEST
        return is_large or any(may_change(part, depth - 1) for part in gc.get_referents(value))
    if kind is slice:
        return not depth or any(may_change(part, depth - 1) for part in gc.get_referents(value))
    if kind is types.BuiltinFunctionType or kind is types.MethodWrapperType:
        return type(value.__self__) is not types.ModuleType and may_change(value.__self__)
    if issubclass(kind, type):
        return not _is_written_in_c(value) and nature(value) != "inert"
    return kind is types.ModuleType or nature(kind) not in ("inert", "channel", "code")


def has_state_in_c(function: Any) -> bool:
    """Whether to call it may use something that no hook sees, as the `__next__` of a counter does."""
    return callable(function) and not isinstance(function, type) and may_change(function)


def members(values: Iterable[Any]) -> Footprint | None:
    """The footprint of counting or walking some values without looking into their members.

    None if that takes more, as when one of them is a `map` that calls a function on each member.
    """
    footprint: Footprint = {}
    pending = list(values)
    while pending:
        value = pending.pop()
        cls = type(value)
        kind = nature(cls)
        if kind == "container" or kind == "channel":
            footprint[world.names.of(value), None] = READ
        elif kind == "generator" or cls in PLAIN_ITERATORS:
            footprint[world.names.of(value), None] = WRITE
            pending += _sources(value) if kind != "generator" else ()
        elif cls in VIEWS or cls is types.MappingProxyType:
            pending += gc.get_referents(value)
        elif kind not in ("inert", "code", "holder", "instance"):
            return None
    return footprint


def _sources(iterator: Any) -> list[Any]:
    """`zip` keeps its sources in a tuple. Other tuples hold members that an iterator has given out."""
    held = gc.get_referents(iterator)
    nested = [
        part for each in held if type(each) is tuple for part in each if hasattr(type(part), "__next__")
    ]
    return [*held, *nested] if type(iterator) is zip else held


def number_state(scenario: object) -> None:
    """Number what `__init__` made, so that every execution knows those objects by the same numbers."""
    pending, seen = deque([scenario]), set[int]()
    while pending and len(seen) < _MOST_NUMBERED:
        obj = pending.popleft()
        if type(obj) not in ATOMS and id(obj) not in seen:
            seen.add(id(obj))
            is_tool = issubclass(type(obj), Tool)
            if nature(type(obj)) != "code" and type(obj) is not tuple:
                world.names.of(obj)
            if is_tool or nature(type(obj)) in ("container", "holder", "instance"):
                # A `partial` that has a dict is no longer merged into another.
                if type(obj).__dictoffset__ and type(obj) is not functools.partial:
                    dict_of(obj)  # so that the dict gets no number of its own
                pending += () if is_installed(type(obj)) else gc.get_referents(obj)
