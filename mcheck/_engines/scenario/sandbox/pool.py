"""The caller's side of the sandbox. However many supervisors it starts, each job has the same outcome."""

from __future__ import annotations

import os
import pickle
import shutil
import socket
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, Self

import psutil

from mcheck._engines.limits import cores, monotonic, resident
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.board import Board
from mcheck._engines.scenario.memory.hooks import TRACKING
from mcheck._engines.scenario.rewriting.watching import tracked_code
from mcheck._engines.scenario.running.failures import limit_behind
from mcheck._engines.scenario.sandbox import mocks
from mcheck._engines.scenario.sandbox.forkserver import Preparation
from mcheck._engines.scenario.sandbox.supervisor import Supervisor
from mcheck._engines.scenario.steps import Holder, Inherited, Job, Line, Outcome, Step
from mcheck._engines.scenario.system import outsiders, signals
from mcheck._engines.scenario.system.files import is_within
from mcheck._runtime.errors import ModelError, TeardownRefused
from mcheck._runtime.origins import origin
from mcheck._runtime.places import place, step_frames

_JOBS_PER_SERVER = 12  # another server has to be made ready, so it is started only after so many more
INTERVAL = 0.01  # seconds between looks at the limits. An execution can take 30 MB in that time
_TIME_TO_END = 3.0  # seconds that a supervisor has to end its execution and say where that was


@dataclass(eq=False)
class Ticket:
    """A job that has been handed in."""

    job: Job
    outcome: Outcome | None = None


@dataclass(eq=False)
class _Link:
    """The way to one supervisor."""

    pid: int
    connection: Connection
    board: Board
    scratch: str
    ticket: Ticket | None = None
    has_begun: bool = False  # its fork server is confined and ready
    since: float = 0  # when it was given that
    modules: int = 0  # how many of the pool's it has been told of
    files: int = 0


class Pool:
    """Runs jobs. Use it in a `with` block, which leaves no process or file behind."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._lent = blueprint.harness.folder  # there is only one of it, so executions take turns
        self._most = 1 if self._lent else blueprint.options.threads or cores()
        self._links: list[_Link] = []
        self._waiting: deque[Ticket] = deque()
        self._modules: list[str] = []
        self._files: list[str] = []
        self._jobs = 0
        self._refusal: Outcome | None = None
        self.inherited: Inherited = {}  # every job is told of it
        self.redrawn: list[Holder] = []  # and of these
        self.lacking: str | None = None  # what the kernel could not do to confine the executions

    def __enter__(self) -> Self:
        _refuse_running_threads(self._blueprint)
        mocks.set_aside()
        outsiders.note_threads()
        signals.note_handlers()
        tracked_code(TRACKING)
        return self

    def __exit__(self, *_: object) -> None:
        outsiders.forget()
        for link in self._links:
            # Closing would not be noticed while another fork of this process has the socket too.
            with suppress(OSError), socket.socket(fileno=os.dup(link.connection.fileno())) as ours:
                ours.shutdown(socket.SHUT_RDWR)
            link.connection.close()
        for link in self._links:
            with suppress(ChildProcessError):
                os.waitpid(link.pid, 0)
            shutil.rmtree(link.scratch, ignore_errors=True)  # in case its supervisor was killed
        mocks.put_back()

    @property
    def imported(self) -> int:
        """How many modules the servers have imported since they started."""
        return len(self._modules)

    def memory(self) -> int:
        """The bytes that the running executions hold beyond what they share with their servers."""
        total = 0
        for link in self._links:
            if process := link.board.process:
                with suppress(psutil.Error):
                    total += max(resident(process) - resident(link.board.server), 0)
        return total

    def processor_seconds(self) -> float:
        """What the running executions have used, which unlike the clock does not go by the machine's load."""
        total = 0.0
        for process in filter(None, (link.board.process for link in self._links if link.ticket)):
            with suppress(psutil.Error):
                total += sum(psutil.Process(process).cpu_times()[:2])
        return total

    def submit(self, job: Job, *, first: bool = False) -> Ticket:
        """With `first`, it runs ahead of all that are waiting."""
        self._jobs += not first
        job.inherited, job.redrawn = self.inherited, self.redrawn
        ticket = Ticket(job, self._refusal)
        if not ticket.outcome:
            self._waiting.insert(0 if first else len(self._waiting), ticket)
            self._dispatch()
        return ticket

    def outcome(self, ticket: Ticket, should_stop: Callable[[], bool] = bool) -> Outcome | None:
        """Wait for a job's outcome. None if told to stop first."""
        while ticket.outcome is None:
            if should_stop():
                return None
            busy = {link.connection: link for link in self._links if link.ticket}
            for connection in wait(list(busy), INTERVAL):
                self._receive(busy[connection])  # type: ignore[index]
            self._dispatch()
        outcome = ticket.outcome
        if outcome.failure:
            raise RuntimeError(f"An execution of {self._blueprint.cls.__name__} failed:\n{outcome.failure}")
        if outcome.refusal:
            message = outcome.refusal.replace(self._blueprint.home + os.sep, "")
            raise TeardownRefused(message, outcome.teardown) if outcome.teardown else ModelError(message)
        return outcome

    def forget_waiting(self) -> None:
        """Drop the jobs that have not begun."""
        self._waiting.clear()

    def cancel(self, long: float) -> Line | None:
        """End every job. If one had been running for over `long` seconds, say where it was."""
        busy = [(link, link.ticket) for link in self._links if link.ticket and link.board.process]
        slow = [ticket for link, ticket in busy if monotonic() - link.since > long]
        for link, _ in busy:
            link.board.is_cancelled = True
        for link, _ in busy:
            while link.ticket and link.connection.poll(_TIME_TO_END):
                self._receive(link)
        self._waiting.clear()
        return next((ticket.outcome.line for ticket in slow if ticket.outcome), None)

    def _dispatch(self) -> None:
        while self._waiting:
            link = next((link for link in self._links if link.ticket is None), None)
            if link is None:
                if len(self._links) >= min(self._most, 1 + self._jobs // _JOBS_PER_SERVER):
                    return
                try:
                    link = self._start_supervisor()
                except (OSError, MemoryError) as error:
                    if not (limit := limit_behind(error)):
                        raise
                    self._waiting.popleft().outcome = Outcome(halted=limit)
                    continue
            link.ticket, link.since, link.board.is_cancelled = self._waiting.popleft(), monotonic(), False
            preparation = Preparation(self._modules[link.modules :], self._files[link.files :])
            link.modules, link.files = len(self._modules), len(self._files)
            with suppress(ConnectionError):  # what it said before it ended is still to be read
                link.connection.send((link.ticket.job, preparation))

    def _receive(self, link: _Link) -> None:
        try:
            outcome = pickle.loads(link.connection.recv_bytes())
        except (EOFError, ConnectionError):
            outcome = Outcome(halted="a process that runs executions was killed")
        if not isinstance(outcome, Outcome):  # it has begun
            self.lacking, link.has_begun = outcome, True
            return
        if not link.has_begun and (outcome.refusal or outcome.halted):  # that supervisor has ended
            self._refusal = outcome
        ticket, link.ticket = link.ticket, None
        assert ticket
        # An execution that had to import or rewrite something is run again, like those that will not have to.
        modules = [name for name in outcome.modules if name not in self._modules[: link.modules]]
        files = [name for name in outcome.files if name not in self._files[: link.files]]
        self._modules += [name for name in modules if name not in self._modules]
        self._files += [name for name in dict.fromkeys(files) if name not in self._files]
        if files or (modules and not (outcome.refusal or ticket.job.tell)):
            self._waiting.appendleft(ticket)
        else:
            outcome.steps, outcome.blocked = (
                list(map(Step._make, outcome.steps)),
                list(map(Step._make, outcome.blocked)),
            )
            ticket.outcome = outcome

    def _start_supervisor(self) -> _Link:
        lent = self._lent and os.path.realpath(self._lent)
        scratch = os.path.realpath(tempfile.mkdtemp(prefix="mcheck-", dir=lent and os.path.dirname(lent)))
        try:
            folder = lent or os.path.join(scratch, "cwd")
            os.makedirs(folder, exist_ok=True)
            if lent:
                _free_record_locks(lent)
            board, caller = Board.shared(), os.getpid()
            ours, theirs = Pipe()
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError, ValueError, AttributeError):
                    stream.flush()
            pid = outsiders.fork()
        except BaseException:
            shutil.rmtree(scratch, ignore_errors=True)
            raise
        if not pid:
            for connection in (ours, *(link.connection for link in self._links)):
                connection.close()
            Supervisor(self._blueprint, theirs, board, folder, scratch).serve(caller)
        theirs.close()
        self._links.append(_Link(pid, ours, board, scratch))
        return self._links[-1]


def _free_record_locks(folder: str) -> None:
    """No fork inherits them, so those of a fixture's SQLite would keep executions out of their own database.

    POSIX frees a process's locks on a file when it closes any descriptor of that file.
    """
    for descriptor in os.listdir("/dev/fd"):
        with suppress(OSError):
            if is_within(os.path.realpath(f"/dev/fd/{descriptor}"), folder):
                os.close(os.dup(int(descriptor)))


def _refuse_running_threads(blueprint: Blueprint) -> None:
    """A thread that the scenario's own files started on import would be missing from every execution."""
    module: Any = sys.modules.get(blueprint.cls.__module__)
    files = {blueprint.file}
    for value in list(getattr(module, "__dict__", {}).values()):
        home = (
            value
            if isinstance(value, type(sys))
            else sys.modules.get(
                str(getattr(type(value) if not callable(value) else value, "__module__", ""))
            )
        )
        files.add(getattr(home, "__file__", None))
    stacks = sys._current_frames()
    for thread in threading.enumerate():
        if thread is not threading.current_thread() and thread is not threading.main_thread():
            for frame in step_frames(stacks.get(thread.ident or 0)):
                filename = frame.f_code.co_filename
                if filename in files and origin(filename) == "user":
                    raise ModelError(
                        f"The thread {thread.name!r} ({place(filename, frame.f_lineno)}) was running before "
                        f"{blueprint.cls.__name__} began, so no execution would have it. Start it in the "
                        "scenario's __init__ or in a process, and not on import or in a fixture."
                    )
