"""What the code of a paused process says about its future: whether it may come back here, and may return."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from functools import lru_cache
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR
from types import CodeType, FrameType
from typing import Any

from mcheck._runtime.origins import origin, package_of
from mcheck._runtime.process import Process
from mcheck._spec.process import run_task
from mcheck._values.stacks.frames import frame_of
from mcheck._values.stacks.positions import Stack

_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs}) - {dis.opmap["END_ASYNC_FOR"]}
_NO_NEXT = ("RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
_SHUTDOWNS = ("CancelledError", "KeyboardInterrupt", "SystemExit")
_FINITE: tuple[Any, ...] = ((), [], "", "é", b"", range(0), {0}, {}, {}.values(), {}.items())
_FINITE_ITERATORS = {type(iter(held)) for held in _FINITE} | {reversed, type(reversed([]))}


def may_repeat(stack: Stack) -> bool:
    """Whether it may be in a loop that does not simply walk a collection."""
    if any(_has_while(frame.f_code) for frame in stack.frames):
        return True
    held = (value for frame in stack.values if type(frame) is tuple for value in frame)
    return any(hasattr(type(value), "__next__") and type(value) not in _FINITE_ITERATORS for value in held)


@lru_cache(maxsize=4096)
def _has_while(code: CodeType) -> bool:
    listed = [one for one in dis.get_instructions(code) if one.opname != "EXTENDED_ARG"]
    heads = [one.argval for one in listed if "BACKWARD" in one.opname and "NO_INTERRUPT" not in one.opname]
    return any(next(one for one in listed if one.offset >= head).opname != "FOR_ITER" for head in heads)


def is_endless(process: Process) -> bool:
    """Whether it is written never to return from where it pauses, as in a `while True` with no way out."""
    returns = True
    for frame in _frames(process):
        if origin(frame.f_code.co_filename) != "mcheck" and package_of(frame) != "asyncio":
            returns = _may_return(frame.f_code, frame.f_lasti, returns)
    return not returns


def _frames(process: Process) -> Iterator[FrameType]:
    """Those of its main task, and then of its thread, innermost first."""
    awaiting: list[FrameType] = []
    coroutine = process.loop and next(iter(process.loop.tasks)).get_coro()
    while (frame := frame_of(coroutine)) and not getattr(coroutine, "cr_running", False):
        awaiting.append(frame)
        coroutine = getattr(coroutine, "cr_await", None)
    yield from reversed(awaiting)
    frame = sys._getframe()
    while frame and frame.f_code is not run_task.__code__:
        yield frame
        frame = frame.f_back


@lru_cache(maxsize=4096)
def _may_return(code: CodeType, offset: int, callee_returns: bool) -> bool:
    """Whether a `return` or a `yield` can be reached, but for a shutdown or a `with` that swallows errors."""
    bytecode = dis.Bytecode(code)
    listed = list(bytecode)
    position = {one.offset: at for at, one in enumerate(listed)}

    def handlers(at: int) -> list[int]:
        entries = bytecode.exception_entries  # type: ignore[attr-defined]
        return [position[entry.target] for entry in entries if entry.start <= listed[at].offset < entry.end]

    start = max(at for at, one in enumerate(listed) if one.offset <= max(offset, 0))
    pending, seen = [start] if callee_returns else handlers(start), set()
    while pending:
        at = pending.pop()
        if at in seen:
            continue
        seen.add(at)
        one = listed[at]
        is_yield = one.opname == "RESUME" and (one.arg or 0) & 3 in (1, 2)
        if one.opname in ("RETURN_VALUE", "RETURN_CONST") or (
            is_yield and code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR)
        ):
            return True
        pending += handlers(at)
        if one.opcode in _JUMPS:
            pending.append(position[one.argval])
        is_shutdown = listed[at - 1].opname == "CHECK_EXC_MATCH" and listed[at - 2].argval in _SHUTDOWNS
        if one.opname not in (*_NO_NEXT, "WITH_EXCEPT_START") and not is_shutdown:
            pending.append(at + 1)
    return False
