"""Finds out whether a loop in a library, which has no hooks, only waits.

`memory/spins.py` does that for watched code. Here a thread that has long been in a library is traced for a
while. If it comes back to one place with the same locals, by instructions and calls that change nothing, then
it would go round for ever. So it sleeps until another actor has taken a step. Anything else just runs on.
If that loop is in a coroutine, it has stopped its whole event loop, and that is reported at once.
"""

from __future__ import annotations

import _signal
import _thread
import asyncio
import dis
import inspect
import signal
import sys
from collections.abc import Hashable
from functools import cache
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any

from mcheck._engines.scenario.memory.spins import locals_of, spins
from mcheck._engines.scenario.memory.unwatched import Following, follow_this_thread
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import CHANGES, EVERYTHING, WRITE, Location
from mcheck._engines.scenario.system import locks
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import unintercepted
from mcheck._runtime.places import step_frames

_STREAK = 200  # steps of one thread in a row. It is well short of where a thread is made to give way
_PROCESSOR_SECONDS = 0.25  # between looks at a main thread that takes no steps
_MOST_LINES = 2_000  # that one trace follows, which is many rounds of any loop that only waits
_UNHOOKED = ("library", "standard")
_CHANGING = ("STORE_", "DELETE_", "FOR_ITER", "GET_ANEXT", "UNPACK_", "IMPORT_", "CALL_FUNCTION_EX")
_LOOKING = {"len", "isinstance", "getattr", "hasattr", "get_ident", "get_running_loop", "_get_running_loop"}
_LOOKING_METHODS = {(dict, "get"), (asyncio.Future, "done"), (asyncio.Task, "done")}


@cache
def _lines_that_change(code: CodeType) -> frozenset[int | None]:
    """The lines that may change something other than a local variable, or advance an iterator."""
    return frozenset(
        instruction.positions and instruction.positions.lineno
        for instruction in dis.get_instructions(code)
        if (instruction.opname.startswith(_CHANGING) and not instruction.opname.startswith("STORE_FAST"))
        or (instruction.opname == "BINARY_OP" and instruction.argrepr.endswith("="))
    )


def _role(frame: FrameType) -> str:
    return watcher.role(frame.f_code, frame.f_globals)


class _Trace:
    """Follows the frames of a library that the current thread is in, and all that they call."""

    def __init__(self, frames: list[FrameType], *, takes_steps: bool) -> None:
        self._frames, self._takes_steps = frames, takes_steps
        self._seen: dict[tuple[int, int], Hashable] = {}  # the locals at each place, since the last change
        self._lines, self._step, self._actor = 0, world.step, world.actor.number
        self._fewest_locks = sys.maxsize  # that the thread has held at any line
        for frame in frames:
            frame.f_trace, frame.f_trace_opcodes = self._on_line, False
        world.observers.append(self._on_access)
        with world.aside():
            sys.setprofile(self._on_built_in)
        sys.settrace(self._on_call)

    def _stop(self) -> None:
        sys.settrace(None)
        follow_this_thread()
        for frame in self._frames:
            frame.f_trace = None
        if self._on_access in world.observers:
            world.observers.remove(self._on_access)

    def _on_access(self, _: Location, mode: int) -> None:
        if mode & CHANGES:
            self._seen.clear()

    def _on_call(self, frame: FrameType, *_: Any) -> Any:
        if not world.active or world.judging:
            return None
        if _role(frame) not in (*_UNHOOKED, "tracked", "mcheck", "reporter", "generated"):
            return self._stop()
        if _role(frame) in ("reporter", "generated"):
            self._seen.clear()
        return self._on_line if _role(frame) in _UNHOOKED else None

    def _on_built_in(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and frame.f_trace is not None:
            receiver, name = type(function.__self__), function.__name__
            is_lock = receiver in (_thread.LockType, _thread.RLock) or function is asyncio.get_running_loop
            is_looking = (receiver is type(sys) and name in _LOOKING) or (receiver, name) in _LOOKING_METHODS
            if not (is_lock or is_looking):
                self._seen.clear()

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        self._lines += 1
        is_lasting = frame in self._frames
        if event == "return" and is_lasting:
            self._frames.remove(frame)
        if not self._frames or self._lines > _MOST_LINES or not self._is_undisturbed():
            return self._stop()
        held = locks.count_held(world.current)
        self._fewest_locks = min(self._fewest_locks, held)
        if event == "line" and frame.f_lineno in _lines_that_change(frame.f_code):
            self._seen.clear()
        elif event == "line" and is_lasting:
            place, now = (id(frame), frame.f_lasti), locals_of(frame)
            is_repeated, self._seen[place] = self._seen.get(place) == now, now
            is_repeated &= held == self._fewest_locks  # it must not sleep on a lock that the loop gives up
            if is_repeated:
                self._stop()
                if frame.f_code.co_flags & inspect.CO_COROUTINE:
                    world.director.freeze(f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}")
                world.outcome.irreducible = True
                sys.call_tracing(
                    world.switch, (Wait("spin", watching={EVERYTHING: WRITE}, reason=lambda: spins.REASON),)
                )
            frame.f_locals  # noqa: B018  # before 3.13, Python copies this back into the frame, so renew it
            if is_repeated:
                return None
        return self._on_line

    def _is_undisturbed(self) -> bool:
        """Whether no other actor has taken a step. A trace that the timer began must itself see none."""
        steps = world.steps[self._step + 1 :]
        return all(self._takes_steps and step[0] == self._actor for step in steps)


def _trace(frame: FrameType | None, *, takes_steps: bool) -> None:
    inside = takewhile(lambda each: _role(each) != "watched", step_frames(frame))
    frames = [each for each in inside if _role(each) == "library"]
    if frames and sys.gettrace() is None and Following.is_on:
        _Trace(frames, takes_steps=takes_steps)


def after_step() -> None:
    if world.current.streak % _STREAK == _STREAK - 1 and world.current.in_library and not world.relaxed:
        _trace(sys._getframe(), takes_steps=True)


def watch_main_thread() -> None:
    """A loop that takes no lock comes to no step, so a timer has to start its trace.

    When it does makes no difference, since the rounds before that have changed nothing.
    """
    last_step = -1

    def look(_: int, frame: FrameType | None) -> None:
        nonlocal last_step
        is_long, last_step = last_step == world.step, world.step
        if is_long and world.is_live() and not world.judging and not world.current.atomic:
            _trace(frame, takes_steps=False)

    unintercepted(_signal.signal)(signal.SIGPROF, look)
    signal.siginterrupt(signal.SIGPROF, False)  # or a call that awaits its judgement could fail with EINTR
    unintercepted(_signal.setitimer)(signal.ITIMER_PROF, _PROCESSOR_SECONDS, _PROCESSOR_SECONDS)
