"""Synchronous functions that a library sends to threads, run one at a time.

Each has a real thread, since it must stop in the middle of its stack, but that thread runs only while
the loop's own waits for it.
"""

from __future__ import annotations

import _thread
import asyncio
import sys
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from mcheck._model.places import user_line
from mcheck._model.runtime import Abort, Refusal, current

_PATIENCE = 1.0  # seconds between looks at a thread that has not come back
_LOOKS = 5


def _held_lock() -> _thread.LockType:
    lock = _thread.allocate_lock()
    lock.acquire()
    return lock


class Job:
    def __init__(self, function: Callable[[], Any], future: asyncio.Future[Any]) -> None:
        self.future = future
        self.thread: int | None = None
        self.finished = False
        self._function = function
        self._context = copy_context()
        self._go, self._back = _held_lock(), _held_lock()
        self._reply: tuple[Any, BaseException | None] = (None, None)
        self._profile: Any = None
        self._abandoned = False
        self._away = False  # the thread has its turn

    def resume(self, value: Any = None, error: BaseException | None = None) -> None:
        """Let the function run until it next parks, or ends."""
        self._reply, self._away = (value, error), True
        self._profile = sys.getprofile()  # the audit follows the turn from thread to thread
        if self.thread is None:
            self.thread = _thread.start_new_thread(self._main, (sys.gettrace(),))
        else:
            self._go.release()
        self._wait()
        if self.finished and not self.future.done():
            value, error = self._reply
            if error is None:
                self.future.set_result(value)
            else:
                self.future.set_exception(error)
        elif self.finished and isinstance(failed := self._reply[1], AssertionError):
            raise failed  # though its caller was cancelled

    def park(self) -> Any:
        """On the job's thread: wait for `resume`, and return or raise what it was given."""
        if not self._abandoned:
            self._back.release()
            self._go.acquire()
            self._watch()
        if self._abandoned:
            raise Abort
        value, error = self._reply
        if error is not None:
            raise error
        return value

    def is_current(self) -> bool:
        return self._away and self.thread in (None, _thread.get_ident())

    def _watch(self) -> None:
        sys.setprofile(self._profile if callable(self._profile) else None)  # cProfile's is not

    def _main(self, trace: Any) -> None:
        self.thread = _thread.get_ident()
        self._watch()
        sys.settrace(trace)
        try:
            self._reply = (self._context.run(self._function), None)
        except BaseException as error:
            self._reply = (None, error)
        sys.setprofile(None)
        sys.settrace(None)
        self.finished = True
        self._back.release()

    def _wait(self) -> None:
        seen = []
        while not self._back.acquire(timeout=_PATIENCE):
            frame = sys._current_frames().get(self.thread or 0)
            seen.append((frame, frame and frame.f_lasti))
            if frame and seen[-_LOOKS:] == seen[-1:] * _LOOKS and (run := current.get()):
                fact = (
                    "blocks in a synchronous node, perhaps on a threading lock that a parallel node holds "
                    "across a tool call. Make those nodes `async def` and use asyncio.Lock, or move the "
                    "locked work into one method of the tool."
                )
                run.abort(Refusal(fact, user_line(frame)))
        self._away = False


def abandon(jobs: list[Job]) -> None:
    """Unwind the threads. One that is blocked comes last, since another's lock may be what it waits for."""
    for job in jobs:
        job._abandoned = True
    for job in sorted(jobs, key=lambda job: job._away):
        if job.thread is not None and not job.finished:
            job._away = True
            job._go.release()
            job._back.acquire(timeout=_PATIENCE * _LOOKS)
