"""What a trace calls threads, tasks, locks and values."""

from __future__ import annotations

import linecache
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import Line
from mcheck._engines.scenario.system.loops import Loop, all_loops
from mcheck._engines.scenario.telling.values import ScenarioDescriber
from mcheck._engines.scenario.world.actors import Strand
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import ignore
from mcheck._results.data import clip, show
from mcheck._runtime.asyncio.waits import awaited
from mcheck._runtime.places import step_frames
from mcheck._runtime.variables import variables_of

WIDTH = 80  # of a value, or of a line of code within a phrase


def is_watched(frame: FrameType) -> bool:
    return watcher.is_watched(frame.f_code.co_filename)


def watched_frame() -> FrameType | None:
    """The innermost frame with hooks on this thread."""
    return next(filter(is_watched, step_frames(sys._getframe(1))), None)


def line_of(frame: FrameType) -> Line:
    return frame.f_code.co_filename, frame.f_lineno


def short_place(line: Line) -> str:
    """The name of a package's first file is no help without that of its folder."""
    parts = line[0].split(os.sep)
    return f"{'/'.join(parts[-2:] if parts[-1] == '__init__.py' else parts[-1:])}:{line[1]}"


def quoted(line: Line) -> str:
    text = clip(linecache.getline(*line).strip(), WIDTH)
    return f"`{text}` ({short_place(line)})" if text else short_place(line)


def function_name(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}()"


def _watched_frames() -> Iterator[FrameType]:
    """Those of all threads and tasks, the outermost first, since an inner one's names are often aliases."""
    running = sys._current_frames()
    for strand in world.strands:
        stack = list(step_frames(running.get(strand.ident)))[::-1]
        below = _start_of_task(stack)
        tasks = [frame for loop in strand.loops for task in loop.unfinished() for _, frame in awaited(task)]
        yield from filter(is_watched, [*stack[:below], *tasks, *stack[below:]])


def _start_of_task(stack: list[FrameType]) -> int:
    """Where the frames of the running task begin in a stack, or its length if it has none."""
    starts = (at for at, frame in enumerate(stack) if frame.f_code is Loop._run_task.__code__)
    return max(starts, default=len(stack))


def _locals(frame: FrameType) -> dict[str, Any]:
    """Away from its method, `self` means nothing, so its class stands for it."""
    return {
        type(each).__name__ if name == "self" else name: each for name, each in variables_of(frame).items()
    }


class Naming:
    """Gives each thing one name for the whole trace, and no two the same."""

    def __init__(self) -> None:
        self.describer: ScenarioDescriber | None = None  # once the scenario is built
        self.lanes: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # by task
        ignore(self.lanes)
        self._objects: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        ignore(self._objects)
        self._given: Counter[str] = Counter()

    def spell(self, value: Any) -> str:
        if value is None or (type(value) is int and value.bit_length() < 64):  # most values of a long loop
            return repr(value)
        with world.aside():
            return clip(show(self.describer.value(value)), WIDTH) if self.describer else ""

    def name_of(self, obj: Any) -> str:
        """For a lock or the like."""
        with world.aside():
            kind = "a lock" if "lock" in type(obj).__name__.lower() else f"the {type(obj).__name__}"
            if not self.describer:
                return kind
            cls: Any = type(obj)
            if cls.__hash__ is not object.__hash__ or not cls.__weakrefoffset__:
                return self._path_to(obj) or kind
            if obj not in self._objects:
                name = self._path_to(obj) or kind
                self._given[name] += 1
                self._objects[obj] = name if self._given[name] == 1 else f"{name} #{self._given[name]}"
            return self._objects[obj]

    def _path_to(self, obj: Any) -> str | None:
        """By the scenario's attributes, or else by a global, or else by a local."""
        assert self.describer
        frames = list(_watched_frames())
        modules = {id(frame.f_globals): frame.f_globals for frame in frames}.values()
        scopes = [
            self.describer.attributes(),
            *({name: each for name, each in scope.items() if not name.startswith("__")} for scope in modules),
            *map(_locals, frames),
        ]
        return next(filter(None, (self.describer.path_to(obj, scope) for scope in scopes)), None)

    def lane_name(self, lane: Any) -> str:
        if isinstance(lane, Strand):
            return lane.name
        if lane not in self.lanes:
            with world.aside():
                self.lanes[lane] = self._task_name(lane)
        return self.lanes[lane]

    def _task_name(self, task: Any) -> str:
        loop = next((loop for loop in all_loops() if task in loop.tasks), None)
        if loop is None:
            return "a task"
        number, name = loop.number_of(task), task.get_name()
        thread = (loop.strand or loop.maker).name
        if number == 1:
            return thread
        if re.fullmatch(r"Task-\d+|.*\..*", name):
            name = _function_of(task)
        owner = f" of {thread}" if sum(bool(each.tasks_made) for each in all_loops()) > 1 else ""
        return f"{name} (task {number}{owner})"


def _function_of(task: Any) -> str:
    frames = [frame for _, frame in awaited(task)]
    if task is world.current.lane:
        stack = list(step_frames(sys._getframe()))[::-1]
        frames = stack[_start_of_task(stack) :] or frames
    watched = [frame.f_code.co_name for frame in frames if is_watched(frame)]
    return watched[0] if watched else str(getattr(task.get_coro(), "__name__", "task"))
