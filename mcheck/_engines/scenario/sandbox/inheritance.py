"""The descriptors and shared mappings from before the fork, which a fork would share with the caller.

Each execution gets a copy of its own of whatever can be copied. What leads to the world is *guarded*: it is
replaced by something harmless, and the supervisor refuses its use by the name of what it was.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import mmap
import os
import re
import stat
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mcheck._engines.scenario.system.files import is_within

STREAMS = range(3)
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK
HARMLESS_DEVICES = (os.devnull, "/dev/zero", "/dev/random", "/dev/urandom")
_KINDS = {stat.S_IFSOCK: "a socket", stat.S_IFIFO: "a pipe"}
_PROTECTIONS = {"r": mmap.PROT_READ, "w": mmap.PROT_WRITE, "x": mmap.PROT_EXEC}
_DELETED = " (deleted)"
_FILE_NAME = ctypes.create_string_buffer(b"mcheck")
_MAP_FIXED = 0x10


class Guarded(NamedTuple):
    """A descriptor that led to the world. Its number may be used again, so it is known by its file too."""

    name: str
    device: int
    inode: int
    is_readable: bool


@dataclass
class Guards:
    """What the supervisor has to know of an inheritance."""

    descriptors: dict[int, Guarded] = field(default_factory=dict)
    mappings: dict[range, str] = field(default_factory=dict)  # by their addresses
    open_files: set[str] = field(default_factory=set)  # in the folder. No call will announce a write to these


@dataclass
class Opening:
    """One opening of a file, which duplicates of a descriptor share."""

    descriptors: list[int]
    path: str  # that opens it anew
    flags: int
    offset: int
    name: str | None = None  # in traces, if what executions do with it are steps
    flock: str | None = None  # READ or WRITE, if the caller holds that lock through it


class _Copy(NamedTuple):
    """In place of a file that is nobody's data. It is filled again for each execution."""

    descriptor: int
    contents: bytes


def _link(descriptor: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return f"/proc/self/fd/{descriptor}"


def _new_file() -> int:
    """An empty file that has no name."""
    if sys.platform == "linux":
        return _call("memfd_create", ctypes.addressof(_FILE_NAME), 0)  # some builds of Python lack it in `os`
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _put(source: int, descriptors: list[int]) -> None:
    if max(descriptors) >= os.sysconf("SC_OPEN_MAX"):  # it was opened before the limit was lowered
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
    for descriptor in descriptors:
        os.dup2(source, descriptor)
    os.close(source)


def _current(path: str, inode: int) -> str:
    """A file that an earlier check has removed and put back is still shown as deleted."""
    with suppress(OSError):
        if os.stat(restored := path.removesuffix(_DELETED)).st_ino == inode:
            return restored
    return path


def _is_nobodys_data(path: str) -> bool:
    """Whether a file has no name any more, or is SQLite's index of a log, which even a reader writes."""
    return path.endswith((_DELETED, "-shm"))


def _flock_of(descriptor: int) -> str | None:
    with suppress(OSError):
        if found := re.search(r"FLOCK +ADVISORY +(\w+)", Path(f"/proc/self/fdinfo/{descriptor}").read_text()):
            return found[1]
    return None


def _are_duplicates(one: int, other: int) -> bool:
    """Duplicates share their flags, so a change to one shows in the other. It has no effect on a file."""
    if not os.path.sameopenfile(one, other):
        return False
    flags, before = fcntl.fcntl(one, fcntl.F_GETFL), fcntl.fcntl(other, fcntl.F_GETFL)
    fcntl.fcntl(one, fcntl.F_SETFL, flags ^ os.O_NONBLOCK)
    after = fcntl.fcntl(other, fcntl.F_GETFL)
    fcntl.fcntl(one, fcntl.F_SETFL, flags)
    return before != after


class Inheritance:
    """Cuts the process that makes it off from the caller's descriptors and mappings."""

    def __init__(self, folder: str, own: set[int], board: int) -> None:
        """`own` has mcheck's descriptors, and `board` is the address of its mapping. Those are left alone."""
        self.guards = Guards()
        self.openings: list[Opening] = []
        self._folder = folder
        self._copies: dict[tuple[str, int], _Copy] = {}  # by the path and the inode of the original
        self._sort_descriptors(own)
        self.renew()
        if sys.platform == "linux":
            self._detach_mappings(board)

    def renew(self) -> None:
        """Give this process its own opening of each file, at the offset that the caller had."""
        for descriptor, contents in self._copies.values():
            os.ftruncate(descriptor, len(contents))
            os.pwrite(descriptor, contents, 0)
        for opening in self.openings:
            descriptor = os.open(opening.path, opening.flags)
            os.lseek(descriptor, opening.offset, os.SEEK_SET)
            _put(descriptor, opening.descriptors)

    def _sort_descriptors(self, own: set[int]) -> None:
        found: dict[int, os.stat_result] = {}
        for descriptor in sorted(set(map(int, os.listdir("/dev/fd"))) - own):
            with suppress(OSError):  # one of them was that of the listing
                found[descriptor] = os.fstat(descriptor)
        streams = [found[descriptor] for descriptor in STREAMS if descriptor in found]
        devices = list(map(os.stat, HARMLESS_DEVICES))
        for descriptor, status in found.items():
            is_file = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
            is_captured = is_file and not status.st_nlink  # as by pytest, whose `capfd` reads it back
            if any(os.path.samestat(status, device) for device in devices):
                continue
            if not is_captured and any(os.path.samestat(status, stream) for stream in streams):
                _put(os.open(os.devnull, os.O_RDWR), [descriptor])  # what an execution prints is dropped
            elif not is_file:
                self._guard(descriptor, _KINDS.get(stat.S_IFMT(status.st_mode), "a device or an event queue"))
            elif not self._joins_a_duplicate(descriptor):
                self._add_opening(descriptor, status)

    def _joins_a_duplicate(self, descriptor: int) -> bool:
        for opening in self.openings:
            if _are_duplicates(opening.descriptors[0], descriptor):
                opening.descriptors.append(descriptor)
                if guarded := self.guards.descriptors.get(opening.descriptors[0]):
                    self.guards.descriptors[descriptor] = guarded
                return True
        return False

    def _add_opening(self, descriptor: int, status: os.stat_result) -> None:
        link, flags = _link(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL) & _KEPT_FLAGS
        path, access = _current(os.path.realpath(link), status.st_ino), flags & os.O_ACCMODE
        try:
            opening = Opening([descriptor], link, flags, os.lseek(descriptor, 0, os.SEEK_CUR))
            if status.st_nlink and is_within(path, self._folder):
                os.close(os.open(path, flags))
                opening.path, opening.name = path, os.path.relpath(path, self._folder)
                opening.flock = _flock_of(descriptor)
                if access != os.O_RDONLY:
                    self.guards.open_files.add(path)
            elif stat.S_ISREG(status.st_mode) and _is_nobodys_data(path):
                if (key := (path, status.st_ino)) not in self._copies:
                    self._copies[key] = _Copy(_new_file(), Path(link).read_bytes())
                opening.path = f"/dev/fd/{self._copies[key].descriptor}"
                if descriptor not in STREAMS:
                    opening.name = f"temporary file {list(self._copies).index(key) + 1}"
            elif access == os.O_WRONLY:
                return self._guard(descriptor, repr(path))
            else:
                os.close(os.open(link, os.O_RDONLY))
                if access == os.O_RDWR:
                    opening.flags = os.O_RDONLY
                    self._guard(descriptor, repr(path), is_readable=True)
        except OSError:  # it cannot be opened again, so its offset would be shared
            return self._guard(descriptor, repr(path))
        self.openings.append(opening)

    def _guard(self, descriptor: int, name: str, *, is_readable: bool = False) -> None:
        if not is_readable:
            _put(_new_file(), [descriptor])
        status = os.fstat(descriptor)
        self.guards.descriptors[descriptor] = Guarded(name, status.st_dev, status.st_ino, is_readable)

    def _detach_mappings(self, board: int) -> None:
        for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
            span, permissions, offset, _, inode, *named = line.split(maxsplit=5)
            addresses = range(*(int(end, 16) for end in span.split("-")))
            if permissions.endswith("s") and board not in addresses:
                protection = sum(_PROTECTIONS.get(letter, 0) for letter in permissions)
                self._detach(
                    addresses, protection, _current("".join(named), int(inode)), int(inode), int(offset, 16)
                )

    def _detach(self, addresses: range, protection: int, path: str, inode: int, offset: int) -> None:
        """Even one that is not writable is detached if it can be, since `mprotect` could make it so."""
        is_writable, read_only = protection & mmap.PROT_WRITE, protection & ~mmap.PROT_WRITE | mmap.PROT_READ
        if os.path.exists(path) and is_within(path, self._folder):
            self.guards.open_files.add(path)
        elif copy := self._copies.get((path, inode)):
            _map(addresses, protection, mmap.MAP_SHARED, copy.descriptor, offset)
        elif _is_nobodys_data(path):
            if is_writable:
                contents = _read_memory(addresses)
                _map(addresses, protection, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
                ctypes.memmove(addresses.start, contents, len(contents))
        else:
            if is_writable:
                self.guards.mappings[addresses] = repr(path)
            if os.path.isfile(path) and os.access(path, os.R_OK):
                _map(addresses, read_only, mmap.MAP_PRIVATE, source := os.open(path, os.O_RDONLY), offset)
                os.close(source)
            else:
                _call("mprotect", addresses.start, len(addresses), read_only)


def _call(name: str, *arguments: int) -> int:
    """Call a function of the C library."""
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    function.restype = ctypes.c_long if name == "mmap" else ctypes.c_int
    if (result := int(function(*map(ctypes.c_long, arguments)))) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _map(addresses: range, protection: int, flags: int, descriptor: int, offset: int) -> None:
    _call("mmap", addresses.start, len(addresses), protection, flags | _MAP_FIXED, descriptor, offset)


def _read_memory(addresses: range) -> bytes:
    """Unlike reading it directly, this cannot crash where a mapping is longer than its file."""
    memory, parts, start = os.open("/proc/self/mem", os.O_RDONLY), [], addresses.start
    with suppress(OSError):
        while part := os.pread(memory, addresses.stop - start, start):
            parts.append(part)
            start += len(part)
    os.close(memory)
    return b"".join(parts)
