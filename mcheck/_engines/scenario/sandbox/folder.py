"""The one folder that executions may change, which is put back as it was after each of them."""

from __future__ import annotations

import os
import shutil
import stat
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class _Entry(NamedTuple):
    status: os.stat_result
    attributes: dict[str, bytes]
    link: str  # another name for the same file
    copy: str  # of its contents


def _open_up(path: str) -> None:
    """A fixture or a scenario may have taken away a permission that is needed here."""
    os.chmod(path, stat.S_IRWXU)


def _walk(path: str) -> Iterator[tuple[str, os.stat_result]]:
    """A path and all that is under it, parents first, each as it was before it was opened up."""
    yield path, (status := os.lstat(path))
    if stat.S_ISDIR(status.st_mode):
        _open_up(path)
        for name in os.listdir(path):
            yield from _walk(os.path.join(path, name))


def _attributes(path: str) -> dict[str, bytes]:
    """The extended attributes that a program can give a file."""
    with suppress(OSError):
        if sys.platform == "linux":
            return {name: os.getxattr(path, name) for name in os.listxattr(path) if name.startswith("user.")}
    return {}


class Snapshot:
    """A folder's contents, kept in `store`, which is on the same file system.

    A file comes back with the inode that it had, since descriptors, mappings and SQLite's connections from a
    fixture refer to that. Reading the files here also frees the caller's POSIX locks on them, which no fork
    inherits and which would otherwise keep an execution out of its own database.
    """

    def __init__(self, folder: str, store: str) -> None:
        self.folder = folder
        self._entries: dict[str, _Entry] = {}
        found = dict(_walk(folder))
        names = Counter(status.st_ino for status in found.values())
        for number, (path, status) in enumerate(found.items()):
            link, copy = (os.path.join(store, f"{kind}{number}") for kind in ("link", "copy"))
            if stat.S_ISREG(status.st_mode):
                if status.st_nlink > names[status.st_ino]:  # a write would reach its name outside the folder
                    os.replace(shutil.copy2(path, copy), path)
                    status = os.lstat(path)
                _open_up(path)
                shutil.copyfile(path, copy)
            if not stat.S_ISDIR(status.st_mode):
                os.link(path, link, follow_symlinks=False)
            attributes = {} if stat.S_ISLNK(status.st_mode) else _attributes(path)
            self._entries[path] = _Entry(status, attributes, link, copy)
        self._restore_details()

    def restore(self) -> None:
        self._prune(self.folder)
        for path, entry in self._entries.items():
            if stat.S_ISDIR(entry.status.st_mode):
                Path(path).mkdir(exist_ok=True)
            elif not os.path.lexists(path):
                os.link(entry.link, path, follow_symlinks=False)
            if stat.S_ISREG(entry.status.st_mode):
                _open_up(path)
                shutil.copyfile(entry.copy, path)
        self._restore_details()

    def _restore_details(self) -> None:
        for path, (status, attributes, _, _) in reversed(self._entries.items()):
            if stat.S_ISLNK(status.st_mode):
                continue
            if (now := _attributes(path)) != attributes:
                for name in now:
                    os.removexattr(path, name)
                for name, value in attributes.items():
                    os.setxattr(path, name, value)
            with suppress(PermissionError):  # then no execution can have changed the owner either
                os.chown(path, status.st_uid, status.st_gid)
            os.chmod(path, stat.S_IMODE(status.st_mode))
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _prune(self, folder: str) -> None:
        """Remove whatever is not in the snapshot. No symlink is followed."""
        _open_up(folder)
        for found in list(os.scandir(folder)):
            known = self._entries.get(found.path)
            if found.is_dir(follow_symlinks=False):
                self._prune(found.path)
                if not (known and stat.S_ISDIR(known.status.st_mode)):
                    os.rmdir(found.path)
            elif (
                not known
                or stat.S_ISDIR(known.status.st_mode)
                or not os.path.samestat(known.status, found.stat(follow_symlinks=False))
            ):
                os.unlink(found.path)
