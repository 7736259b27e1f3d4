"""Lowers a formula to a claim: its quantifiers are spelt out, and each of its atoms is a rule."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from mcheck._runtime.errors import ModelError
from mcheck._runtime.hosts import Host
from mcheck._runtime.places import code_of, place_of
from mcheck._runtime.references import parts
from mcheck._spec.decorators import MAX_INSTANCES, Declaration
from mcheck._spec.formulas import Formula, Operator, formula_of, spell, text_of
from mcheck._spec.kinds import Kind
from mcheck._spec.rules import Computed, Rule, World
from mcheck._spec.symmetric import Identity, Symmetric


@dataclass(eq=False)
class Claim:
    """A formula about one protocol. A quantifier's operands are its body for each value."""

    operator: Operator
    operands: tuple[Claim, ...] = ()
    atom: Rule | None = None
    bound: dict[str, Any] = field(default_factory=dict)  # the values of the quantifiers around it

    def __str__(self) -> str:
        if self.atom:
            text = text_of(self.atom.function)
            return f"step({text})" if self.operator == "step" else text
        if self.operator in ("forall", "exists") and self.operands:
            return f"{self.operator}({self.operands[0]})"
        return spell(self.operator, list(map(str, self.operands)))

    def walk(self) -> Iterator[Claim]:
        yield self
        for operand in self.operands:
            yield from operand.walk()


def _has_identity(value: object) -> bool:
    return any(type(part) is Identity for part in parts(value).values())


class Lowering:
    """Makes the claim for one formula of the protocol or of an agent, and the rules that it needs."""

    def __init__(self, rule: Rule, world: World) -> None:
        assert rule.declared.formula is not None
        self._rule, self._host = rule, world.hosts[rule.host]
        self._atoms: dict[tuple[int, Operator], Rule] = {}
        self.rules: list[Rule] = []
        self.names_identities = _has_identity(rule.owner)
        self.claim = self._lower(rule.declared.formula, {} if rule.owner is None else {"self": rule.owner})

    def _error(self, function: object, fact: str) -> ModelError:
        return ModelError(f"{self._rule.title} ({place_of(function)}) {fact}")

    def _lower(self, formula: Formula, bound: dict[str, Any]) -> Claim:
        if formula.operator in ("now", "step"):
            return Claim(formula.operator, (), self._atom(formula), bound)
        if formula.domain is None:
            return Claim(
                formula.operator, tuple(self._lower(part, bound) for part in formula.operands), None, bound
            )
        code = code_of(formula.function)
        name = code.co_varnames[0] if code and code.co_argcount else "value"
        try:
            bodies = [(value, formula.function(value)) for value in self._values(formula)]
        except ModelError:
            raise
        except Exception as error:
            raise self._error(formula.function, f"raised {error!r} in ltl.{formula.operator}.") from None
        if strays := [body for _, body in bodies if not (isinstance(body, Formula) or callable(body))]:
            fact = f"gives {strays[0]!r} for a value. Give a formula, or `lambda {name}: lambda s: ...`."
            raise self._error(formula.function, fact)
        operands = tuple(self._lower(formula_of(body), bound | {name: value}) for value, body in bodies)
        return Claim(formula.operator, operands, None, bound)

    def _values(self, formula: Formula) -> list[Any]:
        domain = formula.domain
        if not isinstance(domain, Iterable):
            # The rule does nothing, but the search makes sure that its domain never changes.
            self._add(
                Kind.ATOM, domain, lambda *_: True, {"of a quantifier": Computed(self._rule.host, domain)}
            )
            domain = domain(self._host)
        values = list(islice(domain._members if type(domain) is Symmetric else domain, MAX_INSTANCES + 1))
        if len(values) > MAX_INSTANCES:
            raise self._error(
                formula.function, f"has more than {MAX_INSTANCES:,} values. Use a few typical ones."
            )
        if isinstance(domain, set | frozenset):
            values.sort(key=repr)
        for value in values:
            if isinstance(value, Host) or type(value).__hash__ is None:
                fact = f"ranges over a {type(value).__name__}, which can be changed. Use its key or index."
                raise self._error(formula.function, fact)
        self.names_identities = self.names_identities or _has_identity(values)
        return values

    def _atom(self, formula: Formula) -> Rule:
        function, host = formula.function, self._rule.host

        def now(world: World) -> Any:
            return function(world.hosts[host])

        def across(world: World) -> Any:
            assert world.before
            return function(world.before.hosts[host], world.hosts[host])

        key = id(function), formula.operator
        if key not in self._atoms:
            is_step = formula.operator == "step"
            self._atoms[key] = self._add(
                Kind.STEP_ATOM if is_step else Kind.ATOM, function, across if is_step else now, {}
            )
        return self._atoms[key]

    def _add(self, kind: Kind, function: Any, body: Any, domains: dict[str, Any]) -> Rule:
        if len(self.rules) >= MAX_INSTANCES:
            raise self._error(
                function, f"has more than {MAX_INSTANCES:,} parts. Give its domains fewer values."
            )
        rule = replace(
            self._rule,
            declared=Declaration(kind),
            body=body,
            domains=domains,
            function=function,
            title=f"part {len(self.rules) + 1} of {self._rule.title}",
            host=None if domains else self._rule.host,
        )
        self.rules.append(rule)
        return rule
