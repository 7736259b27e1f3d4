"""A protocol with its parameters, ready to be run on real objects any number of times."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any, Literal

from mcheck._real.building import NO_INITIAL_STATE, Hosts, construct, init_error
from mcheck._real.describe import Describer
from mcheck._real.executor import Executor
from mcheck._real.instances import RuleInstance
from mcheck._real.routes import Route
from mcheck._real.runs import FollowingRun, RecordingRun, RepeatingRun, ValueRun
from mcheck._real.stepper import Stepper
from mcheck._results.data import Data, show
from mcheck._results.result import Choice
from mcheck._runtime.errors import Refusal
from mcheck._runtime.execution import Run, branches
from mcheck._spec.catalogue import Catalogue
from mcheck._spec.kinds import Kind
from mcheck._spec.protocol import all_params
from mcheck._spec.rules import Computed, Keys, Rule
from mcheck._values.terms import Term, order_key
from mcheck._values.thaw import Thawer


class Model:
    """Makes real objects, lists the instances of rules, and names them as traces do."""

    def __init__(
        self, executor: Executor, cls: type, params: Mapping[str, Any], first: Hosts, catalogue: Catalogue
    ) -> None:
        """`first` is what some run of `__init__` made. It serves to name hosts, and takes no steps."""
        self.executor, self.cls, self.params, self.catalogue = executor, cls, params, catalogue
        self.describer = Describer(executor.codec, first.world)
        self._thawer = Thawer(
            executor.codec, {first.terms[key]: host for key, host in first.world.hosts.items()}
        )
        self._instances: dict[tuple[Rule, tuple[Term, ...]], RuleInstance] = {}
        self._given: dict[Rule, list[RuleInstance]] = {}  # where no domain depends on the state
        self._headings: dict[RuleInstance, tuple[str | None, dict[str, Data]]] = {}

    def start(self, run: RecordingRun) -> Stepper | None:
        """Fresh objects, unless a guard rules this branch of `__init__` out."""
        hosts = _construct(self.executor, run, self.cls, self.params)
        return hosts and Stepper(self.executor, hosts, run.choices)

    def starts(self, wanted: Sequence[Choice] | None = None) -> Iterator[list[Choice]]:
        """The choices that give each initial state, or each one that makes the `wanted` ones."""
        for run in branches(partial(self.new_run, "init", self.describer, wanted)):
            if stepper := self.start(run):
                stepper.close()
                if wanted is None or len(run.choices) == len(wanted):
                    yield run.choices

    @staticmethod
    def new_run(
        mode: Literal["init", "step"],
        describer: Describer,
        wanted: Sequence[Choice] | None,
        script: list[int],
    ) -> RecordingRun:
        if wanted is None:
            return RecordingRun(mode, script, describer)
        return FollowingRun(mode, script, describer, wanted)

    def after(self, route: Route, steps: int | None = None) -> Stepper:
        """Fresh objects that have taken a route, or its first so many steps."""
        stepper = self.start(RepeatingRun("init", (), self.describer, route.start))
        if stepper is None:
            raise init_error(self.cls, "does not do the same each time.")
        try:
            for move in route.moves[:steps]:
                stepper.take(move)
        except BaseException:
            stepper.close()
            raise
        return stepper

    def first_objects(self) -> Stepper:
        """Fresh objects in the first initial state."""
        return self.after(Route(next(self.starts())))

    def rules(self, kind: Kind, name: str | None = None) -> list[Rule]:
        return [rule for rule in self.catalogue.rules if rule.kind is kind and name in (None, rule.name)]

    def instances(self, rules: Iterable[Rule], stepper: Stepper) -> Iterator[RuleInstance]:
        """Those that the domains give in the stepper's state, in the order of their values."""
        for rule in rules:
            found = self._given.get(rule)
            if found is None:
                axes = [sorted(terms, key=order_key) for terms in stepper.domains(rule)]
                found = [self._instance(rule, terms) for terms in product(*axes)]
                if not any(isinstance(domain, Keys | Computed) for domain in rule.domains.values()):
                    self._given[rule] = found
            yield from found

    def _instance(self, rule: Rule, terms: tuple[Term, ...]) -> RuleInstance:
        if (rule, terms) not in self._instances:
            self._instances[rule, terms] = RuleInstance(rule, terms, tuple(map(self._thawer.thaw, terms)))
        return self._instances[rule, terms]

    def order(self, instance: RuleInstance) -> tuple[Any, ...]:
        """Sorts instances alike in every run."""
        return self.catalogue.rules.index(instance.rule), *map(order_key, instance.terms)

    def heading(self, instance: RuleInstance) -> tuple[str | None, dict[str, Data]]:
        """Who takes a step, and the arguments that are shown."""
        if instance not in self._headings:
            rule = instance.rule
            named = dict(zip(rule.domains, instance.values, strict=True))
            actor, arguments = rule.shown(*instance.values) if rule.shown else (rule.owner, named)
            shown = {name: self.describer.value(value) for name, value in arguments.items()}
            self._headings[instance] = None if actor is None else str(actor), shown
        return self._headings[instance]

    def label(self, instance: RuleInstance) -> str:
        """A step as a call: `abort(r=rm2)`, or `voter1: retry`."""
        actor, arguments = self.heading(instance)
        if instance.rule.process and actor:
            return actor
        inside = ", ".join(f"{name}={show(value)}" for name, value in arguments.items())
        call = f"{instance.rule.name}({inside})" if inside else instance.rule.name
        return call if actor in (None, call, *arguments.values()) else f"{actor}: {call}"


def _construct(executor: Executor, run: Run, cls: type, params: Mapping[str, Any]) -> Hosts | None:
    try:
        return construct(executor, run, cls, params)
    except Refusal as refusal:
        raise init_error(cls, refusal.fact, refusal.line) from None


@contextmanager
def as_written(cls: type, params: Mapping[str, Any], constants: Mapping[int, str] = {}) -> Iterator[Model]:
    """The protocol with all of its properties, on the user's own functions.

    `constants` names objects, by id, that are already known to be outside the state.
    """
    all_params(cls, params)
    with Executor() as executor:
        executor.codec.outside.update(constants)
        yield model_of(executor, cls, params)


def model_of(
    executor: Executor, cls: type, params: Mapping[str, Any], only: Collection[str] | None = None
) -> Model:
    """`only` names the properties that it has, if not all."""
    executor.outside.adopt(cls, *params.values())
    runs = branches(lambda script: ValueRun("init", script, executor.codec))
    first = next(filter(None, (_construct(executor, run, cls, params) for run in runs)), None)
    if first is None:
        raise init_error(cls, NO_INITIAL_STATE)
    catalogue = Catalogue(cls, first.world, only, every=True)
    executor.outside.note_state(first.world.hosts.values())
    executor.outside.adopt(*{type(host): None for host in first.world.hosts.values()}, *catalogue.functions())
    return Model(executor, cls, params, first, catalogue)
