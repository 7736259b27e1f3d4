"""What the code of a paused process says about its future: whether it may come back here, and may return."""

from __future__ import annotations

import ast
import dis
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, reduce
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR, getattr_static
from itertools import pairwise
from types import CodeType, FrameType, FunctionType
from typing import Any

from mcheck._runtime.origins import origin, package_of
from mcheck._runtime.places import code_of
from mcheck._runtime.process import Process
from mcheck._runtime.sources import read_source
from mcheck._spec.process import run_task
from mcheck._values.stacks.frames import frame_of
from mcheck._values.stacks.positions import Stack

_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs}) - {dis.opmap["END_ASYNC_FOR"]}
_NO_NEXT = ("RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
_LOOPS = (ast.While, ast.For, ast.AsyncFor)
_RETURNS = ("RETURN_VALUE", "RETURN_CONST")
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


class Outlook:
    """What the branches of one step of a process show about it.

    A *server* is written never to return from where it stands, as in a `while True` with no way out. A step
    *spins* if it begins in a loop that has a way out, and does not take that way.
    """

    def __init__(self) -> None:
        self.is_server = False
        self.only_spins = True  # in every branch that has to happen
        self._watch: _LoopWatch | None = None

    def pausing(self, process: Process) -> None:
        frames, returns = _users_frames(process), True
        for frame in frames:
            returns = _may_return(frame.f_code, frame.f_lasti, returns, _swallowing(frame))
        self.is_server = not returns
        if self._watch and not (self._watch.stayed(frames) or process.run.is_optional):
            self.only_spins = False
        self.end_branch()

    def resuming(self, process: Process) -> None:
        """The step begins here. Call it on the process's own thread, as the other methods."""
        self.pausing(process)
        self._watch = _LoopWatch(process)

    def end_branch(self) -> None:
        if self._watch:
            self._watch.stop()
        self._watch = None


class _LoopWatch:
    """Follows a step, to see if it stays in the outermost loop that has a way out."""

    def __init__(self, process: Process) -> None:
        loops: Iterator[tuple[FrameType | None, range]] = (
            (frame, lines)
            for frame in reversed(_users_frames(process))
            if (source := read_source(frame.f_code))
            for lines in _loops_with_exits(source.text)
            if frame.f_code.co_firstlineno <= lines.start and frame.f_lineno in lines
        )
        self._frame, self._lines = next(loops, (None, range(0)))
        self._has_left, self._outer = False, sys.gettrace()
        if self._frame:
            self._frame.f_trace = self._trace
            sys.settrace(self._trace)

    def _trace(self, frame: FrameType, event: str, _: object) -> Any:
        if frame is not self._frame:
            return None
        self._has_left |= event == "line" and frame.f_lineno not in self._lines
        return self._trace

    def stayed(self, frames: list[FrameType]) -> bool:
        """These are the frames that the process now has."""
        return self._frame in frames and not self._has_left

    def stop(self) -> None:
        if self._frame:
            sys.settrace(self._outer)
            self._frame.f_trace, self._frame = None, None


@lru_cache(maxsize=64)
def _loops_with_exits(text: str) -> list[range]:
    """The lines of each loop in a file that has a condition, a `break` or a `return`, outermost first."""
    return [
        range(node.lineno, (node.body[-1].end_lineno or 0) + 1)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, _LOOPS)
        if (type(node) is ast.While and type(node.test) is not ast.Constant)
        or any(_leaves(part, ast.Break | ast.Return) for part in node.body)
    ]


def _leaves(node: ast.AST, exits: Any) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    inner = ast.Return if isinstance(node, _LOOPS) else exits
    return isinstance(node, exits) or any(_leaves(part, inner) for part in ast.iter_child_nodes(node))


def _users_frames(process: Process) -> list[FrameType]:
    return [
        frame
        for frame in _frames(process)
        if origin(frame.f_code.co_filename) != "mcheck" and package_of(frame) != "asyncio"
    ]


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


def _swallowing(frame: FrameType) -> frozenset[int]:
    """The lines of each `with` in a frame's file that may swallow an error, as an `except` does."""
    source = read_source(frame.f_code)
    return frozenset(
        line
        for lines, call in (_managers(source.text) if source else ())
        if _swallows(call, frame.f_globals)
        for line in lines
    )


@lru_cache(maxsize=64)
def _managers(text: str) -> list[tuple[range, ast.Call]]:
    return [
        (range(node.lineno, (item.context_expr.end_lineno or 0) + 1), item.context_expr)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.With | ast.AsyncWith)
        for item in node.items
        if isinstance(item.context_expr, ast.Call)
    ]


def _swallows(call: ast.Call, scope: dict[str, Any]) -> bool:
    first, *rest = ast.unparse(call.func).split(".")
    maker = reduce(lambda owner, name: getattr_static(owner, name, None), rest, scope.get(first))
    if maker is suppress:
        return any(not ast.unparse(error).endswith(_SHUTDOWNS) for error in call.args)
    if isinstance(maker, type):
        maker = getattr(maker, "__exit__", None) or getattr(maker, "__aexit__", None)
    code = code_of(maker) if type(maker) is FunctionType else None
    if code is None or origin(code.co_filename) != "user":
        return False
    listed = list(dis.get_instructions(code))
    if code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR):  # The error is thrown in at its `yield`.
        pauses = [one.offset for one in listed if one.opname == "YIELD_VALUE"]
        return any(_may_return(code, offset, False, frozenset()) for offset in pauses)
    answers = [
        one if one.opname == "RETURN_CONST" else before
        for before, one in pairwise(listed)
        if one.opname in _RETURNS
    ]
    return code.co_name.endswith("exit__") and any("CONST" not in one.opname or one.argval for one in answers)


@lru_cache(maxsize=4096)
def _may_return(code: CodeType, offset: int, callee_returns: bool, swallowing: frozenset[int]) -> bool:
    """Whether a `return` or a `yield` can be reached, but for a shutdown. `swallowing` is as above."""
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
        if one.opname in _RETURNS or (is_yield and code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR)):
            return True
        pending += handlers(at)
        if one.opcode in _JUMPS:
            pending.append(position[one.argval])
        is_shutdown = listed[at - 1].opname == "CHECK_EXC_MATCH" and listed[at - 2].argval in _SHUTDOWNS
        line = one.positions and one.positions.lineno
        raises_again = one.opname == "WITH_EXCEPT_START" and line not in swallowing
        if not (one.opname in _NO_NEXT or is_shutdown or raises_again):
            pending.append(at + 1)
    return False
