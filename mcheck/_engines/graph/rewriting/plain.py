"""Python's lookups, for the operands on which they run none of the user's code and change nothing.

Each gives Python's own result, or raises.
"""

from __future__ import annotations

from abc import ABCMeta
from collections import Counter, defaultdict, namedtuple
from collections.abc import Callable
from enum import Enum, EnumType
from functools import lru_cache
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from mcheck._engines.graph.tracking.views import VIEWS, ListView, SetView
from mcheck._runtime.hosts import Host, fields
from mcheck._runtime.origins import origin
from mcheck._spec.agent import Agent
from mcheck._spec.symmetric import Identity, Symmetric
from mcheck._values.loose import LooseFrozenset

UNKNOWN: Any = object()
_ATOMS = frozenset({str, int, bool, bytes, type(None), Identity, range, type, ABCMeta, EnumType})
_FIELDS = (MemberDescriptorType, type(vars(namedtuple("Pair", "first"))["first"]))
_OPERATORS = ("eq", "ne", "lt", "le", "gt", "ge", "hash", "bool", "len", "contains", "getitem", "iter")


class Unusual(Exception):
    """Only running the real code can tell the result."""


def _need(condition: object) -> None:
    if not condition:
        raise Unusual


def _in_class(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), UNKNOWN)


def _is_built_in(method: Any) -> bool:
    """Whether a special method is absent, written in C, or made by `dataclass` or `enum`."""
    if type(method) is not FunctionType:
        return method is UNKNOWN or hasattr(method, "__objclass__")
    code = method.__code__
    return code.co_qualname.startswith("__create_fn__") or method.__module__ == "enum"


def _judge_operators(cls: type) -> bool:
    frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    return (frozen or issubclass(cls, tuple | Enum)) and all(
        _is_built_in(_in_class(cls, f"__{name}__")) for name in (*_OPERATORS, "getattribute")
    )


_has_plain_operators: Callable[[type], bool] = lru_cache(maxsize=512)(_judge_operators)


def is_plain(value: Any) -> bool:
    """Whether a value is immutable, and comparing it depends on its contents alone."""
    kind: Any = type(value)
    if kind in _ATOMS:
        return True
    if kind is float:
        return bool(value == value)
    if kind is frozenset or kind is LooseFrozenset:
        return all(map(is_plain, frozenset.__iter__(value)))
    if kind is tuple:
        return all(map(is_plain, value))
    if not _has_plain_operators(kind):
        return False
    if issubclass(kind, Enum):
        return True
    if issubclass(kind, tuple):
        return all(map(is_plain, value))
    return kind.__eq__ is not object.__eq__ and all(map(is_plain, fields(value).values()))


def known(value: Any) -> Any:
    _need(value is not UNKNOWN)
    return value


def parts(value: Any, count: int) -> tuple[Any, ...]:
    _need(issubclass(type(value), tuple) and _has_plain_operators(type(value)) and len(value) == count)
    return tuple(value)


def attribute(obj: Any, name: str) -> Any:
    cls = type(obj)
    if issubclass(cls, Host):
        return _of_host(obj, name)
    if cls is ModuleType:
        return vars(obj)[name]
    if cls is EnumType:
        return obj[name]
    if cls is type or cls is ABCMeta:
        _need(not hasattr(cls, name) and not hasattr(type(held := _in_class(obj, name)), "__get__"))
        return known(held)
    held = _in_class(cls, name)
    _need(cls not in VIEWS and _is_built_in(_in_class(cls, "__getattribute__")))
    if held is UNKNOWN:
        return object.__getattribute__(obj, "__dict__")[name]
    from_enum = name in ("name", "value") and held is vars(Enum)[name]
    _need(from_enum or type(held) in (*_FIELDS, FunctionType) or not hasattr(type(held), "__get__"))
    return object.__getattribute__(obj, name)


def _of_host(proxy: Any, name: str) -> Any:
    """An attribute that is in the state, or fixed for an agent. This counts as a read."""
    cls: Any = type(proxy)
    if issubclass(cls, Agent) and name in ("id", "index", "peers"):
        _need(origin(_in_class(cls, name).fget.__code__.co_filename) == "mcheck")
        return getattr(proxy, name)
    real = vars(cls)["_mc_class"]
    if type(method := _in_class(cls, name)) is FunctionType and name not in proxy._mc_binding.values:
        _need(cls.__getattribute__ is object.__getattribute__)
        return MethodType(method, proxy)
    _need(name in cls._mc_stored and not hasattr(real, "__getattr__"))
    _need(not hasattr(type(_in_class(real, name)), "__get__"))
    return proxy._mc_view(name)


def _container(held: Any) -> type:
    return type(held.real if type(held) in VIEWS and type(held) is not SetView else held)


def item(held: Any, key: Any) -> Any:
    kind = _container(held)
    _need(
        kind in (dict, list, Counter, str, bytes) or (issubclass(kind, tuple) and _has_plain_operators(kind))
    )
    _need(is_plain(key))
    return held[key]


def get(held: Any, key: Any, *default: Any) -> Any:
    _need(_container(held) in (dict, Counter, defaultdict) and is_plain(key))
    return held.get(key, *default)


def length(function: Any, held: Any) -> int:
    _need(
        function is len and type(held) in (ListView, Symmetric, list, tuple, dict, set, frozenset, str, range)
    )
    return len(held)


def offset(start: Any, factor: int, step: Any) -> Any:
    _need(type(start) is int and type(step) is int)
    return start + factor * step
