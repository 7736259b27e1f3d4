"""Gets out of code whose execution is over, even if it catches everything and tries again."""

from __future__ import annotations

import sys
from _thread import get_ident
from contextlib import suppress
from contextvars import Context
from types import FrameType
from typing import Any

from mcheck._runtime.errors import Abort
from mcheck._runtime.origins import origin
from mcheck._runtime.places import step_frames

MOST_THROWS = 100  # at a coroutine that swallows every exception and awaits again

_displaced: dict[int, Any] = {}  # by thread: the trace function that `force_out` replaced


def force_out(start: FrameType) -> None:
    """Raise Abort at the next line of each frame of an execution, which takes it out of any handler."""
    frames = list(step_frames(start))
    if not frames or frames[-1].f_back is None:  # this stack is no execution, or that has ended
        return
    for frame in frames:
        if origin(frame.f_code.co_filename) in ("user", "installed") and type(frame.f_trace) is not _Tripwire:
            frame.f_trace = _Tripwire()
    _displaced.setdefault(get_ident(), sys.gettrace())
    sys.settrace(lambda *_: None)  # a frame's own trace function is called only while the thread has one


def stop_forcing() -> None:
    """Call this when an execution has ended, to give back the thread's trace function."""
    if _displaced and get_ident() in _displaced:
        sys.settrace(_displaced.pop(get_ident()))


class _Tripwire:
    """A frame's trace function, which raises at its next line.

    CPython removes a trace function that raises, so `__del__` installs another.
    """

    sprung = False

    def __call__(self, frame: FrameType, event: str, _: object) -> Any:
        if event == "line":
            self.sprung = True
            del self  # the traceback must not keep it alive
            raise Abort
        return self

    def __del__(self) -> None:
        if self.sprung:
            force_out(sys._getframe())


def unwind_coroutine(coroutine: Any, context: Context, *, start: bool = False) -> None:
    """End a suspended coroutine. `close()` is not enough, since a `finally` that awaits would survive it."""
    import ctypes
    from asyncio import CancelledError

    with suppress(Exception, Abort, BaseExceptionGroup, CancelledError):
        if start:
            context.run(coroutine.send, None)
        for _ in range(MOST_THROWS):
            context.run(coroutine.throw, Abort())
        # It catches everything, so its finalizer would never return. It must outlive even the interpreter.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(coroutine))
