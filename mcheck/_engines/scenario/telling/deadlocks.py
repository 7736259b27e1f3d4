"""Says who is stuck when nothing more can happen, and what each waits for."""

from __future__ import annotations

import linecache
import sys
from types import FrameType
from typing import Any

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import Line
from mcheck._engines.scenario.system.loops import all_loops, task_line
from mcheck._engines.scenario.world.actors import Strand
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.asyncio.waits import awaited_thing
from mcheck._runtime.origins import origin
from mcheck._runtime.places import place, step_frames


def _tasks(strand: Strand) -> list[tuple[Any, Any]]:
    """The unfinished tasks with watched code on the loop that a thread is idle in, each with that loop."""
    loops = [loop for loop in strand.loops if loop.strand is strand and strand.wait.offers]
    return [(loop, task) for loop in loops for task in loop.unfinished() if task_line(task)]


def stuck_strands() -> list[Strand]:
    """The threads that keep a program from ending. A daemon does not, nor a library's idle worker."""
    matters = [strand for strand in world.strands if strand.line or _tasks(strand) or strand.is_process]
    return matters if any(not strand.daemon for strand in matters) else []


def line_of(strand: Strand) -> Line | None:
    return next((task_line(task) for _, task in _tasks(strand)), strand.line)


def _at(line: Line | None) -> str:
    return f" at {place(*line)}: `{linecache.getline(*line).strip()}`" if line else ""


def describe(strands: list[Strand]) -> str:
    lines = []
    for strand in strands:
        for loop, task in _tasks(strand):
            name = world.narrator.lane_name(task) if world.narrator else "a task"
            is_spinning = any(entry.handle._callback.__self__ is task for entry, _ in loop.dormant)
            thing = spins.REASON if is_spinning else awaited_thing(loop, task)
            lines.append(f"{name} waits for {thing}{_at(task_line(task))}.")
        if not _tasks(strand):
            thing = strand.wait.reason() if strand.wait.reason else "an event that never comes"
            lines.append(f"{strand.name} waits for {thing}{',' if ', ' in thing else ''}{_at(strand.line)}.")
    if any(loop.oversleeps for loop in all_loops()):
        lines.append("A thread gave work to another's event loop, which only call_soon_threadsafe() wakes.")
    return "\n".join(lines)


def describe_endless(steps: int) -> str:
    seconds = world.timing.seconds()
    clock = f" and {seconds:,.0f} seconds on the clock" if seconds >= 1 else ""
    lines = [f"the execution has not ended after {steps:,} steps{clock}."]
    for strand in world.strands:
        for _, task in _tasks(strand):
            lines.append(f"{world.narrator and world.narrator.lane_name(task)} is{_at(task_line(task))}.")
        if strand.line and not _tasks(strand):
            lines.append(
                f"{strand.name} is{_at(strand.line)}{inside(sys._current_frames().get(strand.ident))}."
            )
    return "\n".join(lines)


def inside(frame: FrameType | None) -> str:
    """Names the function of a library that a thread's watched code has called, if it is in one."""
    called = None
    for each in step_frames(frame):
        if watcher.is_watched(each.f_code.co_filename):
            break
        if origin(each.f_code.co_filename) == "installed":
            called = each
    return f", inside {called.f_globals.get('__name__')}.{called.f_code.co_qualname}" if called else ""
