"""Python's operators, for the operands on which they run none of the user's code and change nothing.

Each gives Python's own result, or raises.
"""

from __future__ import annotations

import ast
import operator
from abc import ABCMeta
from collections import Counter, namedtuple
from collections.abc import Callable
from enum import Enum, EnumType
from functools import lru_cache
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from mcheck._compile.loose import LooseFrozenset
from mcheck._compile.views import VIEWS, SetView
from mcheck._model.agent import Agent
from mcheck._model.places import origin
from mcheck._model.runtime import Host, fields
from mcheck._model.symmetric import Identity

UNKNOWN: Any = object()
_ATOMS = frozenset({str, int, bool, bytes, type(None), Identity, range, type, ABCMeta, EnumType})
_FIELDS = (MemberDescriptorType, type(vars(namedtuple("Pair", "first"))["first"]))
_OPERATORS = ("eq", "ne", "lt", "le", "gt", "ge", "hash", "bool", "len", "contains", "getitem", "iter")
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv,
}  # fmt: skip
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.In: lambda member, held: member in held, ast.NotIn: lambda member, held: member not in held,
}  # fmt: skip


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
    if kind in _ATOMS or value is isinstance or value is len:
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


def truth(value: Any) -> bool:
    _need(is_plain(value))
    return bool(value)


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
    _need(from_enum or type(held) in _FIELDS or not hasattr(type(held), "__get__"))
    return object.__getattribute__(obj, name)


def _of_host(twin: Any, name: str) -> Any:
    """An attribute that is in the state, or fixed for an agent. This counts as a read."""
    cls: Any = type(twin)
    if issubclass(cls, Agent) and name in ("id", "index", "peers"):
        _need(origin(_in_class(cls, name).fget.__code__.co_filename) == "mcheck")
        return getattr(twin, name)
    real = vars(cls)["_mc_class"]
    _need(name in cls._mc_stored and not hasattr(real, "__getattr__"))
    _need(not hasattr(type(_in_class(real, name)), "__get__"))
    return twin._mc_view(name)


def item(held: Any, key: Any) -> Any:
    _need(type(key) is slice or is_plain(key))
    kind = type(held.real if type(held) in VIEWS and type(held) is not SetView else held)
    _need(
        kind in (dict, list, Counter, str, bytes) or (issubclass(kind, tuple) and _has_plain_operators(kind))
    )
    return held[key]


def section(*bounds: Any) -> slice:
    _need(all(bound is None or type(bound) is int for bound in bounds))
    return slice(*bounds)


def arithmetic(operation: type, left: Any, right: Any) -> int:
    _need(type(left) is int and type(right) is int)
    return _ARITHMETIC[operation](left, right)


def _is_unique(value: Any) -> bool:
    return value is None or type(value) in (bool, Identity) or issubclass(type(value), type | Enum)


def compare(operation: type, left: Any, right: Any) -> bool:
    if operation is ast.Is or operation is ast.IsNot:
        _need(_is_unique(left) or _is_unique(right))
        return (left is right) == (operation is ast.Is)
    _need(is_plain(left) and is_plain(right))
    return truth(_COMPARISONS[operation](left, right))


def call(function: Any, value: Any, *classes: Any) -> Any:
    """`isinstance`, `len` or `type`."""
    if function is isinstance:
        _need(_in_class(type(value), "__class__") is vars(object)["__class__"] and _are_classes(classes))
    else:
        _need((function is len or function is type) and is_plain(value) and type(value) is not LooseFrozenset)
    return function(value, *classes)


def _are_classes(held: Any) -> bool:
    return all(map(_are_classes, held)) if type(held) is tuple else type(held) in (type, ABCMeta, EnumType)


def has_affix(method: str, text: Any, affix: Any) -> Any:
    _need(type(text) is str and is_plain(affix))
    return getattr(text, method)(affix)
