"""What operations on asyncio's futures and tasks touch, and which of their exceptions nobody sees."""

from __future__ import annotations

import asyncio
import gc
import sys
import weakref
from collections.abc import Iterable
from traceback import walk_tb
from typing import Any

from mcheck._engines.scenario.memory.hooks import dismissed
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import READ, WRITE
from mcheck._engines.scenario.system.redirect import intercepts
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import quietly

_FUTURE, _TASK = asyncio.Future.__new__(asyncio.Future), asyncio.Task.__new__(asyncio.Task)
failed: list[Any] = []  # the tasks and futures that have
_CLOSURES = {"gather.<locals>._done_callback": "outer", "_wait.<locals>._on_completion": "waiter"}


@intercepts(_FUTURE, "done cancelled result exception")
@intercepts(_TASK, "done cancelled result exception cancelling")
@quietly
def _read(original: Any) -> Any:
    world.touch(world.place(original.__self__), READ)
    if original.__name__ in ("result", "exception"):
        dismissed.pop(id(original.__self__), None)
        forget([original.__self__])
    return original()


def forget(seen: Iterable[Any]) -> None:
    """Let go of futures whose exceptions are being taken, so that they can die as they would."""
    for future in seen if failed else ():
        if id(future) not in dismissed:
            failed[:] = [each for each in failed if each is not future]


@intercepts(_FUTURE, "set_result set_exception cancel add_done_callback remove_done_callback")
@intercepts(_TASK, "cancel uncancel add_done_callback remove_done_callback")
@quietly
def _write(original: Any, *arguments: Any, **keywords: Any) -> Any:
    future, name = original.__self__, original.__name__
    world.touch(world.place(future), WRITE)
    if world.narrator and name == "cancel" and isinstance(future, asyncio.Task):
        world.narrator.cancels(future)
    if name == "set_exception":
        failed.append(future)
    elif (
        name == "cancel" and future._log_traceback and watcher.is_watched(sys._getframe(2).f_code.co_filename)
    ):
        dismissed[id(future)] = future._exception  # cancelling would keep asyncio from ever logging it
    elif name == "add_done_callback":
        dismissed.pop(id(future), None)
    return original(*arguments, **keywords)


@intercepts(gc, "collect")
def _collect(original: Any, *arguments: Any, **keywords: Any) -> Any:
    """A test that looks for leaks must not find what only mcheck refers to."""
    weakly = [weakref.ref(future) for future in failed if id(future) not in dismissed]
    failed[:] = [future for future in failed if id(future) in dismissed]
    try:
        return original(*arguments, **keywords)
    finally:
        failed.extend(future for reference in weakly if (future := reference()) is not None)


def is_users_error(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_users_error, error.exceptions))
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    return not isinstance(error, asyncio.CancelledError) and any(
        watcher.is_watched(frame.f_code.co_filename) for frame in frames
    )


def unseen_error() -> BaseException | None:
    """An exception from watched code that a task ended with, and that nothing has asked for."""
    errors = [future._exception for future in failed if future._log_traceback]
    return next(filter(is_users_error, [*errors, *dismissed.values()]), None)


def joined_by(callback: Any, arguments: tuple[Any, ...]) -> tuple[Any, Any] | None:
    """For a callback that only counts a child as done: what counts, and the future that the last completes.

    Those of `gather`, `wait` and `TaskGroup` commute with each other. Otherwise n tasks would have n! orders.
    """
    name = getattr(callback, "__qualname__", None)
    if name != "TaskGroup._on_task_done" and name not in _CLOSURES:
        return None
    [child] = arguments
    if name == "TaskGroup._on_task_done":
        counter, target, is_plain = callback.__self__, callback.__self__._on_completed_fut, True
    else:
        cells = dict(zip(callback.__code__.co_freevars, callback.__closure__, strict=True))
        counter, target = callback, cells[_CLOSURES[name]].cell_contents
        is_plain = "return_when" not in cells or cells["return_when"].cell_contents != asyncio.FIRST_COMPLETED
        if (
            "outer" in cells
            and isinstance(child._exception, AssertionError)
            and (not target or target.done())
        ):
            world.director.fail(child._exception)  # asyncio would drop it
    succeeded = child._state == "FINISHED" and child._exception is None
    return (counter, target) if is_plain and succeeded else None
