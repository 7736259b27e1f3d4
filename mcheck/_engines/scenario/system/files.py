"""Files. They are real, in the execution's own folder, and each operation on one is a step.

A location is a name in the folder, or the contents of a file, which keep their label when it is renamed.
"""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import FILES, PART, READ, WRITE, Line, Location
from mcheck._engines.scenario.system.clocks import Start
from mcheck._engines.scenario.system.redirect import intercepts
from mcheck._engines.scenario.world.actors import Life, Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import unintercepted
from mcheck._results.data import clip
from mcheck._runtime.places import step_frames, user_line

_stat = os.stat  # a test may mock it
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_KILL_ASSUMED = "a kill is no power cut: what was written survives, with or without fsync"
# Each audit event, with its verb, and the positions of its paths and of the folders that they start from.
_CHANGES: dict[str, tuple[str, tuple[tuple[int, int | None], ...]]] = {
    "os.rename": ("renames", ((0, 2), (1, 3))),
    "os.link": ("links", ((0, 2), (1, 3))),
    "os.symlink": ("makes the link", ((1, 2),)),
    "os.remove": ("removes", ((0, 1),)),
    "os.rmdir": ("removes", ((0, 1),)),
    "os.mkdir": ("makes the folder", ((0, 2),)),
    "os.truncate": ("truncates", ((0, None),)),
    "os.chmod": ("changes the mode of", ((0, 2),)),
    "os.chown": ("changes the owner of", ((0, 3),)),
    "os.utime": ("touches", ((0, 3),)),
}


@dataclass
class OpenFile:
    """A descriptor of something in the folder."""

    name: str
    contents: Location
    life: Life | None
    writable: bool
    placed_in: int = field(default_factory=lambda: spins.rounds)  # the round of loops of its opening or seek


class Folder:
    """The execution's own folder, and what is open in it."""

    path = ""
    labels: dict[int, Location] = {}  # by inode
    descriptors: dict[int, OpenFile] = {}
    dropped: set[str] = set()  # the logs outside, to which something was not written
    missed: dict[str, Line | None] = {}  # the names that were looked for in vain, and not made since
    guarded: set[int] = set()  # inherited descriptors that lead outside, whose use the supervisor refuses
    on_close: list[Any] = []  # functions of a descriptor that is about to be closed
    flushing: set[int] = set()  # descriptors whose buffers a paused thread is in the midst of writing


def is_within(path: str, folder: str) -> bool:
    """Whether a resolved path is the folder or something in it."""
    return path == folder or path.startswith(folder + os.sep)


def name_in_folder(path: Any, start: int | None = None) -> str | None:
    """A path from the folder, or None if it leads outside."""
    if isinstance(path, int):
        return Folder.descriptors[path].name if path in Folder.descriptors else None
    text = os.fsdecode(path)
    if start in Folder.descriptors:
        text = os.path.join(Folder.path, Folder.descriptors[start].name, text)
    elif start is not None and start >= 0 and not os.path.isabs(text):
        return None
    with world.aside():
        parent, last = os.path.split(os.path.abspath(text))
        whole = os.path.join(os.path.realpath(parent) if parent != Folder.path else parent, last)
    return (whole[len(Folder.path) + 1 :] or ".") if is_within(whole, Folder.path) else None


def contents_of(name: str, *, new: bool = False) -> Location | None:
    try:
        inode = unintercepted(_stat)(os.path.join(Folder.path, name)).st_ino
    except OSError:
        return None
    if new or inode not in Folder.labels:
        Folder.labels[inode] = FILES, f"contents of {name}"
    return Folder.labels[inode]


def touch_name(name: str, mode: int) -> None:
    world.touch((FILES, name), mode)
    parent = os.path.dirname(name)
    if mode == WRITE:
        Folder.missed.pop(name, None)
        world.touch((FILES, f"listing of {parent or '.'}"), PART)
    while parent:
        world.touch((FILES, parent), READ)
        parent = os.path.dirname(parent)


def _touch_contents(name: str, mode: int) -> None:
    if contents := contents_of(name):
        world.touch(contents, mode)


def _is_reporting() -> bool:
    frames = step_frames(sys._getframe(1))
    frame = next((each for each in frames if watcher.role(each.f_code, each.f_globals) == "reporter"), None)
    return frame is not None and frame.f_globals.get("__name__") != "importlib._bootstrap"


def guard(descriptors: set[int], objects: Iterable[Any]) -> None:
    """Keep a write to one of these from waiting in a buffer, so that it is refused at its own line."""
    Folder.guarded = descriptors
    for file in objects:
        if type(file) is io.TextIOWrapper:
            with suppress(OSError, ValueError):
                if file.fileno() in descriptors:
                    file.reconfigure(write_through=True)


def adopt(descriptors: list[int], name: str, flags: int) -> None:
    """Make steps of the operations on an execution's copy of a file that was open before it began."""
    contents = contents_of(name) or (FILES, f"contents of {name}")
    opened = OpenFile(name, contents, None, bool(flags & _WRITING))
    Folder.descriptors |= dict.fromkeys(descriptors, opened)


def _step(operation: str, *, has_effect: bool = True) -> None:
    world.switch(Wait(operation, has_effect=has_effect))


def _stamp(descriptor: int) -> None:
    now = Start.epoch + world.timing.seconds()
    with world.aside(), suppress(OSError):
        os.utime(descriptor, (now, now))


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _CHANGES and world.is_live():
        _change(event, arguments)
    elif event == "os.chdir" and world.is_live():
        spins.progress()
    elif event in ("os.listdir", "os.scandir") and world.is_live():
        name = name_in_folder(arguments[0] if arguments[0] is not None else ".")
        if name:
            _step("list", has_effect=False)
            world.touch((FILES, f"listing of {name}"), READ)
            touch_name(name, READ)
            _note_sought(arguments[0] or ".", name)
            world.tell("file", f"lists {name}")


def _real_path(path: Any) -> str:
    with world.aside():
        return os.path.realpath(os.fsdecode(path))


def _note_sought(path: Any, name: str) -> None:
    """A test that was written for the project's folder looks for its files by relative paths."""
    if isinstance(path, int) or os.path.isabs(path) or contents_of(name):
        Folder.missed.pop(name, None)
    else:
        Folder.missed[name] = user_line()


def _followed(path: Any) -> Any:
    with world.aside():
        return os.path.realpath(path) if os.path.islink(path) else path


def _change(event: str, arguments: tuple[Any, ...]) -> None:
    verb, positions = _CHANGES[event]
    found = [name_in_folder(arguments[path], start and arguments[start]) for path, start in positions]
    names = list(filter(None, found))
    if len(names) == len(found):  # or else it is for the supervisor to judge
        _step(verb)
        for name in names:
            touch_name(name, WRITE)
            _touch_contents(name, WRITE)
        world.tell("file", f"{verb} {' to '.join(names)}")


def _open(original: Any, path: Any, flags: int, start: int | None, arguments: Any, keywords: Any) -> Any:
    name = name_in_folder(_followed(path) if start is None else path, start)
    if name is None:
        if Folder.dropped and not flags & _WRITING and _real_path(path) in Folder.dropped:
            world.director.refuse(
                f"reads the log {os.fsdecode(path)!r}, but what an execution logs outside its own folder is "
                "dropped. Log to a file in pytest's tmp_path, or use caplog."
            )
        if flags & _WRITING and _is_reporting():  # a log is dropped
            Folder.dropped.add(_real_path(path))
            return original(os.devnull, *arguments, **keywords)
        return original(path, *arguments, **keywords)
    _step("open", has_effect=bool(flags & _WRITING))
    existed = contents_of(name) is not None
    touch_name(name, WRITE if flags & os.O_CREAT and not existed else READ)
    try:
        opened = original(path, *arguments, **keywords)
    except OSError as error:
        _note_sought(path, name)
        world.tell("file", f"opens {name}", f"raises {type(error).__name__}")
        raise
    descriptor = opened if isinstance(opened, int) else opened.fileno()
    contents = contents_of(name, new=not existed) or (FILES, f"contents of {name}")
    _remember(descriptor, OpenFile(name, contents, world.current.life, bool(flags & _WRITING)))
    empties = bool(flags & os.O_TRUNC) and existed
    if empties or not existed:
        world.touch(contents, WRITE)
        _stamp(descriptor)
    world.tell("file", f"{'opens and empties' if empties else 'opens' if existed else 'creates'} {name}")
    if not flags & _WRITING:  # reading cannot be a switch, so one comes before it
        _step("read", has_effect=False)
    return opened


def _remember(descriptor: int, opened: OpenFile) -> None:
    Folder.descriptors[descriptor] = opened
    if opened.life:
        opened.life.on_kill.append(lambda: _lose(descriptor, opened))


def _lose(descriptor: int, opened: OpenFile) -> str | None:
    """Close a killed process's file. Its object may outlive the kill, so the descriptor stays in use."""
    world.assumed.add(_KILL_ASSUMED)
    if Folder.descriptors.get(descriptor) is not opened:
        return None
    freed = [phrase for closing in Folder.on_close if (phrase := closing(descriptor))]
    del Folder.descriptors[descriptor]
    Folder.flushing.discard(descriptor)
    os.dup2(nowhere := os.open(os.devnull, os.O_RDWR), descriptor)
    os.close(nowhere)
    unflushed = (
        [f"whatever it had not flushed to {opened.name} is lost"] if opened.writable and not freed else []
    )
    return "; ".join([*unflushed, *freed]) or None


@intercepts(io, "open")
def _open_file(original: Any, file: Any, *arguments: Any, **keywords: Any) -> Any:
    mode = arguments[0] if arguments else keywords.get("mode", "r")
    if isinstance(file, int) or not isinstance(file, str | bytes | os.PathLike) or not isinstance(mode, str):
        return original(file, *arguments, **keywords)
    by_letter = {"w": os.O_CREAT | os.O_TRUNC, "a": os.O_CREAT, "x": os.O_CREAT, "+": os.O_RDWR}
    if keywords.get("opener"):  # which comes back through `os.open`
        return original(file, *arguments, **keywords)
    return _open(
        original, file, sum(by_letter.get(letter, 0) for letter in set(mode)), None, arguments, keywords
    )


@intercepts(os, "open")
def _open_descriptor(original: Any, path: Any, flags: int, *arguments: Any, **keywords: Any) -> Any:
    return _open(original, path, flags, keywords.get("dir_fd"), (flags, *arguments), keywords)


@intercepts(os, "stat lstat access readlink")
def _look(original: Any, path: Any, *arguments: Any, **keywords: Any) -> Any:
    if isinstance(path, str | bytes | int | os.PathLike) and _may_be_inside(path):
        name = name_in_folder(path, keywords.get("dir_fd"))
        if name and name != ".":
            _step("stat", has_effect=False)
            touch_name(name, READ)
            _touch_contents(name, READ)
            _note_sought(path, name)
            world.tell("file", f"looks for {name}", "found" if contents_of(name) else "not found")
    return original(path, *arguments, **keywords)


def _may_be_inside(path: Any) -> bool:
    text = "" if isinstance(path, int) else os.fsdecode(path)
    return not os.path.isabs(text) or text.startswith(Folder.path)


def _descriptor_of(original: Any, arguments: tuple[Any, ...]) -> int:
    holder = original.__self__
    if isinstance(holder, io.FileIO):
        return -1 if holder.closed else holder.fileno()
    return arguments[0] if arguments and isinstance(arguments[0], int) else -1


with open(os.devnull, "wb") as _writer, open(os.devnull, "r+b") as _both:
    _RAW = _writer.raw


@intercepts(_RAW, "read readall readinto seek")
@intercepts(os, "read pread fstat lseek")
def _read(original: Any, *arguments: Any, **keywords: Any) -> Any:
    opened = Folder.descriptors.get(_descriptor_of(original, arguments))
    if opened is None:
        return original(*arguments, **keywords)
    name = original.__name__
    if name in ("read", "lseek") and not isinstance(original.__self__, io.FileIO):
        _step("read", has_effect=False)  # threads that share a descriptor share its offset
        world.mark(world.place(opened), WRITE)
    if name.endswith("seek"):
        opened.placed_in = spins.rounds
    world.touch(opened.contents, READ)
    result = original(*arguments, **keywords)
    if result and name.startswith("read") and spins.rounds > opened.placed_in:  # a loop over chunks
        spins.progress()
    if world.narrator and isinstance(result, bytes):
        world.tell("file", f"reads {opened.name}", _shown(result))
    return result


def _shown(data: Any) -> str:
    return clip(repr(bytes(data)[:100].decode(errors="backslashreplace")), 70)


@intercepts(_RAW, "write truncate")
@intercepts(os, "write pwrite writev sendfile")
def _write(original: Any, *arguments: Any) -> Any:
    descriptor = _descriptor_of(original, arguments)
    opened = Folder.descriptors.get(descriptor)
    if opened is None:
        if descriptor in Folder.guarded and _is_reporting():
            if isinstance(name := getattr(original.__self__, "name", None), str):
                Folder.dropped.add(_real_path(name))
            return len(arguments[-1])  # a log is dropped
        return original(*arguments)
    Folder.flushing.add(descriptor)
    _step("write")
    Folder.flushing.discard(descriptor)
    world.touch(opened.contents, WRITE)
    if world.narrator and original.__name__ == "write":
        world.tell("file", f"writes {_shown(arguments[-1])} to {opened.name}")
    result = original(*arguments)
    _stamp(descriptor)
    return result


@intercepts(_writer, "write flush close")
@intercepts(_both, "write flush close")
def _use_buffer(original: Any, *arguments: Any) -> Any:
    """A buffer has a real lock, which a thread keeps while it is paused in the write beneath."""
    raw = original.__self__.raw
    if Folder.flushing and isinstance(raw, io.FileIO) and not raw.closed:
        descriptor = raw.fileno()
        while descriptor in Folder.flushing:
            contents = Folder.descriptors[descriptor].contents
            world.mark(contents, READ)
            world.switch(Wait("write", watching={contents: READ}, reason=lambda: "another thread's write"))
    result = original(*arguments)
    if original.__name__ == "write" and isinstance(raw, io.FileIO) and raw.fileno() in Folder.guarded:
        original.__self__.flush()
    return result


@intercepts(_RAW, "close")
@intercepts(os, "close")
def _close(original: Any, *arguments: Any) -> Any:
    descriptor = _descriptor_of(original, arguments)
    if descriptor in Folder.descriptors and getattr(original.__self__, "closefd", True):
        for closing in Folder.on_close:
            if phrase := closing(descriptor):
                world.tell("file", f"closes {Folder.descriptors[descriptor].name}, so {phrase}")
        del Folder.descriptors[descriptor]
    return original(*arguments)


@intercepts(os, "fsync fdatasync")
def _sync(_: Any, descriptor: Any) -> None:
    """Nothing here can lose power."""


@intercepts(os, "dup")
def _duplicate(original: Any, descriptor: int) -> Any:
    copy = original(descriptor)
    if opened := Folder.descriptors.get(descriptor):
        _remember(copy, opened)
    return copy
