"""The descriptors and shared mappings from before the fork, which a fork would share with the caller.

Each execution gets a copy of its own of whatever can be copied. What leads to the world is *guarded*: it is
replaced by something harmless, and the supervisor refuses its use by the name of what it was.
"""

from __future__ import annotations

import ctypes
import fcntl
import mmap
import os
import stat
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mcheck._engines.scenario.sandbox.folder import is_within

STREAMS = range(3)
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK
_HARMLESS_DEVICES = (os.devnull, "/dev/zero", "/dev/random", "/dev/urandom")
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


@dataclass
class OpenFile:
    """One opening of a file, which duplicates of a descriptor share."""

    descriptors: list[int]
    path: str
    flags: int
    offset: int
    contents: bytes | None = None  # if each execution gets a new file with these, and not the one at `path`


def _link(descriptor: int) -> str:
    """A path that opens a descriptor's file anew."""
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return f"/proc/self/fd/{descriptor}"


def _new_file() -> int:
    """An empty file that has no name."""
    if sys.platform == "linux":
        return os.memfd_create("mcheck")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _put(source: int, descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.dup2(source, descriptor)
    os.close(source)


def _is_nobodys_data(path: str) -> bool:
    """Whether a file has no name any more, or is SQLite's index of a log, which even a reader writes."""
    return path.endswith((" (deleted)", "-shm"))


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
        self.files: list[OpenFile] = []
        self._folder, self._known = folder, set(own)
        self.take_stock()
        self.renew()
        if sys.platform == "linux":
            self._detach_mappings(board)

    def take_stock(self) -> None:
        """Sort the descriptors that have been opened since the last time."""
        found: dict[int, os.stat_result] = {}
        for descriptor in sorted(set(map(int, os.listdir("/dev/fd"))) - self._known):
            with suppress(OSError):  # one of them was that of the listing
                found[descriptor] = os.fstat(descriptor)
        self._known |= set(found)
        streams = [found[descriptor] for descriptor in STREAMS if descriptor in found]
        devices = list(map(os.stat, _HARMLESS_DEVICES))
        for descriptor, status in found.items():
            is_file = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
            if any(os.path.samestat(status, device) for device in devices):
                continue
            if status.st_nlink + (not is_file) and any(os.path.samestat(status, each) for each in streams):
                _put(os.open(os.devnull, os.O_RDWR), [descriptor])  # what an execution prints is dropped
            elif is_file:
                self._add_file(descriptor, status)
            else:
                kind = {stat.S_IFSOCK: "a socket", stat.S_IFIFO: "a pipe"}.get(stat.S_IFMT(status.st_mode))
                self._guard(descriptor, kind or "a device or a queue of events", is_readable=False)

    def _add_file(self, descriptor: int, status: os.stat_result) -> None:
        for known in self.files:
            if _are_duplicates(known.descriptors[0], descriptor):
                known.descriptors.append(descriptor)
                if guarded := self.guards.descriptors.get(known.descriptors[0]):
                    self.guards.descriptors[descriptor] = guarded
                return
        link, flags = _link(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL) & _KEPT_FLAGS
        path, access = os.path.realpath(link), flags & os.O_ACCMODE
        try:
            opened = OpenFile([descriptor], link, flags, os.lseek(descriptor, 0, os.SEEK_CUR))
            if status.st_nlink and is_within(path, self._folder):
                opened.path = path
            elif stat.S_ISREG(status.st_mode) and _is_nobodys_data(path):
                opened.contents = Path(link).read_bytes()
            elif access == os.O_WRONLY:
                return self._guard(descriptor, repr(path), is_readable=False)
            else:
                os.close(os.open(link, os.O_RDONLY))
                if access == os.O_RDWR:
                    opened.flags = os.O_RDONLY
                    self._guard(descriptor, repr(path), is_readable=True)
        except OSError:  # it cannot be opened again, so its offset would be shared
            return self._guard(descriptor, repr(path), is_readable=False)
        self.files.append(opened)

    def _guard(self, descriptor: int, name: str, *, is_readable: bool) -> None:
        if not is_readable:
            _put(_new_file(), [descriptor])
        status = os.fstat(descriptor)
        self.guards.descriptors[descriptor] = Guarded(name, status.st_dev, status.st_ino, is_readable)

    def renew(self) -> None:
        """Give this process its own opening of each file, at the offset that the caller had."""
        for opened in self.files:
            if opened.contents is None:
                copy = os.open(opened.path, opened.flags)
            else:
                os.write(copy := _new_file(), opened.contents)
                fcntl.fcntl(copy, fcntl.F_SETFL, opened.flags)
            os.lseek(copy, opened.offset, os.SEEK_SET)
            _put(copy, opened.descriptors)

    def _detach_mappings(self, board: int) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        libc.mmap.argtypes, libc.mmap.restype = [ctypes.c_long] * 6, ctypes.c_long
        libc.mprotect.argtypes = [ctypes.c_long] * 3

        def map_privately(addresses: range, protection: int, descriptor: int, offset: int) -> None:
            flags = mmap.MAP_PRIVATE | _MAP_FIXED | (mmap.MAP_ANONYMOUS if descriptor < 0 else 0)
            if libc.mmap(addresses.start, len(addresses), protection, flags, descriptor, offset) == -1:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

        for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
            span, permissions, offset, _, _, *named = line.split(maxsplit=5)
            addresses, path = range(*(int(end, 16) for end in span.split("-"))), "".join(named)
            if permissions != "rw-s" or board in addresses:
                continue
            if os.path.exists(path) and is_within(path, self._folder):
                continue
            if _is_nobodys_data(path):
                contents = _read_memory(addresses)
                map_privately(addresses, mmap.PROT_READ | mmap.PROT_WRITE, -1, 0)
                ctypes.memmove(addresses.start, contents, len(contents))
                continue
            self.guards.mappings[addresses] = repr(path)
            if os.path.isfile(path):
                map_privately(
                    addresses, mmap.PROT_READ, source := os.open(path, os.O_RDONLY), int(offset, 16)
                )
                os.close(source)
            else:
                libc.mprotect(addresses.start, len(addresses), mmap.PROT_READ)


def _read_memory(addresses: range) -> bytes:
    """Unlike reading it directly, this cannot crash where a mapping is longer than its file."""
    memory, parts, start = os.open("/proc/self/mem", os.O_RDONLY), [], addresses.start
    with suppress(OSError):
        while part := os.pread(memory, addresses.stop - start, start):
            parts.append(part)
            start += len(part)
    os.close(memory)
    return b"".join(parts)
