"""The supervisor's end of the seccomp filter: see seccomp_unotify(2)."""

from __future__ import annotations

import fcntl
import mmap
import os
import struct
from contextlib import suppress
from dataclasses import dataclass

from mcheck._native import call_name

_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104  # the requests of ioctl
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_CONTINUE = _WAKE_ON_THIS_CORE = 1
_LONGEST_PATH = 4096


@dataclass(frozen=True)
class SystemCall:
    """A call that the kernel has suspended."""

    ticket: int
    thread: int
    name: str
    arguments: tuple[int, ...]

    def integer(self, position: int) -> int:
        """An argument that is a C `int`."""
        return (self.arguments[position] + 2**31) % 2**32 - 2**31

    def memory(self, position: int, size: int) -> bytes:
        """What an argument points to."""
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, self.arguments[position])
        finally:
            os.close(memory)

    def text(self, position: int) -> str:
        if not self.arguments[position]:
            return ""
        # Most strings end on the page where they begin, and reading the next is what would take the time.
        start = self.memory(position, mmap.PAGESIZE - self.arguments[position] % mmap.PAGESIZE)
        whole = start if b"\0" in start else self.memory(position, _LONGEST_PATH)
        return os.fsdecode(whole.partition(b"\0")[0])


class Listener:
    """Hears of each suspended call, and lets it go on or gives it a result."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        with suppress(OSError):  # Linux has it from 6.6 on, and it only saves time
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_THIS_CORE)

    def receive(self) -> SystemCall | None:
        """None if the thread that made it has been interrupted or killed since."""
        try:
            raw = fcntl.ioctl(self.descriptor, _RECEIVE, bytes(_NOTIFICATION.size))
        except FileNotFoundError:
            return None
        ticket, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(raw)
        return SystemCall(ticket, thread, call_name(number), tuple(arguments))

    def answer(self, call: SystemCall, error: int | None) -> None:
        """With None the call is carried out. Otherwise it is not, and ends with this errno, or 0."""
        response = _RESPONSE.pack(call.ticket, 0, -(error or 0), _CONTINUE if error is None else 0)
        with suppress(FileNotFoundError):
            fcntl.ioctl(self.descriptor, _SEND, response)
