"""Real objects at the end of a route that can grow and shrink.

Real objects cannot go back. So whether a step is enabled is found by trying it, and if that changed
anything, the route is run again from `__init__` when the objects are next needed.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from mcheck._real.building import init_error
from mcheck._real.instances import RuleInstance
from mcheck._real.model import Model
from mcheck._real.routes import Move, Route
from mcheck._real.runs import RecordingRun, RepeatingRun
from mcheck._real.stepper import State, Stepper
from mcheck._real.traces import irreproducible
from mcheck._results.result import Choice
from mcheck._runtime.errors import Disabled, ModelError
from mcheck._runtime.execution import MAX_BRANCHES, TOO_MANY_BRANCHES, branches
from mcheck._spec.kinds import Kind
from mcheck._values.codec import Uncapturable
from mcheck._values.freeze import uncapturable
from mcheck._values.stacks.looping import Outlook
from mcheck._values.terms import without_order


class Outcome(NamedTuple):
    """One branch of a step that no guard stopped."""

    move: Move
    state: State | None  # that it leads to, unless it raises
    is_optional: bool = False  # whether it never has to happen


class Cursor:
    """A position in the tree of a protocol's schedules. Close it when done."""

    def __init__(self, model: Model, start: list[Choice]) -> None:
        self.model, self.route = model, Route(start)
        self._objects: Stepper | None = model.after(self.route)
        self.states = [self._state_of(self._objects, None)]  # one for each position on the route
        self._ahead: tuple[Outcome, Stepper] | None = None  # the objects that the latest trial left
        self._behind: tuple[int, Stepper] | None = None  # objects that have taken so many of its steps
        self._enabled: dict[tuple[State, RuleInstance, bool], bool] = {}

    @classmethod
    def at(cls, model: Model, route: Route) -> Cursor:
        """A cursor at the end of a route."""
        cursor = cls(model, route.start)
        for move in route.moves:
            cursor.repeat(move)
        return cursor

    def __enter__(self) -> Cursor:
        return self

    def __exit__(self, *_: object) -> None:
        self._discard()
        self._drop_behind()

    @property
    def depth(self) -> int:
        return len(self.route.moves)

    @property
    def objects(self) -> Stepper:
        """The objects after the route, which must not end in an exception."""
        if self._objects is None:
            self._discard()
            self._objects = self.model.after(self.route)
            now = self._state_of(self._objects, self.route.moves[-1].instance if self.depth else None)
            if without_order(now.attributes) != without_order(self.states[-1].attributes):
                raise ModelError(
                    f"{self.model.cls.__name__} came to another state when the same {self.depth} steps were "
                    "taken again. Does it depend on, or change, something outside its state?"
                )
        return self._objects

    def objects_before(self) -> Stepper:
        """Other objects, which have taken all but the last step."""
        taken, stepper = self._behind or (0, self.model.after(self.route, 0))
        self._behind = self.depth - 1, stepper
        for move in self.route.moves[taken:-1]:
            stepper.take(move)
        return stepper

    def _state_of(self, stepper: Stepper, cause: RuleInstance | None) -> State:
        try:
            return stepper.state()
        except Uncapturable as error:
            fact = uncapturable(error).fact
            raise cause.error(fact) if cause else init_error(self.model.cls, fact) from None

    def _discard(self) -> None:
        for stepper in filter(None, [self._objects, self._ahead and self._ahead[1]]):
            stepper.close()
        self._objects = self._ahead = None

    def _drop_behind(self) -> None:
        if self._behind:
            self._behind[1].close()
        self._behind = None

    # Moving.

    def follow(self, outcome: Outcome) -> None:
        """Take a step that `outcomes` gave for this state."""
        if self._ahead and self._ahead[0] is outcome:
            self._objects, self._ahead = self._ahead[1], None
        elif self._objects and outcome.state:
            self._objects.take(outcome.move)
        else:
            self._discard()
        self.route.moves.append(outcome.move)
        if outcome.state:
            self.states.append(outcome.state)

    def repeat(self, move: Move) -> None:
        """Take a step that is known to be possible here."""
        outcome = self._try(move.instance, RepeatingRun("step", (), self.objects.describer, move.choices))
        if outcome is None:
            raise irreproducible(move.instance, self.depth + 1)
        self.follow(outcome)

    def go_back(self, depth: int) -> None:
        if depth < self.depth:
            del self.route.moves[depth:], self.states[depth + 1 :]
            self._discard()
            self._drop_behind()

    # Looking ahead.

    def outcomes(
        self, instance: RuleInstance, wanted: Sequence[Choice] | None = None, outlook: Outlook | None = None
    ) -> Iterator[Outcome]:
        """Each branch of a step, or each that makes the `wanted` choices.

        The cursor may be moved on between two of them. It comes back to this state for the next.
        """
        depth = self.depth

        def new_run(script: list[int]) -> RecordingRun:
            self.go_back(depth)
            run = self.model.new_run("step", self.objects.describer, wanted, script)
            run.outlook = outlook
            return run

        for count, run in enumerate(branches(new_run)):
            if count == MAX_BRANCHES:
                raise instance.error(TOO_MANY_BRANCHES)
            outcome = self._try(instance, run)
            if outcome and (wanted is None or len(run.choices) == len(wanted)):
                yield outcome

    def outlook(self, process: RuleInstance) -> Outlook:
        found = Outlook()
        deque(self.outcomes(process, outlook=found), maxlen=0)
        return found

    def _try(self, instance: RuleInstance, run: RecordingRun) -> Outcome | None:
        stepper = self.objects
        error = stepper.perform(run, instance)
        if isinstance(error, Disabled):
            with suppress(Uncapturable):
                if stepper.state() == self.states[-1]:
                    return None
            self._discard()
            return None
        move = Move(instance, run.choices, error is not None)
        is_optional = run.is_optional or instance.rule.declared.optional
        outcome = Outcome(move, None if error else self._state_of(stepper, instance), is_optional)
        if error:
            self._discard()
        elif outcome.state != self.states[-1]:
            self._objects, self._ahead = None, (outcome, stepper)
        return outcome

    def moves(self, instance: RuleInstance, wanted: Sequence[Choice] | None = None) -> Iterator[Outcome]:
        """Like `outcomes`, but none if the step is not enabled."""
        if self._is_held_back(instance):
            return
        here = self.states[-1]
        for outcome in self.outcomes(instance, wanted):
            if outcome.state != here or (outcome.move.choices and self.is_enabled(instance)):
                yield outcome

    def actions(self) -> list[RuleInstance]:
        return list(self.model.instances(self.model.rules(Kind.ACTION), self.objects))

    def is_enabled(self, instance: RuleInstance, optional_too: bool = True) -> bool:
        """Whether some branch raises, or changes more than the order of a dict or of attributes."""
        here = self.states[-1]
        question = here, instance, optional_too
        if question not in self._enabled:
            self._enabled[question] = not self._is_held_back(instance) and any(
                state is None or (state != here and state.unordered() != here.unordered())
                for _, state, is_optional in self.outcomes(instance)
                if optional_too or not is_optional
            )
        return self._enabled[question]

    def required_step(self, idle_too: bool = True) -> RuleInstance | None:
        """An enabled step that has to happen. In an end state there is none."""
        for instance in self.actions():
            declared = instance.rule.declared
            is_wanted = not declared.optional and (idle_too or not declared.idle)
            if is_wanted and self.is_enabled(instance, optional_too=False):
                return instance
        return None

    def _is_held_back(self, instance: RuleInstance) -> bool:
        return instance.rule.declared.idle and self.required_step(idle_too=False) is not None

    def is_owed_a_turn(self, instance: RuleInstance) -> bool:
        """Whether it is enabled, even if a change of order alone is a step that holds idle ones back."""
        here = self.states[-1]
        return self.is_enabled(instance, optional_too=False) and not (
            instance.rule.declared.idle
            and any(
                outcome.state != here and not outcome.is_optional
                for other in self.actions()
                if not (other.rule.declared.optional or other.rule.declared.idle)
                for outcome in self.moves(other)
            )
        )

    def enabled(self) -> list[RuleInstance]:
        return list(filter(self.is_enabled, self.actions()))

    def retrace(self, start: int) -> Iterator[int]:
        """Visit each state of the route from this one on, and end where the cursor is now."""
        moves, states = self.route.moves[start:], self.states[start + 1 :]
        self.go_back(start)
        for move, state in zip_longest(moves, states):
            yield self.depth
            self.follow(Outcome(move, state))
