"""The instances of a rule: one for each combination of its domains' values.

A domain that depends on the state has a *probe*, a step that does nothing but report the domain's
values. Each new value makes new instances, and each of those begins by testing that its value is there.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from itertools import product
from typing import Any

from mcheck._engines.graph.layout.slots import Cell, Slot
from mcheck._engines.graph.tracking.tracked import ProxySet
from mcheck._engines.graph.tracking.trials import Execution
from mcheck._engines.graph.tracking.views import DictView, SetView
from mcheck._real.executor import model_error
from mcheck._real.instances import RuleInstance, domain_terms, mutable_value
from mcheck._runtime.errors import ModelError
from mcheck._spec.kinds import Kind, When
from mcheck._spec.rules import Computed, Keys, Rule, World
from mcheck._spec.symmetric import Identity, Symmetric
from mcheck._values.freeze import immutable_term
from mcheck._values.terms import Term, order_key, tagged
from mcheck._values.thaw import Thawer

OUTSIDE: Any = object()  # the answer of an instance whose value is not in its domain


class RuleStats:
    """What the rules that share one piece of the user's code have cost."""

    def __init__(self, routine: int) -> None:
        self.routine = routine  # the number under which the machine counts its own runs
        self.translated = False
        self.misses = self.calls = self.paths = 0  # of Python's
        self.seconds = 0.0
        self.credit = 0  # executions that its order audits have used
        self.uninstrumented = False
        self.reads: set[int] = set()  # every slot that Python saw it read
        self.wide: tuple[int, str, tuple[str, int] | None] = (0, "", None)
        self.fallbacks: Counter[tuple[str, tuple[str, int] | None]] = (
            Counter()
        )  # why and where the machine bailed


class Instance(RuleInstance):
    """An instance as the core knows it, under the number `step`."""

    __slots__ = ("family", "kind", "paths", "step")

    def __init__(self, family: Family, terms: tuple[Term, ...], values: tuple[Any, ...]) -> None:
        super().__init__(family.rule, terms, values)
        self.family = family
        self.kind: Kind | None = self.rule.kind  # None for a probe
        self.step = -1
        self.paths = 0

    def perform(self, world: World, run: Execution) -> Any:
        family = self.family
        if family.guarded:
            mode, run.mode = run.mode, "property"
            for position in family.guarded:
                if not family.contains(world, run, position, self.terms[position], self.values[position]):
                    return OUTSIDE
            run.mode = mode
        return self.rule.body(world, *self.values)

    def order(self) -> tuple[Any, ...]:
        """Sorts instances alike in every run."""
        return self.family.number, *map(order_key, self.terms)

    def has_identity(self) -> bool:
        owner = immutable_term(self.family.proxy_set.layout.codec, self.rule.owner) or ()
        return any(tagged(("tuple", *owner, *self.terms), "id"))


class Probe(Instance):
    """A step that does nothing but report the values that one domain has in a state."""

    __slots__ = ("position",)

    def __init__(self, family: Family, position: int) -> None:
        super().__init__(family, (), ())
        self.kind = None
        self.position = position

    def perform(self, world: World, run: Execution) -> Cell | frozenset[Term]:
        """The domain's values, or the cell whose keys they are."""
        held = self.family.held(world, self.position)
        return held.cell if type(held) in (SetView, DictView) else self.family.terms(run, self.position, held)

    def error(self, fact: str, line: tuple[str, int] | None = None) -> ModelError:
        title = f"The domain {self.family.names[self.position]} of {self.rule.title}"
        return model_error(
            title, self.family.domains[self.position].function or self.rule.function, fact, line
        )


class Family:
    """The instances of one rule. It gains more as the search finds new values in its domains."""

    def __init__(
        self,
        number: int,
        rule: Rule,
        stats: RuleStats,
        proxy_set: ProxySet,
        register: Callable[[Instance], None],
    ) -> None:
        self.number = number
        self.rule = rule
        self.stats = stats
        self.proxy_set = proxy_set
        self.register = register
        self.names = list(rule.domains)
        self.domains = list(rule.domains.values())
        self.fixed = rule.fixed or rule.kind.when is When.PATH
        varying = [at for at, domain in enumerate(self.domains) if isinstance(domain, Keys | Computed)]
        self.guarded = [] if self.fixed else varying
        self.probes = [Probe(self, position) for position in varying]
        self.known: list[dict[Term, Any]] = [{} for _ in self.domains]
        self.instances: list[Instance] = []
        self._constant: dict[int, frozenset[Term]] = {}  # the values of domains that the codec keeps, by id
        self._followed: set[tuple[int, Cell]] = set()

    def open(self) -> None:
        """Make the instances whose values are given outright."""
        if not self.domains:
            self._add((), ())
        for position, domain in enumerate(self.domains):
            if not isinstance(domain, Keys | Computed):
                self.offer(position, [self._given(position, value) for value in domain])

    def _given(self, position: int, value: Any) -> Term:
        frozen = immutable_term(self.proxy_set.layout.codec, value)
        if frozen is None:
            raise model_error(self.rule.title, self.rule.function, mutable_value(self.names[position], value))
        return frozen[0]

    def held(self, world: World, position: int) -> Any:
        domain = self.domains[position]
        host = world.hosts[domain.host]
        if type(domain) is Computed or (
            domain.function and (self.fixed or domain.name not in host._mc_stored)
        ):
            return domain.function(host)
        held = host._mc_view(domain.name)
        return held if type(held) in (SetView, DictView) else getattr(host, domain.name)

    def terms(self, run: Execution, position: int, held: Any) -> frozenset[Term]:
        return domain_terms(run, self.names[position], self.domains[position], held)

    def contains(self, world: World, run: Execution, position: int, term: Term, value: Any) -> bool:
        held = self.held(world, position)
        if type(held) in (SetView, DictView):
            slot = self.proxy_set.layout.item(held.cell, value)
            return slot is not None and slot.key[3] == term and value in held
        if type(held) is Symmetric or type(held) is range:
            return type(value) in (Identity, int) and value in held
        if id(held) not in run.codec.known or id(held) in run.codec.outside:
            return term in self.terms(run, position, held)
        if id(held) not in self._constant:
            self._constant[id(held)] = self.terms(run, position, held)
        return term in self._constant[id(held)]

    def follow(self, position: int, cell: Cell) -> None:
        """Make instances for each key that an attribute ever has."""
        accept = self.domains[position].accept

        def appeared(slot: Slot) -> None:
            if accept is None or accept(slot.member):
                self.offer(position, [slot.key[3]])

        if (position, cell) not in self._followed:
            self._followed.add((position, cell))
            cell.listeners.append(appeared)
            for slot in list(cell.everything.slots):
                appeared(slot)

    def offer(self, position: int, terms: Collection[Term]) -> None:
        known, thawer = self.known[position], Thawer(self.proxy_set.layout.codec, self.proxy_set.proxies[0])
        for term in sorted({term for term in terms if term not in known}, key=order_key):
            known[term] = thawer.thaw(term)
            axes = [{term: known[term]} if other is known else other for other in self.known]
            for pairs in product(*(axis.items() for axis in axes)):
                self._add(*zip(*pairs, strict=True))

    def _add(self, terms: tuple[Term, ...], values: tuple[Any, ...]) -> None:
        self.instances.append(Instance(self, terms, values))
        self.register(self.instances[-1])
