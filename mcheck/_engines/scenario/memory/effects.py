"""What a call from code with hooks touches.

By default, a function in C reads all that it can reach and writes what it is found to have changed, and the
state of its module too (`unwatched.py`). `EXCEPTIONS` says less of some exact callables. Each entry is tried
against a thread that writes, in `tests/engines/scenario/test_exceptions.py`.
"""

from __future__ import annotations

import asyncio
import builtins
import contextlib
import contextvars
import functools
import queue
import sys
import weakref
from _thread import get_ident
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal, getcontext
from enum import IntEnum
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any, TypeAlias, get_args

from mcheck._engines.scenario.memory.accesses import Verb, access_attribute, access_key, note_store, pause
from mcheck._engines.scenario.memory.modules import STATELESS_MODULES, keeps_state
from mcheck._engines.scenario.memory.objects import has_state_in_c, may_change, members, nature
from mcheck._engines.scenario.memory.roles import Role, role_of, stop_passing
from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.memory.unwatched import After, open_call, stored_in, touch_all, watch_death
from mcheck._engines.scenario.rewriting.transformer import UNORDERED
from mcheck._engines.scenario.steps import READ, THREAD_IDS, WRITE
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.execution import require
from mcheck._runtime.hosts import fields, member_of, owner_of
from mcheck._runtime.origins import module_origin
from mcheck._runtime.references import ATOMS, cell_contents

Site: TypeAlias = str | None
Arguments: TypeAlias = tuple[Any, ...]
Effect: TypeAlias = Callable[[Site, Arguments], After]

_ENTERING = Wait("enter", has_effect=False)
_UNORDERED = {id(getattr(builtins, name)) for name in UNORDERED}


def unknown(site: Site, arguments: Arguments) -> After:
    if any(type(each) is Decimal for each in arguments):  # a copy of a thread's context shares its precision
        pause(site, READ)
        world.touch(world.place(getcontext()), READ)
    if not any(map(may_change, arguments)):
        return None
    pause(site, READ)
    return open_call(site, arguments)


# The effects that say less


def _nothing(site: Site, arguments: Arguments) -> After:
    """It at most keeps its arguments, in an object that is new or that is scheduled elsewhere."""
    return None


def _walks(site: Site, arguments: Arguments) -> After:
    """It counts or walks its arguments, and does not look into their members."""
    if not any(map(may_change, arguments)):
        return None
    pause(site, READ)
    footprint = members(arguments)
    return open_call(site, arguments if footprint is None else (), footprint)


def _changes(site: Site, arguments: Arguments) -> After:
    """It changes its receiver, in which it may keep the other arguments."""
    pause(site, WRITE)
    note_store(site, arguments[0], None, is_allowed=True)
    return None


def _extends(site: Site, arguments: Arguments) -> After:
    """It changes its receiver, and walks the other arguments."""
    pause(site, WRITE)
    footprint = members(arguments[1:])
    if footprint is None:
        return open_call(site, arguments)
    number = world.names.of(arguments[0])
    stored_in(arguments[0], number)
    return open_call(site, (), footprint | {(number, None): WRITE})


def _if_mappings(effect: Effect) -> Effect:
    """`dict` and `update` look into the members of anything else, which are pairs."""

    def checked(site: Site, arguments: Arguments) -> After:
        given = (each for each in arguments if nature(type(each)) != "inert")
        return (effect if all(isinstance(each, dict) for each in given) else unknown)(site, arguments)

    return checked


def _by_key(verb: Verb, site: Site, arguments: Arguments) -> After:
    return access_key(site, arguments[0], arguments[1], verb) if len(arguments) > 1 else None


def _get_item(site: Site, arguments: Arguments) -> After:
    return _by_key("fill" if isinstance(arguments[0], defaultdict) else "get", site, arguments)


def _by_name(mode: int, site: Site, arguments: Arguments) -> After:
    if len(arguments) > 1 and isinstance(arguments[1], str):
        access_attribute(site, arguments[0], arguments[1], mode)
    return None


def _variables(site: Site, arguments: Arguments) -> After:
    return _by_name(READ, site, (*arguments, "__dict__"))


def _binds(site: Site, arguments: Arguments) -> After:
    """A `partial` of a `partial` takes over its keywords, unless that one has attributes."""
    if isinstance(inner := arguments[0], partial):
        pause(site, READ)
        touch_all(site, {world.place(inner): READ, world.place(inner.keywords): READ})
    return None


def _classifies(site: Site, arguments: Arguments) -> After:
    """It looks at an instance's class, which can be assigned, and perhaps at what `abc` has registered."""
    if any(type(each) is not type for each in arguments[1:]):
        world.touch(world.place(sys.modules["_abc"], hash(...)), READ)
    if nature(type(arguments[0])) == "instance":
        world.touch(world.place(arguments[0], hash("__class__")), READ)
    return None


def _sets_context(site: Site, arguments: Arguments) -> After:
    """No other thread or task sees that, but a loop that does it is not idle."""
    spins.progress()
    return None


def _runs(site: Site, arguments: Arguments) -> After:
    """`Context.run`, which two threads cannot be in at once."""
    world.touch(world.place(arguments[0]), WRITE)
    if len(arguments) < 2 or type(arguments[0]) is not contextvars.Context:
        return None
    return arguments[0].copy().run(before_call, site, arguments[1], arguments[2:], None)


def _refers(site: Site, arguments: Arguments) -> After:
    callback = next(filter(has_state_in_c, arguments[1:]), None)
    return lambda reference: None if reference is None else watch_death(reference, arguments[0], callback)


def _dereferences(site: Site, arguments: Arguments) -> After:
    pause(site, READ)
    watch_death(arguments[0], weakref.ref.__call__(arguments[0]))
    return open_call(site, (), {world.place(arguments[0]): READ})


def _sends(site: Site, arguments: Arguments) -> After:
    """It puts something in a queue or a future, whose own state is scheduled in `system/`."""
    stored_in(arguments[0], world.names.of(arguments[0]))
    return None


def _methods(classes: Iterable[type], names: str) -> list[Any]:
    return [vars(cls)[name] for cls in classes for name in names.split() if name in vars(cls)]


_DICTS, _LISTS, _SETS = (dict, OrderedDict, defaultdict), (list, deque), (set, frozenset)
_COMPARISONS = "__eq__ __ne__ __lt__ __le__ __gt__ __ge__"
_BY_KEY = {verb: partial(_by_key, verb) for verb in get_args(Verb)}
_EFFECTS: dict[Effect, list[Any]] = {
    _nothing: [
        *(id, callable, super, object, slice, globals, locals),
        *(BaseException, vars(object)["__init__"], vars(BaseException)["__init__"]),
        *_methods([object, *ATOMS], _COMPARISONS),
        *_methods([object], "__hash__"),
        *_methods(_DICTS, "keys values items"),
        *_methods([tuple], "__getitem__ __len__ __add__"),
        contextvars.ContextVar.get,
    ],
    _walks: [
        *(len, bool, iter, next, enumerate, zip, reversed, list, tuple, set, frozenset, deque, require),
        *_methods([*_DICTS, *_LISTS, *_SETS], "copy __len__ __iter__"),
        *_methods(_LISTS, "__getitem__ __add__ __mul__ __rmul__"),
        *_methods(_SETS, "union intersection difference issubset issuperset isdisjoint"),
        *_methods(_SETS, f"__or__ __and__ __sub__ __xor__ {_COMPARISONS}"),
    ],
    _changes: [
        *_methods(_LISTS, "append appendleft insert pop popleft clear reverse rotate __delitem__"),
        *_methods([*_DICTS, set], "clear"),
        dict.popitem,
        set.pop,
    ],
    _extends: [
        contextlib._GeneratorContextManagerBase.__init__,
        *_methods(_LISTS, "extend extendleft __iadd__"),
        *_methods([OrderedDict], "popitem move_to_end"),
        *_methods([set], "update difference_update intersection_update __ior__ __isub__ __iand__"),
    ],
    _if_mappings(_walks): [dict, *_methods(_DICTS, "__or__")],
    _if_mappings(_extends): _methods(_DICTS, "update __ior__"),
    _BY_KEY["get"]: _methods([dict, *_SETS], "get __contains__"),
    _get_item: _methods([dict], "__getitem__"),
    _BY_KEY["fill"]: _methods([*_DICTS, set], "setdefault add"),
    _BY_KEY["set"]: _methods(_DICTS, "__setitem__"),
    _BY_KEY["remove"]: [*_methods(_DICTS, "pop __delitem__"), set.remove, set.discard],
    partial(_by_name, READ): [getattr, hasattr, vars(object)["__getattribute__"]],
    partial(_by_name, WRITE): [setattr, delattr, *_methods([object], "__setattr__ __delattr__")],
    _binds: [functools.partial],
    _variables: [vars],
    _classifies: [isinstance, issubclass, type],
    _sets_context: _methods([contextvars.ContextVar], "set reset"),
    _runs: [contextvars.Context.run],
    _refers: [weakref.ref, weakref.proxy],
    _dereferences: _methods([weakref.ref], "__call__"),
    _sends: [*_methods([queue.SimpleQueue], "put put_nowait"), *_methods([asyncio.Future], "set_result")],
}
# By id, since a built-in has another hash while it is intercepted.
EXCEPTIONS = {id(callee): (effect, callee) for effect, callees in _EFFECTS.items() for callee in callees}


# From a call to its effect

_descriptors: dict[tuple[type, str], Any] = {}


def _descriptor(cls: type, name: str) -> Any:
    """The method in C that a class has or inherits under a name. A subclass may override it in Python."""
    if (cls, name) not in _descriptors:
        found = (vars(base).get(name) for base in cls.__mro__)
        _descriptors[cls, name] = next((each for each in found if hasattr(type(each), "__objclass__")), None)
    return _descriptors[cls, name]


def _maker(cls: type) -> Any:
    """The class in C that is given the arguments of a call of this one, or None if only Python is."""
    if issubclass(cls, BaseException) and nature(cls) != "extension":
        return BaseException
    for name in ("__new__", "__init__"):
        owner = owner_of(cls, name)
        is_python = isinstance(vars(owner)[name], FunctionType | staticmethod)
        if not is_python and owner is not object and not (name == "__new__" and owner in (dict, list, set)):
            return owner
    return None


def before_call(site: Site, function: Any, arguments: Arguments, keywords: dict[str, Any] | None) -> After:
    """Account for a call that is about to be made. The result, if any, is to be called when it returns."""
    after = _effect_of(site, function, arguments, keywords)
    # It may touch something that `system/` keeps, such as the clock, and so needs a site like any access.
    if site and world.threaded and world.races.site != site and not after:
        world.pass_site(site, _ENTERING)
    return after


def _effect_of(site: Site, function: Any, arguments: Arguments, keywords: dict[str, Any] | None) -> After:
    kind = type(function)
    if kind is MethodType:
        return _effect_of(site, function.__func__, (function.__self__, *arguments), keywords)
    if kind is FunctionType and id(function) not in EXCEPTIONS:
        return _before_python(site, function, arguments)
    if kind is partial:
        world.touch(world.place(function.keywords), READ)
        return _effect_of(
            site, function.func, (*function.args, *arguments), function.keywords | (keywords or {})
        )
    if keywords:
        arguments = (*arguments, *keywords.values())
    callee = function
    if id(callee) in EXCEPTIONS:
        pass
    elif kind is BuiltinFunctionType and isinstance(function.__self__, ModuleType):
        return _before_built_in(site, function, arguments, keywords)
    elif isinstance(function, BuiltinFunctionType) and _is_extension(sys.modules.get(function.__module__)):
        return _before_extension(site, arguments)
    elif isinstance(function, BuiltinFunctionType | MethodWrapperType):
        callee = _descriptor(type(function.__self__), function.__name__)
        arguments = function.__self__, *arguments
        if isinstance(function.__self__, type) and nature(function.__self__) == "extension":
            return _before_extension(site, arguments)
    elif isinstance(function, type):
        if (callee := _maker(function)) is None:
            _check_factories(initializer := member_of(function, "__init__"))
            return _walks(site, arguments) if id(initializer) in EXCEPTIONS else None
        if nature(callee) == "extension":
            return _before_extension(site, arguments)
    elif nature(kind) != "inert":
        callee, arguments = getattr(kind, "__call__", None), (function, *arguments)  # noqa: B004
        if type(callee) is FunctionType:
            return _before_python(site, callee, arguments)
    effect = EXCEPTIONS.get(id(callee), (unknown,))[0]
    return effect(site, arguments) if arguments else None


class Shortcut(IntEnum):
    """What a call does, as far as `native/scenario/shortcuts.c` can account for that. It has these too."""

    SLOW = 1  # it is left to Python
    KEEPS = 2  # its arguments, at most
    PURE = 3  # nothing, if its arguments are plain
    CLASSIFIES = 4
    WALKS = 5  # and runs no Python, if its arguments are built-in containers
    READS = 6  # its arguments and no more, if they are plain values or lists of those
    CHANGES = 7
    GETS = 8
    FILLS = 9
    SETS = 10
    REMOVES = 11


_SHORTCUTS: dict[Effect, Shortcut] = {
    _nothing: Shortcut.KEEPS,
    unknown: Shortcut.PURE,
    _walks: Shortcut.PURE,
    _classifies: Shortcut.CLASSIFIES,
    _changes: Shortcut.CHANGES,
    **dict(zip(_BY_KEY.values(), list(Shortcut)[-len(_BY_KEY) :], strict=True)),
}
_ONLY_WALKING = {id(each) for each in (len, bool, iter, enumerate, zip, reversed, list, tuple)}
_ONLY_READING = {id(each) for each in (sorted, sum, min, max, any, all, str.join, list.index, list.count)}


def shortcut_for(function: Any) -> Shortcut:
    """For a class, a function of a module in C, or a method of an exact built-in type."""
    callee = function
    if id(callee) in _ONLY_WALKING:
        return Shortcut.WALKS
    if id(callee) in EXCEPTIONS:
        pass
    elif isinstance(function, type):
        if (callee := _maker(function)) is None:
            _check_factories(initializer := member_of(function, "__init__"))
            return Shortcut.SLOW if id(initializer) in EXCEPTIONS else Shortcut.KEEPS
        if callee.__module__ != "builtins" or nature(callee) == "extension":
            return Shortcut.SLOW
    elif not isinstance(function.__self__, ModuleType):
        callee = _descriptor(type(function.__self__), function.__name__)
    elif function is print or function.__self__.__name__ not in STATELESS_MODULES.split():
        return Shortcut.SLOW
    if id(callee) in _ONLY_READING:
        return Shortcut.READS
    return _SHORTCUTS.get(EXCEPTIONS.get(id(callee), (unknown,))[0], Shortcut.SLOW)


def _before_python(site: Site, function: FunctionType, arguments: Arguments) -> After:
    """What it does is seen as it runs. If it has no sites, threads may have to switch before it."""
    role = role_of(function.__code__, function.__globals__)
    if role is Role.PASSING and function.__code__.co_name == "__init__" and arguments:
        # A dataclass's, which is called by name. So other threads may have its object, and see each store.
        _check_factories(function)
        if fields(arguments[0]):
            stop_passing(function.__code__)
        _changes(site, arguments)
    elif role is Role.PASSING:  # at most it asks what class an argument has
        for each in arguments:
            _classifies(site, (each, None))
    elif role is Role.LIBRARY:
        pause(site, WRITE)
    elif role is Role.STANDARD or role is Role.TRACKED:
        pause(site, READ)
        if site and role is Role.TRACKED and arguments and world.narrator and "." in function.__qualname__:
            world.tell("use", site, None, world.place(arguments[0]))
    return None


def _check_factories(function: Any) -> None:
    """A generated `__init__` does more than pass its arguments on, if it takes a default from C."""
    if type(function) is FunctionType and role_of(function.__code__, function.__globals__) is Role.PASSING:
        named = map(function.__globals__.get, function.__code__.co_names)
        held = (value for cell in function.__closure__ or () for value in cell_contents(cell))
        if any(map(has_state_in_c, (*named, *held))):
            stop_passing(function.__code__)


def _is_extension(module: ModuleType | None) -> bool:
    return module is not None and module_origin(module) not in ("standard", "mcheck")


def _before_extension(site: Site, arguments: Arguments) -> After:
    pause(site, WRITE)
    return open_call(site, arguments, is_foreign=True)


def _before_built_in(
    site: Site, function: Any, arguments: Arguments, keywords: dict[str, Any] | None
) -> After:
    if function is print and (keywords or {}).get("file") is None:
        access_attribute(None, sys, "stdout", READ)
        arguments = *arguments, sys.stdout
    if function is get_ident and site:
        world.races.suspect(THREAD_IDS)
    if keeps_state(function):
        pause(site, WRITE)
        return open_call(site, (*arguments, function))
    after = unknown(site, arguments)
    if id(function) in _UNORDERED and len(arguments) == 1 and _is_ranked(arguments[0]):
        walks_unordered(arguments[0])
    return after


def before_operator(site: Site, name: str, reflected: str | None, operands: Arguments) -> After:
    """The same for an operator. The first operand implements it as `name`, or the second as `reflected`."""
    sides = [(name, operands), *([(reflected, operands[::-1])] if reflected else [])]
    for method_name, arguments in sides:
        method = member_of(type(arguments[0]), method_name, None)
        if method is not None and EXCEPTIONS.get(id(method), (None,))[0] is not _nothing:
            after = _effect_of(site, method, arguments, None)
            if after:
                return after
    return None


def walks_unordered(value: Any) -> None:
    """Say that a value is about to be walked for a result that the order of a set would not change."""
    if type(value) in (set, frozenset) and len(value) > 1:
        world.current.unordered = value


def ranking_of(value: Any) -> Hashable:
    """The same for values of which any two are equal or in order, and whose sum is exact. Otherwise None."""
    if type(value) is tuple:
        parts = tuple(map(ranking_of, value))
        return None if None in parts else parts
    return {bool: int, int: int, str: str, bytes: bytes}.get(type(value))


def _is_ranked(value: Any) -> bool:
    if type(value) not in (set, frozenset):
        return False
    with world.aside():
        rankings = set(map(ranking_of, value))
    return len(rankings) == 1 and None not in rankings
