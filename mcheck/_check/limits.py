"""What can cut a run short while the core is busy: time, memory and Ctrl-C."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any

from mcheck._check.options import Options, Progress, parse_size

INTERRUPTED = "Ctrl-C"
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def resident() -> int:
    """The bytes of memory that this process holds."""
    try:
        with open("/proc/self/statm", "rb") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def available() -> int:
    """Most of what the machine, or this process's cgroup, allows."""
    most = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            most = min(most, int(Path(path).read_text()))
    return most * 4 // 5


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Limits:
    def __init__(self, options: Options, progress: Callable[[Progress], None] | None = None) -> None:
        self.options = options
        self.memory = available() if options.max_memory is None else parse_size(options.max_memory)
        self.started = self._polled = monotonic()
        self.stopped: str | None = None  # the limit that was hit, as a phrase
        self.position: Callable[[], tuple[int, int, str]] = lambda: (0, 0, "")  # states, depth, what grows
        self._progress = progress
        self._enforced = True

    @property
    def seconds(self) -> float:
        return monotonic() - self.started

    @property
    def out_of_memory(self) -> str:
        return f"--max-memory {self.memory >> 20:,}M".replace(",", "")

    def room(self, held: int) -> int:
        """The bytes that the core may hold, given those that it does."""
        return max(1, self.memory - max(0, resident() - held))

    def poll(self) -> bool:
        """Whether to stop."""
        now = monotonic()
        if now - self._polled > 0.05:
            self._polled, memory = now, resident()
            if self._progress:
                states, depth, growing = self.position()
                self._progress(Progress(states, depth, self.seconds, memory, growing))
            if self._enforced and memory > self.memory:
                self.stopped = self.stopped or self.out_of_memory
        if self._enforced and self.options.max_seconds and self.seconds > self.options.max_seconds:
            self.stopped = self.stopped or f"--max-seconds {self.options.max_seconds:g}"
        return self._enforced and self.stopped is not None

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """A violation that was found is still told."""
        enforced, self._enforced = self._enforced, False
        try:
            yield
        finally:
            self._enforced = enforced

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """The first Ctrl-C ends the search with a result, and the second ends the run."""

        def interrupt(*_: Any) -> None:
            if self.stopped == INTERRUPTED:
                raise KeyboardInterrupt
            self.stopped = INTERRUPTED

        ours = threading.current_thread() is threading.main_thread()
        if not ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
