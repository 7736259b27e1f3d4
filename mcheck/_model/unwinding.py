"""Gets out of a process whose step is over, even if its code catches everything and tries again."""

from __future__ import annotations

import sys
from traceback import clear_frames
from types import FrameType
from typing import Any

from mcheck._model.places import origin
from mcheck._model.runtime import Abort, Run


class Abandoned(Abort):
    """The rest of the process is not wanted. What its `finally` blocks do now counts for nothing."""


def let_go(run: Run, error: BaseException | None) -> None:
    """Drop the locals that a traceback keeps, or a generator's `finally` would run in some later step."""
    aborted = run.aborted
    run.aborted = aborted or Abandoned()
    for raised in (error, aborted):
        if raised is not None:
            clear_frames(raised.__traceback__)
    run.aborted = aborted


def force_out(reason: Abort) -> None:
    """Raise `reason` at the next line of each frame of the process, which takes it out of a handler.

    Python drops a trace function that raises, so a profile function puts it back as each frame ends.
    """
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_qualname != "Process.main":
        frames.append(frame)
        frame = frame.f_back
    root, earlier = frame, (sys.gettrace(), sys.getprofile())
    if root is None or getattr(earlier[1], "forcing", False):
        return

    def on_line(frame: FrameType, event: str, _: object) -> Any:
        if event == "line":
            raise reason
        return on_line

    def arm(frame: FrameType, event: str, _: object) -> None:
        if frame is root and event == "return":
            sys.settrace(earlier[0])
            sys.setprofile(earlier[1])
            frames.clear()
            return
        sys.settrace(_ignore)
        for theirs in frames:
            if origin(theirs.f_code.co_filename) in ("user", "installed"):
                theirs.f_trace = on_line

    arm.forcing = True  # type: ignore[attr-defined]
    sys.setprofile(arm)


def _ignore(*_: object) -> None:
    return None
