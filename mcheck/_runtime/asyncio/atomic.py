"""Runs the body of a tool's async method as one indivisible call."""

from __future__ import annotations

from collections.abc import Coroutine
from typing import Any, TypeVar

from mcheck._runtime.asyncio.base import BaseLoop
from mcheck._runtime.asyncio.patches import patches
from mcheck._runtime.asyncio.waits import describe
from mcheck._runtime.execution import refuse

T = TypeVar("T")
MAX_TURNS = 10_000


def at_once(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end on a loop of its own, on which nothing else happens."""
    loop = BaseLoop()  # type: ignore[abstract]
    with patches, loop.running():
        main = loop.create_task(coroutine)
        while not main.done():
            if not loop.ready and loop.timers:
                loop.clock.advance(next(filter(loop.clock.may_be_next, loop.timers)), instantly=False)
            elif not loop.ready or loop.turn > MAX_TURNS:
                refuse(
                    f"calls a tool method that never returns by itself: {describe(loop)} A tool call is "
                    "atomic, so nothing else can wake it. Use require(...) in the method, or wait_until(...) "
                    "before the call."
                )
            loop.run_turn()
        if [task for task in loop.unfinished() if not task.cancelling()]:
            refuse(
                f"calls a tool method that leaves a task running: {describe(loop)} A tool call is atomic. "
                "Await the task in the method, or make that work a @process of its own."
            )
        result: T = main.result()
        return result
