"""Stops pdb inside the last step of a replay."""

from __future__ import annotations

import pdb
import sys
from types import FrameType
from typing import Any

from mcheck._check.routes import Route
from mcheck._check.stepper import Stepper
from mcheck._check.traces import Retelling, label
from mcheck._compile.compiled import Compiled
from mcheck._model.places import origin
from mcheck._model.runtime import Refusal
from mcheck._report.wording import inert


def _is_users(frame: FrameType) -> bool:
    return origin(frame.f_code.co_filename) == "user" and not frame.f_code.co_filename.startswith("<string")


class _Debugger(pdb.Pdb):
    """It stops only in the user's code, so `next` at the end of the step does not lead into mcheck."""

    def __init__(self) -> None:
        super().__init__(nosigint=True)
        self.armed = self.entered = False

    def stop_here(self, frame: FrameType) -> bool:
        return self.armed and _is_users(frame) and super().stop_here(frame)

    def wait(self, frame: FrameType, event: str, argument: object) -> Any:
        """A trace function. It is set from the first step on, as a process's frames outlive their step."""
        if not _is_users(frame):
            return None
        if event != "line" or not self.armed or self.entered:
            return self.wait
        self.entered = True
        self.set_trace(frame)
        return self.trace_dispatch(frame, event, argument)


def debug(compiled: Compiled, route: Route) -> None:
    telling = Retelling(compiled, route)
    telling.trace()
    last = len(route.taken)
    if telling.error is not None:
        print(f"\nStep {last} raised here. p NAME prints, u goes up, q leaves.")
        pdb.post_mortem(telling.error.__traceback__)
        return
    debugger, outer = _Debugger(), sys.gettrace()
    place = f"step {last}, {label(compiled, route.taken[-1])}" if last else "__init__"
    print(f"\nInside {inert(place)}. n runs a line, p NAME prints, c or q leaves.")
    sys.settrace(debugger.wait)
    debugger.armed = not last
    try:
        with Stepper(compiled, route.start) as stepper:
            for number, (instance, script) in enumerate(zip(route.taken, telling.scripts, strict=True), 1):
                debugger.armed = number == last
                stepper.take(instance, script)
            debugger.armed = False
    except Refusal:
        if not debugger.quitting:  # which __init__ reports as an exception of its own
            raise
    finally:
        sys.settrace(outer)
    if not debugger.entered:
        print("That step is mcheck's own, and runs none of your code.")
