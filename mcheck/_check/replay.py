"""Runs a saved counterexample on a protocol, which may have changed since."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from inspect import Parameter
from textwrap import shorten
from typing import Any

from mcheck._check import tour
from mcheck._check.data import show
from mcheck._check.describe import Describer, source_at
from mcheck._check.loader import with_every_property
from mcheck._check.replay_match import differences, is_instance_of, with_choices
from mcheck._check.replay_watch import Breach, Debts, Watch
from mcheck._check.result import PropertyResult, Step, Trace
from mcheck._check.routes import Route
from mcheck._check.session import all_params
from mcheck._check.stepper import Stepper, heading
from mcheck._check.tracefile import Counterexample, show_param
from mcheck._check.traces import Retelling, label
from mcheck._compile.compiled import Compiled
from mcheck._compile.instances import Instance
from mcheck._model.errors import ModelError, UsageError
from mcheck._model.places import raising_line
from mcheck._model.protocol import Protocol, parameters
from mcheck._model.rules import BUILT_IN
from mcheck._model.runtime import Disabled, Refusal

_WIDTH = 60  # of a value in a sentence
_MOST_ROUNDS = 200  # of a loop that does not come back to a state


@dataclass(frozen=True)
class Replay:
    """What became of a saved counterexample. It is true if nothing went wrong this time.

    `property` has the steps that were run. If the violation does not recur, `reason` says why, and `step`
    is where the protocol parts from the trace, if it does: 0 is the start.
    """

    __module__ = "mcheck"

    protocol: str
    params: dict[str, Any]
    recurs: bool
    property: PropertyResult
    step: int | None = None
    reason: str = ""
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.property.verdict != "violated"


def saved_params(example: Counterexample, cls: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """The trace's parameters that the class takes, and then those given."""
    takes = parameters(cls)
    for name, text in example.opaque_params.items():
        needed = name in takes and name not in given and example.protocol == cls.__name__
        if needed and show_param(takes[name]) != text:
            raise UsageError(
                f"The trace was found with {name}={text}, which a file cannot hold. Give it again, as in "
                f"mcheck.replay(trace, params={{{name!r}: ...}})."
            )
    return {name: value for name, value in example.params.items() if name in takes} | dict(given)


def replay(
    example: Counterexample,
    cls: type[Protocol],
    params: Mapping[str, Any],
    then: Callable[[Compiled, Route], None] | None = None,
) -> Replay:
    """`then` is given the route that was run, while it can still be run again."""
    with tour.tour(with_every_property(cls), params) as session:

        def job(compiled: Compiled) -> Replay:
            follower = _Follower(compiled, example)
            outcome = follower.outcome()
            if then is not None:
                then(compiled, follower.shown)
            return outcome

        return replace(session.do(job), notes=_notes(example, cls, params))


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


class _Follower:
    """Depth-first over the routes that fit the trace. Unless a fix chooses more than it did, there is one."""

    def __init__(self, compiled: Compiled, example: Counterexample) -> None:
        self.compiled, self.saved, self.name = compiled, example.trace(), example.property.name
        known = compiled.catalogue.properties
        if self.name not in BUILT_IN and (self.name not in known or known[self.name].kind == "sometimes"):
            raise UsageError(
                f"{compiled.cls.__name__} has no property named {self.name!r} that a trace can violate, so "
                f"this one would prove nothing. Its properties are: {', '.join([*known, *BUILT_IN])}."
            )
        self.watch = Watch(compiled, self.name)
        self.repeats = self.saved.loop is not None and self.saved.loop < len(self.saved.steps)
        self.shown = tour.start(compiled, 0)  # the route to report
        self.started = False
        self.debts: Debts = ()  # at the end of `shown`

    def outcome(self) -> Replay:
        compiled = self.compiled
        blank = Replay(
            compiled.cls.__name__, all_params(compiled.cls, compiled.params), False, self.watch.blank
        )
        if breach := self._search():
            self.shown = breach.route
            return replace(blank, recurs=True, property=self.watch.confirmed(breach))
        route = self.shown
        if len(route.states) == len(route.taken):
            found = Watch(compiled, "no_exceptions").confirmed(Breach(route, route.taken[-1]))
            return replace(blank, property=found, step=len(route.taken), reason=f"it raises {found.message}")
        telling = Retelling(compiled, route)
        trace = telling.trace()
        step, reason = self._parting(telling, trace)
        return replace(blank, property=replace(blank.property, trace=trace), step=step, reason=reason)

    def _index(self, taken: int) -> int:
        """Which step of the trace comes after so many. A loop is gone round again and again."""
        loop, size = self.saved.loop or 0, len(self.saved.steps)
        return loop + (taken - loop) % (size - loop) if self.repeats and taken >= size else taken

    def _starts(self) -> list[int]:
        def made(number: int) -> Any:
            with Stepper(self.compiled, number) as stepper:
                return stepper.initial_choices

        scripts, saved = self.compiled.initial.scripts, self.saved.initial_choices
        wanted = [choice.index for choice in saved]
        same = next((number for number, script in enumerate(scripts()) if script >= wanted), None)
        if same is not None and made(same) == saved:  # running every other one could take long
            return [same]
        choices = [made(number) for number, _ in enumerate(scripts())]
        return with_choices(self.saved.initial_choices, range(len(choices)), choices.__getitem__)

    def _named(self, step: Step, state: bytes) -> list[tour.Move]:
        moves = tour.moves(self.compiled, state)
        return [
            move for move in moves if is_instance_of(step, move.instance.rule.name, move.actor, move.args)
        ]

    def _search(self) -> Breach | None:
        late = None  # a missed bound, kept while the rest of the trace may yet say more
        seen: set[Hashable] = set()
        for start in self._starts():
            route = tour.start(self.compiled, start)
            visits: list[Hashable] = []  # one for each state of the route
            pending: list[tuple[int, tour.Move | None, Debts]] = [(0, None, ())]
            while pending:
                taken, move, debts = pending.pop()
                if move:
                    del route.states[taken:], route.taken[taken - 1 :], visits[taken:]
                    tour.follow(route, move)
                debts, breach = self.watch.look(route, debts)
                if breach and breach.why != "late":
                    return breach
                late, index, route.loop = late or breach, self._index(taken), None
                visit = index, route.states[-1].rstrip(b"\0"), tuple(map(bool, debts))
                raised = len(route.states) == taken
                if taken >= len(self.saved.steps) and not raised and visit in visits:
                    route.loop = visits.index(visit)
                    if breach := self.watch.look_at_loop(route, debts):
                        return breach
                visits.append(visit)
                mark = visit, tuple(debt and debt.steps for debt in debts)
                moves = []
                if not (raised or route.loop is not None or index == len(self.saved.steps)):
                    if mark in seen:
                        continue
                    if taken > _MOST_ROUNDS * len(self.saved.steps):
                        return late or self._give_up()
                    seen.add(mark)
                    step = self.saved.steps[index]
                    moves = with_choices(
                        step.choices, self._named(step, route.states[-1]), lambda m: m.choices
                    )
                    pending += [(taken + 1, move, debts) for move in reversed(moves)]
                if not moves:
                    self._keep(route, debts)
        return late

    def _keep(self, route: Route, debts: Debts) -> None:
        """Of the routes on which the violation does not recur, show one that raises, or else the longest."""

        def rank(one: Route) -> tuple[bool, int]:
            return len(one.states) == len(one.taken), len(one.taken)

        if not self.started or rank(route) > rank(self.shown):
            self.shown = replace(route.cut(len(route.taken)), scripts=dict(route.scripts), loop=route.loop)
            self.started, self.debts = True, debts

    def _give_up(self) -> Breach:
        raise ModelError(
            f"{self.compiled.cls.__name__} went round the trace's loop {_MOST_ROUNDS} times and never "
            "came back to a state, so it may or may not go on for ever. Does a counter keep growing?"
        )

    def _parting(self, telling: Retelling, trace: Trace) -> tuple[int | None, str]:
        route, saved = self.shown, self.saved
        taken, index = len(route.taken), self._index(len(route.taken))
        if not self.started:
            return 0, "no initial state has the trace's choices"
        if route.loop is None and index < len(saved.steps):
            rounds = (taken - (saved.loop or 0)) // (len(saved.steps) - (saved.loop or 0))
            again = f"after {rounds} round{'s' * (rounds != 1)} of the loop, " * (taken > index)
            return index + 1, again + self._refusal(saved.steps[index], telling)
        pairs = enumerate(zip(saved.states(), trace.states(), strict=False))
        found = [(number, *change) for number, states in pairs for change in differences("", *states)]
        if not found:
            return None, f"every step runs, but {self._acquittal()}"
        # What differs from the start is usually a parameter, and what it leads to says more.
        given = {path for number, path, _, _ in found if not number}
        number, path, old, new = next((change for change in found if change[1] not in given), found[0])
        was, now = (shorten(show(value), _WIDTH, placeholder=" ...") for value in (old, new))
        return number, f"{path} is {now}, not {was}, and {self._acquittal()}"

    def _acquittal(self) -> str:
        route, kind = self.shown, self.watch.blank.kind
        if self.name == "no_exceptions":
            return "no step raises"
        if kind == "eventually" and not any(self.debts):
            return f"{self.name} is not left owed"
        if route.loop is not None:
            owed = [debt for debt in self.debts if debt and debt.since <= route.loop]
            why = "a fair step would have to leave it" if owed else f"{self.name} comes true on it"
            return f"the loop is no counterexample: {why}"
        state = route.states[-1]
        if kind in ("at_end", "builtin", "eventually") and not tour.is_end(self.compiled, state):
            steps = (step for step, _ in self.compiled.successors(state) if not step.rule.declared.optional)
            return f"the run is not over: {label(self.compiled, next(steps))} can still happen"
        return f"{self.name} holds"

    def _refusal(self, step: Step, telling: Retelling) -> str:
        """Why the trace's next step cannot be taken."""
        compiled = self.compiled
        inside = ", ".join(f"{name}={show(value)}" for name, value in step.args.items())
        title = step.action + f"({inside})" * bool(inside)
        if step.actor not in (None, *step.args.values()):
            process = any(rule.process and rule.name == step.action for rule in compiled.catalogue.rules)
            title = str(step.actor) if process else f"{step.actor}'s {title}"
        if self._named(step, self.shown.states[-1]):
            chosen = ", ".join(show(choice.value) for choice in step.choices)
            return f"{title} can no longer choose {chosen}"
        if not any(rule.kind == "action" and rule.name == step.action for rule in compiled.catalogue.rules):
            caveat = "if it was renamed, this trace shows nothing"
            return f"{compiled.cls.__name__} has no step named {step.action}; {caveat}"
        describer = Describer(compiled.runner.codec, compiled.cast.world)
        for instance in compiled.steps:
            named = instance.mode == "action" and instance.rule.name == step.action
            if named and is_instance_of(step, step.action, *heading(instance, describer)):
                return f"{title} {self._obstacle(instance, step, telling)}"
        return f"{title} is not enabled: {_absent(step)}"

    def _obstacle(self, instance: Instance, step: Step, telling: Retelling) -> str:
        try:
            with telling.at(len(self.shown.taken)) as stepper:
                _, error = stepper.take(instance, [])
                unchanged = error is None and stepper.is_at(self.shown.states[-1])
        except Refusal:
            return "is not enabled"
        if isinstance(error, Disabled):
            if source := source_at(raising_line(error.__traceback__)):
                return f"is stopped by {source.text} ({os.path.basename(source.file)}:{source.line})"
            limited = instance.rule.declared.budget is not None or step.fault
            if instance.rule.process:
                return "has finished, or is waiting"
            return "is not enabled" + ": its budget may be spent" * (limited)
        if unchanged:
            return "would change nothing"
        if instance.rule.declared.idle and error is None:
            return "is idle, and another step has to happen first"
        return f"is not enabled: {_absent(step)}"


def _absent(step: Step) -> str:
    arrives = any(event.kind in ("deliver", "duplicate", "drop") for event in step.events)
    return "that message is not in flight" if arrives else "its arguments are not in its domains"
