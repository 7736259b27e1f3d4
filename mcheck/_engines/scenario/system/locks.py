"""Locks and simple queues, on which all else in `threading`, `queue` and `concurrent.futures` is built.

The real objects keep the state. A thread waits in the world until the real operation cannot block.
"""

from __future__ import annotations

import _thread
import concurrent.futures.thread
import queue
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from types import FrameType
from typing import Any

from mcheck._engines.scenario.memory.roles import Role, role_of
from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.steps import READ, WRITE, Line, Location
from mcheck._engines.scenario.system import redirect
from mcheck._engines.scenario.system.redirect import intercepts, patches
from mcheck._engines.scenario.world.actors import Life, Strand, Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import epoch_of, quietly, unintercepted
from mcheck._runtime.origins import is_forwarding
from mcheck._runtime.places import place, user_line
from mcheck._runtime.variables import variables_of

_UNSCHEDULED = Role.RUNTIME, Role.OURS  # their locks guard a few lines that call nothing of the user's
_LOCK, _RLOCK, _QUEUE = _thread.allocate_lock(), _thread.RLock(), queue.SimpleQueue[Any]()


@dataclass
class _Hold:
    strand: Strand
    line: Line | None  # known only while a trace is made
    is_borrowed: bool
    of_library: Any = None  # the lock itself, if a library has taken it for its own ends


_holds: dict[int, _Hold] = {}  # by the number of the lock


def count_held(strand: Strand) -> int:
    return sum(hold.strand is strand for hold in _holds.values())


def is_lock(obj: Any) -> bool:
    return type(obj) in (_thread.LockType, _thread.RLock)


def free_for(lock: Any, life: Life) -> None:
    """If a life that has been killed holds a lock, make that as new."""
    location = world.place(lock)
    if (hold := _holds.get(location[0])) and hold.strand.life is life:
        del _holds[location[0]]
        lock._at_fork_reinit()
        world.open(location)


def free_those_of_libraries(strand: Strand) -> None:
    """For a thread that is killed. A real kill would take such a lock with it, wherever `self` keeps it."""
    for hold in list(_holds.values()):
        if hold.strand is strand and hold.of_library and strand.life:
            free_for(hold.of_library, strand.life)


def _caller() -> FrameType:
    """The frame that uses a lock. mcheck's hooks and handlers may be in between."""
    frame = sys._getframe(2)
    while frame.f_back and (frame.f_code.co_filename == redirect.__file__ or is_forwarding(frame)):
        frame = frame.f_back
    return frame


def _role(frame: FrameType) -> Role:
    return role_of(frame.f_code, frame.f_globals)


# The standard library takes a lock with no switch, and most often frees it in the same step. Such a step only
# needs the lock to be free, so two of them commute. These are the locks that the running step has so taken.
_taken_quietly: list[Any] = []


def _take_quietly(original: Any) -> bool:
    location = world.place(original.__self__)
    world.mark(location, READ)
    if is_taken := original(False):
        _taken_quietly.append(original.__self__)
    return bool(is_taken)


def before_pause() -> None:
    """A lock that outlasts the step is held like any other."""
    while _taken_quietly:
        location = world.place(lock := _taken_quietly.pop())
        world.mark(location, WRITE)
        _holds[location[0]] = _Hold(world.current, world.current.line, False, lock)


def _is_free(lock: Any) -> bool:
    if type(lock) is _thread.LockType:
        return not unintercepted(lock.locked)()
    return _thread.RLock.__repr__(lock).startswith("<unlocked")  # only Python 3.14 has a method that says


def _lock_name(lock: Any) -> str:
    return world.narrator.name_of(lock) if world.narrator else "a lock"


def _reason(lock: Any, frame: FrameType, strand: Strand) -> str:
    """What a thread waits for. A condition, and all that is built on one, blocks on a lock of its own."""
    waited, verb = None, ""
    while frame.f_back and _role(frame) is Role.TRACKED:
        if frame.f_code.co_name == "run":  # a thread or an executor called this directly
            break
        waited, verb, frame = variables_of(frame).get("self", waited), frame.f_code.co_name, frame.f_back
    hold = _holds.get(world.names.of(lock))
    if waited is not None and hold and hold.strand is strand:
        name = _lock_name(waited)
        phrases = {
            "get": f"an item in {name}",
            "put": f"room in {name}",
            "join": f"the items of {name} to be done",
        }
        return phrases.get(verb) or (
            name if verb in ("acquire", "__enter__", "result") else f"a signal on {name}"
        )
    name = _lock_name(lock if waited is None else waited)
    if hold is None:
        return f"{name}, which a thread from outside the scenario holds"
    since = f" since {place(*hold.line)}" if hold.line else ""
    if hold.strand is strand:
        return f"{name}, which it has itself held{since}"
    if hold.strand.life and hold.strand.life.dead:
        return (
            f"{name}, held{since} by {hold.strand.name} when it was killed. What `self` holds outlives a kill"
        )
    return f"{name}, held by {hold.strand.name}{since}" + (
        "" if hold.strand in world.strands else ", which has ended"
    )


def _is_held_against(strand: Strand, lock: Any, frame: FrameType) -> bool:
    """A condition blocks on a lock that the waiter itself has taken, and that any thread may release."""
    hold = _holds.get(world.names.of(lock))
    return hold is not None and (hold.strand is not strand or _role(frame) is Role.WATCHED)


def _take(lock: Any, blocking: bool, timeout: float, frame: FrameType) -> bool:
    """Wait until the lock can be had. False if it cannot."""
    strand, location = world.current, world.place(lock)
    is_shared = world.threaded or world.mortal
    outlives = strand.life is not None and epoch_of(lock) < strand.life.epoch
    if not blocking or timeout == 0:
        if is_shared:
            world.switch(Wait("acquire", has_effect=outlives))
    elif is_shared or not _is_free(lock):
        seconds = timeout if timeout > 0 else None
        world.switch(
            Wait(
                "acquire",
                lambda: _is_free(lock),
                location,
                seconds,
                reason=lambda: _reason(lock, frame, strand),
                has_effect=outlives,
                is_held=lambda: _is_held_against(strand, lock, frame),
            )
        )
    role = _role(frame)
    if not _is_free(lock):
        world.touch(location, READ)
        if role is Role.WATCHED:
            world.tell("sync", f"fails to acquire {_lock_name(lock)}", None, location)
        return False
    world.mark(location, WRITE)
    spins.locked(location)
    is_librarys = role is not Role.WATCHED and strand.in_library
    is_borrowed = outlives and is_librarys
    strand.borrowed += is_borrowed
    line = user_line(frame) if world.narrator else None
    # A condition's waiter takes a new lock and blocks on it, and whoever wakes it has to find that held.
    is_for_waiting = role is Role.TRACKED and frame.f_code.co_name == "wait"
    is_lost_with_it = is_librarys and not is_for_waiting
    _holds[location[0]] = _Hold(strand, line, is_borrowed, lock if is_lost_with_it else None)
    if role is Role.WATCHED and world.narrator:
        world.tell("sync", f"acquires {_lock_name(lock)}", None, location)
    elif world.narrator:
        world.narrator.libraries.note_lock(location)
    return True


def _give_up(lock: Any, frame: FrameType) -> None:
    location = world.place(lock)
    if world.threaded:
        world.switch(Wait("release", has_effect=False))
    world.open(location)
    spins.unlocked(location)
    if hold := _holds.pop(location[0], None):
        hold.strand.borrowed -= hold.is_borrowed
    if world.narrator and _role(frame) is Role.WATCHED:
        world.tell("sync", f"releases {_lock_name(lock)}", None, location)


@intercepts(_LOCK, "acquire __enter__")
@intercepts(_RLOCK, "acquire __enter__")
@quietly
def _acquire(original: Any, blocking: bool = True, timeout: float = -1) -> Any:
    lock, frame = original.__self__, _caller()
    if (timeout != -1 and (not blocking or timeout < 0)) or (
        type(lock) is not _thread.LockType and lock._is_owned()
    ):
        spins.locked(world.place(lock, "depth"))
        return original(blocking, timeout)  # an error, or once more by its owner
    role = _role(frame)
    if (role in _UNSCHEDULED and original(False)) or (role is Role.STANDARD and _take_quietly(original)):
        return True
    return _take(lock, blocking, timeout, frame) and original(False)


@intercepts(_LOCK, "release __exit__")
@intercepts(_RLOCK, "release __exit__")
@quietly
def _release(original: Any, *raised: Any) -> Any:
    lock = original.__self__
    is_last = type(lock) is _thread.LockType or (
        lock._is_owned() and " count=1 " in _thread.RLock.__repr__(lock)
    )
    if not is_last:
        spins.unlocked(world.place(lock, "depth"))
    if is_last and lock in _taken_quietly:
        _taken_quietly.remove(lock)
    elif is_last and (_role(frame := _caller()) not in _UNSCHEDULED or world.names.known(lock) in _holds):
        _give_up(lock, frame)
    return original(*raised)


@intercepts(_RLOCK, "_release_save")
def _release_all(original: Any) -> Any:
    before_pause()
    _give_up(original.__self__, _caller())
    return original()


@intercepts(_RLOCK, "_acquire_restore")
def _acquire_again(original: Any, state: Any) -> Any:
    _take(original.__self__, True, -1, _caller())
    return original(state)


@intercepts(_LOCK, "locked")
@intercepts(_RLOCK, "locked")
@intercepts(_QUEUE, "empty qsize")
@quietly
def _look(original: Any) -> Any:
    if world.threaded:
        world.switch(Wait("read", has_effect=False))
    world.touch(world.place(original.__self__), READ)
    return original()


def _is_empty(held: Any) -> bool:
    return bool(unintercepted(queue.SimpleQueue.empty.__get__(held))())


@intercepts(_QUEUE, "put put_nowait")
@quietly
def _put(original: Any, *arguments: Any, **keywords: Any) -> Any:
    held = original.__self__
    if world.threaded:
        world.switch(Wait("put", has_effect=False))
    if _is_empty(held):
        world.open(world.place(held))
    world.races.release(world.place(held))
    world.touch(world.place(held), WRITE)
    return original(*arguments, **keywords)


@intercepts(_QUEUE, "get get_nowait")
@quietly
def _get(original: Any, block: bool = True, timeout: float | None = None) -> Any:
    held = original.__self__
    location: Location = world.place(held)
    if original.__name__ == "get" and block and timeout is not None and timeout < 0:
        return original(block, timeout)
    if original.__name__ == "get" and block and timeout != 0:
        reason = lambda: f"an item in {_lock_name(held)}"  # noqa: E731
        world.switch(
            Wait("get", lambda: not _is_empty(held), location, timeout, reason=reason, has_effect=False)
        )
    elif world.threaded:
        world.switch(Wait("get", has_effect=False))
    if _is_empty(held):
        world.touch(location, READ)
        raise queue.Empty
    world.touch(location, WRITE)
    return original()


# It only keeps `submit` from racing with the interpreter's exit, yet it would order all executors.
patches.replace(concurrent.futures.thread, "_global_shutdown_lock", nullcontext())
