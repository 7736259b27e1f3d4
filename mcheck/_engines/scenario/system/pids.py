"""The pids of a scenario's processes.

Every execution is another real process, and must not be able to tell, so it goes by the caller's pid. A
`@process` with `crashes=` is plainly no mere thread, so each of its lives has a pid of its own. Those are
above any that the kernel gives out, and so are never a real process's.
"""

from __future__ import annotations

import errno
import os
import re
from typing import Any

import psutil

from mcheck._engines.scenario.steps import EVERYTHING, READ, WRITE, Location
from mcheck._engines.scenario.system.redirect import intercepts, replaces
from mcheck._engines.scenario.world.actors import Life, Wait
from mcheck._engines.scenario.world.kernel import world

_FIRST = 5_000_000
_IN_PROC = re.compile(r"/proc/(\d+)(/.*)?")
_pids: dict[Life | None, int] = {}
_lives: dict[int, Life] = {}  # by pid
_threads: set[str] = set()  # the names of the other processes


def give(life: Life, process: int, *, is_alone: bool) -> None:
    """Note a life of the process with this number. A lone process at first goes on from `__init__`."""
    if life.is_program:
        pid = world.pid if is_alone and not life.is_restart else _FIRST + 1000 * process + life.crashes
        _pids[life], _lives[pid] = pid, life
    elif not is_alone:
        _threads.add(life.name)


def are_mere_threads(names: set[str]) -> bool:
    """Whether these are processes that the user may have meant as programs."""
    return bool(names) and names <= _threads


def pid_of(life: Life | None) -> int:
    return _pids.get(life, world.pid)


def signs_of(life: Life) -> list[Location]:
    """What changes when a process ends or is killed."""
    return [world.place(life), *(world.place(strand) for strand in world.strands if strand.life is life)]


def is_running(life: Life) -> bool:
    """A thread that has ended leaves no sign to read, so the reduction has to be told in another way."""
    for location in signs_of(life):
        world.touch(location, READ)
    is_alive = not life.has_exited and any(strand.life is life for strand in world.strands)
    if not is_alive and not life.dead:
        world.mark(EVERYTHING, WRITE)
    return is_alive


def is_alive(pid: int) -> bool | None:
    """Whether one of the scenario's processes has this pid now, or None if none ever had."""
    if pid == pid_of(world.current.life):
        return True
    if pid not in _lives:
        return True if pid == world.pid else None
    if world.threaded:
        world.switch(Wait("pid", has_effect=False))
    return is_running(_lives[pid])


def check(pid: int) -> bool:
    """Whether a signal for this pid would go to the scenario. It raises if that process is dead."""
    if (alive := is_alive(pid)) is False:
        raise OSError(errno.ESRCH, os.strerror(errno.ESRCH))
    return bool(alive)


def real_path(path: Any) -> Any:
    """For a path in /proc, the one that shows what it should."""
    text = os.fspath(path) if _lives and isinstance(path, str | os.PathLike) else None
    found = _IN_PROC.fullmatch(text) if isinstance(text, str) else None
    if not found or (alive := is_alive(int(found[1]))) is None:
        return path
    return f"/proc/{world.pid if alive else _FIRST}{found[2] or ''}"


@intercepts(os, "getpid")
def _pid(_: Any) -> int:
    return pid_of(world.current.life)


@replaces(vars(psutil)["_psplatform"], "pid_exists")
def _exists(original: Any, pid: int) -> Any:
    """It would compare the pid with the one that /proc shows."""
    alive = is_alive(pid)
    return original(pid) if alive is None else alive
