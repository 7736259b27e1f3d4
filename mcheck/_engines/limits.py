"""What can cut a run short while the core is busy: time, memory and signals."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcheck._engines.options import Options, Progress, parse_size
from mcheck._runtime.execution import Run, current

if TYPE_CHECKING:
    from mcheck._native import Core

monotonic = partial(time.monotonic)  # freezegun stops every clock that it finds among a module's names
INTERRUPTED, TERMINATED = "Ctrl-C", "SIGTERM"
SIGNALLED = (INTERRUPTED, TERMINATED)
_GRACE = 0.5  # seconds that the step in progress gets after a signal
_CGROUPS = {"/sys/fs/cgroup": "memory.max", "/sys/fs/cgroup/memory": "memory.limit_in_bytes"}


def resident(pid: int | None = None) -> int:
    """The bytes of memory that a process holds now, by default this one. psutil is too slow to ask first."""
    with suppress(OSError), open(f"/proc/{pid or 'self'}/statm", "rb", buffering=0) as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    import psutil

    return int(psutil.Process(pid).memory_info().rss)


def _cgroup_limits() -> list[Path]:
    """The files that may limit this process's cgroup, or one that holds it."""
    groups = {Path(".")}
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):
                groups |= {Path(group.lstrip("/")), *Path(group.lstrip("/")).parents}
    return [Path(root, group, name) for root, name in _CGROUPS.items() for group in groups]


def available() -> int:
    """Most of what the machine, or this process's cgroup, allows."""
    most = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for path in _cgroup_limits():
        with suppress(OSError, ValueError):
            most = min(most, int(path.read_text()))
    return most * 4 // 5


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Limits:
    """Says when a run has to stop, and reports its progress. An engine calls `poll` often."""

    def __init__(self, options: Options, progress: Callable[[Progress], None] | None = None) -> None:
        self.options = options
        self.memory = available() if options.max_memory is None else parse_size(options.max_memory)
        self.started = self._polled = monotonic()
        self.stopped: str | None = None  # the limit that was hit, as a phrase
        self.position: Callable[[], tuple[int, int, str]] = lambda: (0, 0, "")  # states, depth, a remark
        self.elsewhere: Callable[[], int] = int  # the bytes that other processes hold for this run
        self.interval = 0.05  # seconds between looks at the memory
        self._progress = progress
        self._enforced = True
        self._bounded: tuple[Core, int] | None = None
        self._outside = 0  # the bytes held outside that core, when last polled

    @property
    def seconds(self) -> float:
        return monotonic() - self.started

    @property
    def out_of_memory(self) -> str:
        return f"--max-memory {self.memory >> 20:,}M".replace(",", "")

    def room(self, held: int) -> int:
        """The bytes that the core may hold, given those that it does."""
        return max(1, self.memory - max(0, resident() - held))

    def bound(self, core: Core, states: int) -> None:
        """Limit a core until `release`. Its share of memory shrinks as Python's grows."""
        self._bounded = core, states
        core.limit(states, self.room(core.stats()["memory"]))

    def release(self) -> None:
        if self._bounded:
            self._bounded[0].limit(0, 0)
        self._bounded = None

    def _is_full(self, memory: int) -> bool:
        """Only the core keeps to a budget, so the rest is taken to go on growing as it just did."""
        if self._bounded:
            self.bound(*self._bounded)
        before, self._outside = (
            self._outside,
            memory - (self._bounded[0].stats()["memory"] if self._bounded else 0),
        )
        gain = self._outside - before if before and self._bounded else 0
        return memory > self.memory or memory + gain > self.memory * 1.05

    def poll(self) -> bool:
        """Whether to stop."""
        now = monotonic()
        if now - self._polled > self.interval:
            self._polled, memory = now, resident() + self.elsewhere()
            if self._progress:
                states, depth, remark = self.position()
                self._progress(Progress(states, depth, self.seconds, memory, remark))
            if self._enforced and self._is_full(memory):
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
        """The first Ctrl-C ends the search with a result, and the second ends the run.

        SIGTERM is like the first, but only if there is a checkpoint to save or a worker to end.
        """

        def interrupt(number: int, _: Any) -> None:
            if number == signal.SIGINT and self.stopped in SIGNALLED:
                raise KeyboardInterrupt
            self.stopped = INTERRUPTED if number == signal.SIGINT else TERMINATED
            if run := current.get():  # a step that does not end would never let the search stop
                earlier = signal.signal(signal.SIGALRM, partial(insist, run))
                stack.callback(signal.signal, signal.SIGALRM, earlier)
                stack.callback(signal.setitimer, signal.ITIMER_REAL, 0)
                signal.setitimer(signal.ITIMER_REAL, _GRACE)

        def insist(run: Run, *_: Any) -> None:
            if current.get() is run:
                raise KeyboardInterrupt

        defaults: dict[signal.Signals, Any] = {signal.SIGINT: signal.default_int_handler}
        if self.options.checkpoint or self.options.resume or self.options.workers:
            defaults[signal.SIGTERM] = signal.SIG_DFL
        with ExitStack() as stack:
            for number, default in defaults.items():
                if (
                    threading.current_thread() is threading.main_thread()
                    and signal.getsignal(number) is default
                ):
                    signal.signal(number, interrupt)
                    stack.callback(signal.signal, number, default)
            yield
