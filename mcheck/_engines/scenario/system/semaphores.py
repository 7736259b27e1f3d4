"""The locks of `multiprocessing`, on which its events, conditions and barriers are built too.

A thread waits in the world until the real operation cannot block. A semaphore is usually a file in /dev/shm,
so these are kept in private memory.
"""

from __future__ import annotations

import _multiprocessing
import ctypes
import sys
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.steps import READ, WRITE, Location
from mcheck._engines.scenario.system import outsiders
from mcheck._engines.scenario.system.redirect import intercepts, patches, replaces
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import epoch_of, unintercepted

_REAL: Any = _multiprocessing.SemLock
_SEMAPHORE = ctypes.c_int64 * 4  # sem_t
_RECURSIVE = 0  # the kind of an `RLock`
_taken: set[Location] = set()  # those that the scenario has ever acquired
_memory: list[Any] = []  # of every semaphore, which has to outlive it


class _Maker:
    """Stands for the class `SemLock`."""

    SEM_VALUE_MAX, _rebuild = _REAL.SEM_VALUE_MAX, _REAL._rebuild

    def __new__(cls, kind: int, value: int, most: int, *_: Any) -> Any:
        _memory.append(semaphore := _SEMAPHORE())
        ctypes.CDLL(None).sem_init(semaphore, 0, value)
        return _REAL._rebuild(ctypes.addressof(semaphore), kind, most, None)


def _is_free(semaphore: Any) -> bool:
    return not unintercepted(semaphore._is_zero)()


def _acquire(original: Any, block: bool = True, timeout: float | None = None) -> bool:
    semaphore = original.__self__
    location, attempt = world.place(semaphore), partial(unintercepted(semaphore.acquire), False)
    if semaphore.kind == _RECURSIVE and semaphore._is_mine():
        return bool(attempt())
    if block and (timeout is None or timeout > 0):
        # Another real process may have held it at the fork, and its release would never be seen.
        if not _is_free(semaphore) and not epoch_of(semaphore) and location not in _taken:
            world.director.refuse(outsiders.waits("for a lock of multiprocessing from before the scenario"))
        reason = "a lock or a semaphore of multiprocessing"
        world.switch(Wait("acquire", partial(_is_free, semaphore), location, timeout, reason=reason.__str__))
    elif world.threaded:
        world.switch(Wait("acquire"))
    if not attempt():
        world.touch(location, READ)
        return False
    _taken.add(location)
    world.mark(location, WRITE)
    spins.locked(location)
    return True


def _release(original: Any, *raised: Any) -> Any:
    semaphore = original.__self__
    if semaphore.kind == _RECURSIVE and semaphore._is_mine() and semaphore._count() > 1:
        return original(*raised)
    world.switch(Wait("acquire"))
    location = world.place(semaphore)
    if not _is_free(semaphore):
        world.open(location)
    world.mark(location, WRITE)
    spins.unlocked(location)
    return original(*raised)


def _look(original: Any) -> Any:
    if world.threaded:
        world.switch(Wait("read", has_effect=False))
    world.touch(world.place(original.__self__), READ)
    return original()


@replaces(ThreadPool, "_setup_queues")
def _start_pool(*_: Any) -> None:
    world.director.refuse(
        "uses multiprocessing's ThreadPool, whose threads wake each other through a pipe that mcheck does "
        "not schedule. Use concurrent.futures.ThreadPoolExecutor."
    )


if sys.platform == "linux":
    patches.replace(_multiprocessing, "SemLock", _Maker)
    intercepts(_Maker(0, 1, 1), "acquire __enter__")(_acquire)
    intercepts(_Maker(0, 1, 1), "release __exit__")(_release)
    intercepts(_Maker(0, 1, 1), "_get_value _is_zero")(_look)
