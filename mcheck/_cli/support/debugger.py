"""Stops pdb inside the last step of a replay."""

from __future__ import annotations

import pdb
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

from mcheck._real.model import Model
from mcheck._real.replay import replay
from mcheck._real.routes import Route
from mcheck._real.traces import trace_of
from mcheck._report.common.wording import inert
from mcheck._results.tracefile import Counterexample
from mcheck._runtime.errors import ModelError
from mcheck._runtime.origins import is_users
from mcheck._spec.scenario import Scenario


class _Debugger(pdb.Pdb):
    """It stops only in the user's code, so `next` at the end of the step does not lead into mcheck."""

    def __init__(self) -> None:
        super().__init__(nosigint=True)
        self.armed = self.entered = False

    def stop_here(self, frame: FrameType) -> bool:
        return self.armed and is_users(frame.f_code.co_filename) and super().stop_here(frame)

    def wait(self, frame: FrameType, event: str, argument: object) -> Any:
        """A trace function. It is set from the first step on, as a process's frames outlive their step."""
        if not is_users(frame.f_code.co_filename):
            return None
        if event != "line" or not self.armed or self.entered:
            return self.wait
        self.entered = True
        self.set_trace(frame)
        return self.trace_dispatch(frame, event, argument)


def debug(example: Counterexample, cls: type, params: Mapping[str, Any], *, unconfined: bool) -> None:
    if issubclass(cls, Scenario):
        from mcheck._engines.scenario import replay as scenarios
        from mcheck._engines.scenario.verify import verify

        scenarios.replay(example, cls, params, verify, unconfined=unconfined, debug=True)
    else:
        replay(example, cls, params, _debug_route)


def _debug_route(model: Model, route: Route) -> None:
    _, error = trace_of(model, route)
    last = len(route.moves)
    if error is not None:
        print(f"\nStep {last} raised here. p NAME prints, u goes up, q leaves.")
        pdb.post_mortem(error.__traceback__)
        return
    debugger, outer = _Debugger(), sys.gettrace()
    place = f"step {last}, {model.label(route.moves[-1].instance)}" if last else "__init__"
    print(f"\nInside {inert(place)}. n runs a line, p NAME prints, c or q leaves.")
    sys.settrace(debugger.wait)
    debugger.armed = not last
    try:
        with model.after(route, 0) as stepper:
            for number, move in enumerate(route.moves, 1):
                debugger.armed = number == last
                stepper.take(move)
            debugger.armed = False
    except ModelError:
        if not debugger.quitting:  # which __init__ reports as an exception of its own
            raise
    finally:
        sys.settrace(outer)
    if not debugger.entered:
        print("That step is mcheck's own, and runs none of your code.")
