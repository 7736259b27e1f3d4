"""Every way of reading the time, and `sleep`."""

from __future__ import annotations

import datetime
import os
import select
import sys
import time
from itertools import count
from types import FrameType
from typing import Any

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import CLOCK, NOW, READ, WRITE, Location
from mcheck._engines.scenario.system.redirect import intercepts
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import quietly
from mcheck._runtime.places import step_frames

_CLOCK_ASSUMED = "once code has read the clock, a call takes no time, or lasts until a timer, or for 30 days"
_READINGS: Location = CLOCK, "readings"
# Code that keeps reading the clock takes 50 microseconds for each reading, which is about what it takes here.
_READINGS_PER_NAP, _NAP = 1_000, 0.05
_READINGS_STALLED = (
    50  # between two moves of the clock. Before each, the thorough search can hold a thread up
)
_processor_readings = count()


class Start:
    """What the clocks say when an execution begins. After a fixture, they go on from the real time."""

    epoch: float = 1_893_456_000.5  # 1 January 2030, after whatever was stamped on import, and in mid-second
    uptime: float = 100_000_000


def _is_told(caller: FrameType) -> bool:
    """Whether code can act on a reading. One that goes to a log or only makes a deadline is unseen."""
    for frame in step_frames(caller):
        role, module = watcher.role(frame.f_code, frame.f_globals), str(frame.f_globals.get("__name__"))
        if role == "reporter" or role == "tracked":
            return False
        if role != "mcheck" and not (role == "standard" and frame.f_code.co_name in ("time", "today")):
            return not (role == "standard" and module.startswith(("asyncio", "concurrent")))
    return False


def elapsed() -> float:
    """The seconds since the start, for the scenario's code."""
    if _is_told(sys._getframe(1)):
        if not world.judging:
            world.timing.can_tell_stalls = True
            if world.is_unlimited and world.timing.readings and world.timing.readings_now < _READINGS_STALLED:
                world.switch(Wait("read the clock", has_effect=False))
        world.timing.clock.pin()
        world.touch(NOW, READ)
        if world.calls_made:
            world.outcome.reads_clock_late = True
            world.assumed.add(_CLOCK_ASSUMED)
        if not world.judging:
            _take_a_moment()
    return world.timing.seconds()


def _take_a_moment() -> None:
    """Each reading is later than the last, so their order matters. A loop of them reaches its deadline."""
    world.timing.readings += 1
    world.timing.readings_now += 1
    if world.timing.readings % _READINGS_PER_NAP == 0 and not world.current.atomic:
        world.switch(Wait("sleep", _never, seconds=_NAP, reason=lambda: "time to pass"))
    world.mark(_READINGS, WRITE)


@intercepts(time, "time time_ns monotonic monotonic_ns perf_counter perf_counter_ns")
@intercepts(time, "clock_gettime clock_gettime_ns")
@quietly
def _reading(original: Any, *arguments: Any) -> float:
    is_date = original.__name__.startswith("time") or arguments[:1] == (time.CLOCK_REALTIME,)
    start, seconds = Start.epoch if is_date else Start.uptime, elapsed()
    if original.__name__.endswith("_ns"):
        return round(start * 10**6) * 10**3 + round(seconds * 10**9)
    return start + seconds


@intercepts(time, "process_time process_time_ns thread_time thread_time_ns")
def _processor_time(original: Any) -> float:
    spins.progress()
    seconds = 1 + next(_processor_readings) * _NAP / _READINGS_PER_NAP
    return round(seconds * 10**9) if original.__name__.endswith("_ns") else seconds


@intercepts(os, "times")
def _times(_: Any) -> os.times_result:
    return os.times_result((time.process_time(), 0.0, 0.0, 0.0, Start.uptime + elapsed()))


@intercepts(time, "localtime gmtime ctime")
def _broken_down(original: Any, seconds: float | None = None) -> Any:
    return original(Start.epoch + elapsed() if seconds is None else seconds)


@intercepts(time, "strftime asctime")
def _formatted(original: Any, *arguments: Any) -> Any:
    is_now = len(arguments) == (original.__name__ == "strftime")
    return original(*arguments, time.localtime()) if is_now else original(*arguments)


@intercepts(datetime.datetime, "now")
def _now(original: Any, tz: Any = None) -> Any:
    return original.__self__.fromtimestamp(Start.epoch + elapsed(), tz)


@intercepts(datetime.datetime, "utcnow")
def _utc_now(original: Any) -> Any:
    return original.__self__.fromtimestamp(Start.epoch + elapsed(), datetime.UTC).replace(tzinfo=None)


@intercepts(datetime.date, "today")
def _today(original: Any) -> Any:
    return original.__self__.fromtimestamp(Start.epoch + elapsed())


def _never() -> bool:
    return False


@intercepts(time, "sleep")
def _sleep(original: Any, seconds: Any) -> None:
    if not isinstance(seconds, int | float) or not 0 <= seconds < 9e9:
        original(seconds)  # which raises
    if world.current.atomic or world.judging:  # a call takes any time anyway
        return
    if seconds:
        spins.sleeping()
        world.switch(Wait("sleep", _never, seconds=seconds, reason=lambda: "a sleep to end"))
    elif world.threaded:
        world.switch(Wait("sleep", has_effect=False))


@intercepts(select, "select")
def _select(original: Any, readers: Any, writers: Any, errors: Any, timeout: float | None = None) -> Any:
    if readers or writers or errors or timeout is None:
        return original(readers, writers, errors, timeout)  # which the supervisor refuses
    time.sleep(timeout)
    return [], [], []
