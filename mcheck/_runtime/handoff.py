"""Runs a function that has to stop in the middle of its stack, on a thread of its own."""

from __future__ import annotations

import _thread
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from types import FrameType
from typing import Any

from mcheck._runtime.unwinding import stop_forcing

_PATIENCE = 1.0  # seconds between looks at a thread that has not come back
_LOOKS = 5


def keep_to_one_core() -> None:
    """Threads that take turns wake each other faster on one core. This is for good, so call it in a fork."""
    if sys.platform == "linux":
        import ctypes

        with suppress(OSError, ValueError, AttributeError):
            os.sched_setaffinity(0, {ctypes.CDLL(None).sched_getcpu()})
            # Otherwise a woken thread would run at once, only to wait for the interpreter's lock.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class Handoff:
    """A function on a thread of its own, which runs only while the thread that resumed it waits."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.started = self.finished = False
        self.running = False  # whether it has the turn
        self.result: Any = None
        self.error: BaseException | None = None
        self._function, self._context = function, copy_context()
        self._go, self._back = _thread.allocate_lock(), _thread.allocate_lock()
        self._go.acquire()
        self._back.acquire()
        self._thread: int | None = None
        self._profile: Any = None

    def resume(self, stalled: Callable[[FrameType], None] | None = None) -> None:
        """Let it run until it parks or ends. If it stays at one instruction for long, `stalled` is told."""
        self._give_turn()
        seen = []
        while not self._back.acquire(timeout=_PATIENCE):
            frame = sys._current_frames().get(self._thread or 0)
            seen.append((frame, frame and frame.f_lasti))
            if stalled and frame and seen[-_LOOKS:] == seen[-1:] * _LOOKS:
                stalled(frame)
        self.running = False

    def finish(self) -> None:
        """Give it a last turn, in which it should unwind. It is not waited for long."""
        if self.started and not self.finished:
            self._give_turn()
            self._back.acquire(timeout=_PATIENCE * _LOOKS)

    def park(self) -> None:
        """On its own thread: hand the turn back, and return when it is resumed."""
        self._back.release()
        self._go.acquire()
        self._take_turn()

    def is_current(self) -> bool:
        return self.running and self._thread == _thread.get_ident()

    def _give_turn(self) -> None:
        was_running, self.running = self.running, True
        self._profile = sys.getprofile()
        if not self.started:
            self.started = True
            _thread.start_new_thread(self._main, (sys.gettrace(),))
        elif not was_running:
            self._go.release()

    def _take_turn(self) -> None:
        """An audit's profile function follows the turn from thread to thread. cProfile's is not callable."""
        sys.setprofile(self._profile if callable(self._profile) else None)

    def _main(self, trace: Any) -> None:
        self._thread = _thread.get_ident()
        self._take_turn()
        sys.settrace(trace)
        try:
            self.result = self._context.run(self._function)
        except BaseException as error:
            self.error = error
        stop_forcing()
        sys.setprofile(None)
        sys.settrace(None)
        self.finished = True
        self._back.release()
