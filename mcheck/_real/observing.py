"""Reports what real objects do, for an engine to compare with its graph. It runs in a process of its own.

Every observation is made on objects that have taken a schedule from `__init__` on, so nothing is ever copied
or restored. The latest objects go on to serve a longer schedule, unless looking at them may have changed
them. States are reported as a trace would show them, and steps by names that mean the same in any process.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from random import Random
from typing import Any, NamedTuple, TypeAlias

from mcheck._real.building import init_error
from mcheck._real.describe import Inspector
from mcheck._real.hashing import steady_hashes
from mcheck._real.instances import RuleInstance
from mcheck._real.model import Model, as_written
from mcheck._real.routes import Move, Route
from mcheck._real.runs import RecordingRun, ValueRun
from mcheck._real.stepper import Stepper
from mcheck._real.violations import Breach, blank_properties, violation
from mcheck._results.data import Data, canonical, same
from mcheck._results.result import PropertyResult
from mcheck._runtime.errors import Disabled
from mcheck._runtime.execution import SKIPPED_A_CHOICE, branches
from mcheck._runtime.handoff import keep_to_one_core
from mcheck._spec.kinds import Kind, When
from mcheck._spec.rules import Rule

_MOST_SEARCHED = 300  # states, in looking for a violation near a difference

StepName: TypeAlias = tuple[str, ...]  # of an instance
Listed: TypeAlias = tuple[int, StepName]  # an instance's number and name
Shown: TypeAlias = dict[str, Data]  # a state
Script: TypeAlias = tuple[int, ...]


class Schedule(NamedTuple):
    """A route in a form that can be sent to the observer: its own numbers for instances, and scripts."""

    start: Script
    steps: tuple[tuple[int, Script], ...] = ()

    def then(self, instance: int, script: Iterable[int]) -> Schedule:
        return Schedule(self.start, (*self.steps, (instance, tuple(script))))


class Arrival(NamedTuple):
    """Where one branch of a step led."""

    schedule: Schedule
    state: Shown | None  # None if it raised


class Question(NamedTuple):
    """What to find out in one state."""

    steps: Sequence[StepName]  # to take in this order, along every branch
    others: int  # how many of the other steps to try too
    claims: int  # how many instances of each property to judge
    properties: Collection[str] = ()
    is_end: bool = False
    idle: bool = False  # whether idle steps may happen


class Observation(NamedTuple):
    branches: dict[StepName, list[Arrival]]  # of the steps that no guard stopped
    truths: dict[StepName, bool]  # of the properties' instances. Of transitions, only the false ones.


def name_of(model: Model, instance: RuleInstance) -> StepName:
    """Two instances have one name only if a trace could not tell them apart."""
    rule, (actor, arguments) = instance.rule, model.heading(instance)
    who = rule.owner if rule.process else actor
    return rule.name, rule.kind.value, rule.title, str(who), canonical(arguments)


class Observer:
    """Answers questions about the states that schedules lead to."""

    def __init__(self, model: Model) -> None:
        self._model, self._codec = model, model.executor.codec
        self._instances: list[RuleInstance] = []
        self._known: dict[RuleInstance, Listed] = {}
        self._random = Random(0)
        self._latest: Stepper | None = None  # no others have taken a step since these were made
        self._spare: Schedule | None = None  # that they have taken, if they are free to go on
        self._plain: dict[Schedule, Shown] = {}  # the states that hold nothing but what they show

    @classmethod
    @contextmanager
    def of(cls, protocol: type, params: Mapping[str, Any]) -> Iterator[Observer]:
        with as_written(protocol, params) as model:
            if model.catalogue.has_processes:
                keep_to_one_core()
            yield cls(model)

    def _listed(self, rules: Iterable[Rule], stepper: Stepper) -> list[Listed]:
        """The number and name of each instance that these rules have in the stepper's state."""
        found = list(self._model.instances(rules, stepper))
        for instance in found:
            if instance not in self._known:
                self._known[instance] = len(self._instances), name_of(self._model, instance)
                self._instances.append(instance)
        return [self._known[instance] for instance in found]

    @contextmanager
    def _after(self, schedule: Schedule) -> Iterator[Stepper]:
        stepper = self._latest
        if self._spare == schedule and stepper:
            self._spare = None
        else:
            stepper = self._start(schedule.start)
            if stepper is None:
                raise init_error(self._model.cls, "does not do the same each time.")
            for number, script in schedule.steps:
                stepper.perform(ValueRun("step", script, self._codec), self._instances[number])
        try:
            yield stepper
        finally:
            if self._spare is None or stepper is not self._latest:
                stepper.close()

    def _start(self, script: Script) -> Stepper | None:
        self._drop_spare()
        self._latest = self._model.start(RecordingRun("init", script, self._model.describer))
        return self._latest

    def _drop_spare(self) -> None:
        if self._spare and self._latest:
            self._latest.close()
        self._spare = None

    def _shown(self, stepper: Stepper, arrived_by: Schedule | None = None) -> Shown:
        inspector = Inspector(self._codec, stepper.world)
        shown, error = self._model.executor.execute(ValueRun("property", (), self._codec), inspector.state)
        if error:
            raise error
        if arrived_by and inspector.is_plain:
            self._plain[arrived_by] = shown
        return dict(shown)

    def _leave(self, stepper: Stepper, schedule: Schedule, *, was_used: bool) -> None:
        """Let objects go on later. `was_used` says that the user's code has looked at them."""
        plain = self._plain.get(schedule)
        if plain is None or stepper is not self._latest:
            return
        if not was_used or same(self._shown(stepper), plain):
            self._spare = schedule

    def _branches(self, schedule: Schedule, number: int) -> Iterator[tuple[Schedule, Stepper | None, bool]]:
        """Each branch that no guard stops, the objects after it unless it raises, and if it is optional."""
        instance = self._instances[number]
        for run in branches(lambda script: ValueRun("step", script, self._codec)):
            with self._after(schedule) as stepper:
                error = stepper.perform(run, instance)
                if run.skipped_a_choice:
                    raise instance.error(SKIPPED_A_CHOICE)
                if not isinstance(error, Disabled):
                    yield schedule.then(number, run.script), None if error else stepper, run.is_optional

    # What an engine asks.

    def starts(self, scripts: Iterable[Script] | None, most: int) -> list[Arrival]:
        """The initial states with these scripts, or else the first so many."""
        if scripts is None:
            scripts = [
                tuple(choice.index for choice in start) for start in islice(self._model.starts(), most)
            ]
        found = []
        for script in scripts:
            if stepper := self._start(script):
                with stepper:
                    found.append(Arrival(Schedule(script), self._shown(stepper, Schedule(script))))
        return found

    def follow(self, schedule: Schedule, names: Iterable[StepName]) -> Arrival | None:
        """Take the first branch of each of these steps, in one run. None if one of them cannot be taken."""
        steps = list(schedule.steps)
        with self._after(schedule) as stepper:
            for name in names:
                listed = self._listed(self._model.rules(Kind.ACTION, name[0]), stepper)
                number = next((number for number, other in listed if other == name), None)
                if number is None or stepper.perform(
                    ValueRun("step", (), self._codec), self._instances[number]
                ):
                    return None
                steps.append((number, ()))
            schedule = Schedule(schedule.start, tuple(steps))
            state = self._shown(stepper, schedule)
            self._leave(stepper, schedule, was_used=False)
            return Arrival(schedule, state)

    def look(self, schedule: Schedule, question: Question) -> Observation:
        found = Observation({}, {})
        rules = [rule for rule in self._model.catalogue.rules if rule.name in question.properties]
        edges = [rule for rule in rules if rule.kind.when is When.EDGE]
        with ExitStack() as stack:
            here = stack.enter_context(self._after(schedule))
            calls = self._model.executor.calls
            for rule in rules:
                if rule.kind.when in (When.STATE, When.PATH) or (
                    rule.kind.when is When.END and question.is_end
                ):
                    for number, name in self._some(self._listed([rule], here), question.claims):
                        found.truths[name] = found.truths.get(name, True) and self._is_true(
                            schedule, here, number
                        )
            wanted, others = self._steps_to_take(here, question)
            state = self._shown(here) if any(not self._is_process(step) for step in others) else None
            if not edges:
                self._leave(here, schedule, was_used=self._model.executor.calls > calls)
                stack.close()
            if state is not None:
                others = self._doubtful(schedule, state, others)
            for number, name in others + wanted:
                for longer, stepper, _ in self._branches(schedule, number):
                    state = self._shown(stepper, longer) if stepper else None
                    found.branches.setdefault(name, []).append(Arrival(longer, state))
                    if stepper and not edges:
                        self._leave(stepper, longer, was_used=False)
                    elif stepper and name in question.steps:
                        for edge, claim in self._some(self._listed(edges, stepper), question.claims):
                            if stepper.judge(self._instances[edge], here):
                                found.truths[claim] = False
        return found

    def _some(self, listed: list[Listed], most: int) -> list[Listed]:
        return listed if len(listed) <= most else self._random.sample(listed, most)

    def _is_true(self, schedule: Schedule, here: Stepper, number: int) -> bool:
        instance = self._instances[number]
        if instance.rule.kind is not Kind.STUCK:
            return here.judge(instance) is None
        if instance.rule.fixed:  # that a process has finished, which changes nothing to ask
            return not isinstance(here.perform(ValueRun("step", (), self._codec), instance), Disabled)
        return any(not is_optional for *_, is_optional in self._branches(schedule, number))

    def _steps_to_take(self, here: Stepper, question: Question) -> tuple[list[Listed], list[Listed]]:
        """Those asked for, and the others but for processes that have returned."""
        asked, order = (
            {name[0] for name in question.steps},
            {name: at for at, name in enumerate(question.steps)},
        )
        rules = [rule for rule in self._model.rules(Kind.ACTION) if question.others or rule.name in asked]
        listed = self._listed([rule for rule in rules if question.idle or not rule.declared.idle], here)
        others = self._some([step for step in listed if step[1] not in order], question.others)
        wanted = sorted([step for step in listed if step[1] in order], key=lambda step: order[step[1]])
        return wanted, [step for step in others if not here.has_returned(self._instances[step[0]])]

    def _is_process(self, step: Listed) -> bool:
        return self._instances[step[0]].rule.process

    def _doubtful(self, schedule: Schedule, state: Shown, steps: list[Listed]) -> list[Listed]:
        """Those that a guard does not plainly stop. Most are stopped, so one set of objects tries all."""
        with self._after(schedule) as stepper:
            doubtful = [
                step for step in steps if self._is_process(step) or not self._is_stopped(stepper, step)
            ]
            # One of them may have changed the objects, and so misled those that came after it.
            is_spoiled = canonical(self._shown(stepper)) != canonical(state)
        return steps if is_spoiled else doubtful

    def _is_stopped(self, stepper: Stepper, step: Listed) -> bool:
        run = ValueRun("step", (), self._codec)
        return isinstance(stepper.perform(run, self._instances[step[0]]), Disabled) and not run.widths

    def steady_hashes(self) -> bool:
        """Make sets of objects repeat their order from now on. False if nothing changes."""
        self._drop_spare()
        hashes = steady_hashes(self._codec)
        if hashes:
            hashes.keep()
        return hashes is not None

    def violation_near(self, schedule: Schedule, properties: Collection[str]) -> PropertyResult | None:
        """Search on from a schedule, for a little while, for a state or a step that breaks a property."""
        pending = deque([schedule])
        for _ in range(_MOST_SEARCHED):
            if not pending:
                break
            schedule = pending.popleft()
            with self._after(schedule) as here:
                if found := self._violation(schedule, here, properties, [When.STATE]):
                    return found
                steps, state = (
                    self._listed(self._model.rules(Kind.ACTION), here),
                    canonical(self._shown(here)),
                )
            needed = set()  # of True and False: whether the steps that have to happen are idle
            for number, _ in sorted(steps, key=lambda step: self._instances[step[0]].rule.declared.idle):
                rule = self._instances[number].rule
                if rule.declared.idle and False in needed:
                    break
                for longer, stepper, is_optional in self._branches(schedule, number):
                    is_change = rule.process or not stepper or canonical(self._shown(stepper)) != state
                    if is_change and (found := self._violation(longer, stepper, properties, [When.EDGE])):
                        return found
                    if is_change and not (is_optional or rule.declared.optional):
                        needed.add(rule.declared.idle)
                    if stepper:
                        pending.append(longer)
            with self._after(schedule) as here:
                if not needed and (found := self._violation(schedule, here, properties, [When.END])):
                    return found
        return None

    def _violation(
        self, schedule: Schedule, here: Stepper | None, properties: Collection[str], judged: Collection[When]
    ) -> PropertyResult | None:
        """`here` is None if the schedule's last step raises."""
        if here is None:
            failing = [("no_exceptions", schedule.steps[-1][0])] if "no_exceptions" in properties else []
        else:
            rules = [rule for rule in self._model.catalogue.rules if rule.name in properties]
            rules = [rule for rule in rules if rule.kind.when in judged and rule.kind is not Kind.SOMETIMES]
            failing = [
                (name[0], number)
                for number, name in self._listed(rules, here)
                if self._fails(schedule, here, number)
            ]
        if not failing:
            return None
        name, number = failing[0]
        breach = Breach(self._route(schedule), self._instances[number])
        return violation(self._model, blank_properties(self._model.catalogue)[name], breach)

    def _fails(self, schedule: Schedule, here: Stepper, number: int) -> bool:
        if self._instances[number].rule.kind.when is not When.EDGE:
            return not self._is_true(schedule, here, number)
        with self._after(Schedule(schedule.start, schedule.steps[:-1])) as before:
            return here.judge(self._instances[number], before) is not None

    def _route(self, schedule: Schedule) -> Route:
        with self._after(Schedule(schedule.start)) as stepper:
            route = Route(stepper.initial_choices)
            for number, script in schedule.steps:
                run = RecordingRun("step", script, stepper.describer)
                error = stepper.perform(run, self._instances[number])
                route.moves.append(Move(self._instances[number], run.choices, error is not None))
        return route

    def story(self, schedule: Schedule) -> list[str]:
        """The steps of a schedule, for a message."""
        return [self._model.label(self._instances[number]) for number, _ in schedule.steps]
