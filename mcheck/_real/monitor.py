"""Judges one property along a single route on real objects."""

from __future__ import annotations

from itertools import zip_longest
from typing import Literal, NamedTuple, TypeAlias

from mcheck._real.cursor import Cursor
from mcheck._real.instances import RuleInstance
from mcheck._real.model import Model
from mcheck._real.routes import Move, Route
from mcheck._real.temporal import refinement
from mcheck._real.temporal.abstraction import Abstraction
from mcheck._real.temporal.fairness import unfair_to
from mcheck._real.temporal.words import Word
from mcheck._real.traces import Enabled
from mcheck._real.traps import is_stuck, is_trapped
from mcheck._real.violations import Breach, blank_properties
from mcheck._results.result import PropertyResult
from mcheck._spec.kinds import Kind, When
from mcheck._values.terms import Term

_MOST_LOOKED_AROUND = 50  # steps of a route


class Obligation(NamedTuple):
    """One instance of an @eventually has been owed from the state `since`, for so many counted steps."""

    since: int
    steps: int


Obligations: TypeAlias = tuple[Obligation | None, ...]  # one for each instance
Ending: TypeAlias = Literal["", "ends", "loops"]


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
        """The open obligations of an @eventually, and any breach. For @sometimes that means it is reached."""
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
            if (
                is_stuck(cursor, instance)
                if instance.rule.kind is Kind.STUCK
                else cursor.objects.judge(instance)
            ):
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

    def look_at_trap(self, cursor: Cursor, loop: int, process: object, is_proved: bool) -> Breach | None:
        """How no_deadlock fails if the steps that have to happen never let the named process get on."""
        tests = [instance for instance in self._instances(cursor, When.END) if instance.rule.fixed]
        for test in tests:
            if self.model.heading(test)[0] == process and is_trapped(cursor, test, tests, is_proved):
                return Breach(cursor.route.copy(loop), test)
        return None

    def look_at_last(self, cursor: Cursor) -> Breach | None:
        """How the property fails on the route so far, if no state or step of it was to blame by itself."""
        return None

    def _counts(self, move: Move) -> bool:
        return self.blank.within is not None and self.blank.counting in (None, move.instance.rule.name)


class PathMonitor(PropertyMonitor):
    """Judges a property on a whole route, where that ends or closes a loop."""

    def breach(self, route: Route, why: Ending) -> Breach | None:
        """How it fails on a route that is known to end so."""
        raise NotImplementedError

    def look_at_end(self, cursor: Cursor, obligations: Obligations) -> Breach | None:
        if cursor.route.raises or not (breach := self.breach(cursor.route, "ends")):
            return None
        return None if cursor.required_step() else breach

    def look_at_loop(self, cursor: Cursor, loop: int, obligations: Obligations) -> Breach | None:
        breach = self.breach(cursor.route.copy(loop), "loops")
        return breach if breach and _is_fair(cursor, loop) else None


class FormulaMonitor(PathMonitor):
    """Evaluates a formula on the route itself."""

    def breach(self, route: Route, why: Ending) -> Breach | None:
        """With no `why`, it has to fail whatever follows the route."""
        claim = self.model.catalogue.claim(self.name)
        fault = Word(self.model, claim, route, why == "ends").fault(claim)
        if fault is None:
            return None
        ending = {"ends": "; nothing more has to happen", "loops": "", "": ", whatever happens next"}[why]
        first, newline, rest = fault.text.partition("\n")
        message = first + ending + newline + rest
        return Breach(route.copy(route.loop, fault.state), None, why, message, fault.claim.bound)

    def look_at_last(self, cursor: Cursor) -> Breach | None:
        return None if cursor.route.raises else self.breach(cursor.route, "")


class RefinementMonitor(PathMonitor):
    """Each host that has the mapping has to refine the abstract protocol."""

    def __init__(self, model: Model, name: str, abstractions: list[Abstraction] | None = None) -> None:
        super().__init__(model, name)
        self.abstractions = abstractions or [Abstraction(model.executor, rule) for rule in self._rules]

    def breach(self, route: Route, why: Ending) -> Breach | None:
        """With no `why`, the route's last step is judged, or else its start."""
        for abstraction in self.abstractions:
            images = refinement.images_along(self.model, abstraction, route)
            if why == "loops":
                message = refinement.bad_loop(abstraction, images[route.loop :])
            elif why == "ends":
                message = refinement.bad_end(abstraction, images[-1])
            else:
                message = self._bad_arrival(abstraction, route, images[-2:])
            if message:
                return Breach(route.copy(route.loop), None, why, message)
        return None

    def _bad_arrival(self, abstraction: Abstraction, route: Route, images: list[Term]) -> str | None:
        if not route.moves:
            return refinement.bad_start(abstraction, images[-1])
        return refinement.bad_step(
            abstraction, images[0], images[1], self.model.label(route.moves[-1].instance)
        )

    def look(self, cursor: Cursor, obligations: Obligations = ()) -> tuple[Obligations, Breach | None]:
        route = cursor.route
        for abstraction in () if route.raises else self.abstractions:
            sides = [*([cursor.objects_before()] if route.moves else []), cursor.objects]
            images = [abstraction.state(side.image(abstraction.rule)) for side in sides]
            if message := self._bad_arrival(abstraction, route, images):
                return (), Breach(route.copy(), None, "", message)
        return (), None


def monitor_for(model: Model, name: str) -> PropertyMonitor:
    rule = model.catalogue.properties.get(name)
    kinds: dict[Kind, type[PropertyMonitor]] = {Kind.FORMULA: FormulaMonitor, Kind.REFINES: RefinementMonitor}
    return (kinds.get(rule.kind, PropertyMonitor) if rule else PropertyMonitor)(model, name)


def _is_fair(cursor: Cursor, loop: int) -> bool:
    taken = [move.instance for move in cursor.route.moves[loop:]]
    served = {step.condition for step in taken}
    enabled: list[list[RuleInstance]] = []
    for _ in cursor.retrace(loop):
        # Each trial may cost a run of the route, so a weak condition is dropped once it has been disabled.
        lasting = {step.condition for step in enabled[-1]} if enabled else None
        doubtful = [
            step
            for step in cursor.actions()
            if step.rule.declared.fair and step.condition not in served
            if step.rule.declared.strength == "strong" or lasting is None or step.condition in lasting
        ]
        enabled.append(list(filter(cursor.is_owed_a_turn, doubtful)))
    return not unfair_to(enabled, taken)


def enabled_along(model: Model, route: Route) -> Enabled:
    """The steps that a route passes by. Each costs a run of the route so far, so a long one gets none."""
    found = []
    with Cursor(model, route.start) as cursor:
        if len(route.moves) <= _MOST_LOOKED_AROUND:
            for move in route.moves:
                found.append(cursor.enabled())
                cursor.repeat(move)
    return found
