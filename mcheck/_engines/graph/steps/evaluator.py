"""Runs one instance in one state, along every branch of its choices."""

from __future__ import annotations

from array import array
from math import prod
from typing import Any, NamedTuple

from mcheck._engines.graph.audit.runner import Runner, Stale
from mcheck._engines.graph.layout.slots import Slot
from mcheck._engines.graph.steps.instances import OUTSIDE, Instance
from mcheck._engines.graph.tracking.tracked import ProxySet, Tracked
from mcheck._engines.graph.tracking.trials import NewCode, Record, Trial
from mcheck._real.executor import raised
from mcheck._real.instances import truth
from mcheck._runtime.errors import Disabled, Refusal
from mcheck._runtime.execution import (
    MAX_BRANCHES,
    MAX_CHOICES,
    SKIPPED_A_CHOICE,
    TOO_MANY_BRANCHES,
    UNRUN,
    branches,
    is_unrun,
)
from mcheck._spec.kinds import Kind
from mcheck._values.codec import Uncapturable
from mcheck._values.freeze import Freezer, uncapturable
from mcheck._values.terms import Term, tagged
from mcheck._values.thaw import Thawer

_MANY_BRANCHES = 500
_MOST_RETRIES = 500


class Branch(NamedTuple):
    writes: dict[int, int] | None  # None if it raised
    run: Tracked


class Outcome(NamedTuple):
    answer: Any  # of a predicate or a probe
    branches: list[Branch]  # of an action
    record: Record


class Evaluator:
    """Runs instances on the proxies, in the state that it was last told to `enter`."""

    def __init__(self, runner: Runner, proxy_set: ProxySet) -> None:
        self.runner = runner
        self.proxy_set = proxy_set
        self.layout = proxy_set.layout
        self.vectors: tuple[array[int], ...] = ()
        self.met_new_code = False
        self._states: tuple[bytes, bytes | None] | None = None

    def enter(self, state: bytes, before: bytes | None = None) -> None:
        if self._states != (state, before):
            self._states, unpack = (state, before), self.layout.unpack
            self.vectors = (unpack(state),) if before is None else (unpack(state), unpack(before))
            self.layout.vectors = self.vectors

    def attempt(self, instance: Instance, trial: Trial) -> Outcome:
        for _ in range(_MOST_RETRIES):
            try:
                if instance.kind in (Kind.ACTION, Kind.STUCK, Kind.REFINES):
                    return self._step(instance, trial, Record())
                return self._predicate(instance, trial, Record())
            except (NewCode, Stale):
                self.met_new_code, trial = True, trial._replace(audited=True)
            except Uncapturable as error:
                raise instance.error(uncapturable(error).fact) from None
            except Refusal as refusal:
                raise instance.error(refusal.fact, refusal.line) from None
        raise instance.error(
            "makes new code or new globals each time that it runs, as exec() and eval() can, so mcheck never "
            "finishes preparing it. Compile that code once, at the top of the module."
        )

    def _probe(self, instance: Instance, run: Tracked) -> None:
        """Run it, and drop its answer and its writes."""
        try:
            self.runner.execute(run, instance.perform, self.proxy_set.world, run)
        finally:
            run.release()

    def _step(self, instance: Instance, trial: Trial, record: Record) -> Outcome:
        found: list[Branch] = []
        runs = branches(lambda script: Tracked("step", script, self.proxy_set, self.vectors, trial, record))
        for count, run in enumerate(runs):
            try:
                answer, error = self.runner.execute(run, instance.perform, self.proxy_set.world, run)
                if run.skipped_a_choice:
                    raise Refusal(SKIPPED_A_CHOICE)
                if is_unrun(answer):
                    raise Refusal(UNRUN)
                if type(error) is not Disabled:
                    if instance.kind is Kind.STUCK:
                        if not run.is_optional:
                            return Outcome(True, [], record)
                    elif answer is not OUTSIDE:
                        found.append(Branch(None if error else run.writes(instance.step), run))
            finally:
                run.release()
            if count == MAX_BRANCHES or (count == _MANY_BRANCHES and self._is_hopeless(instance, run)):
                raise Refusal(TOO_MANY_BRANCHES)
        return Outcome(False if instance.kind is Kind.STUCK else None, found, record)

    def _is_hopeless(self, instance: Instance, run: Tracked) -> bool:
        """Whether branches far apart all have so many choices that counting up to the limit is no use."""
        for pattern in ([MAX_BRANCHES], [0, MAX_BRANCHES], [MAX_BRANCHES, 0], [0, 0, 1]):
            if prod(run.widths) < 100 * MAX_BRANCHES:
                return False
            run = Tracked("step", pattern * MAX_CHOICES, self.proxy_set, self.vectors, run.trial, Record())
            self._probe(instance, run)
        return prod(run.widths) >= 100 * MAX_BRANCHES

    def _predicate(self, instance: Instance, trial: Trial, record: Record) -> Outcome:
        run = Tracked("property", (), self.proxy_set, self.vectors, trial, record)
        try:
            answer, error = self.runner.execute(run, instance.perform, self.proxy_set.world, run)
            if instance.kind is not None:
                answer = True if answer is OUTSIDE else truth(instance.rule, answer, error)
            elif error:
                raise raised(error, "A domain has to work in every state.")
            writes = run.writes(instance.step)
        finally:
            run.release()
        for target, number in writes.items():
            index = ~target if target < 0 else target
            if not self._is_alike(self.layout.slots[index], self.vectors[target < 0][index], number):
                raise Refusal(
                    f"changes {self.layout.slots[index].cell.name}, but may only look at the state. Work on "
                    "a copy, and mind that reading a missing key of a defaultdict adds it: use .get()."
                )
            record.reads[target] = None  # where the slot holds something else, this write is a change
        return Outcome(answer, [], record)

    def _is_alike(self, slot: Slot, one: int, other: int) -> bool:
        """Whether two values of a slot differ in no more than their cached properties."""

        def without_caches(number: int) -> Term:
            freezer = Freezer(self.layout.codec)
            freezer.caches = False
            value = Thawer(self.layout.codec, self.proxy_set.proxies[0]).thaw(slot.terms[number])
            return freezer.freeze(value, ordered=slot.cell.ordered)

        if one == other:
            return True
        has_objects = all(any(tagged(slot.terms[number], "object")) for number in (one, other))
        return has_objects and without_caches(one) == without_caches(other)

    def effect(self, outcome: Outcome) -> Any:
        """What two executions in this state must agree on."""
        vector = self.vectors[0]
        return outcome.answer, {
            None
            if writes is None
            else frozenset([pair for pair in writes.items() if vector[pair[0]] != pair[1]])
            for writes, _ in outcome.branches
        }
