"""One set of real objects, which takes steps and judges properties."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from mcheck._real.building import Hosts
from mcheck._real.describe import Describer, source_at, source_of
from mcheck._real.executor import Executor, raised
from mcheck._real.explaining.explanation import failing_parts
from mcheck._real.instances import RuleInstance, domain_terms, truth
from mcheck._real.routes import Move
from mcheck._real.runs import RecordingRun, RepeatingRun, ValueRun
from mcheck._results.result import Choice, Explanation, Source
from mcheck._runtime.errors import Refusal
from mcheck._runtime.execution import Run
from mcheck._runtime.hosts import fields, own_dict
from mcheck._runtime.places import raising_line
from mcheck._spec.network import Network
from mcheck._spec.process import DONE
from mcheck._spec.rules import LEDGER, Computed, Keys, Ledger, Rule, World
from mcheck._values.freeze import Attributes, Freezer
from mcheck._values.terms import Term, without_order
from mcheck._values.thaw import Thawer

_MCHECKS_OWN = (Network, Ledger)  # the order of their dicts means nothing


class Failure(NamedTuple):
    """How a property failed."""

    message: str
    source: Source | None


class State(NamedTuple):
    """The contents of real objects, for telling whether they have been in a state before."""

    attributes: Term
    processes: frozenset[Term]  # where each that has started stands

    def unordered(self) -> State:
        """The same for states that differ only in the order of their dicts and attributes."""
        return State(without_order(self.attributes), frozenset(map(without_order, self.processes)))


class Stepper:
    """Real objects that only ever go forward. Close it, since its processes are threads."""

    def __init__(self, executor: Executor, hosts: Hosts, initial_choices: list[Choice]) -> None:
        self.executor, self.hosts, self.world = executor, hosts, hosts.world
        self.initial_choices = initial_choices
        self.describer = Describer(executor.codec, self.world)
        self.by_term = {hosts.terms[key]: host for key, host in self.world.hosts.items()}

    def __enter__(self) -> Stepper:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for process in reversed(self.world.processes.values()):
            process.abandon()
        for host in self.by_term.values():
            self.executor.codec.remove_host(host, own_dict(host))

    def _execute(
        self, run: Run, body: Callable[..., Any], instance: RuleInstance
    ) -> tuple[Any, BaseException | None]:
        values = map(Thawer(self.executor.codec, self.by_term).thaw, instance.terms)
        with _blamed_on(instance):
            return self.executor.execute(run, body, self.world, *values)

    def _look(self, body: Callable[..., Any], instance: RuleInstance) -> tuple[Any, BaseException | None]:
        return self._execute(ValueRun("property", (), self.executor.codec), body, instance)

    def perform(self, run: Run, instance: RuleInstance) -> BaseException | None:
        """Run one branch of a step. After an exception, Disabled included, the objects are half changed."""
        return self._execute(run, instance.rule.body, instance)[1]

    def take(self, move: Move) -> tuple[RecordingRun, BaseException | None]:
        run = RepeatingRun("step", (), self.describer, move.choices)
        return run, self.perform(run, move.instance)

    def has_returned(self, instance: RuleInstance) -> bool:
        """Whether this is a process that has come to its end."""
        rule, ledger = instance.rule, self.world.hosts[LEDGER]
        return rule.process and ledger.processes.get((rule.owner, rule.name, *instance.values)) == DONE

    def state(self) -> State:
        """Raises Uncapturable if the objects hold something that no state can."""
        codec, users, ours = self.executor.codec, Attributes(), Attributes()
        for term, host in self.by_term.items():
            held = ours if issubclass(type(host), _MCHECKS_OWN) else users
            held.update({(term, name): value for name, value in fields(host).items()})
        attributes = ("tuple", Freezer(codec, exact=True).freeze(users), Freezer(codec).freeze(ours))
        places = [(key, process.position()) for key, process in self.world.processes.items()]
        return State(attributes, frozenset((":", Freezer(codec).freeze(key), at) for key, at in places if at))

    def domains(self, rule: Rule) -> tuple[frozenset[Term], ...]:
        """The values that each of a rule's domains has in this state."""
        run = ValueRun("property", (), self.executor.codec)

        def values_of(domain: Any) -> Any:
            if not isinstance(domain, Keys | Computed):
                return domain
            host = self.world.hosts[domain.host]
            return domain.function(host) if domain.function else getattr(host, domain.name)

        def every() -> tuple[frozenset[Term], ...]:
            return tuple(
                domain_terms(run, name, each, values_of(each)) for name, each in rule.domains.items()
            )

        with _blamed_on(RuleInstance(rule, (), ())):
            found, error = self.executor.execute(run, every)
            if error:
                raise raised(error, "A domain has to work in every state.")
        return tuple(found)

    def explain(self, instance: RuleInstance) -> str:
        """What a STUCK or BOUND rule has to say. This may spoil the objects."""
        assert instance.rule.explain
        run = RecordingRun("property", (), self.describer)
        return str(self._execute(run, instance.rule.explain, instance)[0])

    def judge(self, instance: RuleInstance, before: Stepper | None = None) -> Failure | None:
        """How a predicate fails here, if it does."""
        self.world.before = before.world if before else None
        answer, error = self._look(instance.rule.body, instance)
        with _blamed_on(instance):
            if truth(instance.rule, answer, error):
                return None
        line = raising_line(error.__traceback__) if error else None
        return Failure(str(error or ""), source_at(line) or source_of(instance.rule.function))

    def image(self, rule: Rule) -> Term:
        """What a refinement's mapping gives here."""
        instance = RuleInstance(rule, (), ())
        answer, error = self._look(lambda world: rule.function(world.hosts[rule.host]), instance)  # type: ignore[misc]
        with _blamed_on(instance):
            if error:
                raise raised(error, "A mapping has to give an answer in every state.")
        return Freezer(self.executor.codec).freeze(answer)

    def dissect(self, instance: RuleInstance, state: int) -> Explanation | None:
        """Explain which subexpressions failed. Call it after `judge`; `state` is the index in the trace."""
        rule = instance.rule

        def call(function: Callable[..., Any]) -> tuple[Any, BaseException | None]:
            def body(world: World, *values: Any) -> Any:
                hosts = [side.hosts[rule.host] for side in (world, world.before) if side]
                return function(*hosts, **dict(zip(rule.domains, values, strict=True)))

            return self._look(body, instance)

        parts = failing_parts(rule.function, call, self.executor, self.describer)
        return Explanation(state, parts) if parts else None


@contextmanager
def _blamed_on(instance: RuleInstance) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise instance.error(refusal.fact, refusal.line) from None
