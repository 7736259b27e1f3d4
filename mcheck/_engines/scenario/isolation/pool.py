"""The servers of one search. However many there are, each job has the same outcome."""

from __future__ import annotations

import os
import pickle
import shutil
import sys
import tempfile
import threading
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, Self

from mcheck._engines.limits import cores
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.isolation.server import Server
from mcheck._engines.scenario.memory.hooks import TRACKING
from mcheck._engines.scenario.rewriting.watching import tracked_code
from mcheck._engines.scenario.steps import Job, Outcome, Step
from mcheck._runtime.errors import ModelError
from mcheck._runtime.origins import origin
from mcheck._runtime.places import place, step_frames

_JOBS_PER_SERVER = 12  # another server has to be made ready, so it is started only after so many more


@dataclass(eq=False)
class Ticket:
    """A job that has been handed in."""

    job: Job
    outcome: Outcome | None = None


@dataclass(eq=False)
class _Link:
    pid: int
    connection: Connection
    ticket: Ticket | None = None
    modules: int = 0  # how many of the pool's it has been told of
    files: int = 0


class Pool:
    """Runs jobs. Use it in a `with` block, which leaves no process or file behind."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint, self._most = blueprint, blueprint.options.threads or cores()
        self._links: list[_Link] = []
        self._waiting: deque[Ticket] = deque()
        self._modules: list[str] = []
        self._files: list[str] = []
        self._jobs = 0

    def __enter__(self) -> Self:
        _refuse_running_threads(self._blueprint)
        tracked_code(TRACKING)
        self._scratch = os.path.realpath(tempfile.mkdtemp(prefix="mcheck-"))
        return self

    def __exit__(self, *_: object) -> None:
        for link in self._links:
            link.connection.close()
        for link in self._links:
            with suppress(ChildProcessError):
                os.waitpid(link.pid, 0)
        shutil.rmtree(self._scratch, ignore_errors=True)

    @property
    def imported(self) -> int:
        """How many modules the servers have imported since they started."""
        return len(self._modules)

    def submit(self, job: Job) -> Ticket:
        self._jobs += 1
        self._waiting.append(ticket := Ticket(job))
        self._dispatch()
        return ticket

    def outcome(self, ticket: Ticket, should_stop: Callable[[], bool] = bool) -> Outcome | None:
        """Wait for a job's outcome. None if told to stop first."""
        while ticket.outcome is None:
            if should_stop():
                return None
            busy = {link.connection: link for link in self._links if link.ticket}
            for connection in wait(list(busy), 0.05):
                self._receive(busy[connection])  # type: ignore[index]
            self._dispatch()
        outcome = ticket.outcome
        if outcome.failure:
            raise RuntimeError(f"An execution of {self._blueprint.cls.__name__} failed:\n{outcome.failure}")
        if outcome.refusal:
            raise ModelError(outcome.refusal.replace(self._blueprint.home + os.sep, ""))
        return outcome

    def run(self, job: Job) -> Outcome:
        """Run a job ahead of all that are waiting."""
        self._waiting.appendleft(ticket := Ticket(job))
        self._dispatch()
        outcome = self.outcome(ticket)
        assert outcome
        return outcome

    def _dispatch(self) -> None:
        while self._waiting:
            link = next((link for link in self._links if link.ticket is None), None)
            if link is None:
                if len(self._links) >= min(self._most, 1 + self._jobs // _JOBS_PER_SERVER):
                    return
                link = self._start_server()
            link.ticket = self._waiting.popleft()
            link.connection.send((link.ticket.job, self._modules[link.modules :], self._files[link.files :]))
            link.modules, link.files = len(self._modules), len(self._files)

    def _receive(self, link: _Link) -> None:
        ticket, link.ticket = link.ticket, None
        assert ticket
        try:
            outcome: Outcome = pickle.loads(link.connection.recv_bytes())
        except (EOFError, ConnectionError):
            raise ModelError(
                "A process that runs executions was killed. Did the machine run out of memory?"
            ) from None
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

    def _start_server(self) -> _Link:
        ours, theirs = Pipe()
        scratch, caller = os.path.join(self._scratch, f"{len(self._links):03}"), os.getpid()
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError, AttributeError):
                stream.flush()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of forks beside threads
            pid = os.fork()
        if not pid:
            for connection in (ours, *(link.connection for link in self._links)):
                connection.close()
            Server(self._blueprint, theirs, scratch).serve(caller)
        theirs.close()
        self._links.append(_Link(pid, ours))
        return self._links[-1]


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
