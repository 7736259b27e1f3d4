"""The main thread of an execution, which notices a step that does not end."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Hashable
from types import FrameType
from typing import NoReturn

from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.hosts import own_dict
from mcheck._runtime.places import step_frames
from mcheck._runtime.references import ATOMS
from mcheck._runtime.watchdog import MAX_SECONDS

_PATIENCE = 0.5  # seconds in one step, before it is looked at
_LOOKS, _BETWEEN_LOOKS = 40, 0.005


def _frames() -> list[FrameType]:
    """The stack of the thread whose step it is, outermost first, without mcheck's own."""
    frames = step_frames(sys._current_frames().get(world.current.ident))
    return [frame for frame in frames if watcher.role(frame.f_code, frame.f_globals) != "mcheck"][::-1]


def _values(frame: FrameType) -> Hashable:
    """The frame's locals and their attributes, as far as one can tell without running code."""

    def brief(value: object) -> Hashable:
        return value if type(value) in ATOMS else len(value) if type(value) in (list, dict, set) else None  # type: ignore[arg-type]

    return tuple(
        (name, brief(value), *map(brief, list(own_dict(value).values())))
        for name, value in list(frame.f_locals.items())
    )


def _is_spinning(step: int) -> bool:
    """Whether the innermost frame that lasts keeps moving, and yet its values stay the same."""
    common, places = _frames(), set()
    seen = {id(frame): {_values(frame)} for frame in common}
    for _ in range(_LOOKS):
        time.sleep(_BETWEEN_LOOKS)
        now = _frames()
        common = [frame for frame in common if frame in now]
        if not common or world.step != step:
            return False
        seen[id(common[-1])].add(_values(common[-1]))
        places.add((common[-1].f_lasti, len(now)))
    is_watched = watcher.role(common[-1].f_code, common[-1].f_globals) == "watched"
    return len(seen[id(common[-1])]) == 1 and len(places) > 1 and not is_watched


def supervise(on_stuck: Callable[[str], NoReturn], *, patient: bool) -> NoReturn:
    """`patient` is for a debugger, which may stop a step for as long as it likes."""
    step, since = -1, time.monotonic()
    while True:
        time.sleep(_PATIENCE)
        world.journal[-1] += 1  # which tells the server that Python still runs
        if (
            world.step != step
            or patient
            or any(frame.f_code.co_name == "_find_and_load" for frame in _frames())
        ):
            step, since = world.step, time.monotonic()
        elif _is_spinning(step):
            on_stuck("spins in a loop that changes nothing, and that never lets another thread or task run")
        elif world.step == step and time.monotonic() - since > MAX_SECONDS:
            on_stuck(f"has run for {MAX_SECONDS:g} seconds without coming to a step")
