"""Puts the one folder that executions may change back as it was, after each of them.

Only what an execution changes is saved, just before the change. So a large `tmp_path` costs nothing, and
what a fixture's own process writes there meanwhile is left alone.
"""

from __future__ import annotations

import filecmp
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple


class _Entry(NamedTuple):
    """One file, folder or symlink, as it was."""

    status: os.stat_result
    attributes: dict[str, bytes]
    link: str  # another name for a file, since descriptors, mappings and SQLite know it by its inode
    copy: str  # of its contents


def _attributes(path: str) -> dict[str, bytes]:
    """The extended attributes that a program can give a file."""
    with suppress(OSError):
        if sys.platform == "linux" and not os.path.islink(path):
            return {name: os.getxattr(path, name) for name in os.listxattr(path) if name.startswith("user.")}
    return {}


@contextmanager
def _opened_up(path: str) -> Iterator[None]:
    """A fixture or a scenario may have taken away a permission that is needed here."""
    mode = os.lstat(path).st_mode
    needed = stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR | stat.S_IWUSR
    if mode & needed == needed:
        yield
        return
    os.chmod(path, stat.S_IMODE(mode) | needed)
    try:
        yield
    finally:
        os.chmod(path, stat.S_IMODE(mode))


class UndoLog:
    """What has to be put back in `folder`. It keeps that in `store`, which is on the same file system."""

    def __init__(self, folder: str, store: str) -> None:
        self.folder, self._store = folder, store
        self._saved: dict[str, dict[str, _Entry]] = {}  # by a changed path: it and all under it, if anything
        self._parents: dict[str, os.stat_result] = {}
        self._numbers = count()

    def save(self, path: str) -> None:
        """Call this before a path in the folder is made, changed or removed."""
        ancestor = path
        while ancestor not in self._saved and ancestor != self.folder:
            ancestor = os.path.dirname(ancestor)
        if ancestor not in self._saved and os.path.isdir(parent := os.path.dirname(path)):
            if path != self.folder:
                self._parents[path] = os.lstat(parent)
            self._saved[path] = dict(self._entries(path)) if os.path.lexists(path) else {}

    def _entries(self, path: str) -> Iterator[tuple[str, _Entry]]:
        status, number = os.lstat(path), next(self._numbers)
        link, copy = (os.path.join(self._store, f"{kind}{number}") for kind in ("link", "copy"))
        with _opened_up(path):
            yield path, _Entry(status, _attributes(path), link, copy)
            if stat.S_ISDIR(status.st_mode):
                for name in os.listdir(path):
                    yield from self._entries(os.path.join(path, name))
                return
            os.link(path, link, follow_symlinks=False)
            if stat.S_ISREG(status.st_mode):
                shutil.copyfile(path, copy)

    def has_name_outside(self, path: str) -> bool:
        """Whether a file in the folder is a hard link to one outside, which a write would change too."""
        if not os.path.isfile(path) or (status := os.lstat(path)).st_nlink == 1:
            return False
        files = (
            os.path.join(parent, name)
            for root in (self.folder, self._store)
            for parent, _, names in os.walk(root)
            for name in names
        )
        names = {file for file in files if os.path.samestat(os.lstat(file), status)}
        return len(names) < status.st_nlink

    def undo(self) -> None:
        """The latest change is undone first, so each path leads where it did when it was saved."""
        while self._saved:
            path, entries = self._saved.popitem()
            parent = os.path.dirname(path)
            if os.path.realpath(parent) == parent and os.path.isdir(parent):
                with _opened_up(parent):
                    _restore(path, entries)
                if status := self._parents.pop(path, None):
                    os.utime(parent, ns=(status.st_atime_ns, status.st_mtime_ns))
            for entry in entries.values():
                for kept in (entry.link, entry.copy):
                    Path(kept).unlink(missing_ok=True)


def _restore(path: str, entries: dict[str, _Entry]) -> None:
    if os.path.lexists(path):
        _prune(path, entries)
    for each, entry in entries.items():
        if stat.S_ISDIR(entry.status.st_mode):
            Path(each).mkdir(exist_ok=True)
        elif not os.path.lexists(each):
            os.link(entry.link, each, follow_symlinks=False)
        if stat.S_ISREG(entry.status.st_mode):
            with _opened_up(each):
                filecmp.clear_cache()
                if not filecmp.cmp(entry.copy, each, shallow=False):
                    shutil.copyfile(entry.copy, each)
    for each, entry in reversed(entries.items()):
        if not stat.S_ISLNK(entry.status.st_mode):
            _restore_details(each, entry)


def _prune(path: str, entries: dict[str, _Entry]) -> None:
    """Remove whatever is not among the entries. No symlink is followed."""
    status, known = os.lstat(path), entries.get(path)
    was_folder = known is not None and stat.S_ISDIR(known.status.st_mode)
    if stat.S_ISDIR(status.st_mode):
        os.chmod(path, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
        for name in os.listdir(path):
            _prune(os.path.join(path, name), entries)
        if not was_folder:
            os.rmdir(path)
    elif was_folder or not known or not os.path.samestat(known.status, status):
        os.unlink(path)


def _restore_details(path: str, entry: _Entry) -> None:
    status = entry.status
    with _opened_up(path):
        if sys.platform == "linux" and (now := _attributes(path)) != entry.attributes:
            for name in now:
                os.removexattr(path, name)
            for name, value in entry.attributes.items():
                os.setxattr(path, name, value)
    with suppress(PermissionError):  # then no execution can have changed these either
        os.chown(path, status.st_uid, status.st_gid)
        os.chmod(path, stat.S_IMODE(status.st_mode))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
