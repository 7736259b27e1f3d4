"""Runs one chosen schedule on real objects."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from mcheck._real.instances import RuleInstance
from mcheck._real.model import Model, as_written
from mcheck._real.routes import Move
from mcheck._real.runs import RecordingRun
from mcheck._real.stepper import Stepper
from mcheck._real.traces import TraceBuilder
from mcheck._results.masked import masked
from mcheck._results.result import Step
from mcheck._runtime.errors import Disabled, Refusal, UsageError
from mcheck._spec.kinds import Kind
from mcheck._spec.protocol import Protocol
from mcheck._spec.rules import PROTOCOL

P = TypeVar("P", bound=Protocol)


class Ran(NamedTuple, Generic[P]):
    """What one schedule did."""

    state: P  # the protocol's real object, whose tools now act as the objects that they hold
    log: list[Step]


def run(protocol: type[P], schedule: Iterable[Any], params: Mapping[str, Any]) -> Ran[P]:
    with as_written(protocol, params) as model, model.first_objects() as stepper:
        walk = _Walk(model, stepper)
        for number, entry in enumerate(list(schedule), 1):
            walk.take(number, entry)
        walk.check_finished()
        return Ran(stepper.world.hosts[PROTOCOL], masked(walk.builder.trace.steps))


class _Chosen(RecordingRun):
    """A step whose choices are given as values."""

    wanted: list[Any]

    def _allowed(self, options: Sequence[Any], label: str | None) -> Sequence[int]:
        if not self.wanted:
            return [0]
        value = self.wanted.pop(0)
        matching = [at for at, option in enumerate(options) if value in (option, str(option))]
        if not matching:
            listed = ", ".join(map(repr, options))
            self.abort(Refusal(f"cannot choose {value!r}, as the schedule says. The options are: {listed}."))
        return matching


class _Walk:
    """Finds the step that each entry of a schedule names, and takes it."""

    def __init__(self, model: Model, stepper: Stepper) -> None:
        self.model, self.stepper, self.builder = model, stepper, TraceBuilder(model, stepper)

    def _instances(self, kind: Kind) -> list[RuleInstance]:
        return list(self.model.instances(self.model.rules(kind), self.stepper))

    def _find(self, name: object, where: str) -> RuleInstance:
        def aliases(step: RuleInstance) -> list[str]:
            arguments = ", ".join(map(str, step.values))
            full = [step.rule.name, f"{step.rule.name}({arguments})"]
            return [*full, arguments] if step.rule.process else full

        steps, label = self._instances(Kind.ACTION), self.model.label
        found = [step for step in steps if label(step) == str(name)]
        found = found or [step for step in steps if str(name) in aliases(step)]
        if len(found) != 1:
            fact = "could be any of" if found else "names no step. The steps are"
            raise UsageError(f"{where} {fact}: {', '.join(map(label, found or steps))}.")
        return found[0]

    def _is_finished(self, step: RuleInstance) -> bool:
        """By the part of no_deadlock that belongs to this process. A daemon has none."""
        if step.rule.declared.daemon:
            return self.stepper.has_returned(step)
        ours = (step.rule.title, step.rule.owner, step.terms)
        checks = self._instances(Kind.STUCK)
        check = next(other for other in checks if (other.rule.title, other.rule.owner, other.terms) == ours)
        return self.stepper.take(Move(check, []))[1] is None

    def take(self, number: int, entry: Any) -> None:
        name, *wanted = entry if isinstance(entry, tuple) and entry else (entry,)
        where = f"Step {number} of the schedule, {name!r},"
        step = self._find(name, where)
        if step.rule.process and self._is_finished(step):
            raise UsageError(f"{where} names a process that has finished. Remove it.")
        run = _Chosen("step", (), self.stepper.describer)
        run.wanted = wanted
        error = self.stepper.perform(run, step)
        if isinstance(error, Disabled):
            raise UsageError(f"{where} cannot be taken: a wait_until() or require() is false there.")
        if error:
            error.add_note(f"{where} raised this.")
            raise error
        if wanted:
            raise UsageError(f"{where} has no choice left for {wanted[0]!r}. Remove it.")
        self.builder.add(step, run)

    def check_finished(self) -> None:
        processes = [step for step in self._instances(Kind.ACTION) if step.rule.process]
        owed = [step for step in processes if not step.rule.declared.daemon]
        if left := [self.model.label(step) for step in owed if not self._is_finished(step)]:
            raise UsageError(f"The schedule leaves {', '.join(left)} unfinished. Add the steps that remain.")
