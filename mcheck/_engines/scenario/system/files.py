"""The execution's own folder: the locations in it, the times of its files, and what is open there.

The files are real. A location is a name in the folder, the listing of a folder, or the contents of a file,
which keep their label when it is renamed. `paths` and `descriptors` make a step of each operation. One whose
footprint they do not know writes `ALL_FILES`, and so does whatever only the supervisor has seen.
"""

from __future__ import annotations

import os
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import FILE_TIMES, FILES, PART, READ, STANDARD, WRITE, Line, Location
from mcheck._engines.scenario.system.clocks import Start
from mcheck._engines.scenario.world.actors import Life, Strand, Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import unintercepted
from mcheck._runtime.places import step_frames, user_line

ALL_FILES: Location = FILES, None
WORKING_DIRECTORY: Location = STANDARD, "working directory"
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_STAMPS: Location = STANDARD, "file times"
_MOST_LINKS = 40  # in one path, after which the kernel gives up too
_TIMES = {"a": stat.ST_ATIME, "m": stat.ST_MTIME, "c": stat.ST_CTIME}
_NAMED_ONLY = list(os.stat(os.sep).__reduce__()[1][1])  # the fields of a status that are not in its tuple
_EXTENSION_ASSUMED = "once an extension module has opened a file, nothing races with its reads and writes"
# A test may mock these.
_lstat, _fstat, _readlink, _getcwd, _now = os.lstat, os.fstat, os.readlink, os.getcwd, time.time_ns


@dataclass(eq=False)
class Inode:
    """A file, a folder or a symlink, by whatever name it now goes."""

    label: str  # the name by which it was first met
    is_stream: bool = False  # as a pipe is: to read it takes something from it, and may have to wait
    times: dict[str, int] = field(default_factory=dict)  # in place of the kernel's, by their letter

    @property
    def contents(self) -> Location:
        return FILES, f"contents of {self.label}"

    def stamp(self, letters: str = "mc") -> None:
        if world.may_matter(FILE_TIMES) and not world.judging:
            _tick()
        now = round(Start.epoch * 10**6) * 10**3 + round(world.timing.seconds() * 10**9)
        self.times |= dict.fromkeys(letters, now)


@dataclass(eq=False)
class OpenFile:
    """One opening of something in the folder, which duplicates of a descriptor share."""

    name: str
    inode: Inode
    writable: bool
    placed_in: int = field(default_factory=lambda: spins.rounds)  # the round of loops of its opening or seek
    may_read_in: int = -1  # a step that began just before its first read
    written_in: int = -1  # the step of its latest write
    bare_reader: Strand | None = None  # the thread that last iterated over its buffer
    paused: Strand | None = None  # a thread that is waiting for its turn in the midst of an operation on it


class Folder:
    """The execution's own folder, and what is open in it."""

    path = ""
    since = 0  # the real time at which its server began, in nanoseconds
    inodes: dict[int, Inode] = {}  # by number
    descriptors: dict[int, OpenFile] = {}
    missed: dict[str, Line | None] = {}  # the names that were looked for in vain, and not made since
    # Each is told that a process is about to close a descriptor, and says what that frees.
    on_close: list[Callable[[int, Life | None], str | None]] = []
    accounting: list[Strand] = []  # the threads that are in an operation whose footprint is known
    has_fine_times: bool | None = None
    accounted = 0  # how many of the supervisor's sightings have been given a footprint


def _tick() -> None:
    """The kernel's clock is coarse, so two changes may get the same time or not. One choice holds for all."""
    world.mark(_STAMPS, WRITE)
    if Folder.has_fine_times is None:
        Folder.has_fine_times = bool(world.choose(2, for_seed=True))
    world.timing.readings += Folder.has_fine_times


def step(operation: str, *, has_effect: bool = True) -> None:
    """A saved trace counts the steps on a line by their operation, so a new kind of step needs a new name."""
    world.switch(Wait(operation, has_effect=has_effect))


# What only the supervisor has seen


def sightings() -> int:
    """The supervisor sees each file that is opened or changed by name, whatever language the code is in."""
    return int(world.board.changes + world.board.readings)


def account() -> None:
    count = sightings()
    if count != Folder.accounted and world.current not in Folder.accounting:
        world.mark(ALL_FILES, WRITE)
        world.assumed.add(_EXTENSION_ASSUMED)
    Folder.accounted = count


def accounted(work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Carry out an operation for which the caller gives the footprint."""
    account()
    Folder.accounting.append(strand := world.current)
    try:
        return work(*arguments, **keywords)
    finally:
        account()
        Folder.accounting.remove(strand)


# Names


def is_within(path: str, folder: str) -> bool:
    """Whether a resolved path is the folder or something in it."""
    return path == folder or path.startswith(folder + os.sep)


def name_of(path: str) -> str | None:
    """A resolved path from the folder, or None if it is outside."""
    return (path[len(Folder.path) + 1 :] or ".") if is_within(path, Folder.path) else None


def _link_target(path: str) -> str | None:
    try:
        return str(unintercepted(_readlink)(path))
    except (OSError, ValueError):
        return None


def path_of(descriptor: int) -> str:
    """Where an open file is now. Only Linux says, and elsewhere this is where it was opened."""
    if target := _link_target(f"/proc/self/fd/{descriptor}"):
        return target.removesuffix(" (deleted)")
    opened = Folder.descriptors.get(descriptor)
    return os.path.join(Folder.path, opened.name) if opened else os.devnull


def working_directory() -> str:
    try:
        return str(unintercepted(_getcwd)())
    except FileNotFoundError:
        return (_link_target("/proc/self/cwd") or os.sep).removesuffix(" (deleted)")


def resolve(path: str, start: int | None, *, follows: bool) -> tuple[str | None, list[str]]:
    """The name that a path leads to, and those of the symlinks and the folders that it only passes through.

    A relative path begins at the open folder `start`, or else at the working directory.
    """
    here = os.sep if path.startswith(os.sep) else working_directory() if start is None else path_of(start)
    parts, passed, links = path.split(os.sep)[::-1], [], 0
    while parts:
        part = parts.pop()
        if part == os.pardir:
            passed.append(here)
            here = os.path.dirname(here)
        elif part and part != os.curdir:
            entry = os.path.join(here, part)
            may_lead_on = (parts or follows) and links < _MOST_LINKS and not is_within(Folder.path, entry)
            if may_lead_on and (target := _link_target(entry)):
                passed.append(entry)
                parts, links = parts + target.split(os.sep)[::-1], links + 1
                here = os.sep if target.startswith(os.sep) else here
            else:
                here = entry
    return name_of(here), list(filter(None, map(name_of, passed)))


def is_shared(path: str, start: int | None, *, follows: bool) -> bool:
    """Whether another thread or a kill could change what an operation on this path does."""
    name, passed = resolve(path, start, follows=follows)
    return bool(name or passed or (world.threaded and not path.startswith(os.sep)))


def reach(path: str, start: int | None, *, follows: bool) -> str | None:
    """The name that a path leads to. The step reads that, and all on the way to it."""
    if start is None and not path.startswith(os.sep):
        world.touch(WORKING_DIRECTORY, READ)
    name, passed = resolve(path, start, follows=follows)
    for each in [*passed, name] if name else passed:
        touch_name(each, READ)
    return name


def listing(name: str) -> Location:
    return FILES, f"listing of {name}"


def touch_name(name: str, mode: int) -> None:
    world.touch((FILES, name), mode)
    parent = os.path.dirname(name)
    if mode == WRITE:
        Folder.missed.pop(name, None)
        world.touch(listing(parent or "."), PART)
    while parent:
        world.touch((FILES, parent), READ)
        parent = os.path.dirname(parent)


def note_entry(name: str, *, is_new: bool = False) -> None:
    """Note that a name has been made or removed, or given to another file."""
    touch_name(name, WRITE)
    if parent := inode_at(os.path.dirname(name) or "."):
        parent.stamp()
    if is_new and (status := status_at(name)):  # the kernel may have used its number before
        inode = Folder.inodes[status.st_ino] = Inode(name, stat.S_ISFIFO(status.st_mode))
        inode.stamp("amc")
        world.touch(inode.contents, WRITE)


def note_sought(path: str, name: str) -> None:
    """A test that was written for the project's folder looks for its files by relative paths."""
    if os.path.isabs(path) or status_at(name):
        Folder.missed.pop(name, None)
    else:
        Folder.missed[name] = user_line()


# Inodes


def status_at(name: str) -> os.stat_result | None:
    try:
        return unintercepted(_lstat)(os.path.join(Folder.path, name))  # type: ignore[no-any-return]
    except (OSError, ValueError):
        return None


def status_of(descriptor: int) -> os.stat_result | None:
    try:
        return unintercepted(_fstat)(descriptor)  # type: ignore[no-any-return]
    except (OSError, OverflowError):
        return None


def inode_for(status: os.stat_result, name: str) -> Inode:
    inode = Folder.inodes.get(status.st_ino)
    if inode is None:
        inode = Folder.inodes[status.st_ino] = Inode(name, stat.S_ISFIFO(status.st_mode))
        is_new = Folder.since <= status.st_mtime_ns <= unintercepted(_now)()  # and no fixture's
        if is_new or name == ".":
            inode.stamp("amc")
    return inode


def inode_at(name: str) -> Inode | None:
    status = status_at(name)
    return inode_for(status, name) if status else None


def contents_of(name: str) -> Location | None:
    inode = inode_at(name)
    return inode.contents if inode else None


def _is_for_the_times() -> bool:
    """Whether code without hooks, such as `os.path.getmtime`, asks for a status and names a time."""
    for frame in step_frames(sys._getframe()):
        role = watcher.role(frame.f_code, frame.f_globals)
        if role in ("watched", "reporter"):
            break
        if role != "mcheck" and any(
            name.startswith(("st_mtime", "st_ctime")) for name in frame.f_code.co_names
        ):
            return True
    return False


def with_virtual_times(status: os.stat_result, inode: Inode) -> os.stat_result:
    """The times are put into each answer, since no program can set a ctime."""
    if _is_for_the_times():
        world.races.suspect(FILE_TIMES)
    items: list[Any] = list(status)
    named = {name: getattr(status, name) for name in _NAMED_ONLY}
    for letter, stamp in inode.times.items():
        items[_TIMES[letter]], fraction = divmod(stamp, 10**9)
        named |= {f"st_{letter}time": items[_TIMES[letter]] + fraction * 1e-9, f"st_{letter}time_ns": stamp}
    return os.stat_result(items, named)


def rehash_capabilities() -> None:
    """A built-in has another hash once it is intercepted, so `os.stat in os.supports_fd` would be false."""
    for name in ("dir_fd", "effective_ids", "fd", "follow_symlinks"):
        with suppress(AttributeError):
            functions = getattr(os, f"supports_{name}")
            members = list(functions)
            functions.clear()
            functions.update(members)
