"""Judges one property along a single route on real objects."""

from __future__ import annotations

from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from mcheck._real.cursor import Cursor
from mcheck._real.instances import RuleInstance
from mcheck._real.model import Model
from mcheck._real.routes import Move, Route
from mcheck._real.traces import Enabled
from mcheck._real.violations import Breach, blank_properties
from mcheck._results.result import PropertyResult
from mcheck._spec.kinds import Kind, When

_MOST_LOOKED_AROUND = 50  # steps of a route


class Obligation(NamedTuple):
    """One instance of an @eventually has been owed from the state `since`, for so many counted steps."""

    since: int
    steps: int


Obligations: TypeAlias = tuple[Obligation | None, ...]  # one for each instance


class PropertyMonitor:
    """Show it each state of a route in turn, with the obligations that it gave for the state before."""

    def __init__(self, model: Model, name: str) -> None:
        self.model, self.name = model, name
        self.blank = blank_properties(model.catalogue).get(name) or PropertyResult(
            name, Kind.BUILT_IN, "incomplete"
        )
        self._rules = [
            rule for rule in model.catalogue.rules if rule.name == name and rule.kind is not Kind.ACTION
        ]
        self._goals: list[tuple[RuleInstance, RuleInstance | None]] | None = None  # each with its after=

    def _instances(self, cursor: Cursor, when: When) -> list[RuleInstance]:
        rules = [rule for rule in self._rules if rule.kind.when is when]
        return list(self.model.instances(rules, cursor.objects)) if rules else []

    def _goals_of(self, cursor: Cursor) -> list[tuple[RuleInstance, RuleInstance | None]]:
        if self._goals is None:
            every = self._instances(cursor, When.PATH)
            afters = {(one.rule.owner, one.terms): one for one in every if one.rule.kind is Kind.AFTER}
            goals = [one for one in every if one.rule.kind is Kind.EVENTUALLY]
            self._goals = [(goal, afters.get((goal.rule.owner, goal.terms))) for goal in goals]
        return self._goals

    def look(self, cursor: Cursor, obligations: Obligations = ()) -> tuple[Obligations, Breach | None]:
        """What is owed at the cursor, and how the property fails there. A @sometimes does if it is true."""
        route = cursor.route
        if route.raises:
            is_ours = self.name == "no_exceptions"
            return obligations, Breach(route.copy(), route.moves[-1].instance) if is_ours else None
        for instance in self._instances(cursor, When.STATE):
            if bool(cursor.objects.judge(instance)) != (instance.rule.kind is Kind.SOMETIMES):
                return (), Breach(route.copy(), instance)
        if route.moves:
            for instance in self._instances(cursor, When.EDGE):
                if cursor.objects.judge(instance, cursor.objects_before()):
                    return (), Breach(route.copy(), instance)
        return self._look_at_goals(cursor, obligations)

    def _look_at_goals(self, cursor: Cursor, obligations: Obligations) -> tuple[Obligations, Breach | None]:
        owed: list[Obligation | None] = []
        breach, route, within = None, cursor.route, self.blank.within
        for (goal, after), open_ in zip_longest(self._goals_of(cursor), obligations):
            if open_:
                open_ = Obligation(open_.since, open_.steps + self._counts(route.moves[-1]))
            elif not (cursor.objects.judge(after) if after else route.moves):
                open_ = Obligation(cursor.depth, 0)
            owed.append(open_ if open_ and cursor.objects.judge(goal) else None)
            if open_ and not breach and within is not None and open_.steps > within:
                breach = Breach(route.copy(owed_from=open_.since), goal, "late")
        return tuple(owed), breach

    def look_at_end(self, cursor: Cursor, obligations: Obligations) -> Breach | None:
        """How the property fails if nothing more has to happen at the cursor. Finding that out is slow."""
        route = cursor.route
        if route.raises:
            return None
        instances = self._instances(cursor, When.END)
        if not (instances or any(obligations)) or cursor.required_step():
            return None
        for (goal, _), open_ in zip(self._goals_of(cursor), obligations, strict=False):
            if open_:
                return Breach(route.copy(owed_from=open_.since), goal, "ends")
        for instance in instances:
            is_step = instance.rule.kind is Kind.STUCK
            if not any(cursor.outcomes(instance)) if is_step else cursor.objects.judge(instance):
                return Breach(route.copy(), instance)
        return None

    def look_at_loop(self, cursor: Cursor, loop: int, obligations: Obligations) -> Breach | None:
        """How the property fails if the steps from the state `loop` to the cursor repeat for ever."""
        for (goal, _), open_ in zip(self._goals_of(cursor), obligations, strict=False):
            if open_ and open_.since <= loop:
                counts = any(map(self._counts, cursor.route.moves[loop:]))
                if counts or _is_fair(cursor, loop):
                    return Breach(
                        cursor.route.copy(loop, open_.since), goal, "repeats" if counts else "loops"
                    )
        return None

    def _counts(self, move: Move) -> bool:
        return self.blank.within is not None and self.blank.counting in (None, move.instance.rule.name)


def _is_fair(cursor: Cursor, loop: int) -> bool:
    """Whether the loop passes over no strong step that it enables, and no weak one that it never disables."""
    taken = {move.instance for move in cursor.route.moves[loop:]}
    weak: list[RuleInstance] | None = None  # those that have been enabled in each state so far
    strong = False
    for _ in cursor.retrace(loop):
        others = [step for step in cursor.actions() if step not in taken]
        candidates = [step for step in others if step.rule.declared.fair == "weak"]
        weak = [step for step in candidates if (weak is None or step in weak) and cursor.is_enabled(step)]
        strong = strong or any(
            cursor.is_enabled(step) for step in others if step.rule.declared.fair == "strong"
        )
    return not (weak or strong)


def enabled_along(model: Model, route: Route) -> Enabled:
    """The steps that a route passes by. Each costs a run of the route so far, so a long one gets none."""
    found = []
    with Cursor(model, route.start) as cursor:
        if len(route.moves) <= _MOST_LOOKED_AROUND:
            for move in route.moves:
                found.append(cursor.enabled())
                cursor.repeat(move)
    return found
