"""File locks. They are the kernel's own, taken without blocking, and a thread that is refused one waits here.

`flock` belongs to an open file, so it is taken on the real descriptor. A POSIX record lock belongs to a
process, and all the scenario's processes are really one. So each has an opening of its own of the file, on
which it takes the same locks in the form that belongs to an open file (F_OFD_SETLK).
"""

from __future__ import annotations

import errno
import fcntl
import os
import re
import shutil
import struct
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mcheck._engines.scenario.steps import FILES, READ, WRITE, Footprint, Location
from mcheck._engines.scenario.system import descriptors, files, pids
from mcheck._engines.scenario.system.files import Folder, Inode, OpenFile
from mcheck._engines.scenario.system.redirect import intercepts
from mcheck._engines.scenario.world.actors import Life, Wait
from mcheck._engines.scenario.world.kernel import world

_OFD_GET, _OFD_SET, _OFD_WAIT = 36, 37, 38  # Linux's F_OFD_GETLK, F_OFD_SETLK and F_OFD_SETLKW
_LAYOUT = struct.Struct("hhqqi4x")  # of Linux's `struct flock`
_HELD = re.compile(r"OFDLCK +ADVISORY +(\w+) .* (\d+) (\d+|EOF)$", re.MULTILINE)
_HELD_OUTSIDE = (
    "needs the lock on {}, which was taken before the scenario began, or in code that is not Python. Take it "
    "inside the scenario."
)
_NO_PROGRAM = (
    ", which has ended without closing it (a @process is a thread, and one with crashes=0 is a program, "
    "whose exit would free the lock)"
)
_APART = "processes that take record locks (lockf) are separate programs. Threads of one share such a lock"


class _Record(NamedTuple):
    """A `struct flock`."""

    kind: int
    whence: int
    start: int
    length: int
    pid: int = 0


_flocked: dict[OpenFile, str] = {}  # who has taken the `flock` that each holds
_openings: dict[Inode, dict[Life | None, int]] = defaultdict(dict)  # the descriptor of each process's own
_awaited: dict[object, tuple[Life | None, Callable[[], list[Life | None]]]] = {}  # a process, and by whom


def _locks(inode: Inode) -> Location:
    return FILES, f"locks on {inode.label}"


def _opened(descriptor: int) -> OpenFile:
    opened = descriptors.reach(descriptor, READ)
    if opened is None:
        os.fstat(descriptor)  # which raises if it is closed
        world.director.refuse("locks a file outside the execution's own folder. Use a relative path.")
    return opened


def _explained(reason: str, holders: list[str]) -> str:
    gone = {*holders} - {strand.name for strand in world.strands}
    return reason + _NO_PROGRAM if pids.are_mere_threads(gone) else reason


def _take(
    opened: OpenFile,
    attempt: Callable[[], object],
    rivals: Callable[[], Iterable[Life | None]],
    *,
    waits: bool,
) -> None:
    """Take the steps of an attempt that raises `BlockingIOError` while another has the lock.

    `rivals` gives the processes whose record locks may be in the way.
    """
    location = _locks(opened.inode)
    while True:
        try:
            attempt()
        except BlockingIOError:
            world.touch(location, READ)
            names = _other_holders(opened) or [life.name if life else "__init__" for life in rivals()]
            if waits and not names:  # so its release would never be seen
                world.director.refuse(_HELD_OUTSIDE.format(opened.name))
            reason = f"the lock on {opened.name}, held by {' and '.join(names) or 'something outside'}"
            world.tell("file", f"{'waits for' if waits else 'fails to get'} {reason}")
            if not waits:
                raise
        else:
            world.touch(location, WRITE)
            return
        watching: Footprint = {location: READ}
        for life in filter(None, _openings[opened.inode]):  # its locks end when it does
            watching |= dict.fromkeys(pids.signs_of(life), READ)
        world.switch(Wait("lock", watching=watching, reason=partial(_explained, reason, names)))


def _number(file: Any) -> int:
    if not hasattr(file, "fileno") and not (isinstance(file, int) and file >= 0):
        _control(file, fcntl.F_GETFD)  # which raises
    return int(file if isinstance(file, int) else file.fileno())


# Locks that belong to an open file


def make_own(path: str) -> None:
    """The caller keeps its `flock` on a file whatever an execution does, so the execution gets a copy."""
    if os.path.isfile(path):
        os.replace(shutil.copy2(path, f"{path}.mcheck"), path)


def inherit(descriptor: int, *, exclusive: bool) -> None:
    """Take over the `flock` that a fixture holds. One on a folder cannot be had, and stays the caller's."""
    if os.path.isfile(files.path_of(descriptor)):
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        _flocked[Folder.descriptors[descriptor]] = "a file that was open before the scenario"


def _other_holders(opened: OpenFile) -> list[str]:
    return [name for other, name in _flocked.items() if other.inode is opened.inode and other is not opened]


def _hold(opened: OpenFile, unlock: Callable[[int], object]) -> None:
    _flocked[opened] = world.current.name
    if life := world.current.life:
        life.on_exit.append(partial(_unlock_at_exit, opened, life, unlock))


def _unlock_at_exit(opened: OpenFile, life: Life, unlock: Callable[[int], object]) -> str | None:
    """A file that `__init__` has opened is inherited by every process, so its lock outlasts any one."""
    copies = [descriptor for descriptor, other in Folder.descriptors.items() if other is opened]
    if (
        opened not in _flocked
        or not copies
        or not all(descriptors.is_owned_by(each, life) for each in copies)
    ):
        return None
    del _flocked[opened]
    unlock(copies[0])
    world.touch(_locks(opened.inode), WRITE)
    return f"its lock on {opened.name} is freed"


@intercepts(fcntl, "flock")
def _flock(original: Any, file: Any, operation: int) -> None:
    descriptor = _number(file)
    world.switch(Wait("lock"))
    opened = _opened(descriptor)
    if _flocked.pop(opened, None):  # the kernel drops a lock before it converts it
        world.touch(_locks(opened.inode), WRITE)
    attempt = partial(original, descriptor, operation | fcntl.LOCK_NB)
    _take(opened, attempt, tuple, waits=not operation & fcntl.LOCK_NB)
    if not operation & fcntl.LOCK_UN:
        _hold(opened, lambda copy: original(copy, fcntl.LOCK_UN))
    world.tell("file", f"{'unlocks' if operation & fcntl.LOCK_UN else 'locks'} {opened.name}")


# Locks that belong to a process


def _control(descriptor: int, command: int, argument: Any = 0) -> Any:
    with world.aside():
        return fcntl.fcntl(descriptor, command, argument)


def _own_opening(descriptor: int, inode: Inode) -> int:
    if sys.platform != "linux":
        world.director.refuse("takes a POSIX record lock, which needs Linux. Use fcntl.flock().")
    life, openings = world.current.life, _openings[inode]
    for other in list(filter(None, openings)):
        if not pids.is_running(other):
            _free(inode, other)
    if life and not life.is_program and any(other not in (life, None) for other in openings):
        world.assumed.add(_APART)
    if life not in openings:
        openings[life] = files.accounted(_open_again, descriptor)
        if life:
            life.on_kill.append(partial(_free, inode, life))
            life.on_exit.append(partial(_free, inode, life))
    return openings[life]


def _open_again(descriptor: int) -> int:
    with world.aside():
        try:
            return os.open(f"/proc/self/fd/{descriptor}", os.O_RDWR)
        except (PermissionError, IsADirectoryError):
            return os.open(f"/proc/self/fd/{descriptor}", _control(descriptor, fcntl.F_GETFL) & os.O_ACCMODE)


def _free(inode: Inode, life: Life | None) -> str | None:
    if life not in _openings[inode]:
        return None
    with world.aside():
        os.close(_openings[inode].pop(life))
    world.touch(_locks(inode), WRITE)
    return f"its lock on {inode.label} is freed"


def _from_the_start(descriptor: int, record: _Record) -> _Record:
    """The process's own opening has another offset than the descriptor that it names."""
    if record.whence != os.SEEK_CUR:
        return record._replace(pid=0)
    with world.aside():
        return _Record(
            record.kind, os.SEEK_SET, record.start + os.lseek(descriptor, 0, os.SEEK_CUR), record.length
        )


def _obstacle(inode: Inode, life: Life | None, wanted: _Record) -> _Record:
    return _Record(*_LAYOUT.unpack(_control(_openings[inode][life], _OFD_GET, _LAYOUT.pack(*wanted))))


def _rivals(inode: Inode, life: Life | None, wanted: _Record) -> list[Life | None]:
    """The processes whose locks are in the way. The kernel says which lock is, but not whose it is."""
    if life not in _openings[inode]:
        return []
    met = _obstacle(inode, life, wanted)
    kind = {fcntl.F_RDLCK: "READ", fcntl.F_WRLCK: "WRITE"}.get(met.kind)
    shown = kind, str(met.start), str(met.start + met.length - 1) if met.length else "EOF"
    with world.aside():
        return [
            other
            for other, descriptor in _openings[inode].items()
            if other is not life
            and shown in _HELD.findall(Path(f"/proc/self/fdinfo/{descriptor}").read_text())
        ]


def _is_behind(life: Life | None, holders: list[Life | None], seen: set[Life | None]) -> bool:
    """Whether one of the holders waits for this process, which the kernel sees only among real ones."""
    return life in holders or any(
        _is_behind(life, rivals(), seen | {waiter})
        for waiter, rivals in list(_awaited.values())
        if waiter in holders and waiter not in seen
    )


def _lock_records(descriptor: int, record: _Record, *, waits: bool) -> None:
    world.switch(Wait("lock"))
    opened, life = _opened(descriptor), world.current.life
    wrong_access = {fcntl.F_RDLCK: os.O_WRONLY, fcntl.F_WRLCK: os.O_RDONLY}.get(record.kind)
    if _control(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == wrong_access:
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    wanted = _from_the_start(descriptor, record)
    rivals = partial(_rivals, opened.inode, life, wanted)

    def attempt() -> None:
        try:
            _control(_own_opening(descriptor, opened.inode), _OFD_SET, _LAYOUT.pack(*wanted))
        except BlockingIOError:
            if _obstacle(opened.inode, life, wanted).pid == world.pid:  # in a plain run it would be our own
                world.director.refuse(_HELD_OUTSIDE.format(opened.name))
            if waits:
                world.mark((FILES, "waiters for record locks"), WRITE)
                if _is_behind(life, rivals(), set()):
                    world.touch(_locks(opened.inode), READ)
                    raise OSError(errno.EDEADLK, os.strerror(errno.EDEADLK)) from None
            raise

    _awaited[strand := world.current] = life, rivals
    try:
        _take(opened, attempt, rivals, waits=waits)
    finally:
        del _awaited[strand]
    world.tell("file", f"{'unlocks' if record.kind == fcntl.F_UNLCK else 'locks'} {opened.name}")


def _test_records(descriptor: int, record: _Record) -> _Record:
    world.switch(Wait("lock", has_effect=False))
    inode, wanted = _opened(descriptor).inode, _from_the_start(descriptor, record)
    world.touch(_locks(inode), READ)
    _own_opening(descriptor, inode)
    met = _obstacle(inode, world.current.life, wanted)
    if met.kind == fcntl.F_UNLCK:
        return record._replace(kind=met.kind)
    holders = _rivals(inode, world.current.life, wanted)
    return met._replace(pid=pids.pid_of(holders[0])) if holders else met


@intercepts(fcntl, "lockf")
def _lockf(original: Any, file: Any, operation: int, length: int = 0, start: int = 0, whence: int = 0) -> Any:
    if operation == fcntl.LOCK_UN:
        kind = fcntl.F_UNLCK
    elif operation & (fcntl.LOCK_SH | fcntl.LOCK_EX):
        kind = fcntl.F_RDLCK if operation & fcntl.LOCK_SH else fcntl.F_WRLCK
    else:
        return original(file, operation)  # which raises
    _lock_records(_number(file), _Record(kind, whence, start, length), waits=not operation & fcntl.LOCK_NB)


@intercepts(os, "lockf")
def _lockf_of_os(original: Any, descriptor: int, command: int, length: int) -> Any:
    if command == os.F_TEST:
        if _test_records(descriptor, _Record(fcntl.F_RDLCK, os.SEEK_CUR, 0, length)).kind != fcntl.F_UNLCK:
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    elif command in (os.F_LOCK, os.F_TLOCK, os.F_ULOCK):
        kind = fcntl.F_UNLCK if command == os.F_ULOCK else fcntl.F_WRLCK
        _lock_records(descriptor, _Record(kind, os.SEEK_CUR, 0, length), waits=command == os.F_LOCK)
    else:
        original(descriptor, command, length)  # which raises


@intercepts(fcntl, "fcntl")
def _fcntl(original: Any, file: Any, command: int, argument: Any = 0) -> Any:
    descriptor = _number(file)
    if command in (fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC):
        return descriptors.duplicated(descriptor, original(file, command, argument))
    if command in (fcntl.F_GETLK, fcntl.F_SETLK, fcntl.F_SETLKW) and not isinstance(argument, int):
        given = bytes(argument)
        record = _Record(*_LAYOUT.unpack(given.ljust(_LAYOUT.size, b"\0")[: _LAYOUT.size]))
        if command == fcntl.F_GETLK:
            return (_LAYOUT.pack(*_test_records(descriptor, record)) + given[_LAYOUT.size :])[: len(given)]
        _lock_records(descriptor, record, waits=command == fcntl.F_SETLKW)
        return given
    if sys.platform == "linux" and command in (_OFD_SET, _OFD_WAIT):
        world.switch(Wait("lock"))
        opened = _opened(descriptor)
        attempt = partial(original, descriptor, _OFD_SET, argument)
        _take(opened, attempt, _openings[opened.inode].keys, waits=command == _OFD_WAIT)
        _hold(opened, lambda copy: _control(copy, _OFD_SET, _LAYOUT.pack(*_Record(fcntl.F_UNLCK, 0, 0, 0))))
        return bytes(argument)
    if command not in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL) and descriptors.is_shared(descriptor):
        files.step("fcntl")
        world.touch(files.ALL_FILES, WRITE)
    return original(file, command, argument)


def _on_close(descriptor: int, life: Life | None) -> str | None:
    """A process loses its record locks on a file when it closes any descriptor of it."""
    opened = Folder.descriptors[descriptor]
    is_freed = bool(_free(opened.inode, life))
    if opened in _flocked and sum(other is opened for other in Folder.descriptors.values()) == 1:
        del _flocked[opened]
        world.touch(_locks(opened.inode), WRITE)
        is_freed = True
    return f"its lock on {opened.name} is freed" if is_freed else None


Folder.on_close.append(_on_close)
