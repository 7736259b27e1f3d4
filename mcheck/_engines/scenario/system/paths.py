"""The operations on names, each of which is a step: looking, listing, changing, and moving about.

Every other function of `os` that takes a path or a descriptor is a step too, and conflicts with them all.
"""

from __future__ import annotations

import os
import posix
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple, Self

from mcheck._engines.scenario.steps import READ, WRITE
from mcheck._engines.scenario.system import descriptors, files, pids
from mcheck._engines.scenario.system.files import ALL_FILES, WORKING_DIRECTORY, Folder, Inode
from mcheck._engines.scenario.system.redirect import intercepts
from mcheck._engines.scenario.world.actors import Life
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import defined_in, unintercepted

_ORDER_ASSUMED = "nothing depends on the order in which a folder is listed"
_NAMES_A_FILE = re.compile(r"path|src|dst|(?!.*dir_fd)\w*fd\w*")  # as the name of a parameter
_Note = Callable[..., None]  # is given a name, its inode and status before the change, and the arguments
_chdir = os.chdir  # a test may mock it


class _Target(NamedTuple):
    """One argument that names a file."""

    path: str | int  # or a descriptor
    start: int | None = None
    follows: bool = True

    def is_shared(self) -> bool:
        if isinstance(self.path, int):
            return descriptors.is_shared(self.path)
        return files.is_shared(self.path, self.start, follows=self.follows)

    def reach(self) -> tuple[str | None, Inode | None]:
        """What it names in the folder, if anything. The step reads that."""
        if isinstance(self.path, int):
            opened = descriptors.reach(self.path, READ)
            name, inode = (files.name_of(files.path_of(self.path)), opened.inode) if opened else (None, None)
        else:
            name = files.reach(self.path, self.start, follows=self.follows)
            inode = files.inode_at(name) if name else None
        if inode:
            world.touch(inode.contents, READ)
        if name:  # a folder's times and links follow its entries, and only an empty one can be removed
            world.touch(files.listing(name), READ)
        return name, inode


@cache
def _parameters(function: str) -> list[str]:
    signature = getattr(defined_in(posix, function), "__text_signature__", None)
    return re.findall(r",\s+(\w+)", signature or "")


def _given(original: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(_parameters(original.__name__), arguments, strict=False)) | keywords


def _targets(original: Any, given: dict[str, Any], *, follows: bool = True) -> list[_Target]:
    """An argument of the wrong type is left out, since the call will raise before it does anything."""
    targets = []
    follows = given.get("follow_symlinks", follows and original.__name__ not in ("lstat", "lchmod", "lchown"))
    for parameter in filter(_NAMES_A_FILE.fullmatch, _parameters(original.__name__)):
        value, start = given.get(parameter), given.get(f"{parameter}_dir_fd", given.get("dir_fd"))
        if isinstance(value, int):
            targets.append(_Target(value))
        elif (value is None and parameter == "path") or isinstance(value, str | bytes | os.PathLike):
            targets.append(_Target(os.fsdecode(value or "."), start, follows))
    return targets


# Whatever has no handler of its own


def _unlisted(original: Any, *arguments: Any, **keywords: Any) -> Any:
    targets = _targets(original, _given(original, arguments, keywords))
    if not any(target.is_shared() for target in targets):
        return original(*arguments, **keywords)
    files.step(original.__name__)
    names = [target.reach()[0] for target in targets]
    world.touch(ALL_FILES, WRITE)
    world.tell("file", f"calls os.{original.__name__} on {' and '.join(filter(None, names)) or 'a file'}")
    return files.accounted(original, *arguments, **keywords)


def note_opening(path: Any) -> None:
    """For a file that is opened past `open` and `os.open`, as by `io.FileIO`. Only its path is known."""
    is_unseen = world.is_live() and world.current not in Folder.accounting and not isinstance(path, int)
    if is_unseen and _Target(os.fsdecode(path)).is_shared():
        files.step("open raw")
        world.touch(ALL_FILES, WRITE)


_TAKING_FILES = [
    name
    for name in vars(posix)
    if any(map(_NAMES_A_FILE.fullmatch, _parameters(name)))
    if name not in descriptors.HANDLED and name != "fspath" and not name.startswith("_")
]
intercepts(os, " ".join(_TAKING_FILES))(_unlisted)  # the handlers below take its place


# Looking


def _look_at(target: _Target, work: Callable[[], Any], operation: str) -> Any:
    if not target.is_shared():
        return work()
    # Every `realpath` looks at the folder itself, which cannot be moved.
    if target.path != Folder.path:
        files.step(operation, has_effect=False)
    name, inode = target.reach()
    if name and name != "." and isinstance(target.path, str):
        files.note_sought(target.path, name)
        world.tell("file", f"looks for {name}", "found" if inode else "not found")
    result = work()
    return files.with_virtual_times(result, inode) if inode and isinstance(result, os.stat_result) else result


@intercepts(os, "stat lstat access readlink")
def _look(original: Any, *arguments: Any, **keywords: Any) -> Any:
    targets = _targets(
        original, _given(original, arguments, keywords), follows=original.__name__ != "readlink"
    )
    if arguments:
        arguments = pids.real_path(arguments[0]), *arguments[1:]
    work = partial(original, *arguments, **keywords)
    return _look_at(targets[0], work, "stat") if targets else work()


def _read_listing(target: _Target, operation: str | None) -> bool:
    if not target.is_shared():
        return False
    if operation:
        files.step(operation, has_effect=False)
    name, _ = target.reach()
    if name and operation:
        if isinstance(target.path, str):
            files.note_sought(target.path, name)
        world.tell("file", f"lists {name}")
    return name is not None


@intercepts(os, "listdir")
def _list(original: Any, path: Any = None) -> Any:
    is_ours = any(_read_listing(target, "list") for target in _targets(original, {"path": path}))
    names = original(path)
    if is_ours and len(names) > 1:
        world.assumed.add(_ORDER_ASSUMED)
    return names


class _Scan:
    """What `os.scandir` gives. The kernel is asked for the entries only when the first is wanted."""

    starts: dict[int, tuple[Any, int]] = {}  # by its id: an entry whose path begins at a descriptor, and that

    def __init__(self, entries: Any, target: _Target) -> None:
        self._entries, self._target = entries, target
        self._step, self._count = world.step, 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not self._count and world.is_live() and self._step != world.step:
            _read_listing(self._target, "scan")
        entry = next(self._entries)
        self._count += 1
        if self._count > 1:
            world.assumed.add(_ORDER_ASSUMED)
        if isinstance(self._target.path, int):
            self.starts[id(entry)] = entry, self._target.path
        if world.is_live():
            world.touch(world.place(self), WRITE)
        return entry

    def close(self) -> None:
        self._entries.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@intercepts(os, "scandir")
def _scan(original: Any, path: Any = None) -> Any:
    targets = [target for target in _targets(original, {"path": path}) if _read_listing(target, "list")]
    return _Scan(original(path), targets[0]) if targets else original(path)


with os.scandir(os.sep) as _entries:
    _ENTRY = next(_entries)
_statuses: dict[tuple[int, bool], tuple[Any, os.stat_result]] = {}  # an entry keeps the first that it gets


@intercepts(_ENTRY, "stat is_dir is_file")
def _ask_entry(original: Any, *, follow_symlinks: bool = True) -> Any:
    entry, work = original.__self__, partial(original, follow_symlinks=follow_symlinks)
    follows = bool(follow_symlinks) and entry.is_symlink()
    if original.__name__ != "stat" and not follows:  # the listing said what it is
        return work()
    if original.__name__ == "stat" and (id(entry), follows) in _statuses:
        return _statuses[id(entry), follows][1]
    _, start = _Scan.starts.get(id(entry), (entry, None))
    target = _Target(os.fsdecode(entry.path), start, follows)
    result = _look_at(target, work, "stat entry")
    if original.__name__ == "stat" and target.is_shared():
        _statuses[id(entry), follows] = entry, result
    return result


# Changing


def _changes(functions: str, verb: str, *, follows: bool = False) -> Callable[[_Note], _Note]:
    """Make steps of these. The decorated function notes what one did, and one that fails has only looked."""

    def add(note: _Note) -> _Note:
        @intercepts(os, functions)
        def change(original: Any, *arguments: Any, **keywords: Any) -> Any:
            given = _given(original, arguments, keywords)
            targets = _targets(original, given, follows=follows)
            if original.__name__ == "symlink":  # its first argument is only text
                del targets[:1]
            if not any(target.is_shared() for target in targets):
                return original(*arguments, **keywords)
            files.step(verb)
            reached = [target.reach() for target in targets]
            before = [files.status_at(name) if name else None for name, _ in reached]
            text = f"{verb} {' to '.join(name for name, _ in reached if name)}"
            try:
                files.accounted(original, *arguments, **keywords)
            except OSError as error:
                world.tell("file", text, f"raises {type(error).__name__}")
                raise
            world.tell("file", text)
            for (name, inode), status in zip(reached, before, strict=True):
                if inode:
                    world.touch(inode.contents, WRITE)
                    inode.stamp("c")
                if name:
                    note(name, inode, status, given)

        return note

    return add


def _forget(status: os.stat_result | None) -> None:
    """The kernel uses the number of a removed file again, and not in the same way in every execution."""
    if status and (status.st_nlink == 1 or stat.S_ISDIR(status.st_mode)):
        Folder.inodes.pop(status.st_ino, None)


@_changes("symlink", "makes the link")
@_changes("mkdir", "makes the folder")
def _made(name: str, *_: Any) -> None:
    files.note_entry(name, is_new=True)


@_changes("remove unlink rmdir", "removes")
def _removed(name: str, _: Inode | None, status: os.stat_result | None, given: dict[str, Any]) -> None:
    files.note_entry(name)
    _forget(status)


@_changes("rename replace", "renames")
def _renamed(name: str, _: Inode | None, status: os.stat_result | None, given: dict[str, Any]) -> None:
    files.note_entry(name)
    if status and (now := files.status_at(name)) and now.st_ino != status.st_ino:
        _forget(status)


@_changes("link", "links")
def _linked(name: str, inode: Inode | None, *_: Any) -> None:
    if inode is None:
        files.note_entry(name)


@_changes("truncate ftruncate", "truncates", follows=True)
def _truncated(_: str, inode: Inode, *rest: Any) -> None:
    inode.stamp()


@_changes("utime", "touches", follows=True)
def _touched(_: str, inode: Inode, status: Any, given: dict[str, Any]) -> None:
    inode.stamp("am")
    if given.get("times") or "ns" in given:  # the kernel has the times that were asked for
        del inode.times["a"], inode.times["m"]


@_changes("chmod fchmod lchmod", "changes the mode of", follows=True)
@_changes("chown fchown lchown", "changes the owner of", follows=True)
def _restricted(name: str, *_: Any) -> None:
    """Whatever opens it, or passes through it, reads its name."""
    files.touch_name(name, WRITE)


# The working directory


class _Moved:
    """All processes share one working directory. A kill takes back only the victim's own moves."""

    last_by: Life | None = None
    origins: dict[Life, str] = {}


@intercepts(os, "chdir fchdir")
def _move(original: Any, *arguments: Any, **keywords: Any) -> None:
    files.step("chdir")
    for target in _targets(original, _given(original, arguments, keywords)):
        target.reach()
    world.touch(WORKING_DIRECTORY, READ)
    life, origin = world.current.life, files.working_directory()
    original(*arguments, **keywords)
    world.touch(WORKING_DIRECTORY, WRITE)
    world.tell("file", f"moves to the folder {files.name_of(now := files.working_directory()) or now}")
    _Moved.last_by = life
    if life and life not in _Moved.origins:
        _Moved.origins[life] = origin
        life.on_kill.append(partial(_move_back, life))


def _move_back(life: Life) -> None:
    world.mark(WORKING_DIRECTORY, WRITE)
    if _Moved.last_by is life:
        with suppress(OSError):
            unintercepted(_chdir)(_Moved.origins[life])


@intercepts(os, "getcwd getcwdb")
def _whereabouts(original: Any) -> Any:
    if world.threaded:
        files.step("getcwd", has_effect=False)
    files.reach(os.curdir, None, follows=True)
    return original()


@intercepts(os, "umask")
def _set_mask(original: Any, mask: int) -> Any:
    if world.threaded:
        files.step("umask")
    world.touch(ALL_FILES, WRITE)
    earlier = original(mask)
    if life := world.current.life:  # the first that it has found is put back last
        life.on_kill.insert(0, partial(_reset_mask, unintercepted(original), earlier))
    return earlier


def _reset_mask(umask: Callable[[int], int], mask: int) -> None:
    world.mark(ALL_FILES, WRITE)
    umask(mask)
