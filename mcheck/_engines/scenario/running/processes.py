"""Starts a scenario's processes, and kills and restarts those that may crash.

A process is a thread. One with `crashes=`, even of 0, is a program: it has a pid, and exits when it returns.
"""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterable
from contextlib import closing, nullcontext
from functools import partial
from threading import Thread
from typing import Any

from mcheck._engines.scenario.blueprint import Blueprint, instances
from mcheck._engines.scenario.memory.accesses import Judged
from mcheck._engines.scenario.running.calling import replies, run
from mcheck._engines.scenario.running.globals import Globals
from mcheck._engines.scenario.steps import CHANGES, READ, WRITE, Job, Location
from mcheck._engines.scenario.system import descriptors, locks, pids, threads
from mcheck._engines.scenario.system.loops import all_loops
from mcheck._engines.scenario.world.actors import Actor, Life, Offer, Strand, Wait, number_for
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import new_epoch
from mcheck._spec import process_rules
from mcheck._spec.decorators import Declaration
from mcheck._spec.scenario import Teardown


def _is_busy(strand: Strand) -> bool:
    """Whether it keeps its program from exiting, as a daemon and a library's idle worker do not."""
    return strand in world.strands and not strand.daemon and bool(strand.line or strand.offers())


class Process:
    """One instance of a `@process`, through all its lives."""

    def __init__(
        self, number: int, name: str, body: Callable[[], Any], declared: Declaration, *, is_alone: bool
    ) -> None:
        self.number, self.name, self.body, self.is_alone = number, name, body, is_alone
        self.teardowns: Callable[[], Iterable[Teardown]] = tuple  # of the test that it is
        self.loop: asyncio.AbstractEventLoop | None = None  # that its fixtures have run on
        self.is_rehearsal = False  # only those are to run, and may fail
        self.globals: Globals | None = None  # if it can be killed
        self.first: Strand | None = None  # of its lives
        self.killer = Actor(number_for(number, -1), [world.step])
        self.done = False
        self.changed = True  # killing it now would not be the same as at the last chance
        self.daemon, self.is_program = declared.daemon, declared.crashes is not None
        self.start(declared.crashes or 0)

    def start(self, crashes: int) -> None:
        self.life = Life(self.name, new_epoch(), crashes, self.is_program)
        self.life.is_restart = self.first is not None
        pids.give(self.life, self.number, is_alone=self.is_alone)
        self.alive: Location = world.place(self.life)
        strand = Strand(
            Actor(number_for(self.number, crashes), [world.step]), self.name, self.life, daemon=self.daemon
        )
        strand.is_process = True
        is_first, self.first = self.first is None, self.first or strand
        if self.is_alone:
            world.main = strand
        if self.is_alone and is_first:  # the real main thread takes it up when it has finished `__init__`
            threads.stand_for(threading.main_thread(), strand)
            return
        with world.aside():
            thread = Thread(target=self.run, name=self.name, daemon=self.daemon)
        if self.is_alone:
            threading._main_thread = thread  # type: ignore[attr-defined]
        threads.launch(thread, strand)

    def _make_loop(self) -> asyncio.AbstractEventLoop:
        loop = self.loop or asyncio.SelectorEventLoop()
        asyncio.set_event_loop(loop)
        return loop

    def run(self) -> None:
        runner, board = asyncio.Runner(debug=False, loop_factory=self._make_loop), world.board

        def finish(result: Any) -> None:
            if inspect.iscoroutine(result):
                runner.run(result)

        with nullcontext() if self.loop else closing(runner):  # a test runner closes its own loop
            if not self.is_rehearsal:
                finish(self.body())
            for board.teardown, teardown in self.teardowns():
                try:
                    finish(teardown())
                except BaseException:
                    if not self.is_rehearsal:
                        raise
                if board.removed:
                    world.outcome.removals.append((board.teardown, board.removed))
                board.teardown = board.removed = 0
        if self.life.crashes:
            world.switch(Wait("return"))
        elif world.has_had_daemons:  # their timers can only fire while something else is left to run
            world.switch(Wait("end", has_effect=False))
        self.done = True
        if self.is_program:
            self._exit()

    def _others(self) -> list[Strand]:
        return [each for each in world.strands if each.life is self.life and each is not world.current]

    def _exit(self) -> None:
        """Wait for its threads, as Python does, and then free its locks, as the kernel does."""
        world.outcome.irreducible |= bool(self._others())  # no guard says when it may go on
        while busy := next(filter(_is_busy, self._others()), None):
            world.switch(Wait("exit", lambda: not _is_busy(busy), reason=lambda: f"{busy.name} to end"))
        if self.life.on_exit:
            descriptors.flush_files_of(self.life)
        self.life.has_exited = True
        world.mark(self.alive, WRITE)
        if freed := [phrase for free in self.life.on_exit if (phrase := free())]:
            world.tell("file", f"exits, so {' and '.join(dict.fromkeys(freed))}")
            self._end([each for each in self._others() if each.line])  # or daemons would go on unprotected

    def can_be_killed(self, is_free: bool) -> bool:
        """A kill is tried before each step with an effect, and wherever the process is not running on."""
        own = [strand for strand in world.strands if strand.life is self.life]
        if self.done or not self.life.crashes or any(strand.borrowed for strand in own):
            return False
        if world.relaxed:  # the optimal search needs an offer that does not depend on the order of the steps
            return True
        current = world.current
        return self.changed and (is_free or current.wait.has_effect or current not in own)

    def _end(self, strands: list[Strand]) -> None:
        """Stop these threads for good, with the timers and the calls of this life."""
        for strand in strands:
            world.strands.remove(strand)
            world.open(world.place(strand))
            if strand.wait in world.watchers:
                world.watchers.remove(strand.wait)
            locks.free_those_of_libraries(strand)
        for timer in list(world.timing.timers.values()):
            if timer.life is self.life:
                world.cancel_timer(timer.number)
        dead_loops = [loop for loop in all_loops() if loop.life is self.life]
        replies[:] = [reply for reply in replies if reply.loop not in dead_loops]

    def kill(self) -> None:
        life, life.dead = self.life, True
        world.mark(self.alive, WRITE)
        self._end([strand for strand in world.strands if strand.life is life])
        assert self.globals
        lost = dict.fromkeys(filter(None, [*(lose() for lose in life.on_kill), self.globals.lose(life)]))
        if world.narrator:
            world.narrator.killed(self.name, "; ".join(lost))
        threaded = world.threaded
        self.start(life.crashes - 1)
        world.threaded, self.changed = threaded, False


class Processes:
    """All the processes of one execution."""

    def __init__(self, blueprint: Blueprint, scenario: Any, job: Job) -> None:
        alone = sum(bool(declared.domains) for _, declared in blueprint.processes.values()) == 1
        bodies = [
            (
                str(process_rules.Actor(None, name, tuple(keywords.values()), alone)),
                partial(method, scenario, **keywords),
                declared,
            )
            for name, (method, declared) in blueprint.processes.items()
            for keywords in instances(declared, scenario)
        ]
        world.main = None
        self.all = [
            Process(number, name, body, declared, is_alone=len(bodies) == 1)
            for number, (name, body, declared) in enumerate(bodies, 1)
        ]
        if not self.all:
            world.director.refuse("has no process to run, since each has a domain with no values.")
        if teardowns := blueprint.harness.teardowns:
            [test] = self.all
            test.teardowns = partial(teardowns, job.rehearses_without or frozenset())
            test.is_rehearsal, test.loop = job.rehearses_without is not None, blueprint.harness.loop
        self._mortal = [process for process in self.all if process.life.crashes]
        world.mortal = bool(self._mortal)
        self.killers = {process.killer.number: process.name for process in self._mortal}
        if world.mortal:
            with world.aside():
                shared = Globals([scenario, *run.hosts], job.redrawn)
            Judged.check = partial(shared.check_use, who="a property")
            for process in self._mortal:
                process.globals = shared

    def after_step(self, strand: Strand | None) -> None:
        """Order a step that changes something before any later kill of its process."""
        changes = any(mode & CHANGES for mode in world.footprint.values())
        for process in self._mortal:
            is_own = strand is not None and strand.life is process.life
            if changes or not is_own:
                process.changed = process.changed or world.actor is not process.killer
            if is_own and (changes or world.relaxed):
                world.mark(process.alive, READ)

    def kills(self, is_free: bool) -> list[Offer]:
        victims = [process for process in self._mortal if process.can_be_killed(is_free)]
        for process in victims:
            process.changed = False
        return [Offer(process.killer, None, process.kill) for process in victims]
