"""Turns a route into a trace by running it again on real objects."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache, partial

from mcheck._check import data
from mcheck._check.data import Data, show
from mcheck._check.describe import Describer, source_at
from mcheck._check.result import PropertyResult, Step, Trace
from mcheck._check.routes import Route
from mcheck._check.stepper import Failure, Real, Stepper, heading
from mcheck._compile.compiled import Compiled, same
from mcheck._compile.instances import Instance
from mcheck._model.errors import ModelError
from mcheck._model.places import raising_line, user_traceback
from mcheck._model.rules import Rule
from mcheck._model.runtime import Disabled, Refusal

_MOST_OTHERS = 24


def label(compiled: Compiled, instance: Instance) -> str:
    """A step as a call: `abort(r=rm2)`, or `voter1: retry`."""
    actor, arguments = heading(instance, Describer(compiled.runner.codec, compiled.cast.world))
    if instance.rule.process and actor:
        return actor
    inside = ", ".join(f"{name}={show(value)}" for name, value in arguments.items())
    call = f"{instance.rule.name}({inside})" if inside else instance.rule.name
    named = actor in (None, call, *arguments.values()) or (
        instance.rule.process and instance.rule.owner is None
    )
    return call if named else f"{actor}: {call}"


def told(instance: Instance, run: Real, before: dict[str, Data], after: dict[str, Data]) -> Step:
    """A step that was taken on real objects, as a trace shows it."""
    actor, arguments = heading(instance, run.describer)
    return Step(
        instance.rule.name,
        arguments,
        {name: new for name, new in after.items() if name not in before or not data.same(before[name], new)},
        [name for name in before if name not in after],
        run.choices,
        run.describer.source(run.line, instance.rule.function),
        actor,
        instance.rule.declared.fault,
        run.events,
    )


def irreproducible(instance: Instance, position: int) -> ModelError:
    return instance.error(
        f"behaved differently when a counterexample was run again on real objects, at step {position}. Does "
        "the protocol depend on something outside its state, on object identity (`is`), or on the order of "
        "a set or dict? If not, this is a bug in mcheck."
    )


class Retelling:
    """One route on real objects. It is confirmed step by step as it is told."""

    stepper: Stepper

    def __init__(self, compiled: Compiled, route: Route) -> None:
        self.compiled, self.route = compiled, route
        self.scripts: list[list[int]] = []
        self.error: BaseException | None = None  # that the last step raised
        self._choosing: set[Rule] = set()  # whose first options have once led astray
        self._label = cache(partial(label, compiled))

    @contextmanager
    def at(self, steps: int) -> Iterator[Stepper]:
        """Fresh real objects after so many of the steps told so far."""
        with self._advanced(steps) as stepper:
            yield stepper

    def _advanced(self, steps: int) -> Stepper:
        stepper = Stepper(self.compiled, self.route.start)
        for instance, script in zip(self.route.taken[:steps], self.scripts, strict=False):
            stepper.take(instance, script)
        return stepper

    def _guess(self, position: int, target: bytes | None) -> list[int]:
        route = self.route
        if position in route.scripts:
            return route.scripts[position]
        for branch, successor in self.compiled.branches(route.taken[position], route.states[position]):
            if successor is target or (
                successor is not None and target is not None and same(successor, target)
            ):
                return branch.run.script
        return []

    def _take(self, position: int) -> Real:
        """Find the choices that reach the next state. A real dict may list options in another order."""
        route, instance = self.route, self.route.taken[position]
        target = route.states[position + 1] if position + 1 < len(route.states) else None
        # The search's choices cost a run to find. A process needs them: `is_at` cannot see its locals.
        guessing = instance.rule.process or instance.rule in self._choosing or position in route.scripts
        script: list[int] | None = self._guess(position, target) if guessing else []
        while script is not None:
            run, self.error = self.stepper.take(instance, script)
            if not isinstance(self.error, Disabled) and (
                self.error is not None
                if target is None
                else self.error is None and self.stepper.is_at(target)
            ):
                self.scripts.append([choice.index for choice in run.choices])
                return run
            if run.widths and not guessing and instance.rule not in self._choosing:
                script, guessing = self._guess(position, target), True
            else:
                script, guessing = [] if guessing and run.widths else run.next_script(), False
            self._choosing.add(instance.rule)
            self.stepper.close()
            self.stepper = self._advanced(position)
        raise irreproducible(instance, position + 1)

    def trace(self) -> Trace:
        route, steps = self.route, []
        self.stepper = Stepper(self.compiled, route.start)
        try:
            choices = self.stepper.initial_choices
            initial = before = self.stepper.describer.state()
            for position, instance in enumerate(route.taken):
                try:
                    run = self._take(position)
                except Refusal as refusal:
                    raise instance.error(refusal.fact, refusal.line) from None
                after = before if self.error else self.stepper.describer.state()
                steps.append(self._step(position, run, before, after))
                before = after
        finally:
            self.stepper.close()
        return Trace(initial, steps, route.loop, choices, route.owed_from)

    def _step(self, position: int, run: Real, before: dict[str, Data], after: dict[str, Data]) -> Step:
        instance, state = self.route.taken[position], self.route.states[position]
        enabled = self.route.enabled.get(state) or [other for other, _ in self.compiled.successors(state)]
        others = [other for other in dict.fromkeys(enabled) if other is not instance][:_MOST_OTHERS]
        step = told(instance, run, before, after)
        step.others.extend(map(self._label, others))
        return replace(step, error=user_traceback(self.error)) if self.error else step

    def judge(self, instance: Instance) -> Failure | None:
        """How a safety property fails at the end of the route, on real objects. Call `trace` first."""
        if instance.rule.kind == "action":
            error = self.error
            assert error is not None
            return Failure(
                f"{type(error).__name__}: {error}".removesuffix(": "),
                source_at(raising_line(error.__traceback__)),
            )
        steps = len(self.scripts)
        try:
            earlier = self.at(steps - 1) if instance.rule.kind == "transition" else nullcontext()
            with self.at(steps) as now, earlier as before:
                failure = now.judge(instance, before)
                if failure is None or instance.rule.kind == "stuck":
                    return failure
                return failure._replace(explanation=now.dissect(instance, steps))
        except Refusal as refusal:
            raise instance.error(refusal.fact, refusal.line) from None

    def arguments(self, instance: Instance) -> dict[str, Data]:
        """Which instance of a property failed."""
        if instance.rule.kind in ("action", "stuck"):
            return {}
        agent, arguments = heading(instance, self.stepper.describer)
        return (
            {} if agent is None else {"self": self.stepper.describer.value(instance.rule.owner)}
        ) | arguments


def counterexample(compiled: Compiled, route: Route, name: str, failing: Instance) -> PropertyResult:
    """The confirmed violation of a safety property. `failing` is the step itself for no_exceptions."""
    telling = Retelling(compiled, route)
    trace = telling.trace()
    failure = telling.judge(failing)
    if failure is None:
        raise irreproducible(failing, len(route.taken))
    kind = "builtin" if failing.rule.kind in ("action", "stuck") else failing.rule.kind
    return PropertyResult(
        name,
        kind,  # type: ignore[arg-type]
        "violated",
        trace=trace,
        message=failure.message,
        args=telling.arguments(failing),
        source=failure.source,
        explanation=failure.explanation,
    )
