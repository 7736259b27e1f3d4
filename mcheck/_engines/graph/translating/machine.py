"""Hands steps to the machine: one function for each rule, which does what `Instance.perform` does."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from types import FunctionType
from typing import Any

from mcheck._engines.graph.audit.runner import Runner
from mcheck._engines.graph.steps.instances import Family, Instance, Probe
from mcheck._engines.graph.tracking.tracked import ProxySet
from mcheck._engines.graph.translating import prelude
from mcheck._engines.graph.translating.oracle.oracle import Oracle
from mcheck._engines.graph.translating.prelude.names import Reference, Translated, Untranslatable
from mcheck._engines.graph.translating.syntax import domains
from mcheck._real.instances import meaning, ways_to_answer
from mcheck._runtime.execution import require
from mcheck._runtime.sources import Definition
from mcheck._spec.kinds import Kind, When
from mcheck._spec.rules import IMAGE, LEDGER, PROTOCOL, Call, admit, is_restricted, takes_in_order
from mcheck._values.freeze import immutable_term

_MOST_DOMAINS = 20


class Machine:
    """`records` is false only in tests, to make every step run as those that read the whole state do."""

    def __init__(self, proxy_set: ProxySet, runner: Runner, records: bool = True) -> None:
        self._proxy_set, self._core = proxy_set, proxy_set.layout.core
        self._oracle = Oracle(proxy_set, runner, self._offer, self._runs, records)
        self._constants, self._functions = self._oracle.constants, self._oracle.functions
        self._entries: dict[Family, Reference] = {}
        self._probes: list[Probe] = []
        self._routines: set[int] = set()

    def translate(self, instance: Instance) -> bool:
        """False if no run of it could get anywhere."""
        family, body = instance.family, instance.rule.body
        values = instance.values
        if type(body) is Call and body.resets:
            values = (self._attribute_names(body.resets, instance),)
        try:
            if isinstance(instance, Probe):
                function = self._probe(instance)
            elif (function := self._entries.get(family, 0)) == 0:
                function = self._entries[family] = (
                    self._call(family, body) if type(body) is Call else self._entry(family)
                )
        except Untranslatable as why:
            family.stats.fallbacks[str(why), None] += 1
            return False
        arguments = self._constants.tuple_of(*map(self._constants.constant, values))
        self._routines.add(family.stats.routine)
        self._core.translate(instance.step, family.stats.routine, function, arguments)
        return True

    def _runs(self) -> int:
        return sum(self._core.spending(routine)[0] for routine in self._routines)

    def initialiser(self, params: Mapping[str, Any], attributes: list[str]) -> Reference:
        """`__init__` as a step, from a state that has these attributes."""
        scope = {
            "host": self._proxy_set.world.hosts[PROTOCOL],
            "erase": prelude.erase,
            "params": dict(params),
        }
        lines = [f"erase(host, {name!r})" for name in attributes]
        lines.append("assert host.__init__(**deepcopy(params)) is None")
        return self._define([], lines, scope | {"deepcopy": prelude.deepcopy})

    def _define(self, parameters: list[str], lines: list[str], scope: dict[str, Any]) -> Reference:
        text = "\n ".join([f"def f({', '.join(parameters)}):", *lines])
        return self._functions.from_text(text, scope | {"require": require})

    def _domain(
        self,
        family: Family,
        position: int,
        variant: Callable[[FunctionType], Callable[[Definition], Definition]],
    ) -> Translated:
        function = family.domains[position].function
        if type(function) is not FunctionType:
            raise Untranslatable(f"has a {type(function).__name__} for a domain")
        return Translated(self._functions.translate(function, variant(function)))

    def _probe(self, probe: Probe) -> Reference:
        family = probe.family
        self._probes.append(probe)
        scope = {
            "host": self._proxy_set.world.hosts[family.rule.host],
            "offer": self._domain(family, probe.position, domains.probe),
        }
        last = "require(False)" if family.rule.kind is Kind.ACTION else "return True"
        return self._define([], [f"offer(host, {len(self._probes) - 1})", last], scope)

    def _offer(self, number: int, value: Any) -> None:
        term = immutable_term(self._proxy_set.layout.codec, value, hosts=True)
        if term is None:
            raise Untranslatable("has a mutable value in a domain")
        self._probes[number].family.offer(self._probes[number].position, term)

    def _attribute_names(self, key: Hashable, instance: Instance) -> tuple[str, ...]:
        """Those of a host, for an instance that is translated anew when the host gains one."""

        def again() -> None:
            self.translate(instance)
            self._core.forget(instance.step)

        layout, host = self._proxy_set.layout, self._proxy_set.world.hosts[key]._mc_binding.host
        layout.watchers[host].append(again)
        return layout.attribute_names(host)

    def _call(self, family: Family, body: Call) -> Reference:
        """One of the network's rules. Its domains are the keys of attributes."""
        hosts = self._proxy_set.world.hosts
        given = [*(hosts[key] for key in body.hosts), *body.constants]
        scope = {f"given{position}": value for position, value in enumerate(given)}
        parameters = ["names"] if body.resets else [f"value{at}" for at in range(len(family.domains))]
        lines = [f"return function({', '.join([*scope, *parameters])})"]
        for position, keys in enumerate(family.domains):
            scope[f"host{position}"] = hosts[keys.host]
            lines.insert(0, _guard(family, f"holds_exactly(host{position}.{keys.name}, value{position})"))
        scope |= {"function": body.function, "holds_exactly": prelude.holds_exactly}
        return self._define(parameters, lines, scope)

    def _entry(self, family: Family) -> Reference:
        rule, world = family.rule, self._proxy_set.world
        assert world.before
        if len(family.names) > _MOST_DOMAINS:
            raise Untranslatable(f"has more than {_MOST_DOMAINS} domains")
        scope = {
            "host": world.hosts[rule.host],
            "before": world.before.hosts[rule.host],
            "method": rule.function,
        }
        parameters = [f"value{position}" for position in range(len(family.names))]
        lines = []
        for position in family.guarded:
            scope[f"has{position}"] = self._domain(family, position, domains.membership)
            lines.append(_guard(family, f"has{position}(host, value{position})"))
        call = f"method({', '.join(_arguments(family, parameters))})"
        scope["ledger"] = world.hosts.get(LEDGER)
        if is_restricted(rule.declared, rule.owner):
            scope |= {"admit": admit, "owner": rule.owner}
            lines.append(f"admit(host, ledger, owner, {rule.name!r}, {rule.declared.budget})")
        if rule.kind is Kind.ACTION:
            lines.append(call)
        elif rule.kind is Kind.REFINES:
            scope["deepcopy"] = prelude.deepcopy
            lines.append(f"ledger.{IMAGE} = (deepcopy({call}),)")
        elif rule.kind is Kind.AFTER:
            lines.append(f"return not not {call}")
        else:
            scope |= {"meaning": meaning, "ways": ways_to_answer(rule)}
            lines += [
                f"answer = {call}",
                "if answer is not True and answer is not False: answer = meaning(answer, *ways)",
                "return not answer" if rule.kind is Kind.SOMETIMES else "return answer",
            ]
        return self._define(parameters, lines, scope)


def _guard(family: Family, test: str) -> str:
    """The line that ends a run whose value is not in its domain."""
    return f"require({test})" if family.rule.kind is Kind.ACTION else f"if not {test}: return True"


def _arguments(family: Family, values: list[str]) -> list[str]:
    leading = {When.EDGE: ["host", "before"], When.PATH_EDGE: ["before", "host"]}.get(
        family.rule.kind.when, ["host"]
    )
    if takes_in_order(family.rule.function, family.names, len(leading)):
        return leading + values
    if not all(name.isidentifier() for name in family.names):
        raise Untranslatable("has a domain whose name is no identifier")
    return leading + [f"{name}={value}" for name, value in zip(family.names, values, strict=True)]
