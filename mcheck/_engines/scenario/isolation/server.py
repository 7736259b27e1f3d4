"""A server: a fork of the caller that is made ready once, and then forks again for each execution.

Globals and caches are thereby new in every execution, no patch has to be undone, and a crash is contained.
"""

from __future__ import annotations

import faulthandler
import gc
import importlib
import mmap
import os
import pickle
import re
import select
import shutil
import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from types import MethodType
from typing import Any, NoReturn

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.memory.hooks import TRACKING, WATCHING
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.running import calling
from mcheck._engines.scenario.running.execution import Execution
from mcheck._engines.scenario.steps import Job, Line, Outcome
from mcheck._engines.scenario.system import (
    clocks,
    databases,
    file_locks,
    files,
    guard,
    locks,
    loop_methods,
    randomness,
    threads,
)
from mcheck._engines.scenario.system.redirect import patches
from mcheck._engines.scenario.world.kernel import MOST_STEPS, world
from mcheck._native import fresh_heap, hash_by_age
from mcheck._runtime import asyncio as modelled_asyncio
from mcheck._runtime.origins import module_origin, origin
from mcheck._runtime.patching import undo_kept
from mcheck._runtime.places import code_of
from mcheck._runtime.watchdog import MAX_SECONDS

_REDIRECTING = clocks, file_locks, locks, loop_methods, randomness  # importing them adds their patches
_SILENCE = 1.5 * MAX_SECONDS  # after which an execution is stuck in C, where its supervisor cannot run
_AUDITED = ("open", "os.", "socket.", "subprocess.", "mmap.")
_FREQUENT = {"builtins.id", "object.__getattr__", "sys._getframe"}  # thousands of each in an execution


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _FREQUENT and guard.Guard.on and event.startswith(_AUDITED):
        guard.audit(event, arguments)
        files.audit(event, arguments)


def _all_classes() -> list[type]:
    found: dict[int, type] = {}
    pending: list[type] = [object]
    while pending:
        cls = pending.pop()
        if id(cls) not in found:
            found[id(cls)] = cls
            pending += type.__subclasses__(cls)
    return list(found.values())


class Server:
    """Takes jobs from a connection, and answers each with the bytes of its outcome."""

    def __init__(self, blueprint: Blueprint, connection: Connection, scratch: str) -> None:
        self._blueprint, self._connection, self._scratch = blueprint, connection, scratch
        self._folder = os.path.join(scratch, "cwd")
        self._child = 0

    def serve(self, caller: int) -> NoReturn:
        try:
            self._prepare(caller)
            while True:
                job, modules, filenames = self._connection.recv()
                self._warm(modules, filenames)
                self._execute(job)
        except (EOFError, ConnectionError):
            pass
        except BaseException:
            with suppress(OSError):
                self._connection.send(Outcome(failure=traceback.format_exc()))
        finally:
            if self._child:
                os.kill(self._child, signal.SIGKILL)
                os.waitpid(self._child, 0)
            shutil.rmtree(self._scratch, ignore_errors=True)
            with suppress(OSError):
                os.rmdir(os.path.dirname(self._scratch))  # in case the caller was killed
            os._exit(0)

    def _prepare(self, caller: int) -> None:
        gc.disable()  # when it ran would depend on mcheck's own allocations
        sys.settrace(None)
        sys.setprofile(None)
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)  # it ends when its connection does
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.makedirs(self._folder)
        self._terminal = [os.dup(0), os.dup(1), os.dup(2)]
        self._streams = [0, 1, 2]
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError, AttributeError):
                self._streams.append(stream.fileno())
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in self._streams:
            os.dup2(nowhere, descriptor)
        self._last_words = os.open(os.path.join(self._scratch, "crash"), os.O_RDWR | os.O_CREAT)
        self._journal = memoryview(mmap.mmap(-1, 8 * 2 * MOST_STEPS)).cast("q")
        sys.path[:] = [os.path.abspath(entry) for entry in sys.path]
        sys.dont_write_bytecode = True
        files.Folder.path = tempfile.tempdir = os.environ["TMPDIR"] = self._folder

        undo_kept()  # an integration adapts its framework to protocols, and here it runs as it is
        gc.unfreeze()
        objects = gc.get_objects()
        watcher.start(self._blueprint.watched, WATCHING, TRACKING, objects)
        threads.revive_executors(objects)
        databases.protect_older(objects)
        del objects
        for code in filter(None, map(code_of, self._blueprint.functions())):
            if watcher.is_watched(code.co_filename):
                watcher.rewrite(code.co_filename)
        guard.fix_pid(caller)
        calling.make_current()
        patches.keep()
        modelled_asyncio.patches.keep()
        hash_by_age(_all_classes(), vars(object)["__hash__"], MethodType)
        sys.addaudithook(_audit)

    def _warm(self, modules: list[str], filenames: list[str]) -> None:
        """Do once what executions found that they need. The user's modules are theirs to import."""
        for filename in filenames:
            watcher.rewrite(filename)
        guard.Guard.on = True
        for name in modules:
            with suppress(BaseException):
                importlib.import_module(name)
        guard.Guard.on = False

    def _execute(self, job: Job) -> None:
        self._journal[0] = 0
        reading, writing = os.pipe()
        self._child = os.fork()
        if not self._child:
            self._be_child(job, writing)
        os.close(writing)
        answer, is_silent = self._collect(reading, job)
        os.close(reading)
        if answer:
            self._connection.send_bytes(answer)
        os.kill(self._child, signal.SIGKILL)
        status = os.waitpid(self._child, 0)[1]
        self._child = 0
        if os.listdir(self._folder):
            shutil.rmtree(self._folder, onerror=_make_removable)
            os.makedirs(self._folder, exist_ok=True)
        if not answer:
            self._connection.send(self._post_mortem(status, is_silent))

    def _collect(self, reading: int, job: Job) -> tuple[bytes, bool]:
        """The child's answer, if it gives a whole one, and whether it fell silent."""
        received, pulse = bytearray(), None
        while len(received) < 8 or len(received) - 8 < int.from_bytes(received[:8]):
            ready = select.select([reading, self._connection.fileno()], [], [], _SILENCE)[0]
            if not ready:
                if pulse == (pulse := (self._journal[0], self._journal[-1])) and not job.debugs:
                    return b"", True
            elif reading not in ready:
                raise EOFError  # the caller has gone
            elif chunk := os.read(reading, 1 << 20):
                received += chunk
            else:
                return b"", False
        return bytes(received[8:]), False

    def _post_mortem(self, status: int, is_silent: bool) -> Outcome:
        if is_silent:
            how = f"is stuck for over {_SILENCE:g} seconds in code that is not Python"
        elif os.WIFSIGNALED(status):
            how = f"dies of the signal {signal.Signals(os.WTERMSIG(status)).name}"
        else:
            how = f"exits with status {os.WEXITSTATUS(status)}, at a signal from code that is not Python"
        plan = self._journal[1 : self._journal[0] + 1].tolist()
        name = "no_deadlock" if is_silent else "no_exceptions"
        return Outcome(
            found={name: sum(move > 0 for move in plan)}, plan=plan, death=(how, self._crash_line())
        )

    def _crash_line(self) -> Line | None:
        dump = os.pread(self._last_words, 1 << 16, 0).decode(errors="replace")
        os.ftruncate(self._last_words, 0)
        os.lseek(self._last_words, 0, os.SEEK_SET)
        lines = re.findall(r'File "(.*)", line (\d+)', dump)
        return next(((file, int(line)) for file, line in lines if origin(file) == "user"), None)

    def _be_child(self, job: Job, writing: int) -> NoReturn:
        def deliver(outcome: Outcome) -> NoReturn:
            outcome.modules = [
                name for name in outcome.modules if module_origin(sys.modules.get(name)) != "user"
            ]
            if job.debugs:
                sys.stdout.flush()
            answer = pickle.dumps(outcome)
            with open(writing, "wb") as pipe:
                pipe.write(len(answer).to_bytes(8) + answer)
            os._exit(0)

        def report_bug(*raised: Any) -> NoReturn:
            world.active = False
            deliver(Outcome(failure="".join(traceback.format_exception(*raised))))

        try:
            os.close(self._connection.fileno())
            os.chdir(self._folder)
            faulthandler.enable(self._last_words, all_threads=False)
            if job.debugs:
                for descriptor, kept in enumerate(self._terminal):
                    os.dup2(kept, descriptor)
            world.journal = self._journal
            threads.on_bug[:] = [report_bug]
            guard.Guard.on = True
            fresh_heap()
            Execution(self._blueprint, job, deliver).run()
        except BaseException as error:
            report_bug(error)


def _make_removable(_: Any, path: str, __: Any) -> None:
    """The scenario took away a permission."""
    for each in (os.path.dirname(path), path):
        with suppress(OSError):
            os.chmod(each, 0o700)
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        os.unlink(path)
