"""How each kind of object is recorded, and which changes to it are no fault of a step."""

from __future__ import annotations

import sys
from _thread import _local
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Flag
from functools import cached_property, partial
from operator import attrgetter
from types import ModuleType
from typing import Any

from mcheck._runtime.hosts import CACHED_HASH, fields, slot_names
from mcheck._values.external.ownership import is_machinery
from mcheck._values.external.snapshot import MISSING, Snapshot, Variable


def global_in(scope: dict[str, Any], name: str, prefix: str = "") -> Variable:
    return Variable("the global", prefix + name, name, id(scope))


def cached_result(function_name: str) -> Variable:
    return Variable("the cached result of", function_name, function_name)


def of_globals(scope: dict[str, Any]) -> Snapshot:
    def excuse(name: str, old: Any, new: Any) -> bool:
        return is_machinery(name, new) or (old is MISSING and isinstance(new, ModuleType))

    naming = partial(global_in, scope)
    return Snapshot(scope, naming(""), scope.copy, (scope.values(),), excuse, naming)


def of_library(module: ModuleType, names: list[str]) -> Snapshot:
    """Some attributes of a module, which may load its classes and functions when they are first used."""

    def excuse(name: str, old: Any, new: Any) -> bool:
        return old is MISSING and (callable(new) or isinstance(new, ModuleType))

    some, naming = _Some(vars(module), names), partial(global_in, vars(module), prefix=f"{module.__name__}.")
    return Snapshot(vars(module), naming(""), some.copy, (some,), excuse, naming)


def of_members(holder: Any, kind: str, title: str) -> Snapshot:
    """The attributes of a class or a function."""

    def naming(name: str) -> Variable:
        return Variable(kind, f"{title}.{name}", name)

    def excuse(name: str, old: Any, new: Any) -> bool:
        return is_machinery(name, new)

    members = vars(holder)
    return Snapshot(holder, naming(""), members.copy, (members.values(),), excuse, naming)


def of_container(obj: Any, base: Any, variable: Variable) -> Snapshot:
    """The contents of a list, set, deque or dict, past whatever a subclass overrides."""
    if not issubclass(base, dict):
        return Snapshot(obj, variable, lambda: list(base.__iter__(obj)), (obj,) if type(obj) is base else ())
    keys, values = base.keys(obj), base.values(obj)
    return Snapshot(obj, variable, lambda: [*keys, *values], (keys, values))


def of_attributes(obj: Any, variable: Variable, own: bool) -> Snapshot | None:
    """The attributes of an instance. One of a library may fill in private ones, and keep caches."""

    def excuse(name: str, old: Any, new: Any) -> bool:
        if old is MISSING and isinstance(getattr(type(obj), name, None), cached_property):
            return True
        if isinstance(obj, Flag) and name == "_inverted_":
            return True
        if name == CACHED_HASH and old is None:
            return True
        return not own and ("cache" in name or (name.startswith("_") and (old is MISSING or old is None)))

    members = None
    with suppress(AttributeError):
        members = vars(obj) if isinstance(obj, _local) else object.__getattribute__(obj, "__dict__")
    if slot_names(type(obj)):
        return Snapshot(obj, variable, partial(fields, obj), (), excuse)
    return (
        Snapshot(obj, variable, members.copy, (members.values(),), excuse) if type(members) is dict else None
    )


def of_decimal_context() -> Snapshot:
    from decimal import getcontext

    settings = attrgetter("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
    variable = Variable("the settings of", "decimal.getcontext()", "getcontext")
    return Snapshot(None, variable, lambda: [*settings(getcontext()), *getcontext().traps.values()])


def of_setting(function: Any) -> Snapshot | None:
    """What a function of the standard library sets, where no global shows it."""
    module, name = str(function.__module__).lstrip("_").removeprefix("py_"), function.__name__
    read = _SETTINGS.get((module, name))
    if read is None:
        return None
    variable = Variable("the setting behind", f"{module}.{name}()", name)
    return Snapshot(None, variable, partial(read, sys.modules[function.__module__]))


def _errors(warnings: Any) -> list[Any]:
    """Any other filter of warnings changes only what is printed."""
    return [one for one in sys.modules["warnings"].filters if one[0] == "error"]


_SETTINGS: dict[tuple[str, str], Callable[[Any], list[Any]]] = {
    ("csv", "field_size_limit"): lambda csv: [csv.field_size_limit()],
    ("csv", "register_dialect"): lambda csv: csv.list_dialects(),
    ("csv", "unregister_dialect"): lambda csv: csv.list_dialects(),
    ("locale", "setlocale"): lambda locale: [locale.setlocale(locale.LC_ALL)],
    ("socket", "setdefaulttimeout"): lambda socket: [socket.getdefaulttimeout()],
    ("sys", "set_int_max_str_digits"): lambda sys: [sys.get_int_max_str_digits()],
    ("sys", "setrecursionlimit"): lambda sys: [sys.getrecursionlimit()],
    ("warnings", "filterwarnings"): _errors,
    ("warnings", "simplefilter"): _errors,
}


def of_defaults(function: Any) -> Snapshot:
    variable = Variable("the default arguments of", function.__name__, "__defaults__")
    return Snapshot(
        None, variable, lambda: [function.__defaults__, *(function.__kwdefaults__ or {}).values()]
    )


def of_logger(obj: Any, variable: Variable) -> Snapshot | None:
    """The attributes that the user's code has put on a logger."""
    logging = sys.modules.get("logging")
    if logging is None or not issubclass(type(obj), logging.Logger):
        return None
    usual = {*vars(logging.Logger("")), "manager"}
    return Snapshot(obj, variable, lambda: [held for name, held in vars(obj).items() if name not in usual])


def log_handlers() -> list[Any]:
    """The handlers of every logger, but for those with which pytest captures a test's log."""
    logging = sys.modules.get("logging")
    loggers = [logging.root, *logging.root.manager.loggerDict.values()] if logging else []
    handlers = [handler for logger in loggers for handler in getattr(logger, "handlers", ())]
    return [handler for handler in handlers if type(handler).__module__ != "_pytest.logging"]


def handler_of_caplog(obj: Any) -> Any:
    """The handler whose records pytest's `caplog` shows, if this is that fixture."""
    kind = type(obj)
    return (
        obj.handler if (kind.__module__, kind.__name__) == ("_pytest.logging", "LogCaptureFixture") else None
    )


def of_log_levels() -> Snapshot:
    import logging

    def levels() -> list[Any]:
        loggers = {"": logging.root, **logging.root.manager.loggerDict}
        return [(name, level) for name, one in loggers.items() if (level := getattr(one, "level", 0))]

    return Snapshot(None, Variable("the level of", "a logger", "setLevel"), levels)


class _Some:
    """A live view of some names in a namespace."""

    def __init__(self, scope: dict[str, Any], names: list[str]) -> None:
        self._scope, self._names = scope, names

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[Any]:
        return map(self._scope.get, self._names)

    def __contains__(self, value: object) -> bool:
        return value in iter(self)

    def copy(self) -> dict[str, Any]:
        return {name: self._scope[name] for name in self._names if name in self._scope}
