"""Opening, reading, writing and closing, each of which is a step, and what a kill does to an open file."""

from __future__ import annotations

import io
import mmap
import os
import re
import select
import stat
import sys
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import READ, WRITE
from mcheck._engines.scenario.system import files, pids
from mcheck._engines.scenario.system.files import ALL_FILES, WRITING, Folder, Inode, OpenFile
from mcheck._engines.scenario.system.redirect import intercepts
from mcheck._engines.scenario.world.actors import Life, Strand, Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._results.data import clip
from mcheck._runtime.places import step_frames

_READS, _WRITES = "read pread readv preadv fstat lseek", "write pwrite writev pwritev"
_OTHERS = "open sendfile close closerange fsync fdatasync dup dup2 lockf"
HANDLED = f"{_READS} {_WRITES} {_OTHERS}".split()  # the functions of `os` that are seen to here, or as locks
_PAGE = 4096  # bytes. Linux looks for a fatal signal before it copies each page of a write
_KILL_ASSUMED = "a kill is no power cut: what was written survives, with or without fsync"
_MAPPING_ASSUMED = "a file does not change while it is mapped into memory"
_SHARED_BUFFER = "<two threads iterate over one file>"  # counts as a racy site
_FLAGS = {
    "w": os.O_CREAT | os.O_TRUNC,
    "a": os.O_CREAT | os.O_APPEND,
    "x": os.O_CREAT | os.O_EXCL,
    "+": os.O_RDWR,
}
_LAST_STANDARD = 2  # of the descriptors of stdin, stdout and stderr
_NAMELESS = re.compile(r"/?(pipe|socket|anon_inode|memfd):")  # as Linux spells their paths
_dropped: set[str] = set()  # the logs outside, to which something was not written
_guarded: set[int] = set()  # inherited descriptors that lead outside, whose use the supervisor refuses
_owners: dict[int, Life | None] = {}  # by descriptor
_lost: dict[int, OpenFile] = {}  # by descriptor: what a kill has closed
_objects: list[tuple[weakref.ref[Any], Life]] = []  # the files that programs have opened
_in_buffers: list[Strand] = []  # the threads that are inside a method of a buffer


def guard(descriptors: set[int], objects: Iterable[Any]) -> None:
    """Keep a write to one of these from waiting in a buffer, so that it is refused at its own line."""
    _guarded.update(descriptors)
    for file in objects:
        if type(file) is io.TextIOWrapper:
            with suppress(OSError, ValueError):
                if file.fileno() in descriptors:
                    file.reconfigure(write_through=True)


def adopt(descriptors: list[int], name: str, flags: int) -> None:
    """Make steps of the operations on an execution's copy of a file that was open before it began."""
    status = files.status_of(descriptors[0])
    assert status
    inode = Folder.inodes.setdefault(status.st_ino, Inode(name))
    Folder.descriptors |= dict.fromkeys(descriptors, OpenFile(name, inode, bool(flags & WRITING)))


def find(descriptor: int) -> OpenFile | None:
    """What a descriptor stands for in the execution. The kernel is asked about one that is not known."""
    if descriptor not in Folder.descriptors and (status := files.status_of(descriptor)):
        path = files.path_of(descriptor)
        if name := files.name_of(path):
            _remember(descriptor, OpenFile(name, files.inode_for(status, name), writable=False))
        elif descriptor > _LAST_STANDARD and descriptor not in _guarded and (found := _NAMELESS.match(path)):
            # A number could differ in another execution, so all of one kind count as one.
            name = f"<{found[1]}>"
            inode = Inode(name, is_stream=not stat.S_ISREG(status.st_mode))
            Folder.descriptors[descriptor] = OpenFile(name, inode, writable=False)
    return Folder.descriptors.get(descriptor)


def _is_stale(descriptor: int) -> bool:
    return descriptor >= 0 and files.status_of(descriptor) is None


def is_shared(descriptor: int) -> bool:
    return find(descriptor) is not None or _is_stale(descriptor)


def reach(descriptor: int, mode: int) -> OpenFile | None:
    """Note a use of a descriptor, whose offset threads may share. WRITE is for moving or closing it."""
    opened = find(descriptor)
    if opened is None:
        if _is_stale(descriptor):  # whatever another thread opens may get its number
            world.touch(ALL_FILES, WRITE)
    elif world.threaded:
        world.mark(world.place(opened), mode)
    return opened


def _pause(descriptor: int, operation: str, *, has_effect: bool = False) -> None:
    opened = Folder.descriptors.get(descriptor)
    if opened is None or opened.paused or world.judging:
        return files.step(operation, has_effect=has_effect)
    opened.paused = world.current
    try:
        files.step(operation, has_effect=has_effect)
    finally:
        opened.paused = None


def _is_reporting() -> bool:
    frames = step_frames(sys._getframe(1))
    frame = next((each for each in frames if watcher.role(each.f_code, each.f_globals) == "reporter"), None)
    return frame is not None and frame.f_globals.get("__name__") != "importlib._bootstrap"


def _real_path(path: Any) -> str:
    with world.aside():
        return os.path.realpath(os.fsdecode(path))


# Opening


def _open(original: Any, path: Any, flags: int, start: int | None, arguments: Any, keywords: Any) -> Any:
    text, follows = os.fsdecode(path), not flags & (os.O_NOFOLLOW | os.O_EXCL)
    name = None
    if files.is_shared(text, start, follows=follows):
        files.step("open", has_effect=bool(flags & WRITING))
        name = files.reach(text, start, follows=follows)
    if name is None:
        return files.accounted(original, _outside(path, flags), *arguments, **keywords)
    existed = files.status_at(name) is not None
    try:
        file = files.accounted(original, path, *arguments, **keywords)
    except OSError as error:
        files.note_sought(text, name)
        world.tell("file", f"opens {name}", f"raises {type(error).__name__}")
        raise
    descriptor = file if isinstance(file, int) else file.fileno()
    status = files.status_of(descriptor)
    assert status
    if not existed:
        files.note_entry(name, is_new=True)
    if status.st_nlink:
        inode = files.inode_for(status, name)
    else:  # O_TMPFILE made it, so the name is that of its folder
        name = "a temporary file"
        inode = Inode(f"{name} {world.actor.child(world.step).number}")
        inode.stamp("amc")
    _remember(descriptor, opened := OpenFile(name, inode, bool(flags & WRITING)))
    if flags & os.O_APPEND:  # `open` moves to the end, so `tell` gives the size at this moment
        world.touch(inode.contents, READ)
    if empties := bool(flags & os.O_TRUNC) and existed:
        world.touch(inode.contents, WRITE)
        inode.stamp()
    world.tell("file", f"{'opens and empties' if empties else 'opens' if existed else 'creates'} {name}")
    if not flags & WRITING:  # the first read may be where no switch can be, so one comes before it
        files.step("read", has_effect=False)
        opened.may_read_in = world.step
    return file


def _outside(path: Any, flags: int) -> Any:
    """What to open for a path that leads out of the folder. The supervisor judges the rest."""
    if _dropped and not flags & WRITING and _real_path(path) in _dropped:
        world.director.refuse(
            f"reads the log {os.fsdecode(path)!r}, but what an execution logs outside its own folder is "
            "dropped. Log to a file in pytest's tmp_path, or use caplog."
        )
    if flags & WRITING and _is_reporting():  # a log is dropped
        _dropped.add(_real_path(path))
        return os.devnull
    return pids.real_path(path)


@intercepts(io, "open")
def _open_file(original: Any, *arguments: Any, **keywords: Any) -> Any:
    file, life = _file_object(original, *arguments, **keywords), world.current.life
    if life and life.is_program:
        _objects.append((weakref.ref(file), life))
    return file


def _file_object(original: Any, file: Any, *arguments: Any, **keywords: Any) -> Any:
    mode = arguments[0] if arguments else keywords.get("mode", "r")
    is_named = isinstance(file, str | bytes | os.PathLike) and isinstance(mode, str)
    if not is_named or keywords.get("opener"):  # an opener comes back through `os.open`
        return files.accounted(original, file, *arguments, **keywords)
    return _open(
        original, file, sum(_FLAGS.get(letter, 0) for letter in set(mode)), None, arguments, keywords
    )


@intercepts(os, "open")
def _open_descriptor(original: Any, path: Any, flags: int, *arguments: Any, **keywords: Any) -> Any:
    return _open(original, path, flags, keywords.get("dir_fd"), (flags, *arguments), keywords)


def _remember(descriptor: int, opened: OpenFile) -> None:
    life = _owners[descriptor] = world.current.life
    Folder.descriptors[descriptor] = opened
    if life and life.crashes:
        life.on_kill.append(partial(_lose, descriptor, opened, life))


def duplicated(descriptor: int, copy: int) -> int:
    if opened := reach(descriptor, READ):
        _remember(copy, opened)
    return copy


@intercepts(os, "dup")
def _duplicate(original: Any, descriptor: int) -> int:
    return duplicated(descriptor, original(descriptor))


@intercepts(os, "dup2")
def _duplicate_onto(original: Any, fd: int, fd2: int, inheritable: bool = True) -> Any:
    if fd == fd2 or _is_stale(fd):
        return original(fd, fd2, inheritable)
    if find(fd) or find(fd2):
        files.step("dup2")
        _closing(fd2)
        world.touch(ALL_FILES, WRITE)
    return duplicated(fd, original(fd, fd2, inheritable))


def note_mapping(descriptor: int, access: int) -> None:
    if access not in (mmap.ACCESS_READ, mmap.ACCESS_COPY):
        world.director.refuse(
            "maps a file into memory to write it, where races would be missed. Use the file's methods."
        )
    if opened := find(descriptor):
        files.step("map", has_effect=False)
        world.touch(opened.inode.contents, READ)
        world.assumed.add(_MAPPING_ASSUMED)


# Reading and writing


def _descriptor_of(original: Any, arguments: tuple[Any, ...]) -> int:
    holder = original.__self__
    if isinstance(holder, io.FileIO):
        return -1 if holder.closed else holder.fileno()
    return arguments[0] if arguments and isinstance(arguments[0], int) else -1


with open(os.devnull, "rb") as _reader, open(os.devnull, "wb") as _writer, open(os.devnull, "r+b") as _both:
    _RAW = _writer.raw


def _must_not_pause(opened: OpenFile | None, name: str, arguments: tuple[Any, ...]) -> bool:
    """Whether a buffer reads for `for line in file`, and some execution has shown two threads doing that.

    That is no method, so the second would block on the buffer's real lock.
    """
    is_buffers = name == "readinto" and type(arguments[0]) is memoryview and arguments[0].obj is None
    if not is_buffers or world.current in _in_buffers:
        return False
    if opened is None:
        return True
    if opened.bare_reader not in (None, world.current):
        world.races.suspect(_SHARED_BUFFER)
    opened.bare_reader = world.current
    return _SHARED_BUFFER in world.racy


@intercepts(_RAW, "read readall readinto seek")
@intercepts(os, _READS)
def _read(original: Any, *arguments: Any, **keywords: Any) -> Any:
    descriptor, name = _descriptor_of(original, arguments), original.__name__
    if not is_shared(descriptor):
        return original(*arguments, **keywords)
    opened, is_data = find(descriptor), "read" in name
    has_paused = opened is not None and opened.may_read_in == world.step
    if name in ("read", "lseek") and not isinstance(original.__self__, io.FileIO):
        files.step("read", has_effect=False)
    elif world.threaded and not _must_not_pause(opened, name, arguments) and not has_paused:
        _pause(descriptor, "read on")
    opened = reach(descriptor, READ if name in ("fstat", "pread", "preadv") else WRITE)
    if opened is None:
        return original(*arguments, **keywords)
    if is_data and opened.inode.is_stream:
        return _read_stream(partial(original, *arguments, **keywords), descriptor, opened, name)
    if name.endswith("seek"):
        opened.placed_in = spins.rounds
    elif is_data:
        opened.may_read_in = -1
    world.touch(opened.inode.contents, READ)
    result = original(*arguments, **keywords)
    if result and name.startswith("read") and spins.rounds > opened.placed_in:  # a loop over chunks
        spins.progress()
    if world.narrator and isinstance(result, bytes):
        world.tell("file", f"reads {opened.name}", _shown(result))
    return files.with_virtual_times(result, opened.inode) if name == "fstat" else result


def _await_stream(descriptor: int, opened: OpenFile, events: int) -> None:
    """Wait until the kernel reports one of these events or a hang-up.

    With no other thread to end the wait, it is left to the call itself, which the supervisor refuses.
    """
    contents = opened.inode.contents
    while world.threaded and os.get_blocking(descriptor) and not _is_ready(descriptor, events):
        world.mark(contents, READ)
        opened.paused = world.current
        try:
            world.switch(Wait("stream", watching={contents: READ}, reason=lambda: opened.name))
        finally:
            opened.paused = None
            world.mark(world.place(opened), WRITE)


def _is_ready(descriptor: int, events: int) -> bool:
    """The supervisor refuses a poll by the thread whose turn it is, so for this one it is nobody's."""
    thread, world.board.thread = world.board.thread, 0
    try:
        with world.aside():
            poll = select.poll()
            poll.register(descriptor, events)
            return bool(poll.poll(0))
    finally:
        world.board.thread = thread


def _read_stream(read: Callable[[], Any], descriptor: int, opened: OpenFile, name: str) -> Any:
    _await_stream(descriptor, opened, 0 if name == "readall" else select.POLLIN)
    world.touch(opened.inode.contents, READ)
    result = read()
    if result:
        world.touch(opened.inode.contents, WRITE)
        if world.narrator and isinstance(result, bytes):
            world.tell("file", f"reads {opened.name}", _shown(result))
    return result


def _shown(data: Any) -> str:
    return clip(repr(bytes(data)[:100].decode(errors="backslashreplace")), 70)


@intercepts(_RAW, "write truncate")
@intercepts(os, f"{_WRITES} sendfile")
def _write(original: Any, *arguments: Any, **keywords: Any) -> Any:
    name = original.__name__
    if name == "sendfile":
        given = [keywords.pop(each) for each in ("out_fd", "in_fd")[len(arguments) :] if each in keywords]
        arguments = *arguments, *given
    descriptor = _descriptor_of(original, arguments)
    if descriptor in _guarded and descriptor not in Folder.descriptors and _is_reporting():
        if isinstance(path := getattr(original.__self__, "name", None), str):
            _dropped.add(_real_path(path))
        return len(arguments[-1])  # a log is dropped
    if is_shared(descriptor):
        _pause_to_write(original, descriptor, arguments)
    if name == "sendfile" and len(arguments) > 1 and (source := reach(arguments[1], WRITE)):
        world.touch(source.inode.contents, READ)
    if opened := reach(descriptor, WRITE):
        if opened.inode.is_stream:
            _await_stream(descriptor, opened, select.POLLOUT)
        world.touch(opened.inode.contents, WRITE)
        opened.inode.stamp()
        opened.written_in = world.step
        if world.narrator and name == "write":
            world.tell("file", f"writes {_shown(arguments[-1])} to {opened.name}")
    return original(*arguments, **keywords)


def _pause_to_write(original: Any, descriptor: int, arguments: tuple[Any, ...]) -> None:
    """Only a kill can come in the midst of a write, since the kernel keeps other writers out meanwhile."""
    life, opened, name = world.current.life, find(descriptor), original.__name__
    at = 0 if isinstance(original.__self__, io.FileIO) else 1
    data = b""
    if life and life.crashes and "write" in name:
        with suppress(TypeError, IndexError):  # the call will raise
            data = b"".join(arguments[at] if name.endswith("v") else [arguments[at]])
    if not life or not opened or len(data) <= _PAGE:
        return _pause(descriptor, "write", has_effect=True)

    def cut_short() -> str | None:
        if not world.choose(2):
            return None
        part = data[: max(len(data) // 2 // _PAGE, 1) * _PAGE]
        with suppress(OSError):  # it is not open for writing
            original(*arguments[:at], [part] if name.endswith("v") else part, *arguments[at + 1 :])
            world.mark(opened.inode.contents, WRITE)
            opened.inode.stamp()
            return f"only {len(part):,} of the {len(data):,} bytes that it was writing reach {opened.name}"
        return None

    world.mark(world.place(opened), WRITE)  # so a kill here is not the same as one just before
    life.on_kill.insert(0, cut_short)  # while the descriptor is still open
    try:
        _pause(descriptor, "write", has_effect=True)
    finally:
        life.on_kill.remove(cut_short)


_BUFFERS: tuple[Any, ...] = io.BufferedReader, io.BufferedWriter, io.BufferedRandom
_BUFFER_READS, _BUFFER_WRITES = "read read1 readinto readinto1 readline peek", "write flush truncate"


@intercepts(_reader, f"{_BUFFER_READS} seek close")
@intercepts(_writer, f"{_BUFFER_WRITES} seek close")
@intercepts(_both, f"{_BUFFER_READS} {_BUFFER_WRITES} seek close")
def _use_buffer(original: Any, *arguments: Any) -> Any:
    """A buffer has a real lock, which a thread keeps while it is paused in the operation beneath."""
    buffer, strand = original.__self__, world.current
    raw = buffer.raw
    descriptor = raw.fileno() if isinstance(raw, io.FileIO) and not raw.closed else -1
    opened = Folder.descriptors.get(descriptor) or _lost.get(descriptor)
    if opened and opened.written_in == world.step and world.threaded and original.__name__ == "write":
        files.step("write on")  # as between the parts of one `print`, when the lock is free
    while opened and opened.paused and (opened.paused is not strand or world.judging):
        if opened.paused.life and opened.paused.life.dead:
            opened.paused = None
            with world.aside():  # this gives it a new lock, and drops what the dead had not flushed
                next(each for each in _BUFFERS if isinstance(buffer, each)).__init__(buffer, raw)
        else:
            world.mark(place := world.place(opened), READ)
            world.switch(
                Wait("write", watching={place: READ}, reason=lambda: "another thread's use of a file")
            )
    _in_buffers.append(strand)
    try:
        result = original(*arguments)
    finally:
        _in_buffers.remove(strand)
    if original.__name__ == "write" and descriptor in _guarded:
        buffer.flush()
    return result


@intercepts(os, "fsync fdatasync")
def _sync(original: Any, fd: Any) -> None:
    """Nothing here can lose power, so a file in the folder need not wait for the disk."""
    descriptor = fd.fileno() if hasattr(fd, "fileno") else fd
    if not isinstance(descriptor, int) or not reach(descriptor, READ):
        original(descriptor)


# Closing


def _closing(descriptor: int) -> None:
    _lost.pop(descriptor, None)
    if opened := reach(descriptor, WRITE):
        if opened.inode.is_stream:  # the other end can tell
            world.touch(opened.inode.contents, WRITE)
        for closing in Folder.on_close:
            if phrase := closing(descriptor, world.current.life):
                world.tell("file", f"closes {opened.name}, so {phrase}")
        del Folder.descriptors[descriptor]


@intercepts(_RAW, "close")
def _close_file(original: Any) -> Any:
    descriptor = _descriptor_of(original, ())
    if original.__self__.closefd and is_shared(descriptor):
        if world.threaded:
            _pause(descriptor, "close")
        _closing(_descriptor_of(original, ()))
    return original()


@intercepts(os, "close")
def _close(original: Any, fd: Any) -> Any:
    if isinstance(fd, int) and is_shared(fd):
        if world.threaded:
            files.step("close", has_effect=False)
        _closing(fd)
    return original(fd)


@intercepts(os, "closerange")
def _close_range(original: Any, low: int, high: int) -> Any:
    files.step("close", has_effect=False)
    world.touch(ALL_FILES, WRITE)
    for descriptor in [each for each in Folder.descriptors if low <= each < high]:
        _closing(descriptor)
    return original(low, high)


def is_owned_by(descriptor: int, life: Life) -> bool:
    return descriptor in Folder.descriptors and _owners.get(descriptor) is life


def flush_files_of(life: Life) -> None:
    """As Python does when it exits. They stay open, since a property may use them."""
    for file in [each() for each, opener in _objects if opener is life]:
        if file is not None:
            with suppress(OSError, ValueError):  # it is closed
                file.flush()


def _lose(descriptor: int, opened: OpenFile, life: Life) -> str | None:
    """Close a killed process's file. Its object may outlive the kill, so the descriptor stays in use."""
    world.assumed.add(_KILL_ASSUMED)
    if Folder.descriptors.get(descriptor) is not opened or _owners[descriptor] is not life:
        return None
    freed = [phrase for closing in Folder.on_close if (phrase := closing(descriptor, life))]
    world.mark(world.place(opened), WRITE)
    if opened.inode.is_stream:
        world.mark(opened.inode.contents, WRITE)
    _lost[descriptor] = Folder.descriptors.pop(descriptor)
    os.dup2(nowhere := os.open(os.devnull, os.O_RDWR), descriptor)
    os.close(nowhere)
    unflushed = (
        [f"whatever it had not flushed to {opened.name} is lost"] if opened.writable and not freed else []
    )
    return "; ".join([*unflushed, *freed]) or None
