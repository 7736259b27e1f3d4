"""One execution, from `__init__` to the outcome that it hands back as its process ends."""

from __future__ import annotations

import errno
import os
import sys
import traceback
from _thread import get_ident
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any, NoReturn

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.memory import unwatched
from mcheck._engines.scenario.memory.escaped import escaped_reads
from mcheck._engines.scenario.memory.objects import number_state
from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.running import calling, departures, failures, livelocks
from mcheck._engines.scenario.running.processes import Processes
from mcheck._engines.scenario.running.properties import Properties, Verdict
from mcheck._engines.scenario.running.skips import skip_behind
from mcheck._engines.scenario.steps import (
    CONTENDED,
    FLAGS,
    MORE_STALLS,
    MOST_STEPS,
    SITES_PER_STEP,
    WRITE,
    Job,
    Line,
    Outcome,
    Step,
)
from mcheck._engines.scenario.system import (
    files,
    futures,
    inherited_orders,
    interpreter,
    locks,
    outsiders,
    threads,
)
from mcheck._engines.scenario.system.files import Folder, contents_of
from mcheck._engines.scenario.system.loops import all_loops
from mcheck._engines.scenario.telling import deadlocks
from mcheck._engines.scenario.telling.storyteller import Storyteller
from mcheck._engines.scenario.world.actors import Actor, Offer, Strand, number_for
from mcheck._engines.scenario.world.kernel import world
from mcheck._engines.scenario.world.schedulers import scheduler_for
from mcheck._native import calls_followed
from mcheck._runtime.errors import Abort, Disabled, ModelError
from mcheck._runtime.origins import module_origin, origin
from mcheck._runtime.places import code_of, raising_line, step_frames, user_line, user_traceback
from mcheck._spec.kinds import Kind

# Seconds until the interpreter would switch threads by itself. A thread that has handed on the baton has to
# reach its own wait first. Otherwise the two would allocate in either order, and `id()` would vary.
_NEVER = 1_000
_LONGEST_RELAXED = 5_000  # steps. Beyond that, reordering them all is hopeless
_LONGEST_AFTER_EXIT = 5_000 * SITES_PER_STEP  # the work for which daemons that never wait are left to run
_IMPORTS_ASSUMED = "no thread runs while another is in the midst of an import"
_DAEMONS_ASSUMED = (
    "the program exits before its daemons, which never wait, have run on for thousands of steps"
)


class Execution:
    """Directs the world: it builds the scenario, judges it, and says how it all ended."""

    def __init__(self, blueprint: Blueprint, job: Job, deliver: Callable[[Outcome], NoReturn]) -> None:
        self.blueprint, self.job, self._deliver = blueprint, job, deliver
        self.scenario: Any = None
        self.properties: Properties | None = None
        self.processes: Processes | None = None
        self.teller = Storyteller(blueprint, job, calling.run) if job.tell else None
        self._modules = len(sys.modules)
        self._exit_at = 0  # the work at which the program could first have exited
        codes = filter(None, map(code_of, blueprint.functions()))
        self._unreadable = next((code for code in codes if watcher.role(code, {}) == "unreadable"), None)

    def run(self) -> NoReturn:
        world.director, world.narrator = self, self.teller
        world.scheduler, world.relaxed = scheduler_for(self.job), self.job.relaxed
        if self.teller:
            self.teller.prepare()
        self._follow_job(self.job)
        watcher.on_unready = self._needs
        calling.run.is_short_form = self.blueprint.function is not None
        setup = calling.run.setup = world.main = Strand(Actor(number_for(0), []), "__init__", None)
        depth = sum(1 for _ in traceback.walk_stack(None))  # the caller's frames are still beneath
        sys.setrecursionlimit(sys.getrecursionlimit() + depth + failures.OWN_FRAMES)
        sys.setswitchinterval(_NEVER)
        if not self.job.debugs:
            livelocks.watch_main_thread()
        world.begin(setup)
        threads.act(setup, self._build)
        if self.processes and (process := self.processes.all[0]).is_alone and process.first:
            threads.act(process.first, process.run)
        threads.sleep_for_good()

    def _follow_job(self, job: Job) -> None:
        world.by_blocks, world.is_compared = job.by_blocks, job.by_blocks or job.relaxed
        world.racy, world.is_thorough, world.splits = job.racy, job.is_thorough, job.splits
        is_free = job.is_thorough or job.seed is not None
        world.timing.stall_left = self.blueprint.stall
        world.timing.may_idle_long = self._may_idle_long
        world.is_unlimited = is_free or job.turns is not None
        goes_inside = any((turn.until or "").startswith("inside ") for turn in job.turns or ())
        unwatched.Following.is_on, unwatched.Following.reports_points = (
            not job.repeats,
            is_free or goes_inside,
        )

    def _may_idle_long(self) -> bool:
        """A saved schedule does not say which search it came from, so a replay tries both."""
        return self.job.is_thorough if self.job.turns is None else bool(world.choose(2, for_seed=True))

    def _build(self) -> None:
        self._doubt(outsiders.Outside.background_work)
        inherited_orders.guard(self.job.inherited, self.blueprint)
        try:
            self.scenario = self.blueprint.cls(**self.blueprint.given)
        except Disabled:
            self._finish(whole=True)
        except (Exception, SystemExit) as error:
            self._excuse(error)
            self.refuse(
                f"raised {type(error).__name__}.\n{user_traceback(error)}", raising_line(error.__traceback__)
            )
        calling.run.setup = None
        if world.is_compared:
            number_state(self.scenario)
        if self.teller:
            self.teller.started(self.scenario)
        self.properties = Properties(self.blueprint, self.scenario, self._decided)
        self.processes = Processes(self.blueprint, self.scenario, self.job)

    def _needs(self, filename: str) -> None:
        world.outcome.files.append(filename)
        if sys._getframe(1).f_code.co_name == "__neg__":  # the function cannot go on without its code
            self._finish()

    # What the world asks

    def before_pause(self) -> None:
        unwatched.before_pause()
        locks.before_pause()

    def after_pause(self) -> None:
        unwatched.after_pause(sys._getframe())

    def after_step(self) -> None:
        if self.job.plan and not world.outcome.departure and not world.scheduler.has_plan_left:
            self._note_departure()
        files.account()
        escaped_reads.after_step()
        world.races.site = None  # what follows is the work of no site
        calling.notice_cancellations()
        if self.processes and self.properties:
            self.processes.after_step(world.current if world.actor is world.current.actor else None)
            self.properties.after_step()
            self._refuse_unreadable()
            if world.has_had_daemons:
                self._consider_exit(self.properties)
        steps, most = len(world.steps), self.blueprint.options.max_depth
        if most is not None and steps > most:
            self._finish(stopped=f"--max-depth {most}")
        livelocks.after_step()
        if world.relaxed and steps > _LONGEST_RELAXED:
            self._finish()

    def _note_departure(self) -> None:
        with world.aside():
            victims, is_choice = self.processes.killers if self.processes else {}, self.job.plan[-1] < 0
            world.outcome.departure = (
                departures.describe_choice() if is_choice else departures.describe(world.offer, victims)
            )

    def _refuse_unreadable(self) -> None:
        if world.threaded and self._unreadable:
            self.refuse(
                f"runs {self._unreadable.co_qualname} beside other threads, but its source cannot be read or "
                "has changed since it was imported, so a race in it would be missed. Put it in a file, or "
                "import it again.",
                (self._unreadable.co_filename, self._unreadable.co_firstlineno),
            )

    def _consider_exit(self, properties: Properties) -> None:
        """Once only daemons and a library's idle workers are left, the program may exit after any step."""
        with world.aside():
            if any(
                not each.daemon and (each.is_process or each.line or each.offers()) for each in world.strands
            ):
                return
            daemons = [each for each in world.strands if each.wait.watching is not None or each.offers()]
        properties.at_exit([each.name for each in daemons if not each.start_late])
        self._exit_at = self._exit_at or world.work
        if world.work - self._exit_at > _LONGEST_AFTER_EXIT:
            world.assumed.add(_DAEMONS_ASSUMED)
            world.strands.clear()
            self.stand_still()

    def more_offers(self, offers: list[Offer], is_free: bool) -> list[Offer]:
        if self.job.dies_at == len(world.steps) and self.teller:
            how, line = self.job.death
            self._violate("no_exceptions", f"the interpreter {how}", line)
        if not offers:  # a kill never has to happen, so it saves nobody
            return []
        kills = self.processes.kills(is_free) if self.processes and world.mortal else []
        return kills + self.teller.more_offers(offers) if self.teller else kills

    def look_again(self) -> bool:
        return bool(deadlocks.stuck_strands()) and spins.wake_all()

    def stand_still(self) -> NoReturn:
        if error := futures.unseen_error():
            self.fail(error)
        if stuck := deadlocks.stuck_strands():
            self._doubt(outsiders.behind_deadlock(stuck))
            if calling.run.setup:
                self.refuse(f"never returns:\n{deadlocks.describe(stuck)}", stuck[0].line)
            message = deadlocks.describe(stuck) if self.teller else ""
            self._debug(stuck[0])
            self._violate("no_deadlock", message, deadlocks.line_of(stuck[0]), whole=True)
        self._doubt(outsiders.work_never_run())
        self._refuse_missing(os.path.isdir)  # or a loop over the files in it would pass for want of any
        assert self.properties
        world.active = world.outcome.ended = True
        world.current.ident = get_ident()
        self.properties.at_end()
        self._finish(whole=True)

    def freeze(self, function: str) -> NoReturn:
        world.active = False
        name = self.teller.lane_name(world.current.lane) if self.teller else ""
        fact = "spins without ever awaiting, so that nothing else on its event loop can run"
        self._violate("no_deadlock", f"{name} {fact}, inside {function}.", user_line())

    def pass_time(self) -> None:
        self._doubt(outsiders.behind_timeout())

    def run_on(self) -> NoReturn:
        if all(strand.daemon for strand in world.strands):
            world.assumed.add(_DAEMONS_ASSUMED)
            world.strands.clear()
            self.stand_still()
        world.outcome.whereabouts = deadlocks.describe_endless()
        self._finish(stopped=f"an execution of over {MOST_STEPS:,} steps")

    def halt(self, limit: str, line: Line | None = None) -> NoReturn:
        world.active = False
        self._deliver(Outcome(halted=limit, line=line or user_line()))

    def check_limits(self, error: BaseException) -> None:
        if limit := failures.limit_behind(error):
            self.halt(limit, user_line() or raising_line(error.__traceback__))

    def fail(self, error: BaseException) -> NoReturn:
        world.active = False
        self._excuse(error)
        line = raising_line(error.__traceback__) or user_line()
        frames = traceback.extract_tb(error.__traceback__)
        if isinstance(error, ModelError):
            self.refuse(f"cannot be checked: {error}", line)
        if isinstance(error, Abort) or (_is_ours(frames) and not isinstance(error, SystemExit)):
            world.outcome.failure = failures.outcome_of(error).failure
            self._finish()
        if self.teller:
            self.teller.raised(error, line)
        self._debug(error)
        self._violate("no_exceptions", f"{type(error).__name__}: {error}".removesuffix(": "), line)

    def refuse(
        self, fact: str, line: Line | None = None, title: str = "", library: str | None = None
    ) -> NoReturn:
        world.active = False
        title = title or self.blueprint.cls.__name__ + (
            ".__init__" if calling.run.setup and not self.blueprint.function else ""
        )
        line = line or user_line() or world.board.last_line()
        world.outcome.refusal = self.blueprint.refusal(fact, line, library, title)
        self._finish()

    # Endings

    def _excuse(self, error: BaseException) -> None:
        """End the execution in another way, if this exception is no fault of the program's."""
        self.check_limits(error)
        line = raising_line(error.__traceback__)
        if skip := skip_behind(error):
            world.outcome.skip = skip
            self._finish()
        self._refuse_missing(os.path.lexists)
        errnos = failures.errnos_behind(error)
        if errno.EFAULT in errnos:  # the kernel, and not the code, met a mapping that is guarded
            self.refuse("reads into a mapping from before the scenario began. Make it in the scenario.", line)
        if errno.EACCES in errnos and self.blueprint.options.unconfined:  # Landlock alone says no more
            self.refuse(f"changes something outside the execution's own folder, or may not: {error}.", line)
        if world.board.removed:
            world.board.teardown = 0  # leaving it out would hide what may be a real failure
            self.refuse(
                f"raises {type(error).__name__} in a teardown that has removed something outside the "
                "execution's own folder, which an execution only pretends to do. Use pytest's tmp_path.",
                line,
            )

    def _refuse_missing(self, is_there: Callable[[str], bool]) -> None:
        """Refuse a test that has looked in vain for something that the project's folder has."""
        for name, sought_at in Folder.missed.items() if self.blueprint.function else ():
            if not contents_of(name) and is_there(os.path.join(self.blueprint.home, name)):
                self.refuse(
                    f"looks for {name!r} in its working directory, but each execution starts in a folder of "
                    "its own. To read a file of your project, give its absolute path, as with "
                    "Path(__file__).parent.",
                    sought_at,
                )

    def _distrust_jump(self) -> None:
        if world.timing.has_jumped:
            self._finish(stopped="code that ran for so long without waiting that a timer was made to fire")

    def _doubt(self, doubt: outsiders.Doubt | None) -> None:
        if doubt:
            self.refuse(doubt.fact, doubt.line, library=doubt.library)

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
        self._distrust_jump()
        if verdict.rule.kind is not Kind.SOMETIMES and world.timing.moves:
            self._doubt(outsiders.behind_failure(None))
        world.outcome.found.setdefault(name, len(world.steps))
        if self.teller and name == self.job.tell:
            world.active = False
            if self.properties and self.properties.cut_short:
                self.teller.exited(self.properties.cut_short)
            self._debug(verdict)
            world.outcome.told = self.teller.property_failed(verdict.rule, verdict.keywords, verdict.error)
            self._finish()
        if verdict.rule.kind is Kind.INVARIANT and self.blueprint.stops_at_first and not self.teller:
            self._finish()

    def _violate(self, name: str, message: str, line: Line | None, *, whole: bool = False) -> NoReturn:
        world.active = False
        self._distrust_jump()
        self._doubt(outsiders.work_never_run())
        if world.timing.moves:
            self._doubt(outsiders.behind_failure(line))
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
        outcome.teardown = world.board.teardown
        outcome.whole, outcome.stopped = whole, stopped
        outcome.is_threaded = world.threaded
        outcome.kinds = world.names.kinds() if world.is_compared else []
        outcome.racy, outcome.points = world.races.racy_sites(), world.scheduler.points
        outcome.chances = world.scheduler.chances
        outcome.left_out |= {f"switches inside {each}" for each in unwatched.packages_at(outcome.racy)}
        timing = world.timing
        outcome.work, outcome.leaves_timers = world.work + calls_followed(), timing.leaves_timers()
        if self.blueprint.stall and timing.are_more_stalls_worth_trying():
            outcome.left_out.add(MORE_STALLS)
        if timing.has_left_out_rounds:
            outcome.left_out.add("calls that outlast many rounds of a library's timer")
        imported = list(islice(reversed(sys.modules), max(len(sys.modules) - self._modules, 0)))[::-1]
        if world.threaded and any(module_origin(sys.modules.get(name)) == "user" for name in imported):
            world.assumed.add(_IMPORTS_ASSUMED)
        outcome.assumed = sorted(world.assumed | outsiders.assumptions())
        outcome.is_timed = bool(world.calls_made) and (world.timing.ever_set or outcome.reads_clock_late)
        outcome.may_move_clock_early = outcome.is_timed or timing.could_stall
        outcome.killers = list(self.processes.killers) if self.processes else []
        outcome.steps, outcome.blocked = world.steps, _blocked_steps()  # type: ignore[assignment]
        outcome.modules = [] if interpreter.Imports.have_effects else imported
        self._deliver(outcome)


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
        Step(
            actor.number,
            (),
            0,
            len(world.names),
            [],
            [],
            {guard: WRITE},
            [*actor.after, *causes],
            guard,
            [],
            0,
            None,
        )
        for actor, guard, causes in waiting
    ]
