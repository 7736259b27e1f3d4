"""Reads and writes of attributes, items and variables: each is a site, and joins the step's footprint."""

from __future__ import annotations

import inspect
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable
from logging import Logger
from types import (
    BuiltinFunctionType,
    FunctionType,
    GetSetDescriptorType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, Literal

from mcheck._engines.scenario.memory.objects import CONTAINERS, key_of, nature
from mcheck._engines.scenario.memory.unwatched import (
    After,
    account_for,
    meet_libraries,
    open_call,
    stored_in,
    use_libraries,
)
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import (
    CHANGES,
    LIBRARY_STATE,
    READ,
    THREAD_IDS,
    WRITE,
    Footprint,
    Location,
)
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import dict_of
from mcheck._runtime.origins import module_origin
from mcheck._runtime.references import ATOMS
from mcheck._spec.tool import Tool

# How an attribute of the instances of a class is accessed. With "native", code in C works out its value.
Route = Literal["ignored", "method", "data", "native", "module", "class", "local"]
Verb = Literal["get", "fill", "set", "remove"]  # to `fill` is to set a key if it is not there
_METHODS = (FunctionType, staticmethod, classmethod, MethodDescriptorType, WrapperDescriptorType)
_CODE = (FunctionType, BuiltinFunctionType, type, ModuleType, Logger)
_ORDER = "order"  # of a dict's keys
MISSING: Any = object()

_routes: dict[tuple[int, str], tuple[Route, type | None, type]] = {}
# What to do before a read, by the name and the id of the value.
guarded: dict[str, dict[int, Callable[[], None]]] = {}
_READING, _WRITING = Wait("read", has_effect=False), Wait("write")
_LOOKING_UP = Wait("look up", has_effect=False)


class Judged:
    """While a property runs: how many objects had numbers before it. It may not write to those."""

    older_than = 0
    check: Callable[[Footprint], object] = len  # is given what it has read, and may refuse that


def pause(site: str | None, mode: int) -> None:
    """Let threads switch before an access, if it may matter. Tracked code has no sites."""
    if site and (world.threaded or (world.mortal and mode & CHANGES)):
        world.pass_site(site, _WRITING if mode & CHANGES else _READING)


def _look_up(site: str | None) -> str | None:
    """The same before a read of something that is hardly ever assigned, such as a method.

    The result is the site to go on with, which is empty so that a trace shows the read only after a write.
    """
    if site and world.threaded:
        world.pass_site(site, _LOOKING_UP)
    return site and ""


def note(site: str | None, location: Location, mode: int, value: Any = MISSING) -> None:
    world.touch(location, mode)
    if location[0] in world.names.escaped:
        meet_libraries(site)
    if site is not None and world.narrator:
        shown = None if value is MISSING or not site else world.narrator.spell(value)
        world.tell("write" if mode & CHANGES else "read", site, shown, location)


def note_store(
    site: str | None, holder: Any, key: Hashable, *, is_allowed: bool = False, number: int = 0
) -> None:
    """With `is_allowed`, even a property may do it, as when it looks into a `defaultdict`."""
    number = number or world.names.of(holder)
    if world.judging and site and not is_allowed and number < Judged.older_than:
        world.director.refuse(
            f"changes {site} in a property or a condition, which may only look at the state."
        )
    stored_in(holder, number)
    note(site, (number, key), WRITE)


def _route(cls: type, name: str) -> tuple[Route, type | None, type]:
    """The route, the class that holds a value for the attribute, and the class itself, to keep it alive."""
    if issubclass(cls, ModuleType | type):
        return "module" if issubclass(cls, ModuleType) else "class", None, cls
    if issubclass(cls, threading.local):
        return "local", None, cls
    owner = next((base for base in cls.__mro__ if name in vars(base)), None)
    member, kind = vars(owner)[name] if owner else MISSING, nature(cls)
    is_computed = type(member) is GetSetDescriptorType and name not in ("__class__", "__dict__")
    if nature(type(member)) == "extension" and hasattr(type(member), "__get__"):
        return "native", None, cls
    if cls in weakref.ProxyTypes or (is_computed and kind in ("comparable", "opaque", "extension")):
        return "native", None, cls
    is_fixed = kind in ("inert", "channel", "code", "holder") or cls in CONTAINERS
    if issubclass(cls, Tool) or (is_fixed and (hasattr(member, "__get__") or not cls.__dictoffset__)):
        return "data" if cls is defaultdict and name == "default_factory" else "ignored", None, cls
    return "method" if isinstance(member, _METHODS) else "data", owner, cls


def _check_guard(name: str, value: Any) -> None:
    if on_read := guarded[name].get(id(value)):
        on_read()


def access_attribute(site: str | None, obj: Any, name: str, mode: int) -> None:
    if name in guarded and mode == READ:
        _check_guard(name, inspect.getattr_static(obj, name, MISSING))
    cls = type(obj)
    route, owner, _ = _routes.get((id(cls), name)) or _routes.setdefault((id(cls), name), _route(cls, name))
    if route == "ignored":
        return
    if route == "module":
        _access_module(site, obj, name, mode)
        return
    if route == "native":
        _access_natively(site, obj, name, mode)
        return
    if name == "ident" and site and isinstance(obj, threading.Thread):
        world.races.suspect(THREAD_IDS)
    key: Hashable = None if name in ("__class__", "__dict__") and mode == WRITE else hash(name)
    if route == "local":
        site, key = site and "", hash((name, world.current.own.number))
        world.current.thread_locals[world.names.of(obj)] = weakref.ref(obj)
    if mode == READ and (route == "method" or (route == "class" and _is_code(obj, name))):
        site = _look_up(site)
    pause(site, mode)
    # The attributes are located in the object's dict, which other objects may share.
    holder = dict_of(obj) if route != "class" and cls.__dictoffset__ and key is not None else obj
    number = world.names.of(holder)
    if route == "class" and name == "__dict__" and nature(obj) == "instance":
        dict_of(obj)  # so that what is read through it has the class's number
    if number != world.names.of(obj):
        note(site and "", (world.names.of(obj), key), READ)
    if mode == WRITE:
        note_store(site, obj, key, number=number)
        return
    value = holder.get(name, MISSING) if holder is not obj else MISSING
    note(site, (number, key), READ, value)
    # The value may come from a class, or may be put in one that is nearer than the class that has it now.
    if route == "class" or owner or value is MISSING:
        for base in obj.__mro__[1:-1] if route == "class" else _bases_to(cls, owner):
            note(site and "", (world.names.of(base), key), READ)


def _access_natively(site: str | None, obj: Any, name: str, mode: int) -> None:
    pause(site, mode)
    if mode == WRITE:
        note_store(site, obj, None)
    if nature(type(obj)) in ("comparable", "opaque"):
        account_for(site, obj, mode)
    else:
        use_libraries(obj)


def _is_code(cls: type, name: str) -> bool:
    member = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    return isinstance(member, (*_METHODS, *_CODE)) or nature(cls) == "inert" or name.startswith("__")


def _access_module(site: str | None, module: ModuleType, name: str, mode: int) -> None:
    whose, scope = module_origin(module), vars(module)
    if whose == "standard" and mode == READ:
        site = _look_up(site)
    access_global(site, scope, name, mode)
    is_shared = whose != "user" and not watcher.is_watched(str(scope.get("__file__")))
    if is_shared and (mode == WRITE or (whose == "installed" and not isinstance(scope.get(name), _CODE))):
        world.touch(LIBRARY_STATE, mode)


def _bases_to(cls: type, owner: type | None) -> tuple[type, ...]:
    return cls.__mro__[: cls.__mro__.index(owner) + 1] if owner else cls.__mro__[:-1]


def access_global(site: str | None, scope: dict[str, Any], name: str, mode: int) -> None:
    if name in guarded and mode == READ:
        _check_guard(name, scope.get(name, MISSING))
    if mode == READ and isinstance(scope.get(name), _CODE):
        site = _look_up(site)
    pause(site, mode)
    if mode == WRITE:
        note_store(site, scope, hash(name))
    else:
        note(site, (world.names.of(scope), hash(name)), READ, scope.get(name, MISSING))


def access_cell(site: str | None, cell: Any, mode: int) -> None:
    pause(site, mode)
    if mode == WRITE:
        note_store(site, cell, None)
    else:
        try:
            note(site, world.place(cell), READ, cell.cell_contents)
        except ValueError:
            note(site, world.place(cell), READ)


def access_key(site: str | None, held: Any, key: Any, verb: Verb) -> After:
    """Access one key of a dict, or one member of a set."""
    if isinstance(held, frozenset):
        return None
    pause(site, READ if verb == "get" else WRITE)
    location = world.names.of(held), key_of(key)
    is_dict = isinstance(held, dict)
    is_known = location[1] is not None
    present = is_known and (dict if is_dict else set).__contains__(held, key)
    # Python may run in its midst, to hash the key or to make a default, and then it takes several steps.
    is_atomic = type(key) in ATOMS and not (verb == "fill" and not present and isinstance(held, defaultdict))
    if verb == "get" or (verb == "fill" and present) or (verb == "remove" and is_known and not present):
        is_item = is_dict and present and world.narrator and site and site.endswith("]")
        note(site, location, READ, dict.__getitem__(held, key) if is_item else MISSING)
        return None if is_atomic else open_call(site and "", (), {location: READ})
    note_store(site, held, location[1], is_allowed=verb == "fill")
    order = (location[0], _ORDER) if is_dict and is_known and not present else location
    world.touch(order, WRITE)
    if verb == "fill" and isinstance(held, defaultdict):
        world.touch((location[0], hash("default_factory")), READ)
    return None if is_atomic else open_call(site and "", (), {location: WRITE, order: WRITE})


def access_index(site: str | None, items: Any, index: int, mode: int) -> None:
    """Access one item of a list or a deque."""
    pause(site, mode)
    index += len(items) if index < 0 else 0
    if mode == WRITE:
        note_store(site, items, index)
    else:
        note(site, (world.names.of(items), index), READ, items[index] if 0 <= index < len(items) else MISSING)
