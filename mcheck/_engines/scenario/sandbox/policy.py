"""Judges the system calls that the filter in `native/python/confine.c` does not know to be harmless.

A call that has no rule here is refused. This guards against accidents: code that sets out to can change a
path between the judgement and the call, and then only Landlock is in its way.
"""

from __future__ import annotations

import errno
import fcntl
import mmap
import os
import re
import socket
import stat
import sys
from typing import NamedTuple, TypeAlias

from mcheck._engines.scenario.board import Board
from mcheck._engines.scenario.running.failures import limit_behind
from mcheck._engines.scenario.sandbox.inheritance import HARMLESS_DEVICES, STREAMS, Guards
from mcheck._engines.scenario.sandbox.notifications import SystemCall
from mcheck._engines.scenario.sandbox.undo import UndoLog
from mcheck._engines.scenario.system import outsiders
from mcheck._engines.scenario.system.files import is_within

_NO_WORLD = "and nothing may reach the world from a scenario."
_NETWORK = "Give the code a stand-in for the other side, such as a tool() or the client's mock transport."
_SERVER = "Call the server's handlers directly, or through its test client."
_PROGRAM = "Put that work behind a tool(), and model its results with choose()."
_FOLDER = (
    "which is outside the execution's own folder. Use a relative path, tempfile inside the scenario, or "
    "pytest's tmp_path."
)

_READ_ONLY = (
    " If you only read it, open it so: for SQLite that is 'file:PATH?mode=ro' with uri=True, and "
    "'&immutable=1' after it in WAL mode."
)

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_OPEN_FLAGS = {"open": 1, "openat": 2}  # their position
_AT_CWD, _AT_NOFOLLOW, _AT_FOLLOW = -100, 0x100, 0x400
_DNS_PORT = 53
_OPEN_LOCKS = (37, 38)  # F_OFD_SETLK and F_OFD_SETLKW
# The requests of ioctl that ask for an interface's name, list, flags, addresses, mask, MTU and number.
_SOCKET_QUERIES = (0x8910, 0x8912, 0x8913, 0x8915, 0x8919, 0x891B, 0x8921, 0x8927, 0x8933)
_OWN_DESCRIPTORS = re.compile(r"^/(?:proc/self/fd|proc/thread-self/fd|dev/fd)(?=/)|^/dev/std(in|out|err)$")
_NAMELESS = re.compile(r"/memfd:|/proc/\d+/fd/\w+:")  # how the kernel shows what has no path
_THREAD_NAME = re.compile(r"/proc/\d+/task/\d+/comm")
# The C library asks these for users and hosts, and reads /etc itself if they do not answer.
_NAME_SERVICES = re.compile(r"(/var)?/run/(nscd|systemd/userdb|nslcd)/|/var/lib/sss/pipes/")

# None lets a call be carried out, a number is the errno that it ends with instead, and text refuses it.
Ruling: TypeAlias = int | str | None


class _Path(NamedTuple):
    """The positions, among a call's arguments, of what names one file."""

    name: int | None  # None if the descriptor alone names it
    descriptor: int | None = None  # of the folder that the name starts from
    follows: bool = False  # whether a symlink at its end is followed
    unless: tuple[int, int] | None = None  # the position of some flags, and those that reverse `follows`


def _rules(verb: str, **calls: _Path | tuple[_Path, _Path]) -> dict[str, tuple[str, tuple[_Path, ...]]]:
    return {name: (verb, (paths,) if isinstance(paths, _Path) else paths) for name, paths in calls.items()}


_PLAIN, _FOLLOWED, _AT, _OPEN = _Path(0), _Path(0, follows=True), _Path(1, 0), _Path(None, 0, follows=True)
_AT_FOLLOWED = _Path(1, 0, follows=True)
_CHANGES = {
    **_rules(
        "writes to",
        open=_Path(0, follows=True, unless=(1, os.O_NOFOLLOW | os.O_EXCL)),
        openat=_AT_FOLLOWED._replace(unless=(2, os.O_NOFOLLOW | os.O_EXCL)),
        creat=_FOLLOWED,
        ioctl=_OPEN,
    ),
    **_rules("truncates", truncate=_FOLLOWED),
    **_rules("makes the folder", mkdir=_PLAIN, mkdirat=_AT),
    **_rules("makes", mknod=_PLAIN, mknodat=_AT),
    **_rules("makes the link", symlink=_Path(1), symlinkat=_Path(2, 1)),
    **_rules("links", link=(_PLAIN, _Path(1)), linkat=(_AT._replace(unless=(4, _AT_FOLLOW)), _Path(3, 2))),
    **_rules("removes", unlink=_PLAIN, rmdir=_PLAIN, unlinkat=_AT),
    **_rules("renames", rename=(_PLAIN, _Path(1)), renameat=(_AT, _Path(3, 2)), renameat2=(_AT, _Path(3, 2))),
    **_rules("changes the mode of", chmod=_FOLLOWED, fchmod=_OPEN, fchmodat=_AT_FOLLOWED),
    **_rules(
        "changes the owner of",
        chown=_FOLLOWED,
        lchown=_PLAIN,
        fchown=_OPEN,
        fchownat=_AT_FOLLOWED._replace(unless=(4, _AT_NOFOLLOW)),
    ),
    **_rules(
        "changes the times of",
        utime=_FOLLOWED,
        utimes=_FOLLOWED,
        futimesat=_AT_FOLLOWED,
        utimensat=_AT_FOLLOWED._replace(unless=(3, _AT_NOFOLLOW)),
    ),
    **_rules("changes an attribute of", setxattr=_FOLLOWED, lsetxattr=_PLAIN, fsetxattr=_OPEN),
    **_rules("removes an attribute of", removexattr=_FOLLOWED, lremovexattr=_PLAIN, fremovexattr=_OPEN),
}

# The calls that are suspended only because a descriptor may be guarded, each with that one's position.
_READS = ("read", "readv", "pread64", "preadv", "preadv2")
_WRITES = ("write", "writev", "pwrite64", "pwritev", "pwritev2", "sendfile", "ftruncate", "fallocate")
_DUPLICATES = ("dup", "dup2", "dup3")
_CONTROLS = ("fcntl", "flock", "epoll_ctl", "timerfd_settime", "inotify_add_watch", "inotify_rm_watch")
_SOCKET_CONTROLS = ("getsockname", "getpeername", "getsockopt", "setsockopt", "shutdown")
_DESCRIPTOR_AT = dict.fromkeys((*_READS, *_WRITES, *_DUPLICATES, *_CONTROLS, *_SOCKET_CONTROLS), 0)
_DESCRIPTOR_AT |= {"mmap": 4, "copy_file_range": 2, "splice": 2}

_TRANSFERS = (
    "sendto",
    "sendmsg",
    "sendmmsg",
    "recvfrom",
    "recvmsg",
    "recvmmsg",
    "accept",
    "accept4",
    "listen",
)
_POLLS = {"poll": 1, "ppoll": 1, "select": 0, "pselect6": 0, "epoll_wait": 2, "epoll_pwait": 2}  # the count
_SETTINGS = {"prlimit64": 0, "setpriority": 1}  # the position of the thread that they are about
_SETTINGS |= dict.fromkeys(("sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr"), 0)


def inherited(verb: str, name: str) -> str:
    """The refusal of something that was opened on import or in a fixture."""
    return (
        f"{verb} {name}, which was opened before the scenario began and leads outside the execution's own "
        "folder. Open it inside the scenario, or keep it in pytest's tmp_path, or put it behind a tool()."
    )


class Policy:
    """The rules for the executions of one fork server."""

    def __init__(self, log: UndoLog, guards: Guards, board: Board) -> None:
        self._log, self._folder, self._guards, self._board = log, log.folder, guards, board

    def judge(self, call: SystemCall) -> Ruling:
        try:
            ruling = self._judge(call)
        except (OSError, OverflowError) as error:  # it has a bad pointer, or its thread has been killed
            if limit_behind(error):  # or there is no room to save what it would change
                raise
            return errno.EFAULT
        if isinstance(ruling, str) and self._board.importing:
            # Packages probe the network and fill caches as they are imported, and do without if they must.
            self._board.write("denied", ruling)
            return errno.EACCES
        return ruling

    def _judge(self, call: SystemCall) -> Ruling:
        name, board = call.name, self._board
        if name in _DESCRIPTOR_AT:
            return self._use_of(call, call.integer(_DESCRIPTOR_AT[name]))
        if name == "ioctl" and call.integer(0) in STREAMS:  # a debugger sets up its terminal
            return None
        if name in _OPEN_FLAGS and not call.integer(_OPEN_FLAGS[name]) & _WRITING:
            return self._reading(call)
        if name in _CHANGES:
            return (name == "ioctl" and self._use_of(call, call.integer(0))) or self._change(call)
        if name in ("connect", "bind"):
            return self._connection(call)
        if name in _TRANSFERS:
            return self._use_of(call, call.integer(0)) or f"uses a socket, {_NO_WORLD} {_NETWORK}"
        if name in _POLLS:  # a library's own threads may idle in this way
            is_waiting = call.thread == board.thread and call.integer(_POLLS[name]) and not board.importing
            return outsiders.waits("for a socket or a pipe") if is_waiting else None
        if name in ("clone", "fork", "vfork", "execve", "execveat"):
            if call.thread == board.server and not board.importing:
                return None
            if board.subject:
                return f"runs the program {board.read('subject')}, {_NO_WORLD} {_PROGRAM}"
            return f"starts a process, {_NO_WORLD} Write each process as a @process. {_PROGRAM}"
        if name in ("kill", "tkill", "tgkill"):
            if self._is_own(call, call.integer(0)) or not call.integer(2 if name == "tgkill" else 1):
                return None
            return f"signals the process {call.integer(0)}, {_NO_WORLD} For a kill, use @process(crashes=1)."
        if name in _SETTINGS:
            target = call.integer(_SETTINGS[name])
            is_one = name != "setpriority" or call.integer(0) == os.PRIO_PROCESS
            if (is_one and not target) or self._is_own(call, target):
                return None
        return f"makes the system call {name}, which could reach the world. {_PROGRAM}"

    @staticmethod
    def _is_own(call: SystemCall, thread: int) -> bool:
        return os.path.exists(f"/proc/{call.thread}/task/{thread}")

    def _use_of(self, call: SystemCall, descriptor: int) -> Ruling:
        guarded, name = self._guards.descriptors.get(descriptor), call.name
        if guarded is None or not os.path.exists(link := f"/proc/{call.thread}/fd/{descriptor}"):
            return None
        status = os.stat(link)
        if (status.st_dev, status.st_ino) != (guarded.device, guarded.inode):
            return None
        if name in _DUPLICATES:  # the duplicate would not be guarded. As a stream, it only prints to nowhere
            is_stream = name != "dup" and call.integer(1) in STREAMS and not guarded.is_readable
            return None if is_stream else inherited("duplicates the descriptor of", guarded.name)
        if name == "fcntl":
            return self._control(call, guarded.name)
        if name == "flock":
            return inherited("locks", guarded.name) if call.integer(1) & fcntl.LOCK_EX else None
        if name == "mmap":
            writes = call.integer(2) & mmap.PROT_WRITE and call.integer(3) & mmap.MAP_SHARED
            return inherited("maps", guarded.name) if writes or not guarded.is_readable else None
        if name in _READS and guarded.is_readable:
            return None
        return inherited("writes to" if name in _WRITES else "uses", guarded.name)

    @staticmethod
    def _control(call: SystemCall, name: str) -> Ruling:
        command = call.integer(1)
        if command in (fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC):
            return inherited("duplicates the descriptor of", name)
        is_lock = command in (fcntl.F_SETLK, fcntl.F_SETLKW, *_OPEN_LOCKS)
        if is_lock and int.from_bytes(call.memory(2, 2), sys.byteorder) == fcntl.F_WRLCK:
            return inherited("takes the lock for writing to", name)
        return None

    def _reading(self, call: SystemCall) -> Ruling:
        """To read a file changes nothing, but to read a pipe or a device takes something from it."""
        [named] = _CHANGES[call.name][1]
        try:
            seen = _as_seen(call, named)
            self._board.readings += seen.startswith((self._folder, f"/proc/{call.thread}/cwd"))
            mode = os.stat(seen).st_mode
        except OSError:
            return None
        if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
            return None
        path = _resolve(call, named)
        if is_within(path, self._folder) or path in HARMLESS_DEVICES or _NAMELESS.match(path):
            return None
        return f"opens the pipe or the device {path!r}, {_NO_WORLD} Put it behind a tool()."

    def _change(self, call: SystemCall) -> Ruling:
        verb, paths = _CHANGES[call.name]
        for path in (_resolve(call, each) for each in paths):
            is_moved = path == self._folder and verb in ("removes", "renames")
            if is_within(path, self._folder) and not is_moved:
                if verb not in ("removes", "renames") and self._log.has_name_outside(path):
                    return f"{verb} {path!r}, a hard link to a file {_FOLDER}"
                self._log.save(path)
                self._board.changes += 1
                continue
            if call.name == "ioctl" and "socket:" in path and call.integer(1) not in _SOCKET_QUERIES:
                return f"configures the network, {_NO_WORLD} {_PROGRAM}"
            if _NAMELESS.match(path) or (verb == "writes to" and path == os.devnull):
                continue
            if verb == "writes to" and _THREAD_NAME.fullmatch(path):
                return errno.EACCES
            if verb == "makes the folder" and os.path.isdir(path):
                return errno.EEXIST
            if verb == "removes" and self._board.teardown:  # the real teardown will, after all executions
                self._board.removed += hash(path)
                return 0 if os.path.lexists(path) else errno.ENOENT
            if is_moved:
                return f"{verb} the execution's own folder, which has to stay. Work in a folder inside it."
            may_only_read = call.name in _OPEN_FLAGS and call.integer(_OPEN_FLAGS[call.name]) & os.O_RDWR
            return f"{verb} {path!r}, {_FOLDER}" + (_READ_ONLY if may_only_read else "")
        return None

    def _connection(self, call: SystemCall) -> Ruling:
        address = call.memory(1, call.integer(2))
        family, port = int.from_bytes(address[:2], sys.byteorder), int.from_bytes(address[2:4])
        if family in (socket.AF_INET, socket.AF_INET6):
            host = socket.inet_ntop(family, address[4:8] if family == socket.AF_INET else address[8:24])
            target = repr((host, port))
            if port == _DNS_PORT and call.name == "connect":
                return f"looks up the host {self._board.read('subject') or 'by name'}, {_NO_WORLD} {_NETWORK}"
        else:
            path = os.fsdecode(address[2:].strip(b"\0").partition(b"\0")[0])
            target = repr(path)
            if _NAME_SERVICES.match(path):
                return errno.ENOENT
        if call.name == "bind":
            return f"listens on {target}, {_NO_WORLD} {_SERVER}"
        return f"connects to {target}, {_NO_WORLD} {_NETWORK}"


def _as_seen(call: SystemCall, path: _Path) -> str:
    """A path by which the supervisor reaches the file that the thread which makes a call has named."""
    home = f"/proc/{call.thread}"
    descriptor = _AT_CWD if path.descriptor is None else call.integer(path.descriptor)
    start = f"{home}/cwd" if descriptor == _AT_CWD else f"{home}/fd/{descriptor}"
    name = "" if path.name is None else call.text(path.name)
    if own := _OWN_DESCRIPTORS.match(name):
        rest = f"/{('in', 'out', 'err').index(own[1])}" if own[1] else name[own.end() :]
        return f"{home}/fd{rest}"
    return os.path.join(start, name) if name else start + os.sep


def _resolve(call: SystemCall, path: _Path) -> str:
    """The file that a call would change, with no symlink left in its path."""
    name = _as_seen(call, path)
    # These act on the last name itself, even if a slash follows it.
    is_entry = call.name.startswith(("mkdir", "rmdir", "unlink", "rename", "symlink"))
    parent, last = os.path.split(name.rstrip(os.sep) if is_entry else name)
    is_reversed = bool(path.unless and call.integer(path.unless[0]) & path.unless[1])
    if path.follows != is_reversed or last in ("", os.curdir, os.pardir):
        return os.path.realpath(name)
    return os.path.join(os.path.realpath(parent), last)
