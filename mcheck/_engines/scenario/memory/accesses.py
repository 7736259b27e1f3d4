"""Reads and writes of attributes, items and variables: each is a site, and joins the step's footprint."""

from __future__ import annotations

import builtins
import inspect
import os
import sys
import threading
import traceback
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from logging import Logger
from types import (
    BuiltinFunctionType,
    FrameType,
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, Literal

from mcheck._engines.scenario.memory.objects import CONTAINERS, has_state_in_c, key_of, nature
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
    EVERYTHING,
    FILE_TIMES,
    LIBRARY_STATE,
    READ,
    STANDARD,
    THREAD_IDS,
    WRITE,
    Footprint,
    Location,
)
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import dict_of, generator_of, is_plain
from mcheck._runtime.hosts import MISSING, member_of, owner_of
from mcheck._runtime.origins import module_origin
from mcheck._spec.tool import Tool

# How an attribute of the instances of a class is accessed. With "native", code in C works out its value.
Route = Literal["ignored", "method", "data", "native", "module", "class", "local", "super", "forwarded"]
Verb = Literal["get", "fill", "set", "remove"]  # to `fill` is to set a key if it is not there
_METHODS = (FunctionType, staticmethod, classmethod, MethodDescriptorType, WrapperDescriptorType)
_CODE = (FunctionType, BuiltinFunctionType, type, ModuleType, Logger)
_MOVING = ("f_lineno", "f_lasti", "f_locals")  # of a frame. Any step of its thread may change them
_ATTRIBUTE_HOOKS = ("__getattr__", "__getattribute__", "__setattr__", "__delattr__")
_FORWARDS: dict[type, str] = {
    MethodType: "__func__",
    GenericAlias: "__origin__",
}  # whose attributes they show
_ORDER = "order"  # of a dict's keys

_routes: dict[tuple[int, str], tuple[Route, type | None, type]] = {}
# What to do before a read, by the name and the id of the value.
guarded: dict[str, dict[int, Callable[[], None]]] = {}
_READING, _WRITING = Wait("read", has_effect=False), Wait("write")
_LOOKING_UP = Wait("look up", has_effect=False)
_FALLING_BACK = Wait("look further up", has_effect=False)  # to the built-ins, or to a parent


class Judged:
    """While a property runs: how many objects had numbers before it. It may not write to those."""

    older_than = 0
    check: Callable[[Footprint], object] = len  # is given what it has read, and may refuse that


def pause(site: str | None, mode: int) -> None:
    """Let threads switch before an access, if it may matter. Tracked code has no sites."""
    if site and (world.threaded or (world.mortal and mode & CHANGES)):
        world.pass_site(site, _WRITING if mode & CHANGES else _READING)


def _look_up(site: str | None, wait: Wait = _LOOKING_UP) -> str | None:
    """The same before a read of something that is hardly ever assigned, such as a method.

    The result is the site to go on with, which is empty so that a trace shows the read only after a write.
    """
    if site and world.threaded:
        world.pass_site(site, wait)
    return site and ""


def note(site: str | None, location: Location, mode: int, value: Any = MISSING) -> None:
    world.touch(location, mode)
    if location[0] in world.names.escaped:
        meet_libraries(site, location[:1], is_changed=bool(mode & CHANGES))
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


def route_of(cls: type, name: str) -> tuple[Route, type | None, type]:
    return _routes.get((id(cls), name)) or _routes.setdefault((id(cls), name), _route(cls, name))


def _route(cls: type, name: str) -> tuple[Route, type | None, type]:
    """The route, the class that holds a value for the attribute, and the class itself, to keep it alive."""
    if issubclass(cls, ModuleType | type):
        return "module" if issubclass(cls, ModuleType) else "class", None, cls
    owner, member, kind = owner_of(cls, name), member_of(cls, name), nature(cls)
    if issubclass(cls, threading.local):
        return "local", owner, cls
    if cls is super or (cls in _FORWARDS and owner is None):
        return "super" if cls is super else "forwarded", None, cls
    if cls is os.stat_result and "time" in name:
        world.races.suspect(FILE_TIMES)
    is_computed = type(member) is GetSetDescriptorType and name not in ("__class__", "__dict__")
    if _is_left_to_c(cls, name, member):
        return "native", None, cls
    if cls in weakref.ProxyTypes or (is_computed and kind in ("comparable", "opaque", "extension")):
        return "native", None, cls
    is_fixed = kind in ("inert", "channel", "code", "holder") or cls in CONTAINERS
    if issubclass(cls, Tool) or (is_fixed and (hasattr(member, "__get__") or not cls.__dictoffset__)):
        return "data" if cls is defaultdict and name == "default_factory" else "ignored", None, cls
    return "method" if isinstance(member, _METHODS) else "data", owner, cls


def _is_left_to_c(cls: type, name: str, member: Any) -> bool:
    """Whether an access runs a function in C, which may use any attribute in place of this one."""
    if isinstance(member, property):
        return not all(each is None or _is_python(each) for each in (member.fget, member.fset, member.fdel))
    if type(member) is MemberDescriptorType and member.__name__ != name:
        return True
    kind = nature(type(member))
    if hasattr(type(member), "__get__") and (kind == "extension" or kind == nature(cls) == "opaque"):
        return True
    hooks = {hook: member_of(cls, hook) for hook in _ATTRIBUTE_HOOKS if owner_of(cls, hook)}
    return any(not _is_python(each) and getattr(each, "__name__", "") != hook for hook, each in hooks.items())


def _is_python(function: Any) -> bool:
    return type(function.__func__ if type(function) is MethodType else function) is FunctionType


def _check_guard(name: str, value: Any) -> None:
    if on_read := guarded[name].get(id(value)):
        on_read()


def access_attribute(site: str | None, obj: Any, name: str, mode: int) -> None:
    if name in guarded and mode == READ:
        _check_guard(name, inspect.getattr_static(obj, name, MISSING))
    cls = type(obj)
    route, owner, _ = route_of(cls, name)
    if route == "ignored":
        return
    if route == "module":
        _access_module(site, obj, name, mode)
        return
    if route == "native":
        _access_natively(site, obj, name, mode)
        return
    if route == "forwarded":
        access_attribute(site, getattr(obj, _FORWARDS[cls]), name, mode)
        return
    if route == "super":
        _access_through_super(site, obj, name)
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
    if route == "class":
        _read_classes(site, (*obj.__mro__[1:-1], *cls.__mro__[:-2]), name)
    elif owner or value is MISSING:
        _read_classes(site, bases_to(cls, owner), name)


def _read_classes(site: str | None, classes: Iterable[type], name: str) -> None:
    for base in classes:
        note(site and "", (world.names.of(base), hash(name)), READ)


def _access_through_super(site: str | None, proxy: Any, name: str) -> None:
    bases = proxy.__self_class__.__mro__ if proxy.__self_class__ else ()
    _read_classes(
        _look_up(site, _FALLING_BACK), bases[bases.index(proxy.__thisclass__) + 1 : -1] if bases else (), name
    )


def _is_own(frame: FrameType) -> bool:
    return any(each is frame for each, _ in traceback.walk_stack(sys._getframe()))


def _access_natively(site: str | None, obj: Any, name: str, mode: int) -> None:
    pause(site, mode)
    if mode == WRITE:
        note_store(site, obj, None)
    if type(obj) is FrameType and name in _MOVING and not generator_of(obj) and not _is_own(obj):
        world.touch(EVERYTHING, WRITE)
    member = member_of(type(obj), name, None)
    if "extension" in (nature(type(obj)), nature(type(member))):
        use_libraries(obj)
    else:
        account_for(site, (obj, member.fget, member.fset) if isinstance(member, property) else obj, mode)


def _is_code(cls: type, name: str) -> bool:
    member = member_of(cls, name)
    return isinstance(member, (*_METHODS, *_CODE)) or nature(cls) == "inert" or name.startswith("__")


def _access_module(site: str | None, module: ModuleType, name: str, mode: int) -> None:
    whose, scope = module_origin(module), vars(module)
    if whose == "standard" and mode == READ:
        site = _look_up(site)
    access_global(site, scope, name, mode)
    is_shared = whose != "user" and not watcher.is_watched(str(scope.get("__file__")))
    if is_shared and (mode == WRITE or (whose == "installed" and not isinstance(scope.get(name), _CODE))):
        world.touch(LIBRARY_STATE, mode)


def bases_to(cls: type, owner: type | None) -> tuple[type, ...]:
    return cls.__mro__[: cls.__mro__.index(owner) + 1] if owner else cls.__mro__[:-1]


def access_global(site: str | None, scope: dict[str, Any], name: str, mode: int) -> None:
    if name in guarded and mode == READ:
        _check_guard(name, scope.get(name, MISSING))
    if mode == READ and name not in scope and name in vars(builtins):
        site = _look_up(site, _FALLING_BACK)
    elif mode == READ and isinstance(scope.get(name), _CODE):
        site = _look_up(site)
    pause(site, mode)
    if mode == WRITE:
        note_store(site, scope, hash(name))
    else:
        note(site, (world.names.of(scope), hash(name)), READ, scope.get(name, MISSING))
        if name not in scope:
            note(site and "", (world.names.of(builtins), hash(name)), READ)


def subclasses_of(cls: type) -> Location:
    return STANDARD, f"subclasses of {cls.__qualname__}"


def note_subclass(cls: type) -> None:
    for base in cls.__bases__:
        world.mark(subclasses_of(base), WRITE)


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
    is_atomic = is_plain(key) and not (verb == "fill" and not present and isinstance(held, defaultdict))
    if verb == "get" or (verb == "fill" and present) or (verb == "remove" and is_known and not present):
        is_item = is_dict and present and world.narrator and site and site.endswith("]")
        note(site, location, READ, dict.__getitem__(held, key) if is_item else MISSING)
        return None if is_atomic else open_call(site and "", (), {location: READ})
    note_store(site, held, location[1], is_allowed=verb == "fill")
    order = (location[0], _ORDER) if is_dict and is_known and not present else location
    world.touch(order, WRITE)
    if verb == "fill" and isinstance(held, defaultdict):
        world.touch((location[0], hash("default_factory")), READ)
    factory = held.default_factory if isinstance(held, defaultdict) and verb == "fill" else None
    roots = (factory,) if has_state_in_c(factory) else ()
    return None if is_atomic else open_call(site and "", roots, {location: WRITE, order: WRITE})


def access_index(site: str | None, items: Any, index: int, mode: int) -> None:
    """Access one item of a list or a deque."""
    pause(site, mode)
    index += len(items) if index < 0 else 0
    if mode == WRITE:
        note_store(site, items, index)
    else:
        note(site, (world.names.of(items), index), READ, items[index] if 0 <= index < len(items) else MISSING)
