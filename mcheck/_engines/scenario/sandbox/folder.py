"""The one folder that executions may change, which is put back as it was after each of them."""

from __future__ import annotations

import os
import shutil
import stat
from collections import Counter
from pathlib import Path
from typing import NamedTuple

_OWNER_MAY_ALL = 0o700  # a scenario may take away a permission that tidying up needs


class _Entry(NamedTuple):
    status: os.stat_result
    link: str  # another name for the same file
    copy: str  # of its contents


class Snapshot:
    """A folder's contents, kept in `store`, which is on the same file system.

    A file comes back with the inode that it had, since descriptors, mappings and SQLite's connections from a
    fixture refer to that. Reading the files here also frees the caller's POSIX locks on them, which no fork
    inherits and which would otherwise keep an execution out of its own database.
    """

    def __init__(self, folder: str, store: str) -> None:
        self.folder = folder
        paths = [folder]
        for parent, folders, files in os.walk(folder):
            paths += [os.path.join(parent, name) for name in folders + files]
        self._entries: dict[str, _Entry] = {}
        statuses = [os.lstat(path) for path in paths]
        names = Counter(status.st_ino for status in statuses)
        for number, (path, status) in enumerate(zip(paths, statuses, strict=True)):
            link, copy = (os.path.join(store, f"{kind}{number}") for kind in ("link", "copy"))
            if stat.S_ISREG(status.st_mode):
                shutil.copy2(path, copy)
                if status.st_nlink > names[status.st_ino]:  # a write would reach its name outside the folder
                    os.unlink(path)
                    shutil.copy2(copy, path)
            if not stat.S_ISDIR(status.st_mode):
                os.link(path, link, follow_symlinks=False)
            self._entries[path] = _Entry(os.lstat(path), link, copy)

    def restore(self) -> None:
        self._prune(self.folder)
        for path, entry in self._entries.items():
            if stat.S_ISDIR(entry.status.st_mode):
                Path(path).mkdir(exist_ok=True)
            elif not os.path.lexists(path):
                os.link(entry.link, path, follow_symlinks=False)
            if stat.S_ISREG(entry.status.st_mode):
                os.chmod(path, _OWNER_MAY_ALL)
                shutil.copyfile(entry.copy, path)
        for path, (status, _, _) in reversed(self._entries.items()):
            if not stat.S_ISLNK(status.st_mode):
                os.chmod(path, stat.S_IMODE(status.st_mode))
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _prune(self, folder: str) -> None:
        """Remove whatever is not in the snapshot. No symlink is followed."""
        os.chmod(folder, _OWNER_MAY_ALL)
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


def is_within(path: str, folder: str) -> bool:
    """Whether a resolved path is the folder or something in it."""
    return path == folder or path.startswith(folder + os.sep)
