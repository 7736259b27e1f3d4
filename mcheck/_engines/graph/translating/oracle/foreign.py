"""Which calls Python can make for the machine, and which of those are too plain to need `lending`."""

from __future__ import annotations

import math
import operator
import sys
from enum import Enum, EnumType
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType, UnionType
from typing import Any

from mcheck._engines.graph.translating import prelude
from mcheck._engines.graph.translating.codegen import classes
from mcheck._engines.graph.translating.prelude.names import Untranslatable
from mcheck._spec.symmetric import Symmetric
from mcheck._values.external.callables import is_cache

SCALARS = (str, bytes, int, float, bool, type(None))
_FUNCTIONS = {
    *(
        abs,
        divmod,
        int,
        len,
        round,
        pow,
        ord,
        chr,
        bin,
        hex,
        oct,
        repr,
        ascii,
        format,
        str,
        float,
        bytes,
        issubclass,
        slice,
    ),
    *(prelude.inherited, prelude.replaceable_fields, prelude.catches, prelude.members_of, Symmetric),
    *(function for function in vars(math).values() if type(function) is BuiltinFunctionType),
    *(getattr(operator, name) for name in ("add", "sub", "mul", "mod", "floordiv", "neg", "not_", "xor")),
    *(getattr(operator, name) for name in ("and_", "or_", "eq", "ne", "lt", "le", "gt", "ge")),
    *(getattr(operator, name) for name in ("truediv", "pow", "lshift", "rshift", "getitem", "contains")),
}
_TAKE_CLASSES = (prelude.inherited, prelude.replaceable_fields, prelude.catches, issubclass, operator.or_)
# These look at the stack, the interpreter or the lifetime of objects, which the machine does not have.
_SEE_THE_CALLER = frozenset(
    {"mcheck", "sys", "inspect", "traceback", "gc", "weakref", "_weakref", "warnings", "_warnings", "logging"}
    | {"asyncio", "_asyncio", "threading", "_thread", "contextvars", "_contextvars", "io", "_io", "pdb"}
)
_BY_IDENTITY = (operator.is_, operator.is_not, super, object, memoryview)
_SHOWING = ("__str__", "__repr__", "__format__")
_SEARCH_ENUMS = (prelude.members_of, len, operator.contains, operator.getitem)


def is_pure(function: Any) -> bool:
    if type(function) is MethodDescriptorType:
        return function.__objclass__ in (*SCALARS, range)
    if type(function) is EnumType:
        return _is_plain_enum(function)
    return type(function) in (type, FunctionType, BuiltinFunctionType) and function in _FUNCTIONS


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


def is_plain_call(function: Any, arguments: tuple[Any, ...]) -> bool:
    """Whether it needs no audit, since it cannot run the user's code, walk a set or name an identity."""
    return is_pure(function) and all(_is_plain(value, function) for value in arguments)


def can_be_called(function: Any) -> bool:
    """Whether a call does the same whoever makes it, and on whichever copy of its arguments."""
    owner = getattr(function, "__objclass__", function)
    module = str(getattr(owner, "__module__", None) or type(getattr(owner, "__self__", owner)).__module__)
    if (
        module == "builtins"
        and type(function) is BuiltinFunctionType
        and type(function.__self__) is ModuleType
    ):
        return function in _FUNCTIONS
    return module.partition(".")[0] not in _SEE_THE_CALLER and not any(
        function is each for each in _BY_IDENTITY
    )


def can_be_caught(function: Any, error: BaseException) -> bool:
    """Whether Python would have raised the same, had it run the step."""
    is_ours = type(function) is FunctionType and prelude.has(function)
    if type(error) is RuntimeError and "reraise" in str(error):  # a bare `raise`, in a step's handler
        return False
    return isinstance(error, Exception) and not (is_ours or isinstance(error, Untranslatable | StopIteration))


def only_reads(function: Any, error: BaseException) -> bool:
    """Whether a call could do without the exception's cause and context, which the machine does not keep."""
    if type(function) is operator.attrgetter:
        return True
    is_written = any(type(getattr(type(error), name)) is FunctionType for name in _SHOWING)
    return any(function is each for each in (str, repr, format)) and not is_written


def may_be_a_setting(function: Any) -> bool:
    """Whether the point of calling it could be to change something that its library keeps."""
    is_built_in = type(function) in (MethodDescriptorType, operator.attrgetter) or is_pure(function)
    return not (is_built_in or is_cache(function) or getattr(function, "__module__", None) == "_operator")


def assign(name: str, obj: Any, value: Any) -> None:
    setattr(obj, name, value)


def _count_references() -> int:
    held = object()
    return sys.getrefcount(held)


UNSHARED = _count_references()  # what that gives for an object that only a local variable holds
