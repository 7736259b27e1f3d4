"""Synchronous functions that a framework sends to threads. They run one at a time."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from types import FrameType
from typing import Any

from mcheck._runtime.errors import Abort, Refusal
from mcheck._runtime.execution import current
from mcheck._runtime.handoff import Handoff
from mcheck._runtime.places import user_line


class Job(Handoff):
    """One call of `run_in_executor`. It parks at each tool call, and completes its future when it ends."""

    def __init__(self, function: Callable[[], Any], future: asyncio.Future[Any]) -> None:
        super().__init__(function)
        self.future = future
        self._reply: tuple[Any, BaseException | None] = (None, None)
        self._abandoned = False

    def go_on(self, value: Any = None, error: BaseException | None = None) -> None:
        """Start it, or answer the call that it waits for."""
        self._reply = value, error
        self.resume(_refuse_blocking)
        if not self.finished:
            return
        if self.future.done():
            if isinstance(self.error, AssertionError):
                raise self.error  # though its caller was cancelled
        elif self.error is None:
            self.future.set_result(self.result)
        else:
            self.future.set_exception(self.error)

    def wait_for_reply(self) -> Any:
        """On the job's thread: return or raise what `go_on` is given."""
        if not self._abandoned:
            self.park()
        if self._abandoned:
            raise Abort
        value, error = self._reply
        if error is not None:
            raise error
        return value


def _refuse_blocking(frame: FrameType) -> None:
    if run := current.get():
        fact = (
            "blocks in a synchronous node, perhaps on a threading lock that a parallel node holds "
            "across a tool call. Make those nodes `async def` and use asyncio.Lock, or move the "
            "locked work into one method of the tool."
        )
        run.abort(Refusal(fact, user_line(frame)))


def abandon(jobs: list[Job]) -> None:
    """Unwind the threads. One that is blocked comes last, since another's lock may be what it waits for."""
    for job in jobs:
        job._abandoned = True
    for job in sorted(jobs, key=lambda job: job.running):
        job.finish()
