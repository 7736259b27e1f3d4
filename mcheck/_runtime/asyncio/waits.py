"""Looks into suspended tasks: where each is, and what it waits for."""

from __future__ import annotations

import asyncio
import gc
import inspect
import linecache
from collections.abc import Iterator
from itertools import pairwise
from types import FrameType, FunctionType, MethodType
from typing import Any

from mcheck._runtime.asyncio.base import BaseLoop
from mcheck._runtime.origins import is_library, origin
from mcheck._runtime.places import place

_PRIMITIVES = (
    asyncio.Lock,
    asyncio.Event,
    asyncio.Condition,
    asyncio.Semaphore,
    asyncio.Queue,
    asyncio.Barrier,
)


async def tool_reply(future: asyncio.Future[Any]) -> Any:
    """Wait for a tool. A task that has this frame is known to be doing so."""
    return await future


def awaited(task: asyncio.Task[Any]) -> Iterator[tuple[Any, FrameType]]:
    """A task's coroutines and generators with their frames, outermost first."""
    link: Any = task.get_coro()
    while link is not None:
        kind = "cr" if inspect.iscoroutine(link) else "ag" if inspect.isasyncgen(link) else "gi"
        if frame := getattr(link, f"{kind}_frame", None):
            yield link, frame
            if not getattr(link, f"{kind}_suspended", True):
                return  # CPython 3.12 crashes when asked what a running frame awaits
            link = getattr(link, "gi_yieldfrom" if kind == "gi" else f"{kind}_await")
        elif type(link).__name__ in ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper"):
            link = gc.get_referents(link)[0]
        else:
            return


def runs_user_code(task: asyncio.Task[Any]) -> bool:
    """Whether the task, once resumed, is in the user's code and not in a library's."""
    for _, frame in reversed(list(awaited(task))):
        if origin(frame.f_code.co_filename) != "standard":
            return not is_library(frame)
    return False


def _user_frames(task: asyncio.Task[Any]) -> list[FrameType]:
    return [frame for _, frame in awaited(task) if not is_library(frame)]


def line_awaiting(loop: BaseLoop, package: str) -> tuple[str, int] | None:
    """A line of the user's at which a task awaits a package's code."""
    for task in loop.unfinished():
        for (_, caller), (_, callee) in pairwise(awaited(task)):
            if not is_library(caller) and str(callee.f_globals.get("__name__")).startswith(f"{package}."):
                return caller.f_code.co_filename, caller.f_lineno
    return None


def label(loop: BaseLoop, task: asyncio.Task[Any]) -> str:
    """`fetch (task 2)`, or the name that the user gave it."""
    frames, name = _user_frames(task), task.get_name()
    if not name.startswith("Task-"):
        return f"{name} (task {loop.number_of(task)})"
    function = frames[0].f_code.co_name if frames else getattr(task.get_coro(), "__name__", "a task")
    return f"{function} (task {loop.number_of(task)})"


def _exiting(stack: list[Any]) -> Iterator[object]:
    """The owner of each `__aexit__`. Since Python 3.14 it follows the function, and is not bound to it."""
    for held, following in pairwise([*stack, None]):
        if isinstance(held, MethodType | FunctionType) and held.__name__ == "__aexit__":
            yield getattr(held, "__self__", following)


def _holds(task: asyncio.Task[Any], primitive: object) -> bool:
    """`async with` keeps `__aexit__` on the coroutine's stack, from before it has the lock."""
    chain = list(awaited(task))
    entered = sum(owner is primitive for link, _ in chain for owner in _exiting(gc.get_referents(link)))
    return entered > any(is_library(frame) and frame.f_locals.get("self") is primitive for _, frame in chain)


def awaited_thing(loop: BaseLoop, task: asyncio.Task[Any]) -> str:
    """What a suspended task waits for, as a phrase."""
    tasks: list[Any] = [waiter := task._fut_waiter]  # type: ignore[attr-defined]
    tasks += getattr(waiter, "_children", ())
    for _, frame in awaited(task):
        if frame.f_code is tool_reply.__code__:
            return "a tool's reply"
        if origin(frame.f_code.co_filename) != "standard":
            continue
        names = frame.f_locals
        owner = names.get("self")
        if frame.f_code is asyncio.sleep.__code__:
            return "a sleep to end"
        if isinstance(owner, _PRIMITIVES):
            kind = type(owner).__name__
            if isinstance(owner, asyncio.Queue):
                return f"{'room in' if frame.f_code.co_name == 'put' else 'the other end of'} a {kind}"
            if frame.f_code.co_name.startswith("wait"):
                return f"{'an' if kind == 'Event' else 'a'} {kind} that nobody signals"
            holders = [label(loop, other) for other in loop.unfinished() if _holds(other, owner)]
            return f"a {kind}" + (f" held by {' and '.join(holders)}" if holders else "")
        tasks += [*getattr(owner, "_tasks", ()), *names.get("fs", ()), names.get("fut")]
    named = [label(loop, other) for other in loop.unfinished() if any(other is each for each in tasks)]
    return " and ".join(named) or "a future that nobody completes"


def describe(loop: BaseLoop) -> str:
    """A sentence for each unfinished task that holds code of the user's."""
    lines = []
    for task in loop.unfinished():
        if frames := _user_frames(task):
            file, line = frames[-1].f_code.co_filename, frames[-1].f_lineno
            text = linecache.getline(file, line).strip()
            inside = f", in {' > '.join(frame.f_code.co_name for frame in frames[1:])}," if frames[1:] else ""
            who = f"{label(loop, task)}{inside}"
            lines.append(f"{who} waits for {awaited_thing(loop, task)} at {place(file, line)}: `{text}`.")
    return "\n".join(lines)
