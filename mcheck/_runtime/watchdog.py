"""Ends an execution that does not end by itself."""

from __future__ import annotations

import _thread
import linecache
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from mcheck._runtime.errors import Abort, Refusal
from mcheck._runtime.execution import Run
from mcheck._runtime.origins import origin
from mcheck._runtime.places import step_frames, user_line
from mcheck._runtime.unwinding import force_out

MAX_SECONDS = 10.0
_LOOKS = 20  # at one execution, before it is ended. Counting them ignores time spent suspended
_DEBUGGERS = ("bdb", "pdb", "pydevd", "_pydevd", "debugpy", "ipdb", "pudb", "IPython.core.debugger")
_SIGNAL = getattr(signal, "SIGURG", None)  # ignored by default, so a late one does no harm


def _is_debugged(frames: list[FrameType]) -> bool:
    monitoring = getattr(sys, "monitoring", None)
    modules = [frame.f_globals.get("__name__") for frame in frames]
    modules += [getattr(frame.f_trace, "__module__", None) for frame in frames]
    return bool(monitoring and monitoring.get_tool(monitoring.DEBUGGER_ID)) or any(
        str(module).startswith(_DEBUGGERS) for module in modules
    )


def _is_importing(frames: list[FrameType]) -> bool:
    """A big library can take longer than the limit to load."""
    return any(frame.f_code.co_name == "_find_and_load" for frame in frames) and (
        origin(frames[0].f_code.co_filename) != "user"
    )


def _loop_around(filename: str, lines: set[int]) -> int:
    """The line of the innermost `while` that holds these lines, or else the first of them."""
    import ast

    found = [min(lines)]
    with suppress(SyntaxError, ValueError):
        loops = [
            node
            for node in ast.walk(ast.parse("".join(linecache.getlines(filename))))
            if type(node) is ast.While
        ]
        found = [
            loop.lineno for loop in loops if loop.lineno <= found[0] and max(lines) <= (loop.end_lineno or 0)
        ] or found
    return max(found)


class Overdue(Abort):
    """Raised in the stuck thread. Its constructor calls `force_out`, so no handler can swallow it."""

    def __init__(self) -> None:
        super().__init__()
        force_out(sys._getframe())


class Watchdog:
    """A thread that looks at the execution in progress now and then, and ends one that takes too long."""

    def __init__(self, running: Callable[[], Run | None]) -> None:
        self._running = running
        self._thread = _thread.get_ident()
        self._asleep = _thread.allocate_lock()
        self._overdue: Run | None = None
        self._handler: Any = None

    def __enter__(self) -> None:
        if str(getattr(sys.gettrace(), "__module__", None)).startswith(_DEBUGGERS):
            return
        if _SIGNAL and signal.getsignal(_SIGNAL) == signal.SIG_DFL:
            with suppress(ValueError):  # only the main thread has signals
                self._handler = signal.signal(_SIGNAL, self._on_signal)
        self._asleep.acquire()
        _thread.start_new_thread(self._watch, (MAX_SECONDS,))

    def __exit__(self, *_: object) -> None:
        if self._asleep.locked():
            self._asleep.release()
        if _SIGNAL and self._handler is not None:
            signal.signal(_SIGNAL, self._handler)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._overdue is not None and self._running() is self._overdue:
            raise Overdue

    def _watch(self, limit: float) -> None:
        last, looks = None, 0
        lines: dict[FrameType, set[int]] = {}  # the user's frames that were there at every look
        while not self._asleep.acquire(timeout=limit / _LOOKS):
            run = self._running()
            # A frame that is held keeps its locals, which a paused process would seem to refer to.
            is_slow = run is not None and run is last and looks >= _LOOKS // 4
            frames = list(step_frames(sys._current_frames().get(self._thread))) if is_slow else []
            if run is None or run is not last or _is_debugged(frames) or _is_importing(frames):
                last, looks, lines = run, 0, {}
                continue
            looks += 1
            lines = {
                frame: lines.get(frame, set()) | {frame.f_lineno or frame.f_code.co_firstlineno}
                for frame in frames
                if origin(frame.f_code.co_filename) == "user" and (looks == _LOOKS // 4 + 1 or frame in lines)
            }
            if looks == _LOOKS:
                line = user_line(frames[0]) if frames else None
                for frame, seen in list(lines.items())[:1]:
                    line = frame.f_code.co_filename, _loop_around(frame.f_code.co_filename, seen)
                self._overdue = run
                run.aborted = Refusal(
                    f"has not finished after {limit:g} seconds: it is in an endless loop, or waits for "
                    "something that cannot happen. A step is atomic, so nothing else runs until it ends. To "
                    "wait, use require() in an action or wait_until() in a process.",
                    line,
                )
            if looks >= _LOOKS and self._running() is run:
                self._interrupt()

    def _interrupt(self) -> None:
        if _SIGNAL and self._handler is not None:
            signal.pthread_kill(self._thread, _SIGNAL)  # this also ends a wait for a lock
        else:
            import ctypes

            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self._thread), ctypes.py_object(Overdue)
            )
