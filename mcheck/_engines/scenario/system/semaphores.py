"""The locks of `multiprocessing`, which are not scheduled. They work for as long as nobody has to wait.

Libraries make one just in case, as tqdm does. A real one is a file in /dev/shm, so these are kept in
private memory.
"""

from __future__ import annotations

import _multiprocessing
import ctypes
import sys
from typing import Any

from mcheck._engines.scenario.steps import WRITE
from mcheck._engines.scenario.system import outsiders
from mcheck._engines.scenario.system.redirect import intercepts, patches
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import unintercepted

_REAL: Any = _multiprocessing.SemLock
_SEMAPHORE = ctypes.c_int64 * 4  # sem_t
_memory: list[Any] = []  # of every semaphore, which has to outlive it


class _Maker:
    """Stands for the class `SemLock`."""

    SEM_VALUE_MAX, _rebuild = _REAL.SEM_VALUE_MAX, _REAL._rebuild

    def __new__(cls, kind: int, value: int, most: int, *_: Any) -> Any:
        _memory.append(semaphore := _SEMAPHORE())
        ctypes.CDLL(None).sem_init(semaphore, 0, value)
        return _REAL._rebuild(ctypes.addressof(semaphore), kind, most, None)


def _acquire(original: Any, block: bool = True, timeout: float | None = None) -> bool:
    _use(original.__self__)
    is_taken = bool(unintercepted(original.__self__.acquire)(False))
    if not is_taken and block and (timeout is None or timeout > 0):
        world.director.refuse(outsiders.waits("for a lock or a queue of multiprocessing"))
    return is_taken


def _release(original: Any, *raised: Any) -> Any:
    _use(original.__self__)
    return original(*raised)


def _use(semaphore: Any) -> None:
    """Another thread may try it meanwhile, which is how a wait comes to light."""
    if world.threaded:
        world.switch(Wait("acquire"))
    world.touch(world.place(semaphore), WRITE)


if sys.platform == "linux":
    patches.replace(_multiprocessing, "SemLock", _Maker)
    intercepts(_Maker(0, 1, 1), "acquire __enter__")(_acquire)
    intercepts(_Maker(0, 1, 1), "release __exit__")(_release)
