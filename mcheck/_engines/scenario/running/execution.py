"""One execution, from `__init__` to the outcome that it hands back as its process ends."""

from __future__ import annotations

import importlib._bootstrap_external
import sys
import traceback
from _thread import get_ident
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any, NoReturn

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.memory.objects import number_state
from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.running import calling
from mcheck._engines.scenario.running.processes import Processes
from mcheck._engines.scenario.running.properties import Properties, Verdict
from mcheck._engines.scenario.running.supervisor import supervise
from mcheck._engines.scenario.steps import CONTENDED, FLAGS, FOOTPRINT, WRITE, Job, Line, Outcome
from mcheck._engines.scenario.system import futures, threads
from mcheck._engines.scenario.system.loops import all_loops
from mcheck._engines.scenario.system.redirect import patches
from mcheck._engines.scenario.telling import deadlocks
from mcheck._engines.scenario.telling.storyteller import Storyteller
from mcheck._engines.scenario.world.actors import Actor, Offer, Strand, number_for
from mcheck._engines.scenario.world.kernel import LIBRARY_STATE, MOST_STEPS, world
from mcheck._engines.scenario.world.schedulers import scheduler_for
from mcheck._runtime.errors import Abort, Disabled, ModelError
from mcheck._runtime.origins import origin
from mcheck._runtime.places import place, raising_line, step_frames, user_line, user_traceback
from mcheck._spec.kinds import Kind

_LONGEST_RELAXED = 5_000  # steps. Beyond that, reordering them all is hopeless
_FROZEN = 900  # steps in a row, just short of where a thread is made to give way
_DAEMONS = "the program does not exit while a daemon thread can run"


def _run_module(loader: Any, module: Any) -> None:
    """In place of the loaders' `exec_module`, so that watched code has its hooks from the start."""
    code = loader.get_code(module.__name__)
    if code is None:
        raise ImportError(f"cannot load module {module.__name__!r} when get_code() returns None")
    with world.aside():
        code = watcher.module_code(code)
    importlib._bootstrap._call_with_frames_removed(exec, code, vars(module))  # type: ignore[attr-defined]


patches.replace(vars(importlib._bootstrap_external)["_LoaderBasics"], "exec_module", _run_module)


class Execution:
    """Directs the world: it builds the scenario, judges it, and says how it all ended."""

    def __init__(self, blueprint: Blueprint, job: Job, deliver: Callable[[Outcome], NoReturn]) -> None:
        self.blueprint, self.job, self._deliver = blueprint, job, deliver
        self.scenario: Any = None
        self.properties: Properties | None = None
        self.processes: Processes | None = None
        self.teller = Storyteller(blueprint, job, calling.run) if job.tell else None
        self._modules = len(sys.modules)

    def run(self) -> NoReturn:
        world.director, world.narrator = self, self.teller
        world.scheduler, world.relaxed = scheduler_for(self.job), self.job.relaxed
        watcher.on_unready = self._needs
        calling.run.is_short_form = self.blueprint.function is not None
        setup = calling.run.setup = Strand(Actor(number_for(0), []), "__init__", None)
        threads.launch_bare(setup, self._build)
        world.begin(setup)  # from here on this thread must not touch the world
        supervise(self._stuck, patient=self.job.debugs)

    def _build(self) -> None:
        try:
            self.scenario = self.blueprint.cls(**self.blueprint.given)
        except Disabled:
            self._finish(whole=True)
        except (Exception, SystemExit) as error:
            self.refuse(
                f"raised {type(error).__name__}.\n{user_traceback(error)}", raising_line(error.__traceback__)
            )
        calling.run.setup = None
        if self.job.relaxed:
            number_state(self.scenario)
        if self.teller:
            self.teller.started(self.scenario)
        self.properties = Properties(self.blueprint, self.scenario, self._decided)
        self.processes = Processes(self.blueprint, self.scenario)

    def _needs(self, filename: str) -> None:
        world.outcome.files.append(filename)
        if sys._getframe(1).f_code.co_name == "__neg__":  # the function cannot go on without its code
            self._finish()

    # What the world asks

    def after_step(self) -> None:
        calling.notice_cancellations()
        if self.processes and self.properties:
            self.processes.after_step(world.current if world.actor is world.current.actor else None)
            self.properties.after_step()
        if world.current.line and not world.current.start_late and all(each.daemon for each in world.strands):
            world.assumed.add(_DAEMONS)
        steps, most = len(world.steps), self.blueprint.options.max_depth
        if most is not None and steps > most:
            self._finish(stopped=f"--max-depth {most}")
        if world.current.streak == _FROZEN and not world.relaxed and _freezes_its_loop():
            self._stuck("spins without ever awaiting, so that nothing else on its event loop can run")
        if world.relaxed and steps > _LONGEST_RELAXED:
            self._finish()

    def more_offers(self, offers: list[Offer], is_free: bool) -> list[Offer]:
        if self.job.dies_at == len(world.steps) and self.teller:
            how, line = self.job.death
            self._violate(
                "no_exceptions" if "signal" in how else "no_deadlock", f"the interpreter {how}", line
            )
        if not offers:  # a kill never has to happen, so it saves nobody
            return []
        return self.processes.kills(is_free) if self.processes and world.mortal else []

    def stand_still(self) -> NoReturn:
        if error := futures.unseen_error():
            self.fail(error)
        if stuck := deadlocks.stuck_strands():
            if calling.run.setup:
                self.refuse(f"never returns:\n{deadlocks.describe(stuck)}", stuck[0].line)
            message = deadlocks.describe(stuck) if self.teller else ""
            self._debug(stuck[0])
            self._violate("no_deadlock", message, deadlocks.line_of(stuck[0]), whole=True)
        assert self.properties
        world.active = world.outcome.ended = True
        world.current.ident = get_ident()
        self.properties.at_end()
        self._finish(whole=True)

    def run_on(self) -> NoReturn:
        if all(strand.daemon for strand in world.strands):
            world.strands.clear()
            self.stand_still()
        rounds = spins.rounds + spins.callbacks + world.timing.moves + world.calls_made
        if rounds < MOST_STEPS // 1000 and not world.current.in_library:
            self._finish(stopped=f"an execution of over {MOST_STEPS:,} steps")
        message = deadlocks.describe_endless(MOST_STEPS) if self.teller else ""
        self._violate("no_deadlock", message, deadlocks.line_of(world.strands[0]))

    def fail(self, error: BaseException) -> NoReturn:
        world.active = False
        line = raising_line(error.__traceback__) or user_line()
        frames = traceback.extract_tb(error.__traceback__)
        if isinstance(error, ModelError):
            self.refuse(f"cannot be checked: {error}", line)
        if isinstance(error, Abort) or (_is_ours(frames) and not isinstance(error, SystemExit)):
            world.outcome.failure = "".join(traceback.format_exception(error))
            self._finish()
        if self.teller:
            self.teller.raised(error, line)
        self._debug(error)
        self._violate("no_exceptions", f"{type(error).__name__}: {error}".removesuffix(": "), line)

    def refuse(self, fact: str, line: Line | None = None, title: str | None = None) -> NoReturn:
        world.active = False
        line = line or user_line()
        name = self.blueprint.cls.__name__ + (".__init__" if calling.run.setup else "")
        world.outcome.refusal = f"{title or name}{f' ({place(*line)})' if line else ''} {fact}"
        self._finish()

    # Endings

    def _stuck(self, how: str) -> NoReturn:
        """Called on the supervisor's thread."""
        frame: FrameType | None = sys._current_frames().get(world.current.ident)
        world.active = False
        if calling.run.setup or world.judging:
            self.refuse(f"{how}.", user_line(frame))
        name = self.teller.lane_name(world.current.lane) if self.teller else ""
        self._violate("no_deadlock", f"{name} {how}{deadlocks.inside(frame)}.", user_line(frame))

    def _debug(self, where: BaseException | Verdict | Strand) -> None:
        """Stop in pdb: at an exception, in a property that failed, or where a thread is stuck."""
        if not self.job.debugs:
            return
        import pdb

        debugger = pdb.Pdb(nosigint=True, readrc=False)
        debugger.reset()
        print("\nThe scenario failed here. p NAME prints, u goes up, q leaves.")
        if isinstance(where, BaseException):
            debugger.interaction(None, where.__traceback__)
        elif isinstance(where, Verdict):
            assert where.rule.function
            with suppress(AssertionError):
                debugger.runcall(where.rule.function, self.scenario, **where.keywords)
        else:
            frames = list(step_frames(sys._current_frames()[where.ident]))
            watched = [frame for frame in frames if watcher.is_watched(frame.f_code.co_filename)]
            debugger.interaction((watched or frames)[0], None)

    def _decided(self, verdict: Verdict) -> None:
        name = verdict.rule.name
        world.outcome.found.setdefault(name, len(world.steps))
        if self.teller and name == self.job.tell:
            world.active = False
            self._debug(verdict)
            world.outcome.told = self.teller.property_failed(verdict.rule, verdict.keywords, verdict.error)
            self._finish()
        if verdict.rule.kind is Kind.INVARIANT and self.blueprint.stops_at_first and not self.teller:
            self._finish()

    def _violate(self, name: str, message: str, line: Line | None, *, whole: bool = False) -> NoReturn:
        world.active = False
        world.outcome.found.setdefault(name, len(world.steps))
        if self.teller:
            world.outcome.told = self.teller.built_in_failed(name, message, line)
        self._finish(whole=whole)

    def _finish(self, *, whole: bool = False, stopped: str | None = None) -> NoReturn:
        world.active = False
        outcome = world.outcome
        if world.steps:
            world.steps[-1][FLAGS] |= world.flags if whole else CONTENDED
        if self.teller:
            self.teller.conclude(outcome)
        outcome.whole, outcome.stopped, outcome.kinds = whole, stopped, world.names.kinds
        outcome.assumed = sorted(world.assumed)
        outcome.is_timed = bool(world.calls_made) and (world.timing.ever_set or outcome.reads_clock_late)
        outcome.irreducible |= outcome.is_timed
        outcome.killers = [each.killer.number for each in self.processes.all] if self.processes else []
        outcome.steps, outcome.blocked = world.steps, _blocked_steps()  # type: ignore[assignment]
        outcome.modules = list(sys.modules)[self._modules :]
        self._deliver(outcome)


def _freezes_its_loop() -> bool:
    """Whether a task has long been in one callback, in a library's loop that only takes and frees locks."""
    recent = [step[FOOTPRINT] for step in world.steps[-_FROZEN // 2 :]]
    is_in_callback = world.current.lane is not world.current and world.current.in_library
    is_periodic = len({frozenset(footprint.items()) for footprint in recent}) <= 4
    return is_in_callback and is_periodic and not any(LIBRARY_STATE in footprint for footprint in recent)


def _is_ours(frames: traceback.StackSummary) -> bool:
    """Whether an exception is a bug in mcheck. The user's own pass through its hooks and stand-ins too."""
    return all(origin(frame.filename) == "mcheck" for frame in frames)


def _blocked_steps() -> list[Any]:
    """The steps that could not be taken for want of a guard, as far as they are known."""
    waiting: list[Any] = [
        (strand.actor, strand.wait.guard, []) for strand in world.strands if strand.wait.guard
    ]
    for loop in all_loops():
        entries = [*loop.ready, *(entry for arrival in loop.arrivals for entry in arrival.entries)]
        firsts = {entry.actor: entry for entry in reversed(entries)}
        waiting += [(actor, loop.guard, [entry.cause]) for actor, entry in firsts.items()]
    return [
        [
            actor.number,
            (),
            0,
            len(world.names.kinds),
            [],
            [],
            {guard: WRITE},
            [*actor.after, *causes],
            guard,
            [],
            0,
            None,
        ]
        for actor, guard, causes in waiting
    ]
