"""What SQLite does to files, as its VFS reports it (`native/python/sqlite.c`).

Footprints come from the locks that SQLite really takes, so no SQL is read here. It runs its own busy handler
too, whose sleep is a step on the virtual clock, during which a statement keeps the locks that it has.
"""

from __future__ import annotations

import io
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mcheck import _native
from mcheck._engines.scenario.steps import FILES, PART, READ, WRITE, Footprint, Location
from mcheck._engines.scenario.system import files
from mcheck._engines.scenario.system.files import Folder, Inode
from mcheck._engines.scenario.world.actors import Strand, Wait
from mcheck._engines.scenario.world.kernel import world

_NONE, _SHARED, _RESERVED, _PENDING, _EXCLUSIVE = range(5)  # the levels of a lock on a database
_WRITER, _FIRST_READER = 0, 3  # among the locks on a write-ahead log
_UNLOCK, _ALONE = 1, 8  # flags for one of those
_FIRST_SLEEP = 1_000  # microseconds, of each run of the busy handler
_JULIAN_EPOCH = 210_866_760_000_000  # 1970, in milliseconds
_IMPATIENCE: Location = FILES, "statements that may not wait"


class _File(NamedTuple):
    """A database as one connection has it open."""

    inode: Inode
    has_log: bool = False

    @property
    def writer(self) -> Location:
        return FILES, f"writer of {self.inode.label}"

    @property
    def readers(self) -> Location:
        return FILES, f"readers of {self.inode.label}"


@dataclass(eq=False)
class Holder:
    """A connection, as one that holds locks."""

    timeout: float  # of its busy handler, in seconds
    files: dict[int, _File] = field(default_factory=dict)  # by address
    is_abandoned: bool = False  # its locks have been taken from under it, so it must never be used again

    def mark_freed(self) -> None:
        for file in self.files.values():
            for location in (file.inode.contents, file.writer, file.readers):
                world.mark(location, WRITE)

    def abandon(self) -> None:
        """Free its locks as the kernel would. The next connection recovers from whatever it has left."""
        self.mark_freed()
        self.is_abandoned = True
        while self.files:
            address, file = self.files.popitem()
            _native.abandon_sqlite_file(address, file.has_log)


@dataclass(eq=False)
class Call:
    """One call into SQLite, which can pause in the midst of it."""

    holder: Holder
    strand: Strand
    purpose: str = ""  # for a trace
    is_judging: bool = field(default_factory=lambda: world.judging)
    may_pause: bool = False  # where it holds a lock, and has no need to wait
    has_paused: bool = False
    error: BaseException | None = None  # that could not be raised through SQLite
    obstacle: tuple[str, Footprint] | None = None  # the database whose lock it last failed to get
    slept: int = 0  # microseconds, as far as the busy handler knows
    deadline: float = 0.0
    is_changing_log: bool = False


class Listening:
    failure: str | None = None  # why SQLite cannot be listened to
    calls: list[Call] = []  # that have not returned
    orphans: dict[Holder, Any] = {}  # the idle connections of killed processes, which this keeps open
    impatient = 0  # how many connections and statements may fail where others would wait


_holders: dict[int, Holder] = {}  # by the address of a file


def listen(folder: str) -> None:
    with closing(sqlite3.Connection(":memory:")) as connection:
        # SQLite has read TMPDIR already. This setting is for all its connections.
        connection.execute("PRAGMA temp_store_directory = '{}'".format(folder.replace("'", "''")))
        try:
            _native.listen_to_sqlite(connection, _hear)
        except ValueError as error:
            Listening.failure = str(error)


def count_impatient(change: int) -> None:
    Listening.impatient += change
    world.mark(_IMPATIENCE, PART)


def is_in_wal(name: str) -> bool:
    """Whether a database's header says so (https://sqlite.org/fileformat.html). It is no step."""

    def read_versions() -> bytes:
        with world.aside(), suppress(OSError), io.FileIO(os.path.join(Folder.path, name)) as file:
            return file.read(20)[18:]
        return b""

    return bool(files.accounted(read_versions) == b"\2\2")


def _hear(event: str, *arguments: Any) -> int | None:
    if event == "close":  # its address may be used again
        if holder := _holders.pop(arguments[0], None):
            holder.files.pop(arguments[0], None)
        return None
    if not world.is_live():
        return event == "sleep" and not world.active  # nobody can free a lock during mcheck's own work
    strand = world.current
    own = (each for each in reversed(Listening.calls) if each.strand is strand)
    call = next((each for each in own if each.is_judging == world.judging), None)
    try:
        return _EVENTS[event](call or Call(Holder(0), strand), *arguments)
    except BaseException as error:
        if call is None:
            world.director.fail(error)
        call.error = call.error or error
        return event == "sleep"


def _inode(descriptor: int) -> Inode | None:
    """None for a file outside the folder, and for one of SQLite's that never had a name."""
    status = files.status_of(descriptor)
    if not status or not status.st_nlink:
        return None
    name = files.name_of(files.path_of(descriptor))
    return files.inode_for(status, name) if name else Folder.inodes.get(status.st_ino)


def _file(call: Call, address: int, descriptor: int) -> _File | None:
    """A backup works on the files of two connections, so a file stays with the first that used it."""
    if address not in _holders:
        if (inode := _inode(descriptor)) is None:
            return None
        _holders[address], call.holder.files[address] = call.holder, _File(inode)
    file = _holders[address].files[address]
    world.touch(file.inode.contents, READ)
    return file


# Locks


def _pause_within(call: Call) -> None:
    """Only a rival that would not wait for a lock can tell that a statement holds it for a while."""
    if call.may_pause and world.threaded and not world.judging:
        world.mark(_IMPATIENCE, READ)
        if Listening.impatient:
            if call.purpose and not call.has_paused:
                world.tell("sql", f"takes a lock, and begins to {call.purpose}")
            call.has_paused = True
            world.switch(Wait("sql lock", has_effect=False))


def _will_lock(call: Call, held: int, wanted: int) -> None:
    if wanted < held or (wanted == _EXCLUSIVE and held < _PENDING):
        _pause_within(call)


def _will_lock_log(call: Call, slot: int, flags: int) -> None:
    if slot < _FIRST_READER and flags & _UNLOCK:
        _pause_within(call)


def _refused(call: Call, file: _File, location: Location) -> None:
    world.touch(location, READ)
    call.obstacle = file.inode.label, {location: READ}


def _locked(call: Call, address: int, descriptor: int, held: int, wanted: int, failure: int) -> bool:
    """True asks for another attempt."""
    if (file := _file(call, address, descriptor)) is None:
        return False
    # A writer that waits for the readers to leave keeps new ones out, so even its failure is a change.
    is_writer = max(held, wanted) >= _RESERVED and (not failure or wanted == _EXCLUSIVE)
    world.mark(file.writer, WRITE if is_writer else READ)
    if wanted == _EXCLUSIVE:
        world.mark(file.readers, READ)
    if _NONE in (held, wanted) and not failure:
        world.mark(file.readers, PART)
    if not failure:
        return False
    _refused(call, file, file.readers if wanted == _EXCLUSIVE else file.writer)
    # A pool may lend a dead process's connection again, so one is given up only when it is in the way.
    orphans = [
        each for each in Listening.orphans if any(other.inode is file.inode for other in each.files.values())
    ]
    for orphan in orphans:
        orphan.abandon()
    return bool(orphans)


def _locked_log(call: Call, address: int, descriptor: int, slot: int, flags: int, failure: int) -> None:
    if (file := _file(call, address, descriptor)) is None:
        return
    _holders[address].files[address] = file._replace(has_log=True)
    if slot >= _FIRST_READER:
        # A reader takes one of these alone only to say how much it sees, which no other reader notices.
        looks_for_readers = call.is_changing_log and flags & _ALONE
        world.mark(file.readers, READ if looks_for_readers else PART)
        world.mark(file.writer, READ)
    elif not failure:
        call.is_changing_log = not flags & _UNLOCK or (slot != _WRITER and call.is_changing_log)
        world.mark(file.writer, WRITE)
        if slot == _WRITER and flags & _UNLOCK:
            world.touch(file.inode.contents, WRITE)
    if failure:
        _refused(call, file, file.readers if slot >= _FIRST_READER else file.writer)


def _sleep(call: Call, microseconds: int) -> bool:
    """The busy handler tries again after each of some dozens of sleeps, which add up to its timeout.

    An attempt can only go another way once the lock has changed. So the first sleep lasts until then, or
    until the timeout is over, and those that are then left take no time.
    """
    timeout, now = round(call.holder.timeout * 1000) * 1000, world.timing.seconds()
    if not call.slept or (microseconds == _FIRST_SLEEP and call.slept + microseconds != timeout):
        call.slept, call.deadline = 0, now + call.holder.timeout
    is_first, call.slept = not call.slept, call.slept + microseconds
    name, watching = call.obstacle or ("a database", {})
    seconds = call.deadline - now if call.slept <= timeout else microseconds / 1e6
    if seconds > 0 and not call.error:
        if is_first:
            world.tell("sql", f"waits for the lock on {name}{call.purpose and f', to {call.purpose}'}")
        if call.slept == timeout and not world.judging:  # its last attempt comes when the time is up
            watching = {}
        world.switch(Wait("sql", seconds=seconds, watching=watching, reason=lambda: f"the lock on {name}"))
    return True


# Names, contents and the clock


def _open(_: Call, path: bytes | None, is_new: int) -> None:
    if name := path and files.name_of(os.fsdecode(path)):
        files.touch_name(name, READ)
        if is_new:
            files.note_entry(name, is_new=True)


def _remove(_: Call, path: bytes) -> None:
    if (name := files.name_of(os.fsdecode(path))) and (status := files.status_at(name)):
        files.note_entry(name)
        Folder.inodes.pop(status.st_ino, None)


def _write(_: Call, descriptor: int) -> None:
    if inode := _inode(descriptor):
        world.touch(inode.contents, WRITE)
        inode.stamp()


def _now(_: Call) -> int:
    return _JULIAN_EPOCH + int(_time() * 1000)


_time = time.time  # a test may mock it, which SQLite would not see
_EVENTS: dict[str, Callable[..., int | None]] = {
    "will_lock": _will_lock,
    "locked": _locked,
    "will_lock_log": _will_lock_log,
    "locked_log": _locked_log,
    "sleep": _sleep,
    "open": _open,
    "remove": _remove,
    "write": _write,
    "now": _now,
}
