"""Says where each thread and task is, when they are stuck, cut off or killed."""

from __future__ import annotations

import linecache
import re
from collections.abc import Callable
from typing import Any

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.steps import Line
from mcheck._engines.scenario.system.loops import all_loops, task_line
from mcheck._engines.scenario.telling.naming import quoted
from mcheck._engines.scenario.world.actors import Strand
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.asyncio.waits import awaited_thing
from mcheck._runtime.places import place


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
            lock = world.narrator and world.narrator.lock_awaited(name)
            thing = spins.REASON if is_spinning else lock or awaited_thing(loop, task)
            lines.append(f"{name} waits for {thing}{',' if ', ' in thing else ''}{_at(task_line(task))}.")
        if not _tasks(strand):
            thing = strand.wait.reason() if strand.wait.reason else "an event that never comes"
            lines.append(f"{strand.name} waits for {thing}{',' if ', ' in thing else ''}{_at(strand.line)}.")
    if any(loop.oversleeps for loop in all_loops()):
        lines.append("A thread gave work to another's event loop, which only call_soon_threadsafe() wakes.")
    return re.sub(
        r"(?<= )(at|since) /[^`:]*/(?=[^/`:]+:\d)", r"\1 ", "\n".join(lines)
    )  # as a step's place is


def describe_endless() -> str:
    """Where the threads and tasks are, in an execution that is cut off."""
    seconds = world.timing.seconds()
    clock = f", after {seconds:,.0f} seconds on the clock" if seconds >= 1 else ""
    lines = [f"an execution was cut off{clock}. It may never end. If it is only long, use fewer rounds"]
    for strand in world.strands:
        lines += [f"a task of {strand.name} was{_at(task_line(task))}" for _, task in _tasks(strand)]
        if strand.line and not _tasks(strand):
            lines.append(f"{strand.name} was{_at(strand.line)}")
    return "\n".join(lines)


def cut_short(strand: Strand, lane_name: Callable[[Any], str]) -> list[tuple[str, Line | None, str]]:
    """Each lane of a thread that is killed, with its line and what it was doing there."""
    wait = strand.wait
    if wait.offers:
        lines = [(task, task_line(task)) for loop in strand.loops for task in loop.unfinished()]
        return [(lane_name(task), line, f"was waiting at {quoted(line)}") for task, line in lines if line]
    name = lane_name(strand.lane)
    if not strand.line:
        phrases = {"start": "had not begun", "return": "had done all but return"}
        is_told = strand.is_process and wait.operation in phrases
        return [(name, None, phrases[wait.operation])] if is_told else []
    if wait.seconds is not None or not strand.offers():
        return [(name, strand.line, f"was waiting at {quoted(strand.line)}")]
    what = {"call": "make the call", "sql": "run the statement", "write": "make the write"}
    doing = what.get(wait.operation, f"do its `{wait.operation}`")
    return [(name, strand.line, f"had yet to {doing} in {quoted(strand.line)}")]
