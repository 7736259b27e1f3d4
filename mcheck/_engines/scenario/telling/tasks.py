"""Tells of what asyncio does among tasks without any step of its own: locks and cancellations."""

from __future__ import annotations

import asyncio
import sys
from collections import defaultdict
from functools import wraps
from types import FrameType
from typing import Any

from mcheck._engines.scenario.memory.roles import Role, role_of
from mcheck._engines.scenario.steps import PEEK, READ, WRITE, Footprint
from mcheck._engines.scenario.system.loops import task_line
from mcheck._engines.scenario.telling.moments import Record
from mcheck._engines.scenario.telling.naming import function_name, is_watched, quoted
from mcheck._engines.scenario.telling.score import TIMER
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import quietly
from mcheck._runtime.asyncio.waits import awaited
from mcheck._runtime.origins import package_of
from mcheck._runtime.places import step_frames

LOCKS = asyncio.Lock, asyncio.Semaphore
_LAST_USED = 6  # of those. A task tests its condition in the last few lines before it waits
_RECENT = 500  # moments, among which to look for a task's last step. A long trace may have many cancellations


def _role(frame: FrameType) -> Role:
    return role_of(frame.f_code, frame.f_globals)


def _caller() -> FrameType | None:
    """The innermost frame that is neither mcheck's nor the standard library's."""
    frames = step_frames(sys._getframe())
    return next((each for each in frames if _role(each) in (Role.WATCHED, Role.LIBRARY)), None)


def _direct_caller() -> FrameType:
    frames = step_frames(sys._getframe())
    return next((each for each in frames if _role(each) not in (Role.OURS, Role.CARRIER)), sys._getframe())


class Tasks:
    """Only the execution that makes a trace has these wrappers, which add no step to it."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._holders: dict[str, list[str]] = defaultdict(list)  # by the name of the lock
        self._wanted: dict[str, str] = {}  # the lock that each task waits for
        self._cancelled: set[int] = set()  # the lanes that have yet to learn of it

    def wrap_locks(self) -> None:
        for cls in LOCKS:
            self._wrap(cls)

    def _wrap(self, cls: Any) -> None:
        acquire, release = cls.acquire, cls.release
        ask, answer, give_up = quietly(self._ask), quietly(self._answer), quietly(self._give_up)

        @wraps(acquire)
        async def acquiring(lock: Any) -> Any:
            since, is_taken = ask(lock), False
            try:
                is_taken = await acquire(lock)
                return is_taken
            finally:
                answer(lock, since, is_taken)

        @wraps(release)
        def releasing(lock: Any) -> None:
            release(lock)
            give_up(lock)

        cls.acquire, cls.release = acquiring, releasing

    @staticmethod
    def _is_told() -> bool:
        return (
            world.is_live() and not world.judging and (frame := _caller()) is not None and is_watched(frame)
        )

    def _say(self, text: str, lock: Any, *, is_locking: bool) -> str:
        location = world.place(lock)
        footprint = {location: WRITE} if is_locking else {}
        return self._record.say(text, location=location, footprint=footprint, is_locking=is_locking).lane

    def _ask(self, lock: Any) -> int | None:
        """The segment in which a task asks for a lock, if the trace is to show it."""
        if not self._is_told():
            return None
        score = self._record.score
        with world.aside():
            has_to_wait = lock.locked() or any(not each.cancelled() for each in lock._waiters or ())
        if has_to_wait:
            name = self._record.naming.name_of(lock)
            self._wanted[self._say(f"waits for {self._held(name)}", lock, is_locking=True)] = name
            score.queueing.add(score.lane)
        return score.now

    def _held(self, name: str) -> str:
        return f"{name}, held by {' and '.join(self._holders[name])}" if self._holders[name] else name

    def _answer(self, lock: Any, since: int | None, is_taken: bool) -> None:
        if since is None or not world.is_live():
            return
        score, name = self._record.score, self._record.naming.name_of(lock)
        lane = self._say(
            f"{'acquires' if is_taken else 'stops waiting for'} {name}", lock, is_locking=is_taken
        )
        self._wanted.pop(lane, None)
        score.queueing.discard(score.lane)
        if is_taken:
            self._holders[name].append(lane)
            score.take(world.place(lock), since)

    def _give_up(self, lock: Any) -> None:
        if self._is_told():
            name = self._record.naming.name_of(lock)
            lane, holders = self._say(f"releases {name}", lock, is_locking=False), self._holders[name]
            if holders:
                holders.remove(lane if lane in holders else holders[0])
            self._record.score.free(world.place(lock))

    def lock_awaited(self, lane: str) -> str | None:
        """With its holders, as a phrase."""
        return self._held(self._wanted[lane]) if lane in self._wanted else None

    def cancels(self, task: Any) -> None:
        """A task is about to be asked to stop. Those that only a library knows of are left out."""
        record, caller = self._record, _caller()
        with world.aside():
            frames = [frame for _, frame in awaited(task)]
            is_shown = any(map(is_watched, frames)) or (caller is not None and is_watched(caller))
            if task.done() or not is_shown or record.score.number_of(task) in self._cancelled:
                return
            line = task_line(task)
        self._cancelled.add(record.score.number_of(task))
        stack = list(step_frames(sys._getframe()))
        name = record.naming.lane_name(task)
        where = f", which is at {quoted(line)}" if line else ""
        if any(each.f_code.co_name == "_cancel_leftovers" for each in stack):
            record.say("is cancelled, since its loop is closing", line, name, is_detail=True)
            return
        through = f", through {package_of(caller)}" if caller and not is_watched(caller) else ""
        if record.score.stretches[-1].operation == TIMER and task is world.current.lane:
            moment = record.say("is cancelled by its timeout", line)
        elif name == record.naming.lane_name(world.current.lane):
            moment = record.say(f"is cancelled{through}", line, is_detail=bool(through))
        else:
            moment = record.say(f"cancels {name}{through}{where}")
        moment.victim, moment.footprint = record.score.number_of(task), self._interests(task)
        moment.is_detail |= line is None and not is_watched(_direct_caller())

    def _interests(self, task: Any) -> Footprint:
        """A cancellation races with whatever changes the things that the task used before it waited."""
        stretches, lane = self._record.score.stretches, self._record.score.number_of(task)
        own = [each for each in self._record.moments[-_RECENT:] if stretches[each.segment].lane == lane]
        used: Footprint = {}
        for moment in own[-_LAST_USED:]:
            used |= moment.footprint if moment.step == own[-1].step else {}
        return {location: READ if mode & (READ | WRITE) else PEEK for location, mode in used.items()}

    def resumes(self, task: Any) -> None:
        """Say where a cancellation lands."""
        record = self._record
        if record.score.lane not in self._cancelled:
            return
        with world.aside():
            if not (task._must_cancel or (task._fut_waiter is not None and task._fut_waiter.cancelled())):
                return
            frames, line = [frame for _, frame in awaited(task)], task_line(task)
            is_late = task._must_cancel and task._fut_waiter is not None
        self._cancelled.discard(record.score.lane)
        inner = next((each for each in reversed(frames) if _role(each) in (Role.WATCHED, Role.LIBRARY)), None)
        inside = f" inside {function_name(inner)}" if inner and not is_watched(inner) else ""
        late = ", although what it waited for has come" if is_late else ""
        record.say(
            f"gets CancelledError{inside}{late}",
            line,
            record.naming.lane_name(task),
            is_detail=not (inside or late),
            is_landing=True,
        )
