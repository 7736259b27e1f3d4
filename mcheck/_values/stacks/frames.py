"""Everything that a paused call stack still has to work with.

Locals do not show a `for` loop's iterator or the left half of `get() + get()`. Those are on the frame's
value stack, for which CPython has no interface, so this module reads it from memory: only on versions
whose layout is known, only after checking that layout against the frame, and only as deep as the
bytecode proves to be in use. A caller written in C, such as `sorted`, keeps its progress out of sight.
In every such case the answer is `Hidden`, and the process is known by its history instead.
"""

from __future__ import annotations

import ctypes
import sys
from functools import partial
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from itertools import pairwise
from types import AsyncGeneratorType, CoroutineType, FrameType, FunctionType, GeneratorType, MethodType
from typing import Any

from mcheck._values.stacks.flow import Point, count_locals, points

_VERSION = sys.version_info[:2]
READABLE = (
    sys.implementation.name == "cpython"
    and (3, 11) <= _VERSION <= (3, 15)
    and object.__basicsize__ == 16
    and not hasattr(sys, "gettotalrefcount")  # a debug build
)

# Byte offsets in PyFrameObject, then in _PyInterpreterFrame.
_INNER = 24
_OUTER, _PREVIOUS = (40, 48) if _VERSION == (3, 11) else (48, 8)
# From 3.14 the top is a pointer, and a value's two low bits mark a borrowed reference or a bare integer.
_TAGGED = _VERSION >= (3, 14)
_FUNCTION = 0 if _VERSION == (3, 11) else 16  # its globals come next
_TOP, _IS_ENTRY, _VALUES = 64, 68, 80 if _TAGGED else 72
_BORROWED, _INTEGER = 1, 3
_ITERATION = 2 if _VERSION >= (3, 15) else 1  # places that an iterator takes: from 3.15, an index follows

RESUMABLE = {GeneratorType: "gi", CoroutineType: "cr", AsyncGeneratorType: "ag"}

# The operands of instructions that lead straight to a Python function, and the names that it may have.
_TRUTH = (1, ("__bool__", "__len__"))
_OPERATORS: dict[str, tuple[int, tuple[str, ...]]] = {
    "LOAD_ATTR": (1, ()),
    "LOAD_METHOD": (1, ()),
    "STORE_ATTR": (2, ()),
    "DELETE_ATTR": (1, ()),
    "BINARY_SUBSCR": (2, ("__getitem__",)),
    "STORE_SUBSCR": (3, ("__setitem__",)),
    "DELETE_SUBSCR": (2, ("__delitem__",)),
    "CONTAINS_OP": (2, ("__contains__",)),
    "GET_ITER": (1, ("__iter__",)),
    "BEFORE_WITH": (1, ("__enter__",)),
    "WITH_EXCEPT_START": (0, ("__exit__",)),
    "TO_BOOL": _TRUTH,
    "UNARY_NOT": _TRUTH,
    **{
        f"POP_JUMP_{way}IF_{truth}": _TRUTH
        for way in ("", "FORWARD_", "BACKWARD_")
        for truth in ("TRUE", "FALSE")
    },
}
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_BUILT_INS = {id(len): ("__len__",), id(bool): _TRUTH[1], id(getattr): ("__getattribute__",)}


class Hidden(Exception):
    """Some of a process's state cannot be seen."""


class Unbound:
    """Stands for an empty place in a frame."""


def _word(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def _inner(frame: FrameType) -> int:
    if not READABLE:
        raise Hidden
    address = _word(id(frame) + _INNER)
    if _word(address + _OUTER) != id(frame):
        raise Hidden
    return address


def _values(frame: FrameType, indices: Any) -> list[Any]:
    """Locals come first in a frame, and the stack after them."""
    base = _inner(frame) + _VALUES
    return [_value(_word(base + 8 * index)) for index in indices]


def _value(word: int) -> Any:
    if word & _INTEGER == _INTEGER:
        return ("bare integer", word >> 2)
    address = word & ~_BORROWED
    return ctypes.py_object.from_buffer(ctypes.c_size_t(address)).value if address else Unbound


def function_of(frame: FrameType) -> Any:
    """The function that a frame is running, where Python tells only its code."""
    address = _inner(frame) + _FUNCTION
    if _word(address + 8) != id(frame.f_globals):
        raise Hidden
    return _value(_word(address))


def _depth(frame: FrameType) -> int:
    """Of the stack, as the interpreter last stored it. Before 3.14, a running frame does not say."""
    inner = _inner(frame)
    if _TAGGED:
        return (_word(inner + _TOP) - inner - _VALUES) // 8 - count_locals(frame.f_code)
    return ctypes.c_int.from_address(inner + _TOP).value - count_locals(frame.f_code)


def _point(frame: FrameType) -> Point:
    point = points(frame.f_code).get(frame.f_lasti) if READABLE else None
    if point is None:
        raise Hidden
    return point


def _stack(frame: FrameType, start: int, stop: int) -> list[Any]:
    if _TAGGED and not stop <= _depth(frame) <= frame.f_code.co_stacksize:
        raise Hidden
    base = count_locals(frame.f_code)
    return _values(frame, range(base + start, base + stop))


def _contents(frame: FrameType, point: Point, stack: list[Any]) -> tuple[Any, ...]:
    held = _values(frame, range(count_locals(frame.f_code)))
    # Discarding a generator or an object with `__del__` runs code, so it counts even if it is never read.
    live = [
        value if at in point.live or hasattr(type(value), "__del__") else Unbound
        for at, value in enumerate(held)
    ]
    return (frame.f_globals.get("__name__"), point.name, *live, *stack)


def frame_of(resumable: Any) -> FrameType | None:
    prefix = RESUMABLE.get(type(resumable))
    return getattr(resumable, f"{prefix}_frame") if prefix else None


def suspended(frame: FrameType) -> tuple[Any, ...]:
    """The place, live locals and stack of a generator or coroutine that is not running."""
    top = _depth(frame)
    if not 0 <= top <= frame.f_code.co_stacksize:
        raise Hidden
    return _contents(frame, _point(frame), _stack(frame, 0, top))


def _is_inlined(caller: FrameType, callee: FrameType) -> bool:
    """Whether the interpreter went from one frame to the other without calling any C."""
    if _VERSION == (3, 11) and ctypes.c_bool.from_address(_inner(callee) + _IS_ENTRY).value:
        return False
    return _word(_inner(callee) + _PREVIOUS) == _inner(caller)


def _runs(function: Any, callee: FrameType) -> bool:
    function = function.func if type(function) is partial else function
    function = function.__func__ if type(function) is MethodType else function
    return type(function) is FunctionType and function.__code__ is callee.f_code


def _operator(obj: object, name: str) -> Any:
    return next((vars(base)[name] for base in type(obj).__mro__ if name in vars(base)), None)


def _calling(caller: FrameType, point: Point, callee: FrameType) -> list[Any]:
    spread = point.opname == "CALL_FUNCTION_EX"
    below = point.depth - (
        3 + (_TAGGED or point.arg & 1) if spread else point.arg + 2 + (point.opname == "CALL_KW")
    )
    if callee.f_code.co_name == "__init__" and not _is_inlined(caller, callee):
        raise Hidden  # the caller gets the new object, which only C is holding
    stack = _stack(caller, 0, below)
    if _is_inlined(caller, callee):
        return stack
    # The operands of a call that went through C are still in place.
    function, *given = [
        v for v in _stack(caller, below, below + 2 if spread else point.depth) if v is not Unbound
    ]
    if _runs(function, callee) or _runs(_operator(function, "__call__"), callee):
        return stack
    resumed = function is next and given and frame_of(given[0]) is callee
    if not spread and (resumed or callee.f_code.co_name in _BUILT_INS.get(id(function), ())):
        return [*stack, function, *given]
    raise Hidden


def waiting(caller: FrameType, callee: FrameType) -> tuple[Any, ...]:
    """The place, live locals and stack of a frame that is waiting for another to return."""
    point = _point(caller)
    if point.opname in _CALLS:
        stack = _calling(caller, point, callee)
    elif point.opname in ("SEND", "FOR_ITER"):
        stack = _stack(caller, 0, point.depth - (point.opname == "SEND"))
        iterator = stack[-_ITERATION]
        if frame_of(iterator) is not callee and not _runs(_operator(iterator, "__next__"), callee):
            raise Hidden
    elif point.opname in _OPERATORS:
        operands, names = _OPERATORS[point.opname]
        if (names and callee.f_code.co_name not in names) or not callee.f_code.co_argcount:
            raise Hidden
        stack = _stack(caller, 0, point.depth - operands) + _values(callee, [0])
    else:
        raise Hidden
    return _contents(caller, point, stack)


def is_result_dropped(frames: list[FrameType]) -> bool:
    """Whether nothing will look at what the first frame returns. `waiting` has to see into each caller."""
    for callee, caller in pairwise(frames):
        code, point = callee.f_code, _point(caller)
        is_resumable = code.co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR)
        # Python itself looks at what a special method returns, as `len` does.
        if code.co_name.startswith("__") or point.opname not in (("SEND",) if is_resumable else _CALLS):
            return False
        if point.result != "returned":
            return point.result == "dropped"
    return False
