"""The instances of a rule: one for each combination of its domains' values.

A domain that depends on the state has a *probe*, a step that does nothing but report the domain's
values. Each new value makes new instances, and each of those begins by testing that its value is there.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import islice, product
from typing import Any

from mcheck._compile.execution import Execution
from mcheck._compile.layout import Cell, Slot
from mcheck._compile.runner import model_error
from mcheck._compile.tracked import Stage
from mcheck._compile.values.freeze import immutable_term
from mcheck._compile.values.terms import Term, order_key, tagged
from mcheck._compile.values.thaw import Thawer
from mcheck._compile.views import DictView, SetView
from mcheck._model.decorators import MAX_INSTANCES
from mcheck._model.errors import ModelError
from mcheck._model.rules import Computed, Keys, Rule, World
from mcheck._model.runtime import refuse
from mcheck._model.symmetric import Identity, Symmetric

OUTSIDE: Any = object()  # the answer of an instance whose value is not in its domain


class Tally:
    """What the rules that share one piece of the user's code have cost."""

    def __init__(self, routine: int) -> None:
        self.routine = routine  # the number under which the machine counts its own runs
        self.translated = False
        self.misses = self.calls = self.paths = 0  # of Python's
        self.seconds = 0.0
        self.credit = 0  # executions that its order audits have used
        self.blind = False
        self.reads: set[int] = set()  # every slot that Python saw it read
        self.wide: tuple[int, str, tuple[str, int] | None] = (0, "", None)
        self.fallbacks: Counter[tuple[str, tuple[str, int] | None]] = (
            Counter()
        )  # why and where the machine bailed


class Instance:
    __slots__ = ("family", "mode", "paths", "rule", "step", "terms", "values")

    def __init__(self, family: Family, terms: tuple[Term, ...], values: tuple[Any, ...]) -> None:
        self.family = family
        self.rule = family.rule
        self.mode = self.rule.kind
        self.terms = terms
        self.values = values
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
        owner = immutable_term(self.family.stage.layout.codec, self.rule.owner) or ()
        return any(tagged(("tuple", *owner, *self.terms), "id"))

    def error(self, fact: str, line: tuple[str, int] | None = None) -> ModelError:
        return model_error(self.rule.title, self.rule.function, fact, line)


class Probe(Instance):
    __slots__ = ("position",)

    def __init__(self, family: Family, position: int) -> None:
        super().__init__(family, (), ())
        self.mode = "probe"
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
    def __init__(
        self, number: int, rule: Rule, tally: Tally, stage: Stage, register: Callable[[Instance], None]
    ) -> None:
        self.number = number
        self.rule = rule
        self.tally = tally
        self.stage = stage
        self.register = register
        self.names = list(rule.domains)
        self.domains = list(rule.domains.values())
        self.fixed = rule.fixed or rule.kind in ("eventually", "after")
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
        frozen = immutable_term(self.stage.layout.codec, value)
        if frozen is None:
            raise model_error(self.rule.title, self.rule.function, _mutable(self.names[position], value))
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
        if not isinstance(held, Iterable):
            refuse(f"gives {held!r} for {self.names[position]}. Give a collection of values.")
        values = list(islice(run.listed(held), MAX_INSTANCES + 1))
        if len(values) > MAX_INSTANCES:
            refuse(f"has more than {MAX_INSTANCES:,} values. Use a few typical ones.")
        accept = getattr(self.domains[position], "accept", None)
        terms: list[Term] = []
        for value in values:
            if accept is None or accept(value):
                frozen = immutable_term(run.codec, value, hosts=True)
                terms += frozen or refuse(_mutable(self.names[position], value))
        return frozenset(terms)

    def contains(self, world: World, run: Execution, position: int, term: Term, value: Any) -> bool:
        held = self.held(world, position)
        if type(held) in (SetView, DictView):
            slot = self.stage.layout.item(held.cell, value)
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
        known, thawer = self.known[position], Thawer(self.stage.layout.codec, self.stage.twins[0])
        for term in sorted({term for term in terms if term not in known}, key=order_key):
            known[term] = thawer.thaw(term)
            axes = [{term: known[term]} if other is known else other for other in self.known]
            for pairs in product(*(axis.items() for axis in axes)):
                self._add(*zip(*pairs, strict=True))

    def _add(self, terms: tuple[Term, ...], values: tuple[Any, ...]) -> None:
        self.instances.append(Instance(self, terms, values))
        self.register(self.instances[-1])


def _mutable(name: str, value: object) -> str:
    return (
        f"has a {type(value).__name__} among the values of {name}, and that can be changed. A domain holds "
        "immutable values: use its key or index, a tuple, or a frozen dataclass."
    )
