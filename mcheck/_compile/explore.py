"""Runs one instance in one state, along every branch of its choices."""

from __future__ import annotations

import dis
from array import array
from functools import cache
from math import prod
from types import CodeType
from typing import Any, NamedTuple

from mcheck._compile.execution import NewCode, Record, Trial
from mcheck._compile.initial import uncapturable
from mcheck._compile.instances import OUTSIDE, Instance
from mcheck._compile.runner import Runner, Stale, raised
from mcheck._compile.tracked import Stage, Tracked
from mcheck._compile.values.freeze import Uncapturable
from mcheck._model.places import code_of
from mcheck._model.rules import Rule
from mcheck._model.runtime import MAX_BRANCHES, MAX_CHOICES, Disabled, Refusal

_MANY_BRANCHES = 500


class Branch(NamedTuple):
    writes: dict[int, int] | None  # None if it raised
    run: Tracked


class Outcome(NamedTuple):
    answer: Any  # of a predicate or a probe
    branches: list[Branch]  # of an action
    record: Record


class Explorer:
    def __init__(self, runner: Runner, stage: Stage) -> None:
        self.runner = runner
        self.stage = stage
        self.layout = stage.layout
        self.vectors: tuple[array[int], ...] = ()
        self.met_new_code = False
        self._states: tuple[bytes, bytes | None] | None = None

    def enter(self, state: bytes, before: bytes | None = None) -> None:
        if self._states != (state, before):
            self._states, unpack = (state, before), self.layout.unpack
            self.vectors = (unpack(state),) if before is None else (unpack(state), unpack(before))
            self.layout.vectors = self.vectors

    def attempt(self, instance: Instance, trial: Trial) -> Outcome:
        while True:
            try:
                if instance.mode in ("action", "stuck"):
                    return self._step(instance, trial, Record())
                return self._predicate(instance, trial, Record())
            except (NewCode, Stale):
                self.met_new_code, trial = True, trial._replace(audited=True)
            except Uncapturable as error:
                raise instance.error(uncapturable(error).fact) from None
            except Refusal as refusal:
                raise instance.error(refusal.fact, refusal.line) from None

    def _step(self, instance: Instance, trial: Trial, record: Record) -> Outcome:
        branches: list[Branch] = []
        script: list[int] | None = []
        for count in range(MAX_BRANCHES + 1):
            if script is None:
                return Outcome(False if instance.mode == "stuck" else None, branches, record)
            run = Tracked("step", script, self.stage, self.vectors, trial, record)
            try:
                answer, error = self.runner.execute(run, instance.perform, self.stage.world, run)
                if type(error) is not Disabled:
                    if instance.mode == "stuck":
                        return Outcome(True, [], record)
                    if answer is not OUTSIDE:
                        branches.append(Branch(None if error else run.writes(instance.step), run))
            finally:
                run.release()
            if count == _MANY_BRANCHES and self._is_hopeless(instance, run):
                break
            script = run.next_script() if run.widths else None
        raise Refusal(
            f"has more than {MAX_BRANCHES:,} branches in one state. Choose among a few typical values."
        )

    def _is_hopeless(self, instance: Instance, run: Tracked) -> bool:
        """Whether branches far apart all have so many choices that counting up to the limit is no use."""
        for pattern in ([MAX_BRANCHES], [0, MAX_BRANCHES], [MAX_BRANCHES, 0], [0, 0, 1]):
            if prod(run.widths) < 100 * MAX_BRANCHES:
                return False
            run = Tracked("step", pattern * MAX_CHOICES, self.stage, self.vectors, run.trial, Record())
            try:
                self.runner.execute(run, instance.perform, self.stage.world, run)
            finally:
                run.release()
        return prod(run.widths) >= 100 * MAX_BRANCHES

    def _predicate(self, instance: Instance, trial: Trial, record: Record) -> Outcome:
        run = Tracked("property", (), self.stage, self.vectors, trial, record)
        try:
            answer, error = self.runner.execute(run, instance.perform, self.stage.world, run)
            if instance.mode != "probe":
                answer = True if answer is OUTSIDE else truth(instance.rule, answer, error)
            elif error:
                raise raised(error, "A domain has to work in every state.")
            writes = run.writes(instance.step)
        finally:
            run.release()
        for target, number in writes.items():
            index = ~target if target < 0 else target
            if self.vectors[target < 0][index] != number:
                raise Refusal(
                    f"changes {self.layout.slots[index].cell.name}, but may only look at the state. Work on "
                    "a copy, and mind that reading a missing key of a defaultdict adds it: use .get()."
                )
            record.reads[target] = None  # where the slot holds something else, this write is a change
        return Outcome(answer, [], record)

    def effect(self, outcome: Outcome) -> Any:
        """What two executions in this state must agree on."""
        vector = self.vectors[0]
        return outcome.answer, {
            None
            if writes is None
            else frozenset([pair for pair in writes.items() if vector[pair[0]] != pair[1]])
            for writes, _ in outcome.branches
        }


def truth(rule: Rule, answer: Any, error: BaseException | None) -> bool:
    """What a property's result means."""
    if isinstance(error, AssertionError) and rule.kind != "after":
        return False
    if error:
        raise raised(error, "A property has to give an answer in every state.")
    if type(answer) is bool:
        return answer
    if answer is not None:
        raise Refusal(
            f"returns a {type(answer).__name__}. Return True or False, as bool(...) does, or use assert."
        )
    if not may_assert(rule):
        raise Refusal("returns None and has no assert, so it could never fail. Is a return missing?")
    return True


def may_assert(rule: Rule) -> bool:
    code = code_of(rule.function)
    return code is not None and _asserts(code)


@cache
def _asserts(code: CodeType) -> bool:
    return (
        "AssertionError" in code.co_names
        or any(
            instruction.opname == "LOAD_ASSERTION_ERROR"
            or (instruction.opname == "LOAD_COMMON_CONSTANT" and "AssertionError" in instruction.argrepr)
            for instruction in dis.get_instructions(code)
        )
        or any(_asserts(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    )
