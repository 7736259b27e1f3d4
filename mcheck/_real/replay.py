"""Runs a counterexample on a protocol as it was written, to confirm it or to try it on a fix."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from inspect import Parameter
from typing import Any, NoReturn

from mcheck._real.cursor import Cursor
from mcheck._real.hashing import steady_hashes
from mcheck._real.matching import compatible, could_be_reordered, differences, named
from mcheck._real.model import Model, as_written
from mcheck._real.monitor import Obligations, PropertyMonitor, enabled_along, monitor_for
from mcheck._real.parting import first_difference, why_not_taken, why_not_violated
from mcheck._real.routes import Route
from mcheck._real.stepper import Stepper
from mcheck._real.traces import trace_of
from mcheck._real.violations import Breach, violation
from mcheck._results.masked import labels_in, unmasked
from mcheck._results.result import Choice, Replay, Result, Trace
from mcheck._results.tracefile import Counterexample, show_param
from mcheck._runtime.errors import ModelError, UsageError
from mcheck._runtime.masking import alike_but_for_marks, begin_run
from mcheck._spec.kinds import Kind
from mcheck._spec.protocol import all_params, parameters
from mcheck._spec.rules import BUILT_IN

_MOST_ROUNDS = 200  # of a loop that does not come back to a state


def saved_params(example: Counterexample, cls: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """The trace's parameters that the class takes, and then those given."""
    begin_run()
    takes = parameters(cls)
    for name, text in example.opaque_params.items():
        needed = name in takes and name not in given and example.protocol == cls.__name__
        if needed and not alike_but_for_marks(show_param(takes[name]), text):
            raise UsageError(
                f"The trace was found with {name}={text}, which a file cannot hold. Give it again, as in "
                f"mcheck.replay(trace, params={{{name!r}: ...}})."
            )
    saved = {name: value for name, value in example.params.items() if name in takes and name not in given}
    return {name: _restored(name, value, takes[name]) for name, value in saved.items()} | dict(given)


def _restored(name: str, saved: Any, default: Any) -> Any:
    """A parameter with its secrets put back, from the environment or else from its default."""
    if not labels_in(value := unmasked(saved)):
        return value
    if alike_but_for_marks(show_param(default), show_param(saved)):
        return default
    raise UsageError(
        f"The trace was found with {name}={show_param(saved)}, and a trace holds no secret. Set any "
        f"variable that it names, or give it again, with --set {name}=... or as in "
        f"mcheck.replay(trace, params={{{name!r}: ...}})."
    )


def _notes(example: Counterexample, cls: type, params: Mapping[str, Any]) -> list[str]:
    """A fix may be no more than another default, which the trace's value would undo."""
    defaults = {name: show_param(value) for name, value in parameters(cls).items() if name in params}
    return [
        f"{name} is {show_param(value)} as in the trace, not the default of {defaults[name]}"
        for name, value in example.params.items()
        if example.protocol != cls.__name__
        and name in defaults
        and parameters(cls)[name] is not Parameter.empty
        if defaults[name] != show_param(value) == show_param(params[name])
    ]


def replay(
    example: Counterexample,
    cls: type,
    params: Mapping[str, Any],
    then: Callable[[Model, Route], None] | None = None,
    *,
    in_full: bool = True,
) -> Replay:
    """`then` is given the route that was run. Without `in_full` the trace lacks the steps not taken."""
    with as_written(cls, params) as model, ExitStack() as stack:
        follower, breach = stack.enter_context(_followed(model, example))
        route = breach.route if breach else follower.furthest
        enabled = enabled_along(model, route) if in_full and follower.started else ()
        blank = follower.monitor.blank
        found = Replay(
            cls.__name__, all_params(cls, params), False, blank, notes=_notes(example, cls, params)
        )
        if breach:
            found = replace(found, recurs=True, property=violation(model, blank, breach, enabled))
        elif route.raises:
            raising = Breach(route, route.moves[-1].instance)
            error = violation(model, PropertyMonitor(model, "no_exceptions").blank, raising, enabled)
            found = replace(found, property=error, step=len(route.moves), reason=f"it raises {error.message}")
        else:
            trace, _ = trace_of(model, route, enabled)
            step, reason = follower.parting(trace)
            found = replace(found, property=replace(blank, trace=trace), step=step, reason=reason)
        if then is not None:
            then(model, route)
        return found


def confirm(result: Result, cls: type, params: Mapping[str, Any], constants: Mapping[int, str]) -> None:
    """Raise ModelError unless each of a search's counterexamples recurs on the code as it was written."""
    examples = [Counterexample(result.protocol, found) for found in result.properties if found.trace]
    if not examples:
        return
    with as_written(cls, params, constants) as model:
        for example in examples:
            with _followed(model, example, is_proved=True) as (follower, breach):
                if breach:
                    continue
                trace, error = trace_of(model, follower.furthest)
                step, reason = (
                    (len(trace.steps), f"it raises {error!r}") if error else follower.parting(trace)
                )
            raise ModelError(
                f"{cls.__name__} behaved differently when a counterexample to {example.property.name} was "
                f"run again on real objects{'' if step is None else f', at step {step}'}: {reason}. Does "
                "the protocol depend on something outside its state, on object identity (`is`), or on the "
                "order of a set or dict? If not, this is a bug in mcheck."
            )


@contextmanager
def _followed(
    model: Model, example: Counterexample, is_proved: bool = False
) -> Iterator[tuple[_Follower, Breach | None]]:
    """Follow a trace. Inside the block, its routes can be run again.

    `is_proved` says that a search of this very protocol has just found it.
    """
    trace, follower = example.trace(), _Follower(model, example, is_proved)
    has_choices = trace.initial_choices or any(step.choices for step in trace.steps)
    breach, failure = None, None
    try:
        breach = follower.search()
    except ModelError as error:
        failure = error
    if has_choices and (hashes := steady_hashes(model.executor.codec)):
        with hashes:
            follower = _Follower(model, example, is_proved)
            yield follower, follower.search()
    elif failure:
        raise failure
    else:
        yield follower, breach


class _Follower:
    """Searches depth first among the routes that fit a trace. Usually there is only one."""

    def __init__(self, model: Model, example: Counterexample, is_proved: bool) -> None:
        self.model, self.saved, name = model, example.trace(), example.property.name
        known = model.catalogue.properties
        if name not in BUILT_IN and (name not in known or known[name].kind is Kind.SOMETIMES):
            raise UsageError(
                f"{model.cls.__name__} has no property named {name!r} that a trace can violate, so "
                f"this one would prove nothing. Its properties are: {', '.join([*known, *BUILT_IN])}."
            )
        self.monitor = monitor_for(model, name)
        self.furthest = Route(next(model.starts()))  # of the routes on which the violation does not recur
        self.started = False
        self._args, self._is_proved = example.property.args, is_proved
        self._obligations: Obligations = ()  # at the end of `furthest`
        self._saved_states = self.saved.states()
        self._breach: Breach | None = None
        self._late: Breach | None = None  # a missed bound, kept while the rest of the trace may yet say more
        self._may_stutter = not self.monitor.blank.kind.is_about_paths
        self._seen: set[Hashable] = set()

    def search(self) -> Breach | None:
        for start in self._starts():
            with Cursor(self.model, start) as cursor:
                visits: dict[Hashable, int] = {}
                stack = [self._visit(cursor, (), visits)]
                while stack and not self._breach:
                    obligations = next(stack[-1], None)
                    if obligations is None:
                        stack.pop()
                    else:
                        stack.append(self._visit(cursor, obligations, visits))
            if self._breach:
                break
        return self._breach or self._late

    def _starts(self) -> Iterator[list[Choice]]:
        """A `choose` in a loop over a set may come in another order, so any start with the state will do."""
        saved, exact = self.saved.initial_choices, []
        for choices in self.model.starts(saved):
            exact.append(choices)
            yield choices
            if not saved or self._is_as_saved(self.model.after(Route(choices)), 0):
                return
        for choices in self.model.starts():
            fits = not exact and compatible(saved, choices)
            if fits or (choices not in exact and self._is_as_saved(self.model.after(Route(choices)), 0)):
                yield choices

    def _is_as_saved(self, stepper: Stepper, index: int) -> bool:
        return not any(differences("", self._saved_states[index], stepper.describer.state()))

    def _index(self, taken: int) -> int:
        """Which step of the trace comes after so many. A loop is gone round again and again."""
        loop, size = self.saved.loop, len(self.saved.steps)
        return taken if loop is None or not loop < size <= taken else loop + (taken - loop) % (size - loop)

    def _visit(
        self, cursor: Cursor, obligations: Obligations, visits: dict[Hashable, int]
    ) -> Iterator[Obligations]:
        """Judge the state at the cursor. Then move the cursor along each step that fits, and yield."""
        monitor, steps, depth = self.monitor, self.saved.steps, cursor.depth
        obligations, breach = monitor.look(cursor, obligations)
        if breach and breach.why != "late":
            self._breach = breach
            return
        self._late, index = self._late or breach, self._index(depth)
        visit = index, cursor.states[-1], tuple(map(bool, obligations))
        loop = visits.get(visit) if depth >= len(steps) and not cursor.route.raises else None
        if loop is not None and monitor.name == "no_deadlock":
            self._breach = monitor.look_at_trap(cursor, loop, self._args.get("process"), self._is_proved)
        elif loop is not None:
            self._breach = monitor.look_at_loop(cursor, loop, obligations)
        elif index < len(steps) and not cursor.route.raises:
            mark = visit, tuple(each and each.steps for each in obligations)
            if mark in self._seen:
                return
            self._seen.add(mark)
            if depth > _MOST_ROUNDS * len(steps):
                self._breach = self._late or self._give_up()
                return
            rules = self.model.rules(Kind.ACTION, steps[index].action)
            if any(rule.declared.optional for rule in rules) or any(e.fault for e in steps[index].events):
                self._breach = monitor.look_at_end(cursor, obligations)
            moved, visits[visit] = False, depth
            if not self._breach:
                for _ in self._advance(cursor, index):
                    moved = True
                    yield obligations
            visits.pop(visit, None)
            if moved:
                return
            cursor.go_back(depth)
        self._breach = (
            self._breach or monitor.look_at_end(cursor, obligations) or monitor.look_at_last(cursor)
        )
        route = cursor.route
        if not self.started or (route.raises, depth) > (self.furthest.raises, len(self.furthest.moves)):
            self.furthest, self._obligations, self.started = route.copy(loop), obligations, True

    def _advance(self, cursor: Cursor, index: int) -> Iterator[None]:
        """Take each branch that fits a step of the trace, the likeliest first.

        If a fix added or dropped a `choose`, that is each that could have made the trace's choices. A
        `choose` in a loop over a set may come in another order, so it is also any that gives the same state.
        """
        step, depth = self.saved.steps[index], cursor.depth
        may_be_shuffled = bool(step.choices) and self._is_as_saved(cursor.objects, index)

        # A step may change what no state records, such as a flag inside an extension module.
        take = cursor.outcomes if self._may_stutter and not step.changes else cursor.moves

        def arrived() -> bool:
            if cursor.route.raises or step.error:
                return cursor.route.raises and bool(step.error)
            return self._is_as_saved(cursor.objects, index + 1)

        for instance in named(self.model, cursor.objects, step):
            exact, settled = [], not may_be_shuffled
            cursor.go_back(depth)
            for outcome in take(instance, step.choices):
                cursor.follow(outcome)
                exact.append(outcome.move.choices)
                settled = settled or (not instance.rule.process and arrived())  # a process also has locals
                yield
            if exact and settled:
                continue
            cursor.go_back(depth)
            for outcome in cursor.moves(instance):
                fits = not exact and compatible(step.choices, outcome.move.choices)
                if fits or (may_be_shuffled and outcome.move.choices not in exact):
                    cursor.follow(outcome)
                    is_reordering = could_be_reordered(step.choices, outcome.move.choices)
                    if fits or ((is_reordering or not instance.rule.process) and arrived()):
                        yield

    def _give_up(self) -> NoReturn:
        raise ModelError(
            f"{self.model.cls.__name__} went round the trace's loop {_MOST_ROUNDS} times and never "
            "came back to a state, so it may or may not go on for ever. Does a counter keep growing?"
        )

    def parting(self, trace: Trace) -> tuple[int | None, str]:
        """The step at which `furthest`, whose trace this is, parts from the saved one, and why."""
        if not self.started:
            return 0, "no initial state has the trace's choices"
        route, saved = self.furthest, self.saved
        taken, index = len(route.moves), self._index(len(route.moves))
        with Cursor.at(self.model, route) as cursor:
            if route.loop is None and index < len(saved.steps):
                why = why_not_taken(cursor, saved.steps[index])
                if taken > index:
                    rounds = (taken - (saved.loop or 0)) // (len(saved.steps) - (saved.loop or 0))
                    why = f"after {rounds} round{'' if rounds == 1 else 's'} of the loop, {why}"
                return index + 1, why
            verdict = why_not_violated(cursor, self.monitor.blank, route.loop, self._obligations)
        number, change = first_difference(saved, trace)
        return number, f"{change}, and {verdict}" if change else f"every step runs, but {verdict}"
