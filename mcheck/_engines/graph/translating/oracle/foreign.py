"""Calls that Python makes for the machine: pure functions, on plain values, once for each set of arguments.

Nothing audits these, so none may run the user's code, show the order of a set or name an identity.
"""

from __future__ import annotations

import math
import operator
from enum import Enum, EnumType
from types import BuiltinFunctionType, MethodDescriptorType, UnionType
from typing import Any

from mcheck._engines.graph.translating import prelude
from mcheck._engines.graph.translating.codegen import classes
from mcheck._engines.graph.translating.prelude.names import Untranslatable
from mcheck._spec.symmetric import Symmetric

SCALARS = (str, bytes, int, float, bool, type(None))
_FUNCTIONS = {
    *(round, pow, ord, chr, bin, hex, oct, repr, ascii, format, str, float, bytes, issubclass, slice),
    *(prelude.inherited, prelude.replaceable_fields, Symmetric),
    *(function for function in vars(math).values() if type(function) is BuiltinFunctionType),
    *(getattr(operator, name) for name in ("add", "sub", "mul", "mod", "floordiv", "neg", "not_", "xor")),
    *(getattr(operator, name) for name in ("and_", "or_", "eq", "ne", "lt", "le", "gt", "ge")),
}
_TAKE_CLASSES = (prelude.inherited, prelude.replaceable_fields, issubclass, operator.or_)
_SEARCH_ENUMS = (tuple, len, operator.contains, operator.getitem)


def is_pure(function: Any) -> bool:
    if type(function) is MethodDescriptorType:
        return function.__objclass__ in (*SCALARS, range)
    if type(function) is EnumType:
        return _is_plain_enum(function)
    return function in _FUNCTIONS


def _is_plain_enum(cls: Any) -> bool:
    missing = getattr(cls._missing_, "__module__", None)
    return classes.is_plain_enum(cls) and missing == "enum"


def _is_plain(value: Any, function: Any) -> bool:
    kind = type(value)
    if kind in SCALARS or kind is range:
        return True
    if kind in classes.METACLASSES or kind is UnionType:
        return function in _TAKE_CLASSES or (kind is EnumType and function in _SEARCH_ENUMS)
    if isinstance(value, Enum):
        is_looked_up = function in _SEARCH_ENUMS
        return _is_plain_enum(kind) and (is_looked_up or classes.runs_no_user_code(value))
    if kind is slice:
        return _is_plain((value.start, value.stop, value.step), function)
    is_sequence = kind is tuple or (classes.is_named_tuple(kind) and not classes.own_special_methods(kind))
    return is_sequence and all(_is_plain(part, function) for part in value)


def call(function: Any, arguments: tuple[Any, ...]) -> Any:
    for value in arguments:
        # A list inside an argument could be part of the result, and would come back as a copy.
        if not _is_plain(tuple(value) if type(value) is list else value, function):
            raise Untranslatable(f"gives a {type(value).__name__} to {function.__qualname__}()")
    try:
        return function(*arguments)
    except Exception:
        raise Untranslatable("raises an exception") from None
