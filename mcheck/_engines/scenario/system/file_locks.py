"""`flock` and `lockf`. All the scenario's processes are really one, so the locks are kept here."""

from __future__ import annotations

import errno
import fcntl
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mcheck._engines.scenario.steps import FILES, READ, WRITE, Location
from mcheck._engines.scenario.system.files import Folder, OpenFile
from mcheck._engines.scenario.system.redirect import intercepts
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world


class _Lock(NamedTuple):
    owner: object  # the open file for `flock`, and the process for `lockf`
    holder: str
    start: float
    end: float
    exclusive: bool


_locks: dict[Location, list[_Lock]] = {}


def _location(kind: str, opened: OpenFile) -> Location:
    return FILES, f"{kind} on the {opened.contents[1]}"


def _owner(kind: str, opened: OpenFile) -> object:
    return opened if kind == "flock" else opened.life


def inherit(descriptor: int, *, exclusive: bool) -> None:
    """Take over the `flock` that a fixture holds."""
    opened = Folder.descriptors[descriptor]
    held = _Lock(opened, "a file that was open before the scenario", 0, math.inf, exclusive)
    _locks.setdefault(_location("flock", opened), []).append(held)


def _unlock(location: Location, owner: object, start: float = 0, end: float = math.inf) -> bool:
    """Give up an owner's part of a range. False if it had none."""
    held = _locks.get(location, [])
    lost = [lock for lock in held if lock.owner is owner and lock.start < end and start < lock.end]
    for lock in lost:
        held.remove(lock)
        rests = lock._replace(end=start), lock._replace(start=end)
        held += [rest for rest in rests if rest.start < rest.end]
        world.touch(location, WRITE)
    return bool(lost)


@intercepts(fcntl, "flock lockf")
def _lock(original: Any, file: Any, operation: int, length: int = 0, start: int = 0, whence: int = 0) -> Any:
    descriptor = file if isinstance(file, int) else file.fileno()
    kind, opened = original.__name__, Folder.descriptors.get(descriptor)
    if opened is None:
        world.director.refuse("locks a file outside the execution's own folder. Use a relative path.")
    start += {
        os.SEEK_CUR: lambda: os.lseek(descriptor, 0, 1),
        os.SEEK_END: lambda: os.fstat(descriptor).st_size,
    }.get(whence, int)()
    location, owner = _location(kind, opened), _owner(kind, opened)
    wanted = _Lock(
        owner, world.current.name, start, start + (length or math.inf), bool(operation & fcntl.LOCK_EX)
    )
    if kind == "flock" and location not in _locks and _is_held_outside(opened):
        _locks[location] = [_Lock(None, "something from before the scenario", 0, math.inf, exclusive=True)]
    world.switch(Wait("lock"))
    if operation & fcntl.LOCK_UN:
        _unlock(location, owner, wanted.start, wanted.end)
        world.tell("file", f"unlocks {opened.name}")
        return None
    if kind == "flock":  # it converts a lock by dropping it first
        _unlock(location, owner)
    while rivals := _rivals(location, wanted):
        world.touch(location, READ)
        reason = f"the lock on {opened.name}, held by {' and '.join(rivals)}"
        if operation & fcntl.LOCK_NB:
            world.tell("file", f"fails to get {reason}")
            raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        world.tell("file", f"waits for {reason}")
        world.switch(Wait("lock", watching={location: READ}, reason=reason.__str__))
    _unlock(location, owner, wanted.start, wanted.end)
    _locks.setdefault(location, []).append(wanted)
    world.touch(location, WRITE)
    world.tell("file", f"locks {opened.name}")
    return None


def _is_held_outside(opened: OpenFile) -> bool:
    """As by a fixture's library that has given up its descriptor in the fork. Only the kernel knows."""
    with world.aside(), suppress(FileNotFoundError), Path(Folder.path, opened.name).open("rb") as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _rivals(location: Location, wanted: _Lock) -> list[str]:
    return [
        lock.holder
        for lock in _locks.get(location, ())
        if lock.owner is not wanted.owner and (lock.exclusive or wanted.exclusive)
        if lock.start < wanted.end and wanted.start < lock.end
    ]


@intercepts(fcntl, "fcntl")
def _control(original: Any, file: Any, command: int, *arguments: Any) -> Any:
    if command in (fcntl.F_SETLK, fcntl.F_SETLKW):
        world.director.refuse(
            "locks a file with fcntl.fcntl(), which is not modelled. Use lockf() or flock()."
        )
    return original(file, command, *arguments)


def _on_close(descriptor: int) -> str | None:
    opened = Folder.descriptors[descriptor]
    is_last = sum(other is opened for other in Folder.descriptors.values()) == 1
    kinds = ("flock", "lockf") if is_last else ("lockf",)
    freed = [_unlock(_location(kind, opened), _owner(kind, opened)) for kind in kinds]
    return f"its lock on {opened.name} is freed" if any(freed) else None


Folder.on_close.append(_on_close)
