"""The threads and tasks that mcheck does not schedule, for want of which nothing may be called a bug.

A fork has none of the caller's threads, and never runs the tasks of a fixture's event loop. And a thread
that an extension module starts runs in real time, which the scenario's clock does not wait for.
"""

from __future__ import annotations

import _thread
import asyncio
import concurrent.futures.thread
import gc
import os
import queue
import sys
import threading
import time
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import islice
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from mcheck._engines.scenario.steps import Line
from mcheck._engines.scenario.system.loops import all_loops, task_line
from mcheck._engines.scenario.world.actors import Strand
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import epoch_of, unintercepted
from mcheck._runtime.asyncio.waits import awaited
from mcheck._runtime.origins import library_among
from mcheck._runtime.patching import Patches
from mcheck._runtime.places import step_frames
from mcheck._runtime.references import ATOMS, references

_MEETING_POINTS = (
    *(_thread.LockType, _thread.RLock, queue.SimpleQueue),
    *(asyncio.AbstractEventLoop, asyncio.Future, asyncio.Queue, asyncio.Event, asyncio.Lock),
)
_DEEPEST = (
    4  # references from a thread's locals: as from `self`, by an event and its condition, to their lock
)
_WIDEST = 500  # objects at each of those depths
_ADVICE = "Start it inside the scenario, or put the library that starts it behind a tool()."
_CALM_LOOKS, _BETWEEN_LOOKS = 2, 0.0002  # seconds. One thread may be about to wake another at the first look
_stat, _getpid, _sleep = os.stat, os.getpid, time.sleep  # a test may mock them


class Doubt(NamedTuple):
    """A refusal in place of a failure."""

    fact: str
    line: Line | None
    library: str | None


class Outside:
    shared: dict[int, tuple[Any, str]] = {}  # by id: what an absent thread or task could use, and its name
    python_threads = 1  # in the caller
    had_native_threads = False  # there
    background_work: Doubt | None = None
    kept: list[list[Any]] = []
    own_threads = 1  # of this execution


def waits(what: str) -> str:
    """The refusal of a wait for real."""
    return (
        f"waits {what} that mcheck does not schedule. Put that library behind a tool(), or use threading, "
        "queue, concurrent.futures or asyncio's own event loop in its place."
    )


# Before the fork


def _locals(frames: Iterable[FrameType]) -> list[Any]:
    return [value for frame in frames for value in list(frame.f_locals.values())]


def _note(name: str, level: list[Any]) -> None:
    for _ in range(_DEEPEST + 1):
        level = [
            each for each in level if not issubclass(type(each), (*ATOMS, type, ModuleType, FunctionType))
        ]
        for each in level:
            if issubclass(type(each), _MEETING_POINTS):
                Outside.shared.setdefault(id(each), (each, name))
        targets = (reference.target for each in level for reference in references(each))
        level = []
        with suppress(RuntimeError):  # the thread is running, and has changed one of them
            level += islice(targets, _WIDEST)


def note_threads() -> None:
    """An idle executor is no loss, since each execution starts its workers anew."""
    stacks = sys._current_frames()
    Outside.python_threads = len(stacks)
    for thread in threading.enumerate():
        is_worker = getattr(thread, "_target", None) is vars(concurrent.futures.thread)["_worker"]
        if thread is not threading.current_thread() and not is_worker:
            _note(f"the thread {thread.name!r}", _locals(step_frames(stacks.get(thread.ident or 0))))


def note_tasks(objects: Iterable[Any], own_loop: Any) -> None:
    """`own_loop` is that of a test's fixtures. A notebook's loop is running, so its tasks are let be."""
    for task in objects:
        if issubclass(type(task), asyncio.Task) and getattr(task, "_coro", None) and not task.done():
            _note(f"the task {task.get_name()!r}", _locals(frame for _, frame in awaited(task)))
            if not task.get_loop().is_running() and not task.get_loop().is_closed() and task_line(task):
                Outside.background_work = _started_before("a task", task_line(task))
    if own_loop and any(not timer.cancelled() for timer in own_loop._scheduled):
        Outside.background_work = Outside.background_work or _started_before("a timer", None)


def _started_before(what: str, line: Line | None) -> Doubt:
    advice = "Start it inside the scenario, and not on import or in a fixture."
    return Doubt(f"has {what} from before it began, which no execution would run. {advice}", line, None)


def note_native_threads(caller: int) -> None:
    """Ask after a fork, for which libraries such as OpenBLAS end the threads that they can start again."""
    Outside.had_native_threads = _count_threads(caller) > Outside.python_threads


def fork() -> int:
    """Fork without letting the user's code run in the child, which nothing has confined yet.

    A library may start its thread again there, so that is kept back. And Python frees what other threads
    held, whose finalizers could remove their temporary folders, so everything is kept alive.
    """
    start, pid, was_collecting = threading.Thread.start, _getpid(), gc.isenabled()

    def keep_back(thread: threading.Thread) -> None:
        return start(thread) if _getpid() == pid else _note(f"the thread {thread.name!r}", [thread])

    patches = Patches()
    patches.replace(threading.Thread, "start", keep_back)
    gc.disable()
    Outside.kept.append(gc.get_objects() if len(sys._current_frames()) > 1 else [])
    try:
        with warnings.catch_warnings(action="ignore"), patches:
            return os.fork()
    finally:
        if _getpid() == pid:
            Outside.kept.pop()
            if was_collecting:
                gc.enable()


def may_not_survive_fork(library: str | None) -> bool:
    """For a crash inside this library, or with None in a direct call into C."""
    return Outside.had_native_threads and library not in sys.stdlib_module_names


def forget() -> None:
    Outside.shared.clear()


# In an execution


def _count_threads(process: int | str) -> int:
    try:
        return _stat(f"/proc/{process}/task").st_nlink - 2
    except OSError:  # only Linux says
        return 0


def _has_native_threads() -> bool:
    """If so, it first lets them finish what they are doing. One that then calls back is refused."""
    if _count_threads("self") <= Outside.own_threads:
        return False
    with world.aside():
        calm = 0
        while calm < _CALM_LOOKS:
            unintercepted(_sleep)(_BETWEEN_LOOKS)
            calm = calm + 1 if sum(state != b"S" for state in thread_states("self")) == 1 else 0
    return True


def thread_states(process: int | str) -> list[bytes]:
    """The kernel's letter for each thread of a process. S is for one that sleeps."""
    states = []
    for file in Path(f"/proc/{process}/task").glob("*/stat"):
        with suppress(OSError):  # it has just ended
            states.append(file.read_bytes().rpartition(b")")[2].split()[0])
    return states


def is_outside() -> bool:
    """Whether the thread that asks is none of the scenario's."""
    return _thread.get_ident() != world.current.ident


def library_called() -> str | None:
    return library_among(frame.f_code.co_filename for frame in step_frames(sys._getframe()))


def _stacks(strand: Strand) -> list[tuple[Line | None, list[FrameType]]]:
    """Where a thread waits, or each task on the loop that it is idle in. The innermost frame is first."""
    tasks = [task for loop in strand.loops if strand.wait.offers for task in loop.unfinished()]
    frames = list(step_frames(sys._current_frames().get(strand.ident)))
    own = strand.line, frames
    return [*((task_line(task), [frame for _, frame in awaited(task)][::-1]) for task in tasks), own]


def _places(strands: Iterable[Strand]) -> list[tuple[Line | None, str | None]]:
    """Each waiter's line and library. Those inside a package with an extension module come first."""
    places = [
        (line, library_among(frame.f_code.co_filename for frame in frames))
        for strand in strands
        for line, frames in _stacks(strand)
    ]
    places.sort(key=lambda place: (not _has_extension(place[1]), not place[0]))
    nearest = next((line for line, _ in places if line), None)
    return [(line or nearest, library) for line, library in places]


def waiting_place(strand: Strand) -> tuple[Line | None, str | None]:
    return _places([strand])[0]


@cache
def _has_extension(package: str | None) -> bool:
    return package not in (None, *sys.stdlib_module_names) and any(
        name.partition(".")[0] == package
        and str(getattr(module, "__dict__", {}).get("__file__")).endswith(tuple(EXTENSION_SUFFIXES))
        for name, module in list(sys.modules.items())
    )


def _absent_partner() -> str | None:
    """The name of an absent thread or task with which this execution has shared something."""
    return next((name for each, name in Outside.shared.values() if world.names.known(each)), None)


def assumptions() -> set[str]:
    partner = _absent_partner()
    return {f"it does no harm that {partner}, from before the scenario, never runs"} if partner else set()


def behind_failure(line: Line | None, library: str | None = None) -> Doubt | None:
    """For something that fails after a wait, which may have been for an absent thread."""
    if partner := _absent_partner():
        fact = f"depends on {partner}, which was running before the scenario began, so no execution has it."
        return Doubt(f"{fact} {_ADVICE}", line, library)
    return None


def work_never_run() -> Doubt | None:
    """For callbacks on a loop from before the scenario, which in a plain run would be run elsewhere."""
    for loop in all_loops():
        is_idle = not epoch_of(loop.loop) and not loop.has_run and not loop.loop.is_running()
        if is_idle and (loop.ready or loop.arrivals or loop.timers):
            fact = "gives work to an event loop from before the scenario began, which no execution runs."
            return Doubt(f"{fact} Use asyncio.get_running_loop().", None, None)
    return None


def behind_deadlock(stuck: list[Strand]) -> Doubt | None:
    line, library = _places(stuck)[0]
    is_explained = all(strand.wait.operation == "join" or strand.wait.is_held() for strand in stuck)
    is_native = _has_native_threads() and not is_explained
    if doubt := None if is_explained else behind_failure(line, library):
        return doubt
    if is_native or (Outside.had_native_threads and _has_extension(library) and not is_explained):
        return Doubt(waits("for a thread of an extension module"), line, library)
    return None


def behind_timeout() -> Doubt | None:
    """The clock may not move while a call is waiting for real work."""
    if _has_native_threads():
        waiting = [strand for strand in world.strands if strand.wait.operation != "sleep"]
        for line, library in _places(waiting)[:1]:
            if _has_extension(library):
                return Doubt(waits("for a thread of an extension module"), line, library)
    return None
