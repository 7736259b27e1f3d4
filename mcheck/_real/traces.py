"""Runs a route on fresh objects, and writes down what a reader wants to know of each step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from mcheck._real.instances import RuleInstance
from mcheck._real.model import Model
from mcheck._real.routes import Route
from mcheck._real.runs import RecordingRun
from mcheck._real.stepper import Stepper
from mcheck._results.data import same
from mcheck._results.result import Step, Trace
from mcheck._runtime.errors import Disabled, ModelError
from mcheck._runtime.places import user_traceback

_MOST_OTHERS = 24

# For each step of a route, the steps that were enabled before it. It is empty if they are not known.
Enabled: TypeAlias = Sequence[Sequence[RuleInstance]]


class TraceBuilder:
    """Describes the steps that one stepper takes."""

    def __init__(self, model: Model, stepper: Stepper) -> None:
        self._model, self._describer = model, stepper.describer
        self._state = stepper.describer.state()
        self.trace = Trace(self._state, [], None, stepper.initial_choices)

    def add(
        self,
        instance: RuleInstance,
        run: RecordingRun,
        error: BaseException | None = None,
        enabled: Sequence[RuleInstance] = (),
    ) -> None:
        """Add the step that has just been taken."""
        rule, before = instance.rule, self._state
        after = self._state = before if error else self._describer.state()
        actor, arguments = self._model.heading(instance)
        others = [other for other in dict.fromkeys(enabled) if other is not instance][:_MOST_OTHERS]
        self.trace.steps.append(
            Step(
                rule.name,
                dict(arguments),
                {
                    name: new
                    for name, new in after.items()
                    if name not in before or not same(before[name], new)
                },
                [name for name in before if name not in after],
                run.choices,
                self._describer.source(run.line, rule.function),
                actor,
                rule.declared.fault,
                run.events,
                None if error is None else user_traceback(error),
                list(map(self._model.label, others)),
            )
        )


def trace_of(model: Model, route: Route, enabled: Enabled = ()) -> tuple[Trace, BaseException | None]:
    """The trace, and the exception that its last step raised."""
    error = None
    with model.after(route, 0) as stepper:
        builder = TraceBuilder(model, stepper)
        for position, move in enumerate(route.moves):
            run, error = stepper.take(move)
            if isinstance(error, Disabled) or (error is not None) != move.raises:
                raise irreproducible(move.instance, position + 1)
            builder.add(move.instance, run, error, enabled[position] if enabled else ())
    return replace(builder.trace, loop=route.loop, owed_from=route.owed_from), error


def irreproducible(instance: RuleInstance, position: int) -> ModelError:
    return instance.error(
        f"behaved differently when a counterexample was run again on real objects, at step {position}. Does "
        "the protocol depend on something outside its state, on object identity (`is`), or on the order of "
        "a set or dict? If not, this is a bug in mcheck."
    )
