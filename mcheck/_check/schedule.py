"""Runs one chosen schedule on real objects."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from mcheck._check.limits import Limits
from mcheck._check.options import Options
from mcheck._check.result import Step
from mcheck._check.session import Session, all_params
from mcheck._check.stepper import Real, Stepper, heading
from mcheck._check.traces import label, told
from mcheck._compile.instances import Instance
from mcheck._compile.runner import Runner
from mcheck._model.errors import UsageError
from mcheck._model.protocol import Protocol
from mcheck._model.rules import PROTOCOL
from mcheck._model.runtime import Disabled, Refusal

P = TypeVar("P", bound=Protocol)


class Ran(NamedTuple, Generic[P]):
    """What one schedule did."""

    state: P  # the protocol's real object, whose tools now act as the objects that they hold
    log: list[Step]


def run(protocol: type[P], schedule: Iterable[Any], params: Mapping[str, Any] | None = None) -> Ran[P]:
    """Take these steps in order, on real objects, and return the final state and the log.

    An entry names a process, by its argument (`"A"`) or in full (`"editor(A)"`), or an action. In a tuple,
    the name is followed by the options that the step's choices take; otherwise each takes its first, so
    that tool calls succeed. A step that cannot be taken, or a process left unfinished, raises `ModelError`.
    """
    if not (isinstance(protocol, type) and issubclass(protocol, Protocol)):
        raise UsageError(f"Expected a subclass of mcheck.Protocol, not {protocol!r}.")
    if not isinstance(schedule, Iterable) or not isinstance(params or {}, Mapping):
        raise UsageError(
            "Give a list of names and a dict: mcheck.run(P, schedule=['A', 'B'], params={'n': 2})."
        )
    entries, given = list(schedule), dict(params or {})
    all_params(protocol, given)
    with Runner() as runner:
        session = Session(runner, protocol, given, Limits(Options(threads=1)))
        with session.persist(lambda: Stepper(session.compile(symmetry=False), 0)) as stepper:
            walk = _Walk(stepper)
            log = [walk.take(number, entry) for number, entry in enumerate(entries, 1)]
            walk.check_finished()
            return Ran(stepper.world.hosts[PROTOCOL], log)


class _Chosen(Real):
    """A step whose choices are given as values."""

    wanted: list[Any]

    def pick(self, options: list[Any], label: str | None) -> int:
        if self.wanted:
            value = self.wanted.pop(0)
            matching = [at for at, option in enumerate(options) if value in (option, str(option))]
            if not matching:
                listed = ", ".join(map(repr, options))
                self.abort(
                    Refusal(f"cannot choose {value!r}, as the schedule says. The options are: {listed}.")
                )
            self.script.append(matching[0])
        return super().pick(options, label)


class _Walk:
    def __init__(self, stepper: Stepper) -> None:
        self.stepper = stepper
        steps = [step for step in stepper.compiled.steps if step.mode == "action"]
        self.processes = [step for step in steps if step.rule.process]
        self.titles = {step: self._title(step) for step in steps}
        self.state = stepper.describer.state()

    def _title(self, step: Instance) -> str:
        if step.rule.process:
            return str(heading(step, self.stepper.describer)[0])
        return label(self.stepper.compiled, step)

    def _find(self, name: object, where: str) -> Instance:
        def aliases(step: Instance) -> list[str]:
            arguments = ", ".join(map(str, step.values))
            full = [step.rule.name, f"{step.rule.name}({arguments})", label(self.stepper.compiled, step)]
            return [*full, arguments] if step.rule.process else full

        found = [step for step, title in self.titles.items() if title == str(name)]
        found = found or [step for step in self.titles if str(name) in aliases(step)]
        if len(found) != 1:
            fact = "could be any of" if found else "names no step. The steps are"
            raise UsageError(
                f"{where} {fact}: {', '.join(self.titles[step] for step in found or self.titles)}."
            )
        return found[0]

    def _is_finished(self, step: Instance) -> bool:
        """By the part of no_deadlock that belongs to this process."""
        ours = (step.rule.title, step.rule.owner, step.terms)
        stuck = (other for other in self.stepper.compiled.steps if other.mode == "stuck")
        check = next(other for other in stuck if (other.rule.title, other.rule.owner, other.terms) == ours)
        return self.stepper.take(check, ())[1] is None

    def take(self, number: int, entry: Any) -> Step:
        name, *wanted = entry if isinstance(entry, tuple) and entry else (entry,)
        where = f"Step {number} of the schedule, {name!r},"
        step = self._find(name, where)
        if step.rule.process and self._is_finished(step):
            raise UsageError(f"{where} names a process that has finished. Remove it.")
        run = _Chosen("step", (), self.stepper.describer)
        run.wanted = wanted
        try:
            error = self.stepper.perform(run, step)
        except Refusal as refusal:
            raise step.error(refusal.fact, refusal.line) from None
        if isinstance(error, Disabled):
            raise UsageError(f"{where} cannot be taken: a wait_until() or require() is false there.")
        if error:
            error.add_note(f"{where} raised this.")
            raise error
        if wanted:
            raise UsageError(f"{where} has no choice left for {wanted[0]!r}. Remove it.")
        before, self.state = self.state, self.stepper.describer.state()
        return told(step, run, before, self.state)

    def check_finished(self) -> None:
        if left := [self.titles[step] for step in self.processes if not self._is_finished(step)]:
            raise UsageError(f"The schedule leaves {', '.join(left)} unfinished. Add the steps that remain.")
