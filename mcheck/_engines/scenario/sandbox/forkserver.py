"""A fork of the caller that is confined and made ready once, and then forks again for each execution.

Globals and caches are thereby new in every execution, no patch has to be undone, and a crash is contained.
"""

from __future__ import annotations

import asyncio
import ctypes
import faulthandler
import gc
import importlib
import io
import os
import pickle
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from multiprocessing.connection import Connection
from types import MethodType
from typing import Any, NamedTuple, NoReturn

from mcheck import _native
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.board import Board
from mcheck._engines.scenario.memory import modules, shortcuts
from mcheck._engines.scenario.memory.hooks import TRACKING, WATCHING
from mcheck._engines.scenario.preamble.repeating import Repetition
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.running import calling
from mcheck._engines.scenario.running.execution import Execution
from mcheck._engines.scenario.running.failures import outcome_of
from mcheck._engines.scenario.sandbox import mocks
from mcheck._engines.scenario.sandbox.inheritance import STREAMS, Guards, Inheritance
from mcheck._engines.scenario.sandbox.stacks import DUMP_SIGNAL
from mcheck._engines.scenario.steps import Job, Outcome
from mcheck._engines.scenario.system import (
    clocks,
    descriptors,
    file_locks,
    files,
    interpreter,
    locks,
    loop_methods,
    older_databases,
    outsiders,
    paths,
    randomness,
    semaphores,
    set_order,
    signals,
    sqlite_files,
    threads,
)
from mcheck._engines.scenario.system.redirect import patches
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime import asyncio as modelled_asyncio
from mcheck._runtime.origins import module_origin
from mcheck._runtime.patching import undo_kept
from mcheck._runtime.places import call_user_code, code_of
from mcheck._runtime.references import reachable

# Importing these adds their patches.
_REDIRECTING = locks, loop_methods, semaphores, signals
_FREQUENT = {"builtins.id", "object.__getattr__", "sys._getframe"}  # thousands of each in an execution
_MONITORING_TOOLS = 6  # that `sys.monitoring` has room for
HEADER = 8  # bytes before an answer, which give its length


class Confinement(NamedTuple):
    """What the fork server tells its supervisor first."""

    guards: Guards
    lacking: str | None  # what the kernel could not do


class Preparation(NamedTuple):
    """What executions found that they need, and that is better done once. The user's modules are not."""

    modules: list[str]
    files: list[str]


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _FREQUENT:
        return
    if event == "open":
        paths.note_opening(arguments[0])
    elif event.startswith("sqlite3."):
        older_databases.audit(event, arguments)
    elif event.startswith(("os.", "socket.", "subprocess.", "mmap.", "sys.setprofile")):
        interpreter.audit(event, arguments)


@dataclass
class ForkServer:
    """Answers each `Job` with its execution's exit status, and anything else with None or a failure."""

    blueprint: Blueprint
    caller: int
    folder: str
    board: Board
    requests: Connection
    handover: socket.socket  # which carries the filter's descriptor to the supervisor
    answers: int  # the pipe to which an execution writes its outcome
    stacks: int  # and the file for its stack

    def serve(self) -> NoReturn:
        try:
            gc.disable()  # when it ran would depend on mcheck's own allocations
            gc.unfreeze()
            objects = gc.get_objects()
            self._confine(objects)
            self._prepare(objects)
            del objects
            self.requests.send(None)
            while True:
                request = self.requests.recv()
                if isinstance(request, Job):
                    self.requests.send(self._execute(request))
                else:
                    self._warm(request)
                    self.requests.send(None)
        except BaseException as error:
            with suppress(OSError):
                self.requests.send(outcome_of(error))
        finally:
            os._exit(0)

    def _confine(self, objects: list[Any]) -> None:
        self.board.server = os.getpid()
        _die_with_parent()
        self._terminal = list(map(os.dup, STREAMS)) if self.blueprint.debugs else []
        own = {self.requests.fileno(), self.handover.fileno(), self.answers, self.stacks, *self._terminal}
        self._inheritance = Inheritance(self.folder, own, ctypes.addressof(self.board))
        guards, lacking, listeners = self._inheritance.guards, None, []
        descriptors.guard(set(guards.descriptors), objects)
        try:
            _native.restrict_files(os.fsencode(self.folder))
        except OSError as error:
            lacking = f"Landlock ({error.strerror})"
        guarded = sorted(guards.descriptors) or [-1]
        try:
            if self.requests.recv():
                first, stop = max(guarded[0], 0), guarded[-1] + 1
                listeners.append(_native.filter_calls(first, stop, self.handover.fileno()))
            else:
                lacking = "the right to read a child's memory in /proc"
        except OSError as error:
            lacking = f"seccomp's notifications ({error.strerror})"
        socket.send_fds(self.handover, [b"."], listeners)
        for listener in listeners:
            os.close(listener)
        self._is_confined = not lacking
        self.requests.send(Confinement(guards, lacking))

    def _prepare(self, objects: list[Any]) -> None:
        _stop_tracing()
        faulthandler.enable(self.stacks, all_threads=False)
        _native.note_faults(ctypes.addressof(self.board) + Board.fault.offset)
        signal.signal(DUMP_SIGNAL, signal.SIG_DFL)
        faulthandler.register(DUMP_SIGNAL, self.stacks, all_threads=False, chain=True)
        _leave_the_callers_front_end()
        sys.path[:] = [os.path.abspath(entry) for entry in sys.path]
        sys.dont_write_bytecode = True
        files.Folder.path = tempfile.tempdir = os.environ["TMPDIR"] = self.folder
        files.Folder.since = time.time_ns()
        home = self.blueprint.home
        self._start = home if files.is_within(home, self.folder) else self.folder
        os.chdir(self.folder)
        world.board, world.pid = self.board, self.caller

        undo_kept()  # an integration adapts its framework to protocols, and here it runs as it is
        shortcuts.prepare()
        watcher.start(self.blueprint.watched, WATCHING, TRACKING, objects)
        threads.revive_executors(objects)
        older_databases.adopt(objects)
        sqlite_files.listen(self.folder)
        outsiders.note_tasks(objects, self.blueprint.harness.loop)
        if prepared := self.blueprint.harness.prepared:
            clocks.Start.epoch, clocks.Start.uptime = prepared.time, prepared.monotonic
            randomness.Seeded.state = prepared.random_state
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGXFSZ])  # so that it is left pending, as evidence
        for code in filter(None, map(code_of, self.blueprint.functions())):
            if watcher.is_watched(code.co_filename):
                watcher.rewrite(code.co_filename)
        modules.prepare()
        calling.make_current()
        patches.keep()
        modelled_asyncio.patches.keep()
        classes = list(reachable([object], type.__subclasses__))
        _native.hash_by_age([*classes, vars(object)["__hash__"]], MethodType)
        set_order.take_over()
        files.rehash_capabilities()
        sys.addaudithook(_audit)

    def _warm(self, preparation: Preparation) -> None:
        for filename in preparation.files:
            watcher.rewrite(filename)
        self.board.importing = True
        for name in preparation.modules:
            with suppress(BaseException):
                importlib.import_module(name)
        self.board.importing = False

    def _execute(self, job: Job) -> int:
        child = outsiders.fork()
        if not child:
            self._be_child(job)
        return os.waitpid(child, 0)[1]

    def _be_child(self, job: Job) -> None:
        """It never returns."""

        def deliver(outcome: Outcome) -> NoReturn:
            world.active = False
            outcome.modules = [
                name for name in outcome.modules if module_origin(sys.modules.get(name)) != "user"
            ]
            if job.debugs:
                sys.stdout.flush()
            answer = pickle.dumps(outcome)
            unsent = memoryview(len(answer).to_bytes(HEADER) + answer)
            while unsent:
                unsent = unsent[_write(self.answers, unsent) :]
            _exit(0)

        try:
            self.board.process = os.getpid()
            _die_with_parent()
            os.close(self.requests.fileno())
            if job.repeats and not self._is_confined:  # its effects would be repeated for real
                deliver(Outcome())
            os.chdir(self._start)
            for path in {each.path for each in self._inheritance.openings if each.flock}:
                file_locks.make_own(path)
            self._inheritance.renew()
            if job.debugs:
                for descriptor, kept in enumerate(self._terminal):
                    os.dup2(kept, descriptor)
            for opening in self._inheritance.openings:
                if opening.name:
                    descriptors.adopt(opening.descriptors, opening.name, opening.flags)
                if opening.flock:
                    file_locks.inherit(opening.descriptors[0], exclusive=opening.flock == "WRITE")
            files.Folder.accounted = files.sightings()
            threads.on_bug[:] = [lambda error: deliver(outcome_of(error))]
            randomness.carry_on()
            mocks.put_back()
            _native.fresh_heap()
            # No stack is followed beyond this call, into the caller's frames.
            call_user_code((Repetition if job.repeats else Execution)(self.blueprint, job, deliver).run, ())
        except BaseException as error:
            world.active = False
            deliver(outcome_of(error))


# A test may have replaced these with mocks by the time that an execution needs them.
_write, _exit = os.write, os._exit


def _die_with_parent() -> None:
    with suppress(OSError):  # only Linux can
        _native.die_with_parent()


def _stop_tracing() -> None:
    """A tool such as coverage would take locks of its own in the midst of a step."""
    for holder in (sys, threading):
        holder.settrace(None)
        holder.setprofile(None)
    if sys.version_info >= (3, 12):
        events = [event for event in vars(sys.monitoring.events).values() if event]
        for tool, event in product(range(_MONITORING_TOOLS), events):
            if sys.monitoring.get_tool(tool):
                with suppress(ValueError):  # it is a group of events
                    sys.monitoring.register_callback(tool, event, None)


def _leave_the_callers_front_end() -> None:
    """A notebook runs its cells on an event loop, and its streams send what is printed through a socket."""
    asyncio._set_running_loop(None)
    if sys.version_info < (3, 12):  # later versions forget the thread's loop in a fork by themselves
        local = asyncio.get_event_loop_policy()._local  # type: ignore[attr-defined]
        if local._loop and local._loop.is_running():
            vars(local).clear()
    for stream in (sys.stdout, sys.stderr):
        if not isinstance(stream, io.TextIOWrapper | io.StringIO):
            with suppress(AttributeError):
                stream.write, stream.flush = len, bool  # type: ignore[method-assign]
