"""Reads and writes of attributes, items and variables: each lets threads switch, and joins the footprint."""

from __future__ import annotations

import inspect
import os
import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import cached_property
from logging import Logger
from types import (
    BuiltinFunctionType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, Literal

from mcheck._engines.scenario.memory.objects import CONTAINERS, escaped, key_of, nature, reach, touch_all
from mcheck._engines.scenario.rewriting.transformer import reassigned
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import CHANGES, READ, WRITE, Footprint, Location
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import LIBRARY_STATE, world
from mcheck._runtime.hosts import own_dict
from mcheck._runtime.origins import is_standard, module_origin

# How an attribute of the instances of a class is accessed.
Route = Literal["ignored", "method", "data", "library", "module", "class", "local"]
_METHODS = (FunctionType, staticmethod, classmethod, MethodDescriptorType, WrapperDescriptorType)
_CODE = (FunctionType, BuiltinFunctionType, type, ModuleType, Logger)
_ORDER = "order"  # of a dict's keys
MISSING: Any = object()

_routes: dict[tuple[int, str], tuple[Route, type | None]] = {}
guarded: dict[
    str, dict[int, Callable[[], None]]
] = {}  # what to do before a read, by name and id of the value
_READING, _WRITING = Wait("read", has_effect=False), Wait("write")


class Judged:
    """While a property runs: how many objects had numbers before it. It may not write to those."""

    older_than = 0


def pause(site: str | None, mode: int) -> None:
    """Let threads switch before an access. Tracked code has no sites, and never switches."""
    if site is not None and (world.threaded or (world.mortal and mode & CHANGES)):
        world.switch(_WRITING if mode & CHANGES else _READING)


def pause_in_callback() -> None:
    """A built-in is atomic only until it calls Python, even code that touches nothing that is shared."""
    strand = world.current
    if strand.open_calls and strand.open_calls[-1] is not strand.paused_in:
        pause("", READ)


@contextmanager
def open_call(footprint: Footprint) -> Iterator[None]:
    """Run a built-in that may call watched code. Its footprint is that of each step until it returns."""
    open_calls = world.current.open_calls
    open_calls.append(footprint)
    try:
        yield
    finally:
        open_calls.pop()


def note(site: str | None, location: Location, mode: int, value: Any = MISSING) -> None:
    world.touch(location, mode)
    if location[0] in escaped:
        world.touch(LIBRARY_STATE, READ)
    if site is not None and world.narrator:
        shown = None if value is MISSING else world.narrator.spell(value)
        world.tell("write" if mode & CHANGES else "read", site, shown, location)


def note_all(site: str | None, footprint: Footprint) -> None:
    touch_all(footprint)
    if site is not None and world.narrator:
        for location, mode in footprint.items():
            world.tell("write" if mode & CHANGES else "read", site, None, location)


def note_store(site: str | None, location: Location) -> None:
    if world.judging and site is not None and location[0] < Judged.older_than:
        world.director.refuse(
            f"changes {site} in a property or a condition, which may only look at the state."
        )
    note(site, location, WRITE)


def _route(cls: type, name: str) -> tuple[Route, type | None]:
    """The route, and the class that may hold a value for the attribute."""
    if issubclass(cls, ModuleType | type):
        return "module" if issubclass(cls, ModuleType) else "class", None
    if issubclass(cls, threading.local):
        return "local", None
    if cls is FunctionType:
        return "ignored" if name.startswith("__") else "data", None
    kind = nature(cls)
    if kind in ("inert", "holder", "iterator", "generator") or cls in CONTAINERS:
        return "ignored", None
    owner = next((base for base in cls.__mro__ if name in vars(base)), None)
    member = vars(owner)[name] if owner else MISSING
    if isinstance(member, _METHODS):
        return "method", None
    getter = member.fget if isinstance(member, property) else None
    getter = member.func if isinstance(member, cached_property) else getter
    if kind == "library" or nature(type(member)) == "library" or _is_library(getter):
        return "library", None
    is_plain = owner and not getter and not isinstance(member, MemberDescriptorType | GetSetDescriptorType)
    return "data", owner if is_plain else None


def _is_library(function: Any) -> bool:
    return (
        type(function) is FunctionType and watcher.role(function.__code__, function.__globals__) == "library"
    )


def _check_guard(name: str, value: Any) -> None:
    if on_read := guarded[name].get(id(value)):
        on_read()


def access_attribute(site: str | None, obj: Any, name: str, mode: int) -> None:
    if name in guarded and mode == READ:
        _check_guard(name, inspect.getattr_static(obj, name, MISSING))
    cls = type(obj)
    known = _routes.get((id(cls), name))
    route, owner = known or _routes.setdefault((id(cls), name), _route(cls, name))
    if route == "ignored":
        return
    if route == "module":
        _access_module(site, obj, name, mode)
        return
    key: Hashable = None if name == "__class__" and mode == WRITE else hash(name)
    if route == "local":
        site, key = None, hash((name, world.current.own.number))
    elif mode == READ and (route == "method" or (route == "class" and _is_code(obj, name))):
        site = None
    pause(site, mode)
    location = world.names.of(obj), key
    if mode == WRITE:
        note_store(site, location)
    else:
        value = own_dict(obj).get(name, MISSING) if world.narrator and route == "data" else MISSING
        note(site, location, READ, value)
    if route == "library" or (mode == WRITE and nature(cls) == "library"):
        # A property of a library may do anything, and what a plain attribute gives may be the library's own.
        value = own_dict(obj).get(name, MISSING)
        world.touch(LIBRARY_STATE, READ if mode == READ and value is not MISSING else WRITE)
        if nature(type(value)) == "container":
            escaped.add(world.names.of(value))
    elif mode == READ:
        for base in obj.__mro__[1:-1] if route == "class" else _bases_to(cls, owner):
            note(None, (world.names.of(base), key), READ)
        if name == "__dict__" and route == "data":
            world.names.alias(own_dict(obj), location[0])


def _is_code(cls: type, name: str) -> bool:
    member = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    is_fixed = isinstance(member, (*_METHODS, *_CODE)) and name not in reassigned
    return is_fixed or issubclass(cls, Enum) or name.startswith("__") or is_standard(cls)


def _access_module(site: str | None, module: ModuleType, name: str, mode: int) -> None:
    whose = module_origin(module)
    if (
        mode == READ
        and whose != "user"
        and (whose == "standard" or isinstance(vars(module).get(name), _CODE))
    ):
        return
    access_global(site, vars(module), name, mode)
    if whose == "installed" and not watcher.is_watched(str(getattr(module, "__file__", "")) or os.sep):
        world.touch(LIBRARY_STATE, mode)


def _bases_to(cls: type, owner: type | None) -> tuple[type, ...]:
    return cls.__mro__[: cls.__mro__.index(owner) + 1] if owner else ()


def access_global(site: str | None, scope: dict[str, Any], name: str, mode: int) -> None:
    if name in guarded and mode == READ:
        _check_guard(name, scope.get(name, MISSING))
    if mode == READ and isinstance(scope.get(name), _CODE) and name not in reassigned:
        site = None
    pause(site, mode)
    location = world.names.of(scope, str(scope.get("__name__"))), hash(name)
    if mode == WRITE:
        note_store(site, location)
    else:
        note(site, location, READ, scope.get(name, MISSING))


def access_cell(site: str | None, cell: Any, mode: int) -> None:
    pause(site, mode)
    if mode == WRITE:
        note_store(site, world.place(cell))
    else:
        try:
            note(site, world.place(cell), READ, cell.cell_contents)
        except ValueError:
            note(site, world.place(cell), READ)


def is_mapping(obj: Any) -> bool:
    """Whether it is a dict whose items are accessed by the built-in's own code."""
    cls = type(obj)
    return cls in (dict, OrderedDict, defaultdict) or (
        isinstance(obj, dict) and cls.__getitem__ is dict.__getitem__
    )


def access_key(site: str | None, held: Any, key: Any, verb: Literal["get", "fill", "set", "remove"]) -> None:
    """Access one key of a dict, or one member of a set. To `fill` is to set it if it is not there."""
    pause(site, READ if verb == "get" else WRITE)
    location = world.names.of(held), key_of(key)
    if location[1] is None:
        note(site, location, READ if verb == "get" else WRITE)
        return
    is_dict = isinstance(held, dict)
    present = dict.__contains__(held, key) if is_dict else set.__contains__(held, key)
    if verb == "get" or (verb == "fill" and present) or (verb == "remove" and not present):
        is_item = is_dict and present and world.narrator and site and site.endswith("]")
        note(site, location, READ, dict.__getitem__(held, key) if is_item else MISSING)
        return
    if verb == "fill":
        note(site, location, WRITE)
    else:
        note_store(site, location)
    if is_dict and not present:
        world.touch((location[0], _ORDER), WRITE)


def access_item(site: str | None, obj: Any, key: Any, verb: Literal["get", "set", "remove"]) -> None:
    mode = READ if verb == "get" else WRITE
    if is_mapping(obj):
        fills = verb == "get" and isinstance(obj, defaultdict)
        access_key(site, obj, key, "fill" if fills else verb)
    elif type(obj) in (list, deque, bytearray) and type(key) is int and verb != "remove":
        pause(site, mode)
        index = key + len(obj) if key < 0 else key
        if mode == WRITE:
            note_store(site, (world.names.of(obj), index))
        else:
            note(site, (world.names.of(obj), index), READ, obj[index] if 0 <= index < len(obj) else MISSING)
    elif nature(type(obj)) not in ("inert", "holder") or type(obj).__name__ == "mappingproxy":
        access_by_operator(site, [obj], "__getitem__" if verb == "get" else "__setitem__", mode, deep=False)


def is_hooked(cls: type, method: str) -> bool:
    """Whether a class implements an operator with code that accounts for its own accesses."""
    function = getattr(cls, method, None)
    if type(function) is not FunctionType:
        return False
    return watcher.role(function.__code__, function.__globals__) in ("watched", "tracked", "mcheck")


def access_by_operator(site: str | None, values: list[Any], method: str, mode: int, *, deep: bool) -> None:
    """Access whole values through an operator, which the first of them implements."""
    first = values[0]
    if is_hooked(type(first), method):
        return
    pause(site, mode)
    is_opaque = nature(type(first)) == "instance"  # such as a `UserDict`, which keeps its items further in
    footprint = reach(values[1:], READ, deep=deep) | reach([first], mode, deep=deep or is_opaque)
    if _is_library(getattr(type(first), method, None)):
        footprint[LIBRARY_STATE] = WRITE
    note_all(site, footprint)
