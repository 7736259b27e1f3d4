"""Processes: straight-line code that other steps may interrupt before each tool call."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar, overload

from mcheck._runtime.execution import UNRUN, is_unrun, refuse, require, running
from mcheck._runtime.places import user_line
from mcheck._runtime.process import Process, Wait
from mcheck._runtime.stored import stored_as
from mcheck._spec.decorators import Domain, declare
from mcheck._spec.kinds import Kind

F = TypeVar("F", bound=Callable[..., Any])

DONE = "done"  # the ledger's entry for a process that has returned
_PLAIN_MEMBERS = (staticmethod, classmethod, property)


@overload
def process(method: F, /) -> F: ...
@overload
def process(
    *, crashes: int | Domain = ..., daemon: bool | Domain = ..., **domains: Domain
) -> Callable[[F], F]: ...
def process(method: Any = None, /, **domains: Any) -> Any:
    """Straight-line code, `def` or `async def`, run once for each combination of its domains' values.

    Other steps may run before each of its tool calls and each `wait_until`. It is weakly fair. With
    `daemon=True` it need not finish, as a server does not. In a `Scenario`, `crashes=k` kills it up to k
    times, and each time it starts again from its first line.
    """
    crashes = domains.pop("crashes") if isinstance(domains.get("crashes"), int) else None  # or it is a domain
    daemon = domains.pop("daemon") if isinstance(domains.get("daemon"), bool) else False
    return declare(method, Kind.PROCESS, domains, crashes=crashes, daemon=daemon)


@stored_as("mcheck._model.process:wait_until")
def wait_until(condition: Callable[[], object]) -> None:
    """Let other steps run, and go on in a state where the condition is true."""
    run = running("wait_until")
    if not callable(condition):
        refuse(f"gives wait_until() the value {condition!r}. Give a function: wait_until(lambda: ...).")
    process = run.process
    if process is None:
        refuse("calls wait_until(), which belongs in a @process. In an action or a handler, use require().")
    wait = Wait(user_line())
    if not process.atomic:
        process.hold_up(wait, sys._getframe(), (condition,))
        process.run.reach(wait.line)
        process.run.event("wait", process.task.actor, "", str(wait))
    require(is_met(process, condition))


def is_met(process: Process, condition: Callable[[], object]) -> bool:
    """Evaluate a condition now. Its tool calls take no step and never fail."""
    mode, process.run.mode = process.run.mode, "property"
    process.atomic += 1
    try:
        answer = condition()
        if inspect.iscoroutine(answer):
            from mcheck._runtime.asyncio import at_once

            answer = at_once(answer)
        return bool(answer)
    finally:
        process.atomic -= 1
        process.run.mode = mode


def asyncio_patches() -> AbstractContextManager[object]:
    """They send a synchronous process's `asyncio.run` to `drive`."""
    if "asyncio" not in sys.modules:
        return nullcontext()
    from mcheck._runtime.asyncio import patches

    return patches


def run_task(process: Process) -> None:
    """Run a process from its first line."""
    task = process.task
    with nullcontext() if inspect.iscoroutinefunction(task.function) else asyncio_patches():
        result = task.function(task.host, **task.keywords)
    if inspect.iscoroutine(result):
        from mcheck._runtime.asyncio import drive

        process.coroutine = result
        result = drive(result, process)
    elif process.last_loop:
        process.last_loop.settle_orphans()
    if is_unrun(result):
        refuse(UNRUN)


def is_method(cls: type, name: str) -> bool:
    """Whether looking this name up on a host finds code rather than state."""
    member = inspect.getattr_static(cls, name, None)
    return name.startswith(("__", "_mc_")) or inspect.isfunction(member) or isinstance(member, _PLAIN_MEMBERS)
