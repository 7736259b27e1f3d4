"""Tells the exceptions that are no fault of the program's from those that are."""

from __future__ import annotations

import dis
import errno
import os
import shutil
import signal
import sqlite3
import sys
import traceback
from collections.abc import Iterator

from mcheck._engines.scenario.steps import Outcome
from mcheck._runtime.masking import mask
from mcheck._runtime.origins import origin
from mcheck._runtime.references import reachable

OWN_FRAMES = 50  # more than mcheck ever has on a stack above the innermost of the user's
_MEMORY, _DISK = "the machine's limit on memory", "the machine's limit on disk space"
_DESCRIPTORS = "the machine's limit on open files"
_LIMITS = {errno.ENOMEM: _MEMORY, errno.EMFILE: _DESCRIPTORS, errno.ENFILE: _DESCRIPTORS}
_LIMITS |= dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), _DISK)
_LITTLE_SPACE = 1 << 24  # bytes. A failed write may have given some back by the time that they are counted
_RAISE = dis.opmap["RAISE_VARARGS"]
_DEEP = 100  # frames. A recursion that is stopped sooner went on in C, where the hooks add nothing


def _behind(error: BaseException) -> Iterator[BaseException]:
    """An exception, and all that led to it."""
    return reachable([error], lambda each: [each.__cause__, each.__context__, *_members(each)])


def _members(error: BaseException) -> tuple[BaseException, ...]:
    return error.exceptions if isinstance(error, BaseExceptionGroup) else ()


def _is_made_up(error: BaseException) -> bool:
    """Whether Python code raised it, as a test does that injects a full disk."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return last is None or last.tb_frame.f_code.co_code[last.tb_lasti] == _RAISE


def _limit(error: BaseException) -> str | None:
    if isinstance(error, MemoryError):
        return _MEMORY
    if isinstance(error, BlockingIOError):  # from `fork`, if it was mcheck's own call
        frames = traceback.extract_tb(error.__traceback__)
        return "the machine's limit on processes" if "fork" in str(frames[-1].line) else None
    if isinstance(error, OSError) and error.errno:
        return _LIMITS.get(error.errno)
    if isinstance(error, sqlite3.Error):
        return _sqlite_limit(getattr(error, "sqlite_errorcode", 0))
    if isinstance(error, RecursionError):
        frames = traceback.extract_tb(error.__traceback__)
        depth = sum(origin(frame.filename) != "mcheck" for frame in frames)
        if len(frames) > _DEEP and depth < sys.getrecursionlimit() * 3 // 4:
            return "Python's limit on recursion, of which mcheck's hooks use a part"
        return None
    # An extension module may have an exception of its own, with no errno.
    if signal.SIGXFSZ in signal.sigpending() or (isinstance(error, OSError) and is_nearly_full(os.curdir)):
        return _DISK
    return next((limit for number, limit in _LIMITS.items() if os.strerror(number) in str(error)), None)


def is_nearly_full(folder: str) -> bool:
    return shutil.disk_usage(folder).free < _LITTLE_SPACE


def _sqlite_limit(code: int) -> str | None:
    """SQLite keeps the errno to itself."""
    if code in (sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE):
        return _DISK
    if code == sqlite3.SQLITE_FULL and is_nearly_full(os.curdir):  # or else it is the database's own limit
        return _DISK
    if code & 0xFF == sqlite3.SQLITE_CANTOPEN:
        try:
            for descriptor in os.pipe():
                os.close(descriptor)
        except OSError:
            return _DESCRIPTORS
    return None


def limit_behind(error: BaseException) -> str | None:
    """The limit of the machine that an exception comes from, as a phrase."""
    return next(filter(None, (_limit(each) for each in _behind(error) if not _is_made_up(each))), None)


def errnos_behind(error: BaseException) -> set[int | None]:
    """Those with which the kernel has answered."""
    return {each.errno for each in _behind(error) if isinstance(each, OSError) and not _is_made_up(each)}


def outcome_of(error: BaseException) -> Outcome:
    """For an exception in mcheck's own code, which makes none up."""
    limit = next(filter(None, map(_limit, _behind(error))), None)
    return Outcome(halted=limit, failure=None if limit else mask("".join(traceback.format_exception(error))))
