"""Takes down what happens in the execution that confirms a counterexample, and makes its trace."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import CodeType, FrameType
from typing import Any
from weakref import WeakKeyDictionary

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import (
    CHANGES,
    CHOICES,
    CLOCK_ACTORS,
    DRIFT,
    FOOTPRINT,
    LONG_STALL,
    MOST_STEPS,
    STALL,
    Footprint,
    Job,
    Line,
    Location,
    Outcome,
    Step,
)
from mcheck._engines.scenario.system.loops import all_loops, task_line
from mcheck._engines.scenario.telling import editing
from mcheck._engines.scenario.telling.editing import CLOCK_LANE, Moment
from mcheck._engines.scenario.telling.pruning import pruned
from mcheck._engines.scenario.telling.values import ScenarioDescriber
from mcheck._engines.scenario.world.actors import Offer, Strand, Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._engines.scenario.world.schedulers import Following, operation_here, operation_of
from mcheck._native import call_followed, ignore
from mcheck._real.describe import source_at, source_of
from mcheck._real.executor import Executor
from mcheck._real.explaining.explanation import failing_parts
from mcheck._real.runs import call_outcome
from mcheck._results.data import Data, clip, same, show
from mcheck._results.masked import masked
from mcheck._results.result import Choice, Event, Explanation, PropertyResult, Trace, Turn
from mcheck._runtime.asyncio.waits import awaited
from mcheck._runtime.errors import Abort
from mcheck._runtime.execution import Run
from mcheck._runtime.places import code_of, raising_line, step_frames, user_traceback
from mcheck._runtime.variables import variables_of
from mcheck._spec.calls import ARRIVES
from mcheck._spec.rules import Rule
from mcheck._values.external.state import AsWritten

_MOST_MOMENTS = 20_000
_MOST_DESCRIBED = 3_000  # states. After them, only the last is
_WIDTH = 80


class _Unhooked(AsWritten):
    def original(self, code: CodeType) -> CodeType:
        return watcher.originals.get(id(code), code)


def _watched_frame(frame: FrameType | None) -> FrameType | None:
    return next((each for each in step_frames(frame) if watcher.is_watched(each.f_code.co_filename)), None)


class Storyteller:
    """The world's narrator. It must change nothing that the scenario's code could notice."""

    def __init__(self, blueprint: Blueprint, job: Job, run: Run) -> None:
        self._blueprint, self._job, self._run = blueprint, job, run
        self._describer: ScenarioDescriber | None = None
        self._scenario: Any = None
        self._initial: dict[str, Data] = {}
        self._initial_choices: list[Choice] = []
        self._state: dict[str, Data] = {}
        self._described = 0
        self._moments: list[Moment] = []
        self._taken: list[tuple[int, str, bool, dict[int, str]]] = []  # for each step: see `begin`
        self._passed: list[Counter[str]] = []  # for each step: the operations before which it did not switch
        self._lanes: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # by task
        ignore(self._lanes)
        self._timers: dict[int, str] = {}  # who set each
        self._lane: Any = None  # of the step in progress, once its callback has ended
        self._written: Line | None = None  # the line of its last write
        self._clock = 0.0
        self._set_up = 0  # the number of steps that `__init__` took

    def started(self, scenario: Any) -> None:
        self._scenario, self._describer = scenario, ScenarioDescriber(scenario, self._run.hosts)
        self._set_up = len(world.steps)
        with world.aside():
            self._initial = self._state = self._describer.state()

    # Names

    def spell(self, value: Any) -> str:
        with world.aside():
            return clip(show(self._describer.value(value)), _WIDTH) if self._describer else ""

    def name_of(self, obj: Any) -> str:
        frames = [sys._getframe(), *sys._current_frames().values()]
        with world.aside():
            if self._describer and (path := self._describer.path_to(obj, {})):
                return path
            for frame in filter(None, map(_watched_frame, frames)):
                scope = {name: value for name, value in frame.f_globals.items() if not name.startswith("__")}
                if self._describer and (path := self._describer.path_to(obj, variables_of(frame) | scope)):
                    return path
        return "a lock" if "lock" in type(obj).__name__.lower() else f"the {type(obj).__name__}"

    def lane_name(self, lane: Any) -> str:
        if isinstance(lane, Strand):
            return lane.name
        if lane not in self._lanes:
            loop = next(loop for loop in all_loops() if lane in loop.tasks)
            number, name = loop.number_of(lane), lane.get_name()
            thread = (loop.strand or loop.maker).name
            if number == 1:
                self._lanes[lane] = thread
            else:
                if re.fullmatch(r"Task-\d+|.*\..*", name):
                    name = self._function_of(lane)
                owner = f" of {thread}" if sum(bool(each.tasks_made) for each in all_loops()) > 1 else ""
                self._lanes[lane] = f"{name} (task {number}{owner})"
        return self._lanes[lane]

    @staticmethod
    def _function_of(task: Any) -> str:
        frames = [frame for _, frame in awaited(task)]
        if task is world.current.lane:
            frames = list(step_frames(sys._getframe()))[::-1]
            frames = frames[
                max(
                    (at for at, frame in enumerate(frames) if frame.f_code.co_name == "_run_task"), default=0
                ) :
            ]
        watched = [frame.f_code.co_name for frame in frames if watcher.is_watched(frame.f_code.co_filename)]
        return watched[0] if watched else str(getattr(task.get_coro(), "__name__", "task"))

    # What the world tells

    def begin(self, offers: list[Offer], position: int) -> None:
        offer = offers[position]
        operations = {each.actor.number: operation_of(each) for each in offers}
        self._taken.append((offer.actor.number, operations[offer.actor.number], position == 0, operations))
        self._passed.append(Counter())
        self._lane, self._written, self._clock = None, None, world.timing.seconds()

    def pass_by(self, wait: Wait) -> None:
        self._passed[-1][operation_here(wait)] += 1
        if self._written and self._described < _MOST_DESCRIBED:
            self._note_changes(self._written)
            self._written = None

    def exited(self, daemons: list[str]) -> None:
        text = f"exits, while {' and '.join(daemons)} can still run"
        self._add(lane="the program", event=Event("sync", "", "", text)).line = None

    def leave_lane(self) -> None:
        self._lane = world.current.lane

    def timer_set(self, number: int) -> None:
        with world.aside():
            if _watched_frame(sys._getframe()):
                self._timers[number] = self.lane_name(world.current.lane)

    def _add(self, line: Line | None = None, **parts: Any) -> Moment:
        strand = world.current
        if line is None and (frame := _watched_frame(sys._getframe())):
            line = frame.f_code.co_filename, frame.f_lineno
        with world.aside():
            lane = parts.pop("lane", None) or self.lane_name(self._lane or strand.lane)
        moment = Moment(world.step, lane, line or strand.line, strand.name, **parts)
        if moment.event and not moment.event.source and lane != CLOCK_LANE:
            moment.event = replace(moment.event, source=lane)
        if self._describer and len(self._moments) < _MOST_MOMENTS:
            self._moments.append(moment)
        return moment

    def event(
        self, kind: str, text: str, outcome: str | None = None, location: Location | None = None
    ) -> None:
        is_access = location is not None
        if not (is_access and world.current.atomic) and len(self._moments) < _MOST_MOMENTS:
            moment = self._add(event=Event(kind, "", "", text, outcome), location=location)
            moment.instant = world.races.now() if is_access else None
            self._written = moment.line if kind == "write" else self._written

    def answer(self, outcome: str) -> None:
        """Give the rows of the statement that the current thread ran last."""
        for moment in reversed(self._moments[-50:]):
            if moment.event and moment.event.kind == "sql" and moment.thread == world.current.name:
                moment.event = replace(moment.event, outcome=moment.event.outcome or outcome)
                return

    def chose(self, label: str | None, options: Any, position: int) -> None:
        with world.aside():
            value = (self._describer or ScenarioDescriber(None, [])).value(options[position])
        choice = Choice(None if label is None else str(label), value, position)
        if not self._describer:
            self._initial_choices.append(choice)
        elif position or "set of tasks" not in str(label):
            self._add(world.current.line if world.current.atomic else None, choice=choice)

    def calling(self, call: Any) -> Callable[[Any, BaseException | None, str], None]:
        assert self._describer
        if self._blueprint.function:
            self._note_changes(None)
        with world.aside():
            event = Event("call", "", self._describer.name(call.tool), call.spelling(self.spell))
        moment = self._add(call.line, event=event)
        world.current.line = call.line

        def answered(reply: Any, error: BaseException | None, fate: str) -> None:
            assert moment.event
            with world.aside():
                outcome = call_outcome(partial(self.spell, reply), error, fate)
            moment.event = replace(moment.event, outcome=outcome, fault=fate != ARRIVES)
            self._note_changes(call.line)

        return answered

    def take_back(self) -> None:
        """Forget the call that was just tried, since it was not possible yet."""
        while self._moments and self._moments[-1].step == world.step:
            event = self._moments.pop().event
            if event and event.kind == "call":
                return

    def killed(self, name: str, lost: str) -> None:
        victim = world.current if world.current.life and world.current.life.name == name else None
        moment = self._add(lane=name, event=Event("kill", name, "", lost, fault=True))
        moment.line = victim.line if victim else None

    def end(self) -> None:
        if world.actor is world.current.actor and (inside := world.current.wait.inside):
            self.event("sync", f"is pre-empted inside {inside}()")
        if world.actor.number in CLOCK_ACTORS:
            self._tell_time()
        elif any(mode & CHANGES for mode in world.footprint.values()) and self._described < _MOST_DESCRIBED:
            lane = self._lane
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
        self._add(lane=CLOCK_LANE, event=Event("clock", "", "", text)).line = None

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
                self._add(line, changes=changes, removed=removed)

    def raised(self, error: BaseException, line: Line | None) -> None:
        self._note_changes(self._written)
        failed = [task for loop in all_loops() for task in loop.tasks if task._exception is error]
        named = [self._lanes[task] for task in failed[::-1] if task in self._lanes]
        del self._moments[_MOST_MOMENTS - 1 :]
        self._add(line, lane=named[0] if named else None, error=_without_machinery(user_traceback(error)))

    # The result

    def _told(self, blank: PropertyResult, **parts: Any) -> PropertyResult:
        self._note_changes(self._written)
        endless = len(world.steps) >= MOST_STEPS
        steps = editing.steps_shown(self._moments, endless=endless)
        trace = Trace(self._initial, steps, initial_choices=self._initial_choices, schedule=self._schedule())
        race = None if endless else editing.find_race(self._moments, list(map(Step._make, world.steps)))
        hint = editing.race_text(*race) if race and parts.get("verdict") else ""
        return replace(blank, trace=trace, hint=hint, **parts)

    def _published(self, found: PropertyResult, reads: Footprint | None = None) -> PropertyResult:
        """What may leave the execution. A secret that the scenario set for itself is known only here."""
        assert found.trace
        codes = filter(None, map(code_of, self._blueprint.functions()))
        # Code whose source cannot be read has no hooks, so its footprints say nothing.
        if self._describer and all(watcher.role(code, {}) != "unreadable" for code in codes):
            footprints = [reads or {}, *(step[FOOTPRINT] for step in world.steps[self._set_up :])]
            with world.aside():
                found = replace(found, trace=pruned(found.trace, self._describer, self._state, footprints))
        return masked(found)

    def built_in_failed(self, name: str, message: str, line: Line | None) -> PropertyResult:
        blank = self._blueprint.blank_properties()[name]
        return self._published(self._told(blank, verdict="violated", message=message, source=source_at(line)))

    def property_failed(
        self, rule: Rule, keywords: dict[str, Any], error: BaseException | None
    ) -> PropertyResult:
        describer = self._describer
        assert describer and rule.function
        source = source_at(raising_line(error.__traceback__) if error else None) or source_of(rule.function)
        arguments = {name: describer.value(value) for name, value in keywords.items()}
        blank = self._blueprint.blank_properties()[rule.name]
        found = self._told(blank, verdict="violated", message=str(error or ""), source=source, args=arguments)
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
        return self._published(replace(found, explanation=explanation), reads)

    def conclude(self, outcome: Outcome) -> None:
        """Give a trace although nothing failed, and say where a saved schedule could not be followed."""
        if outcome.told is None and not outcome.files and self._job.tell:
            outcome.told = self._published(self._told(self._blueprint.blank_properties()[self._job.tell]))
        scheduler = world.scheduler
        if isinstance(scheduler, Following) and scheduler.parting:
            step, actor = scheduler.parting
            shown = max((moment.shown_at for moment in self._moments if moment.step < step), default=0)
            lanes = [moment.lane for moment in self._moments if world.steps[moment.step][0] == actor]
            who = masked(lanes[0]) if lanes else "what the trace has next"
            outcome.parting = (
                shown + 1,
                f"{who} {'cannot go on here as it did' if lanes else 'cannot happen here'}",
            )

    def _schedule(self) -> list[Turn]:
        """The turns up to the last that is not the scheduler's default."""
        turns: list[Turn] = []
        needed, met = 0, Counter[str]()
        for index, (actor, operation, is_default, operations) in enumerate(self._taken):
            made = enumerate(world.steps[index][CHOICES])
            choices = [choice for at, choice in made if (index, at) not in world.seed_choices]
            previous = self._taken[index - 1][0] if index else None
            if actor == previous:
                met[operation] += 1
                turns[-1].choices.extend(choices)
            else:
                if previous in operations:
                    turns[-1] = replace(
                        turns[-1], until=operations[previous], times=met[operations[previous]] + 1
                    )
                turns.append(Turn(f"{actor:x}", list(choices)))
                met = Counter()
            met += self._passed[index]
            if any(choices) or not is_default:
                needed = len(turns)
        return turns[:needed]


def _without_machinery(text: str) -> str:
    """A traceback without the frames of `threading` and `asyncio` that only lead to the user's code."""
    return re.sub(r'(?m)^  File "[^"]*/(threading|asyncio/\w+)\.py".*\n(    .*\n)*', "", text)
