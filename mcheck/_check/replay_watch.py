"""Judges one property along a single route, for replaying and exploring."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, TypeAlias

from mcheck._check import liveness
from mcheck._check.result import PropertyResult
from mcheck._check.routes import Route
from mcheck._check.summary import blank_properties
from mcheck._check.tour import is_end
from mcheck._check.traces import counterexample
from mcheck._compile.compiled import Compiled
from mcheck._compile.instances import Instance


class Debt(NamedTuple):
    """One instance of an @eventually has been owed from the state `since`, for so many counted steps."""

    since: int
    steps: int


Debts: TypeAlias = tuple[Debt | None, ...]


class Breach(NamedTuple):
    """`why` is empty for a safety property, and otherwise one of the liveness check's reasons."""

    route: Route
    failing: Instance
    after: Instance | None = None
    why: str = ""


class Watch:
    """Show it each state of a route in turn, with the debts that it gave for the state before."""

    def __init__(self, compiled: Compiled, name: str) -> None:
        self.compiled, self.name = compiled, name
        self.blank = blank_properties(compiled).get(name) or PropertyResult(name, "builtin", "incomplete")
        self.goals: list[tuple[Instance, Instance | None]] = []
        if self.blank.kind == "eventually":
            afters = {(one.rule.owner, one.terms): one for one in compiled.instances(f"after {name}", b"")}
            self.goals = [
                (one, afters.get((one.rule.owner, one.terms))) for one in compiled.instances(name, b"")
            ]

    def look(self, route: Route, debts: Debts = ()) -> tuple[Debts, Breach | None]:
        """What is owed at the route's end, and how the property fails there. A @sometimes does if true."""
        if self.blank.kind != "eventually":
            failing = self._failing(route)
            return (), Breach(_copy(route), failing) if failing else None
        if len(route.states) == len(route.taken):
            return debts, None
        state, holds, within = route.states[-1], self.compiled.core.holds, self.blank.within
        owed: list[Debt | None] = []
        breach = None
        for (goal, after), debt in zip(self.goals, debts or [None] * len(self.goals), strict=True):
            if debt:
                debt = Debt(debt.since, debt.steps + self._counts(route.taken[-1]))
            elif holds(after.step, state) if after else not route.taken:
                debt = Debt(len(route.taken), 0)
            owed.append(debt if debt and not holds(goal.step, state) else None)
            if debt and not breach:
                if owed[-1] and is_end(self.compiled, state):
                    breach = Breach(_copy(route, debt.since), goal, after, "ends")
                elif within is not None and debt.steps > within:
                    breach = Breach(_copy(route, debt.since), goal, after, "late")
        return tuple(owed), breach

    def look_at_loop(self, route: Route, debts: Debts) -> Breach | None:
        """How the property fails if the route, whose `loop` is set, goes round for ever."""
        assert route.loop is not None
        for (goal, after), debt in zip(self.goals, debts, strict=True):
            if debt and debt.since <= route.loop:
                if any(map(self._counts, route.taken[route.loop :])):
                    return Breach(_copy(route, debt.since), goal, after, "repeats")
                if liveness.is_fair(self.compiled, route):
                    return Breach(_copy(route, debt.since), goal, after, "loops")
        return None

    def confirmed(self, breach: Breach) -> PropertyResult:
        """The violation, run on real objects."""
        if not breach.why:
            return counterexample(self.compiled, breach.route, self.name, breach.failing)
        miss = liveness.Miss(breach.failing, breach.after, breach.why, None, breach.route)
        return liveness.violation(self.compiled, self.blank, miss, False)

    def _counts(self, step: Instance) -> bool:
        return self.blank.within is not None and self.blank.counting in (None, step.rule.name)

    def _failing(self, route: Route) -> Instance | None:
        compiled, state, kind = self.compiled, route.states[-1], self.blank.kind
        raised = len(route.states) == len(route.taken)
        if raised or self.name == "no_exceptions":
            return route.taken[-1] if raised and self.name == "no_exceptions" else None
        if kind == "transition":
            return compiled.failing(self.name, state, route.states[-2]) if route.taken else None
        if kind in ("at_end", "builtin") and not is_end(compiled, state):
            return None
        return compiled.failing(self.name, state)


def _copy(route: Route, owed_from: int | None = None) -> Route:
    whole = route.cut(len(route.taken))
    return replace(whole, scripts=dict(route.scripts), loop=route.loop, owed_from=owed_from)
