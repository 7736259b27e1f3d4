"""Takes down what happens in the execution that confirms a counterexample, and makes its trace."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from types import CodeType
from typing import Any

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.pairs import LONGEST_BLAMED, Account
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import (
    CHANGES,
    CLOCK_ACTORS,
    DRIFT,
    FILES,
    FOOTPRINT,
    LONG_STALL,
    MOST_STEPS,
    READ,
    RESERVED,
    STALL,
    WRITE,
    Footprint,
    Job,
    Line,
    Location,
    Outcome,
)
from mcheck._engines.scenario.system.loops import Entry, Loop, all_loops, task_line
from mcheck._engines.scenario.telling import deadlocks, editing
from mcheck._engines.scenario.telling.libraries import LibraryCalls
from mcheck._engines.scenario.telling.moments import CLOCK_LANE, Moment, Record, footprint_of
from mcheck._engines.scenario.telling.naming import short_place, watched_frame
from mcheck._engines.scenario.telling.pruning import pruned
from mcheck._engines.scenario.telling.reversing import Reversing
from mcheck._engines.scenario.telling.suspects import Suspects
from mcheck._engines.scenario.telling.tasks import Tasks
from mcheck._engines.scenario.telling.turns import Turns
from mcheck._engines.scenario.telling.values import ScenarioDescriber
from mcheck._engines.scenario.world.actors import Offer, Strand, Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._engines.scenario.world.schedulers import Following, operation_here
from mcheck._native import call_followed, quietly
from mcheck._real.describe import source_at, source_of
from mcheck._real.executor import Executor
from mcheck._real.explaining.explanation import failing_parts
from mcheck._real.runs import call_outcome
from mcheck._results.data import Data, same
from mcheck._results.masked import masked
from mcheck._results.result import Choice, Event, Explanation, PropertyResult, Trace
from mcheck._runtime.errors import Abort
from mcheck._runtime.execution import Run
from mcheck._runtime.places import code_of, raising_line, user_traceback
from mcheck._spec.calls import ARRIVES
from mcheck._spec.rules import Rule
from mcheck._values.external.state import AsWritten

_MOST_DESCRIBED = 3_000  # states. After them, only the last is


class _Unhooked(AsWritten):
    def original(self, code: CodeType) -> CodeType:
        return watcher.originals.get(id(code), code)


def _touched() -> Footprint:
    """The objects and files that the step has touched so far."""
    return {
        location: mode
        for location, mode in world.footprint.items()
        if location[0] == FILES or location[0] not in RESERVED
    }


class Storyteller:
    """The world's narrator. It must change nothing that the scenario's code could notice."""

    def __init__(self, blueprint: Blueprint, job: Job, run: Run) -> None:
        self._blueprint, self._job, self._run = blueprint, job, run
        self._describer: ScenarioDescriber | None = None
        self._scenario: Any = None
        self._initial: dict[str, Data] = {}
        self._initial_choices: list[Choice] = []
        self._state: dict[str, Data] = {}
        self._described = _MOST_DESCRIBED if job.reversal else 0  # nobody reads the trace of a reversal
        self._record, self._account = Record(self._move_to), Account()
        self._moments, self._score, self._add = self._record.moments, self._record.score, self._record.add
        self.libraries, self._tasks = LibraryCalls(self._record), Tasks(self._record)
        self._assigned: set[Location] = set()
        self._failing: int | None = None  # the task that raised, if another is running by the time of the end
        self._on_file: Moment | None = None  # whose footprint is not complete yet
        self._living: list[Strand] = []  # at the start of a step that may be a kill
        self._turns = Turns()
        self._timers: dict[int, str] = {}  # who set each
        self._written: Line | None = None  # the line of its last write
        self._clock = 0.0
        self._set_up = 0  # the number of steps that `__init__` took

    def prepare(self) -> None:
        """Call this before the first step."""
        self._tasks.wrap_locks()
        if self._job.reversal:
            world.scheduler = Reversing(self._job.reversal, self._job.orders, self._score)
            Loop.may_overtake = True

    def started(self, scenario: Any) -> None:
        self._scenario, self._describer = scenario, ScenarioDescriber(scenario, self._run.hosts)
        self._record.naming.describer = self._describer
        self._set_up = len(world.steps)
        with world.aside():
            self._initial = self._state = self._describer.state()

    # What the world asks

    def spell(self, value: Any) -> str:
        return self._record.naming.spell(value)

    def name_of(self, obj: Any) -> str:
        return self._record.naming.name_of(obj)

    def lane_name(self, lane: Any) -> str:
        return self._record.naming.lane_name(lane)

    def lock_awaited(self, lane: str) -> str | None:
        return self._tasks.lock_awaited(lane)

    def more_offers(self, offers: list[Offer]) -> list[Offer]:
        return world.scheduler.clock_moves(offers) if isinstance(world.scheduler, Reversing) else []

    # What the world tells

    def begin(self, offers: list[Offer], position: int) -> None:
        offer, left = offers[position], world.current
        self._turns.begin(offers, position)
        self.libraries.note_pause()
        if offer.strand not in (None, left) and any(each.strand is left for each in offers):
            self.libraries.note_switch(left.wait)
        self._record.lane, self._written, self._clock = None, None, world.timing.seconds()
        self._living = world.strands[:] if offer.strand is None else []
        self._score.begin(offer)
        callback = offer.act.handle._callback if isinstance(offer.act, Entry) else None  # type: ignore[attr-defined]
        if isinstance(task := getattr(callback, "__self__", None), asyncio.Task):
            self._tasks.resumes(task)

    def pass_by(self, wait: Wait) -> None:
        operation = operation_here(wait)
        self._turns.pass_by(operation)
        self._complete_file()
        self._note_written()
        self._score.pass_by(operation)

    def _note_written(self) -> None:
        if self._written and self._described < _MOST_DESCRIBED:
            line, self._written = self._written, None
            self._note_changes(line)

    def _move_to(self, line: Line | None) -> None:
        """A task passes no point between its lines, and yet each change belongs to the line that made it."""
        if line != self._written and not self._score.is_alone:
            self._note_written()

    def exited(self, daemons: list[str]) -> None:
        self._record.say(
            f"exits, while {' and '.join(daemons)} can still run", lane="the program"
        ).line = None

    def leave_lane(self) -> None:
        self._record.lane = world.current.lane

    def task_made(self, task: Any) -> None:
        self._score.number_of(task)

    def cancels(self, task: Any) -> None:
        if not world.judging:
            self._tasks.cancels(task)

    def timer_set(self, number: int) -> None:
        if watched_frame():
            self._timers[number] = self.lane_name(world.current.lane)

    def event(
        self, kind: str, text: str, outcome: str | None = None, location: Location | None = None
    ) -> None:
        if location is not None and kind != "sync" and not self._record.takes_accesses:
            return
        if kind == "read" and self._score.is_alone:
            return
        if location is not None and not text and kind != "use":
            # Looking up a method or the like is of interest only once that has been assigned.
            is_awaited = isinstance(world.scheduler, Reversing) and world.scheduler.rival == self._score.lane
            if kind != "read" or (
                not is_awaited and self._assigned.isdisjoint([location, (location[0], None)])
            ):
                return
            text = world.races.site or "an attribute"
        if location is not None and kind == "use":
            self.libraries.use(text, location)
            return
        self._complete_file()
        moment = self._add(Event(kind, "", "", text, outcome), location=location)
        if kind == "file":
            self._on_file = moment
        elif kind == "sql":
            moment.footprint = _touched()
        elif location is not None and kind == "sync":
            moment.is_locking = not text.startswith("releases")
            moment.footprint = {location: WRITE} if moment.is_locking else {}
        elif location is not None:
            moment.footprint = footprint_of(location, WRITE if kind == "write" else READ)
            frame = watched_frame() if kind == "write" else None
            moment.is_optional, moment.segment = True, self.libraries.start_of(text)
            moment.is_detail = frame is not None and frame.f_code.co_name == "__init__"
            if kind == "write":
                self._written = moment.line
                self._assigned.update([] if self._score.is_alone or moment.is_detail else [location])

    def attempt(self) -> Callable[[str, OSError], None]:
        """An operation of the system begins. The result is to be called if it fails."""
        return partial(self._failed, len(self._moments), world.step)

    def _failed(self, first: int, step: int, name: str, error: OSError) -> None:
        """Operations on the execution's own files are steps, and others are of no interest."""
        outcome = f"raises {type(error).__name__}"
        told = [each for each in self._moments[first:] if each.step == world.step and each.event]
        own = [each for each in told if each.event and each.event.kind == "file"]
        if own and own[-1].event:
            own[-1].conclude(own[-1].event.outcome or outcome)
        elif world.step != step and not world.judging:
            self.event("file", f"calls {name}()", outcome)

    def _complete_file(self) -> None:
        if self._on_file:
            self._on_file.footprint = {at: mode for at, mode in world.footprint.items() if at[0] == FILES}
            self._on_file = None

    def answer(self, outcome: str) -> None:
        """Give the rows of the statement that the current thread ran last."""
        for moment in reversed(self._moments[-50:]) if not world.judging else ():
            if moment.event and moment.event.kind == "sql" and moment.thread == world.current.name:
                moment.conclude(moment.event.outcome or outcome)
                return

    def chose(self, label: str | None, options: Any, position: int) -> None:
        with world.aside():
            value = (self._describer or ScenarioDescriber(None, [])).value(options[position])
        choice = Choice(None if label is None else str(label), value, position)
        if not self._describer:
            self._initial_choices.append(choice)
        elif position or "set of tasks" not in str(label):
            self._add(None, world.current.line if world.current.atomic else None, choice=choice)

    def calling(self, call: Any) -> Callable[[Any, BaseException | None, str], None]:
        return quietly(self._calling)(call)  # the profile function would follow all of it

    def _calling(self, call: Any) -> Callable[[Any, BaseException | None, str], None]:
        assert self._describer
        if self._blueprint.function and self._described < _MOST_DESCRIBED:
            self._note_changes(None)
        with world.aside():
            event = Event("call", "", self._describer.name(call.tool), call.spelling(self.spell))
        moment = self._add(event, call.line)
        world.current.line = call.line

        def answered(reply: Any, error: BaseException | None, fate: str) -> None:
            with world.aside():
                outcome = call_outcome(partial(self.spell, reply), error, fate)
            moment.event = Event("call", moment.lane, event.target, event.text, outcome, fate != ARRIVES)
            moment.footprint = _touched()
            if self._described < _MOST_DESCRIBED:
                self._note_changes(call.line)

        return quietly(answered)

    def take_back(self) -> None:
        """Forget the call that was just tried, since it was not possible yet."""
        while self._moments and self._moments[-1].step == world.step:
            event = self._moments.pop().event
            if event and event.kind == "call":
                return

    def killed(self, name: str, lost: str) -> None:
        victims = [strand for strand in self._living if strand not in world.strands]
        if victims and victims[0].life:
            self._score.follow_life(victims[0].life)
        places = [place for strand in victims for place in deadlocks.cut_short(strand, self.lane_name)]
        phrases = [f"{'it' if who == name else who} {phrase}" for who, _, phrase in places]
        text = "; ".join(filter(None, [*phrases, lost]))
        moment = self._add(Event("kill", name, "", text, fault=True), lane=name)
        moment.line = next((line for who, line, _ in places if who == name), None)

    def end(self) -> None:
        self._complete_file()
        self._score.notice_openings()
        if world.actor.number in CLOCK_ACTORS:
            self._tell_time()
        elif any(mode & CHANGES for mode in world.footprint.values()) and self._described < _MOST_DESCRIBED:
            lane = self._record.lane
            self._note_changes(
                self._written or (task_line(lane) if lane and not isinstance(lane, Strand) else None)
            )

    def _tell_time(self) -> None:
        timing = world.timing
        owners: dict[str, list[str]] = {}
        for timer in timing.fired:
            if timer.text:  # the end of a long stall has none
                owners.setdefault(timer.text, []).append(self._timers.get(timer.number, "a library"))
        ended = [f"{text} ends for {', '.join(lanes)}" for text, lanes in owners.items()]
        if world.actor.number == DRIFT:
            text = "a call takes a while"
        elif world.actor.number == LONG_STALL:
            names = [strand.name for strand in world.strands if strand in timing.stalled]
            text = f"{' and '.join(names)} {'is' if len(names) == 1 else 'are'} held up"
        else:
            passed = timing.seconds() - self._clock
            amount = (
                f"{passed / 86_400:.0f} days pass" if passed > 2 * 86_400 else f"{round(passed, 4):g} s pass"
            )
            text = f"{amount}: {'; '.join(ended)}" if ended else f"{amount} during a call"
            if world.actor.number == STALL or (timing.fired and not ended):
                text = text.replace(" during a call", "").replace(" pass", " pass in a stall", 1)
        self._add(Event("clock", "", "", text), lane=CLOCK_LANE).line = None

    def _note_changes(self, line: Line | None) -> None:
        if self._describer:
            with world.aside():
                before, self._state = self._state, self._describer.state()
            self._described += 1
            if self._blueprint.function:  # its state is its tools, and making one is no step to show
                made = {name: value for name, value in self._state.items() if name not in before}
                self._initial, before = self._initial | made, before | made
            changes = {
                name: value
                for name, value in self._state.items()
                if name not in before or not same(before[name], value)
            }
            removed = [name for name in before if name not in self._state]
            if changes or removed:
                self._add(None, line, changes=changes, removed=removed)

    def raised(self, error: BaseException, line: Line | None) -> None:
        self._note_changes(self._written)
        failed = [task for loop in all_loops() for task in loop.tasks if task._exception is error]
        lanes = self._record.naming.lanes
        named = [lanes[task] for task in failed[::-1] if task in lanes]
        self._failing = next((self._score.number_of(task) for task in failed[::-1] if task in lanes), None)
        is_known = named and any(moment.lane == named[0] for moment in self._moments)
        for moment in takewhile(lambda each: each.lane != named[0], self._moments[::-1]) if is_known else ():
            moment.is_detail = True  # the others only unwind, while the exception is on its way out
        self._add(None, line, named[0] if named else None, error=_without_machinery(user_traceback(error)))

    def _note_stuck(self) -> None:
        """A thread's attempt that never succeeds took no step, and yet it may be half of the race."""
        for strand in deadlocks.stuck_strands():
            wait = strand.wait
            if wait.guard and wait.reason and strand.line and wait.operation != "join":
                text, is_locking = f"waits for {wait.reason().partition(', ')[0]}", wait.is_held()
                self._score.expect(Offer(strand.actor, strand), wait)
                moment = self._record.say(text, strand.line, strand.name, is_locking=is_locking)
                moment.footprint, moment.thread = {wait.guard: WRITE} if is_locking else {}, strand.name

    # The result

    def _told(self, blank: PropertyResult, **parts: Any) -> PropertyResult:
        self._complete_file()
        self._note_changes(self._written)
        is_deadlock = blank.name == "no_deadlock" and bool(parts)
        if is_deadlock:
            self._note_stuck()
        endless, account = len(world.steps) >= MOST_STEPS, self._account
        suspects = Suspects(self._moments, self._score)
        groups = editing.grouped(self._moments, suspects.contested(), self._job.shows, endless=endless)
        steps = list(map(editing.step_of, groups))
        account.triviality = editing.triviality(groups, is_deadlock=is_deadlock)
        account.subjects = list(map(editing.subjects, groups))
        if parts and len(world.steps) <= LONGEST_BLAMED:
            account.pairs, account.last = (
                suspects.pairs(),
                [] if is_deadlock else suspects.last(self._failing or self._score.lane),
            )
            tasks = sum(len(loop.unfinished()) for loop in all_loops())
            account.has_others = len(world.strands) + len(world.orphans) > 1 or tasks > 1
            account.has_others |= self._failing is not None and not self._score.is_alone
        if account.pairs or (account.last and account.has_others) or self._job.turns is not None:
            account.segments = self._score.segments()
        trace = Trace(
            self._initial, steps, initial_choices=self._initial_choices, schedule=self._turns.schedule()
        )
        return replace(blank, trace=trace, **parts)

    def _published(self, found: PropertyResult, reads: Footprint | None = None) -> PropertyResult:
        """What may leave the execution. A secret that the scenario set for itself is known only here."""
        assert found.trace
        codes = filter(None, map(code_of, self._blueprint.functions()))
        # Code whose source cannot be read has no hooks, so its footprints say nothing.
        if self._describer and all(watcher.role(code, {}) != "unreadable" for code in codes):
            footprints = [reads or {}, *(step[FOOTPRINT] for step in world.steps[self._set_up :])]
            with world.aside():
                found = replace(found, trace=pruned(found.trace, self._describer, self._state, footprints))
        return quietly(masked)(found)  # the profile function would follow all of it

    def built_in_failed(self, name: str, message: str, line: Line | None) -> PropertyResult:
        blank = self._blueprint.blank_properties()[name]
        if self._job.reversal:
            return blank
        return self._published(self._told(blank, verdict="violated", message=message, source=source_at(line)))

    def property_failed(
        self, rule: Rule, keywords: dict[str, Any], error: BaseException | None
    ) -> PropertyResult:
        describer = self._describer
        assert describer and rule.function
        blank = self._blueprint.blank_properties()[rule.name]
        if self._job.reversal:
            return blank
        source = source_at(raising_line(error.__traceback__) if error else None) or source_of(rule.function)
        arguments = {name: describer.value(value) for name, value in keywords.items()}
        found = quietly(self._told)(
            blank, verdict="violated", message=str(error or ""), source=source, args=arguments
        )
        assert found.trace

        def call(function: Callable[..., Any]) -> tuple[Any, BaseException | None]:
            try:
                return function(self._scenario, **keywords), None
            except Exception as raised:
                return None, raised

        world.active = world.judging = True
        parts = failing_parts(rule.function, call, Executor(_Unhooked()), describer)
        explanation = Explanation(len(found.trace.steps), parts) if parts else None
        # No step has what an `@at_end` read, and the explanation ran it without its hooks.
        earlier, world.footprint = world.footprint, {}
        with suppress(Abort):
            call_followed(partial(call, rule.function))
        reads, world.footprint, world.active = world.footprint, earlier, False
        self._account.judged = frozenset(reads)
        return self._published(replace(found, explanation=explanation), reads)

    def _has_seen_awaited(self, scheduler: Reversing) -> bool:
        """A lane that comes first may take another path, without the access that was to be reversed."""
        assert self._job.reversal
        place, hold = self._job.reversal.place, self._job.reversal.hold
        return place is None or any(
            self._score.stretches[moment.segment].lane == scheduler.rival
            and (short_place(moment.line) if moment.line else "") == place
            for moment in self._moments
            if moment.footprint and moment.until >= hold and moment.segment <= scheduler.held_through
        )

    def conclude(self, outcome: Outcome) -> None:
        """Give a trace although nothing failed, and say where a saved schedule could not be followed."""
        scheduler, account = world.scheduler, self._account
        if isinstance(scheduler, Reversing):
            account.is_reversed = scheduler.is_reversed and self._has_seen_awaited(scheduler)
            if self._job.reversal and self._job.reversal.awaited is None:
                account.pairs = Suspects(self._moments, self._score).pairs()
        elif outcome.told is None and not outcome.files and self._job.tell:
            outcome.told = self._published(self._told(self._blueprint.blank_properties()[self._job.tell]))
        outcome.account = account
        if isinstance(scheduler, Following) and scheduler.parting:
            step, actor = scheduler.parting
            shown = max((moment.shown_at for moment in self._moments if moment.step < step), default=0)
            lanes = [moment.lane for moment in self._moments if world.steps[moment.step][0] == actor]
            who = masked(lanes[0]) if lanes else "what the trace has next"
            outcome.parting = (
                shown + 1,
                f"{who} {'cannot go on here as it did' if lanes else 'cannot happen here'}",
            )


def _without_machinery(text: str) -> str:
    """A traceback without the frames of `threading` and `asyncio` that only lead to the user's code."""
    return re.sub(r'(?m)^  File "[^"]*/(threading|asyncio/\w+)\.py".*\n(    .*\n)*', "", text)
