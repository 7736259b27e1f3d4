"""Runs a protocol forward on real objects: no cache, no copies, no symmetry."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from mcheck._check.data import Data, show
from mcheck._check.describe import Describer, source_at, source_of
from mcheck._check.explaining.explanation import failing_parts
from mcheck._check.result import Choice, Event, Explanation, Source
from mcheck._compile.compiled import Compiled
from mcheck._compile.execution import RECORDED, Execution, Record
from mcheck._compile.explore import truth
from mcheck._compile.initial import Facts, construct, facts_of
from mcheck._compile.instances import Instance
from mcheck._compile.resuming.held import without_held
from mcheck._compile.values.thaw import Thawer
from mcheck._model.calls import ARRIVES, REQUEST_LOST, Call
from mcheck._model.network_rules import agent_key
from mcheck._model.places import raising_line
from mcheck._model.rules import LEDGER, PROTOCOL, World
from mcheck._model.runtime import Disabled, Host, Refusal

_FAULTS = ("drop", "duplicate", "crash", "stop")
_MESSAGES = ("send", "deliver", "drop", "duplicate")


class Real(Execution):
    """An execution that notes what a trace shows."""

    def __init__(
        self, mode: Literal["init", "step", "property"], script: Iterable[int], describer: Describer
    ) -> None:
        super().__init__(mode, script, describer.codec, False, RECORDED, Record())
        self.describer = describer
        self.choices: list[Choice] = []
        self.events: list[Event] = []
        self.line: tuple[str, int] | None = None  # where the step is, if not at the start of its function

    def reach_new_code(self) -> bool:
        return False

    def pick(self, options: list[Any], label: str | None) -> int:
        position = super().pick(options, label)
        name = None if label is None else str(label)
        self.choices.append(Choice(name, self.describer.value(options[position]), position))
        return position

    def event(self, kind: str, source: object = "", target: object = "", *detail: Any) -> None:
        """`detail` is the message or a text, then a call's outcome as text, then whether it was a fault."""
        describer = self.describer
        lanes = [
            describer.name(lane) if issubclass(type(lane), Host) else str(lane) for lane in (source, target)
        ]
        what, outcome, fault = detail + ("", None, False)[len(detail) :]
        text = what if isinstance(what, str) and kind not in _MESSAGES else show(describer.value(what))
        result = None if outcome is None else str(outcome)
        self.events.append(Event(kind, lanes[0], lanes[1], text, result, bool(fault) or kind in _FAULTS))

    def reach(self, line: tuple[str, int] | None) -> None:
        self.line = self.line or line

    def calling(self, call: Call, caller: object) -> Callable[[Any, BaseException | None, str], None]:
        def spell(value: Any) -> str:
            return show(self.describer.value(value))

        position = len(self.events)
        self.event("call", caller, call.tool, call.spelling(spell))

        def answered(reply: Any, error: BaseException | None, fate: str) -> None:
            outcome = f"raises {type(error).__name__}" if error else spell(reply)
            if fate != ARRIVES:
                outcome += " before taking effect" if fate == REQUEST_LOST else " after taking effect"
            elif error and str(error):
                outcome += f": {error}"
            self.events[position] = replace(self.events[position], outcome=outcome, fault=fate != ARRIVES)

        return answered


class Failure(NamedTuple):
    message: str
    source: Source | None
    explanation: Explanation | None = None


def heading(instance: Instance, describer: Describer) -> tuple[str | None, dict[str, Data]]:
    """Who takes a step, and the arguments that are shown."""
    rule = instance.rule
    named = dict(zip(rule.domains, instance.values, strict=True))
    actor, arguments = rule.shown(*instance.values) if rule.shown else (rule.owner, named)
    shown = {name: describer.value(value) for name, value in arguments.items()}
    return None if actor is None else str(actor), shown


class Stepper:
    def __init__(self, compiled: Compiled, start: int) -> None:
        """Run `__init__` as for the initial state with this number."""
        self.compiled = compiled
        runner = compiled.runner
        run = Real("init", compiled.initial.script(start), Describer(runner.codec, compiled.cast.world))
        cast = construct(runner, run, compiled.cls, compiled.params)
        if cast is None:
            raise Refusal("has an __init__ that does not do the same each time.")
        self.cast, self.world = cast, cast.world
        self.initial_choices = run.choices
        self.describer = Describer(runner.codec, self.world)
        self._hosts = {cast.terms[key]: host for key, host in self.world.hosts.items()}

    def __enter__(self) -> Stepper:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self.world.cleanups:
            self.world.cleanups.pop()()

    def _execute(
        self, run: Real, body: Callable[..., Any], instance: Instance
    ) -> tuple[Any, BaseException | None]:
        values = map(Thawer(self.compiled.runner.codec, self._hosts).thaw, instance.terms)
        return self.compiled.runner.execute(run, body, self.world, *values)

    def take(self, instance: Instance, script: Iterable[int]) -> tuple[Real, BaseException | None]:
        """Run one branch of a step. After an exception, Disabled included, the objects are half changed."""
        run = Real("step", script, self.describer)
        return run, self.perform(run, instance)

    def perform(self, run: Real, instance: Instance) -> BaseException | None:
        return self._execute(run, instance.rule.body, instance)[1]

    def is_at(self, state: bytes) -> bool:
        """Whether the real objects hold what this vector stands for."""
        layout, ledger = self.compiled.layout, self.cast.terms[LEDGER]
        real, searched = facts_of(layout, self.cast), layout.facts(state)

        def comparable(facts: Facts) -> Facts:
            """A real process keeps its place on a stack, where a searched one keeps it in the ledger."""
            return {
                key: without_held(layout.slot(key), term, Thawer(layout.codec, self._hosts))
                for key, term in facts.items()
                if key[0] == "shared" or key[1] != ledger or key[2] == "spent"
            }

        return real == searched or comparable(real) == comparable(searched)

    def explain(self, instance: Instance) -> str:
        assert instance.rule.explain
        return str(self._execute(Real("property", (), self.describer), instance.rule.explain, instance)[0])

    def judge(self, instance: Instance, before: Stepper | None = None) -> Failure | None:
        """How a predicate fails here, if it does. Judging no_deadlock spoils the objects."""
        rule = instance.rule
        if rule.kind == "stuck":
            why = self.explain(instance)
            refused = isinstance(self.take(instance, ())[1], Disabled)
            return Failure(why, source_of(rule.function)) if refused else None
        self.world.before = before.world if before else None
        answer, error = self._execute(Real("property", (), self.describer), rule.body, instance)
        if truth(rule, answer, error):
            return None
        line = raising_line(error.__traceback__) if error else None
        return Failure(str(error or ""), source_at(line) or source_of(rule.function))

    def dissect(self, instance: Instance, state: int) -> Explanation | None:
        """The parts of a property that fail, once `judge` has found that it does. This is that `state`."""
        rule = instance.rule
        host = PROTOCOL if rule.owner is None else agent_key(rule.owner)

        def call(function: Callable[..., Any]) -> tuple[Any, BaseException | None]:
            def body(world: World, *values: Any) -> Any:
                hosts = [side.hosts[host] for side in (world, world.before) if side]
                return function(*hosts, **dict(zip(rule.domains, values, strict=True)))

            return self._execute(Real("property", (), self.describer), body, instance)

        parts = failing_parts(rule.function, call, self.compiled.runner.instruments, self.describer)
        return Explanation(state, parts) if parts else None
