"""Stands between the caller and a fork server, outside the confinement, and says how executions ended."""

from __future__ import annotations

import os
import resource
import select
import shutil
import signal
import socket
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

import psutil

from mcheck._engines.limits import monotonic
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.board import Board
from mcheck._engines.scenario.running.failures import is_nearly_full, outcome_of
from mcheck._engines.scenario.sandbox import stacks
from mcheck._engines.scenario.sandbox.forkserver import HEADER, Confinement, ForkServer, Preparation
from mcheck._engines.scenario.sandbox.inheritance import Guards
from mcheck._engines.scenario.sandbox.notifications import Listener
from mcheck._engines.scenario.sandbox.policy import Policy, inherited
from mcheck._engines.scenario.sandbox.undo import UndoLog
from mcheck._engines.scenario.sandbox.watch import BETWEEN_LOOKS, Watch
from mcheck._engines.scenario.steps import Job, Outcome
from mcheck._engines.scenario.system import outsiders
from mcheck._native import signal_thread

# The signals that a bug in the program raises. Any other comes from outside, as when memory runs out.
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP)
_TIME_TO_DUMP = 2.0  # seconds that an execution has to write its stack, before it is killed without
_CANNOT_CONFINE = (
    "cannot be confined here, for want of {}, so its code could change real files, reach the network or run "
    "programs, once in each of thousands of executions. Confinement needs Linux 5.19 or later. If the code "
    "does none of that, pass --unconfined. In Python that is unconfined=True, and in pytest "
    "-o mcheck_unconfined=true."
)


class _Ended(Exception):
    """The fork server can run nothing more."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__()
        self.outcome = outcome


class Supervisor:
    """Takes jobs from the caller, and answers each with the bytes of its outcome.

    When the caller's connection ends, as it does if the caller is killed, this tidies up and exits.
    """

    def __init__(
        self, blueprint: Blueprint, caller: Connection, board: Board, folder: str, scratch: str
    ) -> None:
        self._blueprint, self._caller, self._board = blueprint, caller, board
        self._log, self._scratch = UndoLog(folder, scratch), scratch
        self._server = 0
        self._poll = select.poll()
        self._listener: Listener | None = None
        self._guards = Guards()
        self._policy = Policy(self._log, self._guards, board)
        self._received = bytearray()
        self._is_answered = False
        self._ending: Outcome | None = None  # why the execution is being ended
        self._kill_at = 0.0

    def serve(self, caller: int) -> NoReturn:
        try:
            self._start(caller)
            while True:
                self._run(*self._caller.recv())
        except (EOFError, ConnectionError):
            pass
        except BaseException as error:
            with suppress(OSError):
                self._caller.send(error.outcome if isinstance(error, _Ended) else outcome_of(error))
        finally:
            try:
                self._tidy_up()
            finally:
                os._exit(0)

    def _start(self, caller: int) -> None:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, signal.SIG_IGN)  # it ends when its connection does
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        (self._requests, requests), (ours, handover) = Pipe(), socket.socketpair()
        self._answers, answers = os.pipe()
        self._stacks = os.open(os.path.join(self._scratch, "stacks"), os.O_RDWR | os.O_CREAT | os.O_APPEND)
        outsiders.note_native_threads(caller)
        self._server = outsiders.fork()
        if not self._server:
            for connection in (self._caller, self._requests, ours):
                connection.close()
            os.close(self._answers)
            folder, board = self._log.folder, self._board
            ForkServer(
                self._blueprint, caller, folder, board, requests, handover, answers, self._stacks
            ).serve()
        requests.close()
        handover.close()
        os.chdir(os.sep)
        os.set_blocking(self._answers, False)
        self._poll.register(self._caller.fileno(), select.POLLHUP)  # its next job waits for this one to end
        for descriptor in (self._requests.fileno(), self._answers):
            self._poll.register(descriptor, select.POLLIN)
        self._requests.send(self._can_read_server())
        for descriptor in socket.recv_fds(ours, 1, 1)[1]:
            self._listener = Listener(descriptor)
            self._poll.register(descriptor, select.POLLIN)
        self._accept(self._reply())
        self._reply()

    def _can_read_server(self) -> bool:
        """The paths that a system call is given are in the memory of the process that makes it."""
        with suppress(OSError):
            os.close(os.open(f"/proc/{self._server}/mem", os.O_RDONLY))
            return True
        return False

    def _accept(self, confinement: Confinement) -> None:
        self._guards.descriptors |= confinement.guards.descriptors
        self._guards.mappings |= confinement.guards.mappings
        self._guards.open_files, lacking = confinement.guards.open_files, confinement.lacking
        for path in filter(self._log.has_name_outside, self._guards.open_files):
            fact = f"inherits {path!r} open for writing, and that is a hard link to a file outside tmp_path."
            raise _Ended(Outcome(refusal=self._blueprint.refusal(f"{fact} Copy the file instead.", None)))
        if lacking and not self._blueprint.options.unconfined:
            raise _Ended(Outcome(refusal=f"{self._blueprint.cls.__name__} {_CANNOT_CONFINE.format(lacking)}"))
        self._caller.send(lacking)

    def _run(self, job: Job, preparation: Preparation) -> None:
        if preparation.modules or preparation.files:
            self._requests.send(preparation)
            self._reply()
            self._log.undo()
        for path in self._guards.open_files if self._listener else [self._log.folder]:
            self._log.save(path)
        self._board.clear()
        self._received, self._is_answered, self._ending = bytearray(), False, None
        self._requests.send(job)
        status = self._reply(None if job.debugs else Watch(self._board, self._log.folder))
        self._collect()
        outcome = None if self._is_answered else self._post_mortem(status)
        self._board.process = 0
        if outcome:
            self._caller.send(outcome)
        self._log.undo()

    def _reply(self, watch: Watch | None = None) -> Any:
        """Wait for the fork server's next message, and meanwhile see to all else."""
        while True:
            ready = dict(self._poll.poll(BETWEEN_LOOKS * 1000))
            if self._listener and ready.get(self._listener.descriptor, 0) & select.POLLIN:
                self._judge(self._listener)
            if self._answers in ready:
                self._collect()
            if self._requests.fileno() in ready:
                try:
                    reply = self._requests.recv()
                except (EOFError, ConnectionError):
                    raise _Ended(self._loss_of_server()) from None
                if isinstance(reply, Outcome):
                    raise _Ended(reply)
                return reply
            if self._caller.fileno() in ready:
                raise EOFError
            if self._board.is_cancelled and self._board.process and not self._is_answered:
                self._end(Outcome(halted="the caller"))
            if self._ending and monotonic() > self._kill_at:
                self._kill()
            elif watch and not self._is_answered:
                if watch.is_blocked(was_busy=bool(ready)):
                    self._end(Outcome(refusal=outsiders.waits("for something")))
                elif watch.fills_the_disk():
                    self._end(Outcome(halted="an execution took half of the free disk space"))

    def _loss_of_server(self) -> Outcome:
        """It has written a stack if it crashed, and none if it was killed."""
        dump = stacks.text(self._stacks)
        return Outcome(failure=dump) if dump else Outcome(halted="a process that runs executions was killed")

    def _judge(self, listener: Listener) -> None:
        if call := listener.receive():
            ruling = self._policy.judge(call)
            if not isinstance(ruling, str):
                listener.answer(call, ruling)
            elif not self._board.process:
                raise _Ended(
                    Outcome(refusal=f"{self._blueprint.cls.__name__}, as it is made ready, {ruling}")
                )
            else:
                self._end(Outcome(refusal=ruling))
                if (
                    call.thread == self._board.thread
                ):  # it may have blocked all signals until the call returns
                    listener.answer(call, 1)

    def _collect(self) -> None:
        """Read what has come of the execution's answer, and pass it on as soon as it is whole."""
        with suppress(BlockingIOError):
            while chunk := os.read(self._answers, 1 << 16):
                self._received += chunk
        answer = self._received
        is_whole = len(answer) > HEADER and len(answer) == HEADER + int.from_bytes(answer[:HEADER])
        if is_whole and not self._is_answered and not self._ending:
            self._is_answered = True
            self._caller.send_bytes(answer, HEADER)

    def _end(self, ending: Outcome) -> None:
        """Have the execution write its stack and die."""
        if not self._ending:
            self._ending, self._kill_at = ending, monotonic() + _TIME_TO_DUMP
            try:
                signal_thread(self._board.process, self._board.thread, stacks.DUMP_SIGNAL)
            except OSError:
                self._kill_at = 0

    def _kill(self) -> None:
        if self._board.process:
            with suppress(ProcessLookupError):
                os.kill(self._board.process, signal.SIGKILL)

    def _post_mortem(self, status: int) -> Outcome:
        board, stack = self._board, stacks.take(self._stacks)
        death = signal.Signals(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else None
        mapped = [name for addresses, name in self._guards.mappings.items() if board.fault in addresses]
        outcome = self._ending or Outcome()
        if self._ending:
            pass
        elif mapped:
            outcome.refusal = inherited("writes to the mapping of", mapped[0])
        elif death == signal.SIGBUS and is_nearly_full(self._log.folder):
            outcome.halted = "the machine's limit on disk space, in a mapped file"
        elif death == signal.SIGABRT and resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            outcome.halted = "an abort under a limit on memory, which is how Rust and C++ meet one"
        elif death in _CRASHES and outsiders.may_not_survive_fork(stack.library):
            outcome.refusal = (
                "crashes in an extension module whose own threads, started before the scenario began, are in "
                "no execution. Open that library's objects inside the scenario, and not on import or in a "
                "fixture."
            )
        elif death and death not in _CRASHES:
            outcome.halted = f"an execution was ended from outside by {death.name}, as when memory runs out"
        else:
            outcome.plan = board.plan()
            outcome.found = {"no_exceptions": sum(move > 0 for move in outcome.plan)}
            outcome.death = (
                f"dies of the signal {death.name}"
                if death
                else f"exits with status {os.WEXITSTATUS(status)}, in code that is not Python"
            )
        outcome.line, outcome.teardown = stack.line or board.last_line(), board.teardown
        if outcome.refusal:
            outcome.refusal = self._blueprint.refusal(outcome.refusal, outcome.line, stack.library)
        return outcome

    def _tidy_up(self) -> None:
        if self._server:
            executions = []
            with suppress(psutil.Error):
                os.kill(self._server, signal.SIGSTOP)  # so that it forks no other
                executions = psutil.Process(self._server).children()
            for execution in executions:
                with suppress(psutil.Error):
                    execution.kill()
                    while execution.status() != psutil.STATUS_ZOMBIE:
                        select.select([], [], [], 0.001)
            os.kill(self._server, signal.SIGKILL)
            os.waitpid(self._server, 0)
        self._log.undo()
        shutil.rmtree(self._scratch, ignore_errors=True)
