"""What a call touches, when the function has no hooks of its own.

The methods of the built-in containers are known one by one. Any other function is taken to touch its receiver
and all that its arguments hold, and a library's also touches the state of all libraries, as one location.
"""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import Context
from functools import partial
from io import IOBase
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any, Literal

from mcheck._engines.scenario.memory.accesses import (
    access_attribute,
    access_key,
    is_hooked,
    is_mapping,
    note_all,
    pause,
)
from mcheck._engines.scenario.memory.objects import escaped, let_escape, may_change, nature, reach
from mcheck._engines.scenario.rewriting.transformer import UNORDERED
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import READ, STANDARD, WRITE, Footprint
from mcheck._engines.scenario.world.kernel import LIBRARY_STATE, world
from mcheck._runtime.execution import require
from mcheck._runtime.origins import module_origin

After = Callable[[Any], None] | None


def _words(text: str) -> set[str]:
    return set(text.split())


# Modules of Python that only carry their arguments to other code, or whose effects are intercepted.
_CARRIERS = _words("""
    threading _thread queue _queue concurrent asyncio _asyncio contextlib contextvars _contextvars functools
    _functools typing abc _abc weakref _weakref time uuid secrets sys gc atexit types fcntl
""")
# Those that change none of their arguments, and keep nothing.
_READERS = _words("""
    json _json copy dataclasses re pprint reprlib statistics math cmath datetime _datetime decimal fractions
    enum inspect textwrap string base64 binascii hashlib _hashlib hmac urllib pathlib posixpath genericpath
    posix itertools pickle _pickle traceback sqlite3 _sqlite3 tempfile shutil io _io zlib struct _struct
    collections
""")
_BLIND = {isinstance, issubclass, id, type, callable, range, super, print, object, slice, locals, globals}
_SHALLOW = {
    len,
    bool,
    iter,
    next,
    anext,
    enumerate,
    zip,
    map,
    filter,
    reversed,
    list,
    tuple,
    set,
    frozenset,
    dict,
}
_ATTRIBUTES = {getattr: READ, hasattr: READ, setattr: WRITE, delattr: WRITE}
_BUILT_INS = {
    id(function): kind for kind, group in (("blind", _BLIND), ("shallow", _SHALLOW)) for function in group
}
_BY_KEY: dict[str, Literal["get", "fill", "set", "remove"]] = {
    "get": "get",
    "__getitem__": "fill",
    "__contains__": "get",
    "setdefault": "fill",
    "add": "fill",
    "__setitem__": "set",
    "pop": "remove",
    "__delitem__": "remove",
    "remove": "remove",
    "discard": "remove",
}
_READING = _words("""
    copy count index keys values items union intersection difference symmetric_difference issubset
    issuperset isdisjoint decode hex find startswith endswith __len__ __getitem__ __contains__ __iter__
""")
_COMPARING = {"count", "index", "remove", "sort", "__contains__"}
_STORING = {"append", "appendleft", "insert", "__setitem__"}
_LOOKING = {"getvalue", "get", "tell", "__getitem__", "__len__", "__contains__", "items", "keys", "values"}


def before_call(
    site: str | None, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any] | None
) -> After:
    """Account for a call that is about to be made. The result, if any, is to be called when it returns."""
    kind = type(function)
    if kind is MethodType:
        return _before_function(
            site, function.__func__, (function.__self__, *arguments), keywords, bound=True
        )
    if kind is FunctionType:
        return _before_function(site, function, arguments, keywords, bound=False)
    if function is print and keywords and isinstance(keywords.get("file"), IOBase):
        return _reading(site, (*arguments, keywords["file"]), deep=True)
    if keywords:
        arguments = (*arguments, *keywords.values())
    if how := _BUILT_INS.get(id(function)):
        return (
            None
            if how == "blind"
            else _reading(site, arguments, deep=any(map(_keeps_items_further_in, arguments)))
        )
    if kind is BuiltinFunctionType:
        receiver = function.__self__
        if receiver is None or isinstance(receiver, ModuleType | type):
            return _before_built_in(site, function, arguments)
        if type(receiver) is Context and function.__name__ == "run" and arguments:
            return before_call(site, arguments[0], arguments[1:], None)
        return _before_method(site, receiver, function.__name__, arguments)
    if kind is partial:
        return before_call(site, function.func, (*function.args, *arguments), function.keywords)
    if isinstance(function, type):
        return _before_class(site, function, arguments)
    if kind is MethodDescriptorType and arguments:
        return _before_method(site, arguments[0], function.__name__, arguments[1:])
    if kind.__name__ in ("method-wrapper", "wrapper_descriptor"):
        return _before_slot(site, function, arguments)
    if type(call := getattr(kind, "__call__", None)) is FunctionType:  # noqa: B004
        return _before_function(site, call, (function, *arguments), None, bound=True)
    return _before_method(site, function, "__call__", arguments)


def _keeps_items_further_in(value: Any) -> bool:
    """As a `UserDict` does."""
    cls = type(value)
    return nature(cls) == "instance" and hasattr(cls, "__len__") and not is_hooked(cls, "__len__")


def _before_function(
    site: str | None,
    function: Any,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any] | None,
    *,
    bound: bool,
) -> After:
    if type(function) is not FunctionType:
        return before_call(site, function, arguments, keywords)
    role = watcher.role(function.__code__, function.__globals__)
    if role == "tracked":
        pause(site, READ)
        if site and bound and world.narrator:
            world.tell("use", site, None, world.place(arguments[0]))
    if function is require:
        return _reading(site, arguments, deep=False)
    if role in ("watched", "tracked", "mcheck", "reporter"):
        return None
    given = (*arguments, *keywords.values()) if keywords else arguments
    if role == "generated":
        return None if function.__name__ in ("__init__", "__new__") else _reading(site, given, deep=True)
    if role == "standard":
        return _before_standard(
            site, str(function.__globals__.get("__name__")), function.__name__, given, bound
        )
    if role == "unreadable" and world.threaded:
        world.meet_unreadable(function.__code__)
    return _before_library(site, given)


def _before_standard(
    site: str | None, module: str, name: str, arguments: tuple[Any, ...], bound: bool
) -> After:
    package = module.partition(".")[0]
    is_weak_container = package in ("weakref", "_weakrefset") and bound
    if site and bound and isinstance(arguments[0], ExitStack) and name in ("__exit__", "close"):
        pushed = arguments[0]._exit_callbacks  # type: ignore[attr-defined]
        return _reading(site, tuple(getattr(each, "__wrapped__", None) for _, each in pushed), deep=False)
    if site is None or (package in _CARRIERS and not is_weak_container):
        return None
    if bound and nature(type(arguments[0])) != "inert" and package != "random":
        return _before_method(site, arguments[0], name, arguments[1:], deep=True)
    if package == "random":  # each actor draws from a generator of its own
        return _touching(site, arguments[bound:], WRITE if name == "shuffle" else READ, deep=False)
    if package in _READERS:
        return _reading(site, arguments, deep=True)
    if name == "getenv":
        return _reading(site, (os.environ,), deep=True)
    return _touching(
        site, arguments, WRITE, deep=True, also={(STANDARD, package): WRITE} if package != "os" else {}
    )


def _before_library(site: str | None, arguments: tuple[Any, ...]) -> After:
    pause(site, WRITE)
    footprint = reach(arguments, WRITE, deep=True)
    note_all(None, footprint)
    let_escape(footprint)
    world.touch(LIBRARY_STATE, WRITE)
    if site:
        world.tell("use", site, None, LIBRARY_STATE)
    return _after_library


def _after_library(result: Any) -> None:
    if world.active:
        world.touch(LIBRARY_STATE, WRITE)
        if nature(type(result)) == "container":
            escaped.add(world.names.of(result))


def walks_unordered(value: Any) -> None:
    """Say that a value is about to be walked for a result that the order of a set would not change."""
    if type(value) in (set, frozenset) and len(value) > 1:
        world.current.unordered = value


def _before_built_in(site: str | None, function: Any, arguments: tuple[Any, ...]) -> After:
    holder = function.__self__
    if holder is builtins:
        if function in _ATTRIBUTES and len(arguments) > 1 and isinstance(arguments[1], str):
            access_attribute(site, arguments[0], arguments[1], _ATTRIBUTES[function])
            return None
        if function is vars and arguments:
            access_attribute(site, arguments[0], "__dict__", READ)
            return None
        after = _reading(site, arguments, deep=True)
        if function.__name__ in UNORDERED and len(arguments) == 1:
            walks_unordered(arguments[0])
        return after
    if not isinstance(holder, ModuleType):
        module = sys.modules.get(str((holder or function).__module__))
        is_library = module_origin(module) == "installed"
        return _before_library(site, arguments) if is_library else _reading(site, arguments, deep=True)
    if module_origin(holder) != "standard":
        return _before_library(site, arguments)
    if holder.__name__ in _CARRIERS:
        return None
    if holder.__name__ in _READERS and not function.__name__.endswith("_into"):
        return _reading(site, arguments, deep=True)
    return _touching(site, arguments, WRITE, deep=True)


def _before_class(site: str | None, cls: Any, arguments: tuple[Any, ...]) -> After:
    for maker in (type(cls).__call__, cls.__new__, cls.__init__):
        if type(maker) is FunctionType and watcher.role(maker.__code__, maker.__globals__) == "library":
            return _before_library(site, arguments)
    if nature(cls) == "library" and not issubclass(cls, BaseException):
        return _before_library(site, arguments)
    is_carrier = str(cls.__module__).partition(".")[0] in _CARRIERS or issubclass(cls, BaseException)
    if is_carrier or is_hooked(cls, "__init__") or hasattr(cls, "__dataclass_fields__"):
        return None
    return _reading(site, arguments, deep=nature(cls) not in ("container", "holder"))


def _before_slot(site: str | None, function: Any, arguments: tuple[Any, ...]) -> After:
    """A call such as `object.__setattr__(self, name, value)` or `super().__setitem__(key, value)`."""
    given = (function.__self__, *arguments) if hasattr(function, "__self__") else arguments
    name = function.__name__
    if (
        name in ("__getattribute__", "__setattr__", "__delattr__")
        and len(given) > 1
        and isinstance(given[1], str)
    ):
        access_attribute(site, given[0], given[1], READ if name == "__getattribute__" else WRITE)
    elif given and (name != "__init__" or nature(type(given[0])) == "container"):
        return _before_method(site, given[0], name, given[1:])
    return None


def _before_method(
    site: str | None, receiver: Any, name: str, arguments: tuple[Any, ...], *, deep: bool = False
) -> After:
    """A method that is written in C, or with `deep` one of Python's own that is not."""
    kind = nature(type(receiver))
    if kind == "library":
        return _before_library(site, (receiver, *arguments))
    if kind == "inert" or type(receiver).__module__ == "random":
        is_carrier = type(receiver).__module__ in _CARRIERS
        return None if is_carrier else _reading(site, arguments, deep=True)
    if kind == "holder":
        return _reading(site, (receiver, *arguments), deep=True)
    if kind != "container" or deep:
        mode = READ if name in _LOOKING else WRITE
        return _touching(site, (receiver,), mode, deep=deep, also=lambda: reach(arguments, READ, deep=True))
    if name in _BY_KEY and arguments and (is_mapping(receiver) or isinstance(receiver, set)):
        verb = _BY_KEY[name]
        access_key(site, receiver, arguments[0], verb)
        return None
    if name in ("keys", "values", "items"):
        return None  # a view reads nothing until it is used
    compares = name in _COMPARING
    looked_at = () if name in _STORING else (receiver, *arguments) if compares else arguments
    mode = READ if name in _READING else WRITE
    return _touching(site, (receiver,), mode, deep=False, also=lambda: reach(looked_at, READ, deep=compares))


def _reading(site: str | None, values: tuple[Any, ...], *, deep: bool) -> After:
    """Whatever a function does with a stream moves it on."""
    streams = [value for value in values if isinstance(value, IOBase)]
    after = _touching(site, values, READ, deep=deep)
    if streams:
        note_all(site, reach(streams, WRITE, deep=False))
    return after


def _touching(
    site: str | None,
    values: tuple[Any, ...],
    mode: int,
    *,
    deep: bool,
    also: Footprint | Callable[[], Footprint] | None = None,
) -> After:
    """It may call back into watched code, so its footprint is that of each step until it returns."""
    if not also and not any(map(may_change, values)):
        return None
    pause(site, mode)
    footprint = (also() if callable(also) else dict(also or {})) | reach(values, mode, deep=deep)
    note_all(site, footprint)
    open_calls = world.current.open_calls
    open_calls.append(footprint)
    return partial(_close_call, open_calls)


def _close_call(open_calls: list[Footprint], _: Any) -> None:
    open_calls.pop()
