"""What an execution shows of itself in shared memory, where it can be read after a crash or during a wait."""

from __future__ import annotations

import ctypes
import mmap
import os
from typing import Self

from mcheck._engines.scenario.steps import MOST_STEPS, Line

_LONGEST_TEXT = 1_000  # bytes, which is room for a message with two long paths


class Board(ctypes.Structure):
    """The execution writes it, except where a field says otherwise. Its supervisor and the caller read it."""

    length: int

    _fields_ = (
        ("server", ctypes.c_int64),  # the pid of the fork server
        ("is_cancelled", ctypes.c_bool),  # the caller wants the execution ended, and to know where it was
        ("process", ctypes.c_int64),  # the pid of the execution, or 0 if none is running
        ("thread", ctypes.c_int64),  # the kernel's id of the thread whose turn it is
        ("importing", ctypes.c_bool),  # an installed package is being imported
        ("teardown", ctypes.c_int64),  # the number of the test's teardown that is running, or 0
        (
            "removed",
            ctypes.c_uint64,
        ),  # a digest of the outside paths that the supervisor pretended it removed
        ("changes", ctypes.c_int64),  # how many changes to the folder the supervisor has let through
        ("readings", ctypes.c_int64),  # and how many openings of its files for reading
        ("denied", ctypes.c_char * _LONGEST_TEXT),  # what the supervisor last denied to an import
        ("subject", ctypes.c_char * _LONGEST_TEXT),  # the program or the host that Python last named
        ("fault", ctypes.c_uint64),  # the address of a segmentation fault
        ("file", ctypes.c_char * _LONGEST_TEXT),  # where the user's code was last seen
        ("line", ctypes.c_int64),
        ("length", ctypes.c_int64),  # of the plan so far
        ("moves", ctypes.c_int64 * (2 * MOST_STEPS)),
    )

    @classmethod
    def shared(cls) -> Self:
        return cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))

    def clear(self) -> None:
        """Make it ready for another execution."""
        start = Board.process.offset
        ctypes.memset(ctypes.addressof(self) + start, 0, Board.moves.offset - start)

    def write(self, field: str, text: str) -> None:
        setattr(self, field, os.fsencode(text)[:_LONGEST_TEXT])

    def read(self, field: str) -> str:
        return os.fsdecode(getattr(self, field))

    def add_move(self, move: int) -> None:
        if (length := self.length) < 2 * MOST_STEPS:
            self.moves[length] = move
            self.length = length + 1

    def plan(self) -> list[int]:
        return list(self.moves[: self.length])

    def last_line(self) -> Line | None:
        return (self.read("file"), self.line) if self.line else None
