"""Lowers a `@process` to a step, and to its part of no_deadlock."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from mcheck._runtime.errors import Disabled, ModelError
from mcheck._runtime.execution import current, refuse, require
from mcheck._runtime.places import place_of
from mcheck._runtime.process import Process, Task
from mcheck._runtime.stored import stored_as
from mcheck._spec.decorators import Declaration, declarations
from mcheck._spec.kinds import Kind
from mcheck._spec.process import DONE
from mcheck._spec.rules import LEDGER, Computed, Rule, World, method_rules
from mcheck._spec.symmetric import Identity


@stored_as("mcheck._spec.process_rules:Repeat")
@dataclass(frozen=True)
class Repeat:
    """Stands for a value of a domain that equals an earlier one, so that it gets a process of its own."""

    value: Any
    number: int

    def __str__(self) -> str:
        return f"{self.value}#{self.number}"


def _told_apart(values: Iterable[Any]) -> tuple[Any, ...]:
    counts, found = Counter[Any](), []
    for value in values:
        number = 1
        with suppress(TypeError):  # it is mutable, and will be refused
            number = counts[value] = counts[value] + 1
        found.append(value if number == 1 else Repeat(value, number))
    return tuple(found)


def _lowered(domain: Any, host: Hashable) -> Any:
    if not isinstance(domain, Iterable):
        return Computed(host, domain, _told_apart)
    return _told_apart(domain) if type(domain) is tuple else domain


class Actor(NamedTuple):
    """The name of a process in traces: `editor(A)`, or just `A` where that could be no other."""

    owner: Any
    name: str
    arguments: tuple[Any, ...]
    alone: bool  # no other process of the protocol takes arguments

    def __str__(self) -> str:
        if self.alone and len(self.arguments) == 1 and type(self.arguments[0]) in (str, Identity):
            return str(self.arguments[0]) or self.name
        prefix = "" if self.owner is None else f"{self.owner}."
        return prefix + self.name + (f"({', '.join(map(str, self.arguments))})" if self.arguments else "")


def process_rules(
    cls: type, name: str, method: Callable[..., Any], declared: Declaration, host: Hashable, owner: Any
) -> Iterator[Rule]:
    title = f"{cls.__name__}.{name}"
    if declared.crashes is not None:
        raise ModelError(
            f"{title} ({place_of(method)}) has crashes=, which only a Scenario's process takes. Subclass "
            "mcheck.Scenario, or use an Agent on a Network(crashes=...)."
        )
    with_domains = [
        other for _, other in declarations(cls).values() if other.kind is Kind.PROCESS and other.domains
    ]
    alone = owner is None and len(with_domains) == 1

    def keywords(arguments: tuple[Any, ...]) -> dict[str, Any]:
        values = [value.value if type(value) is Repeat else value for value in arguments]
        return dict(zip(declared.domains, values, strict=True))

    def is_over(world: World, arguments: tuple[Any, ...]) -> bool:
        if owner is not None:
            if world.hosts[host]._mc_net._settings.crashes != 0:
                refuse("is a process of an agent that may crash. Move it to the protocol, or use actions.")
            if world.hosts[host].stopped:
                return True
        return bool(world.hosts[LEDGER]._mc_view("processes").get((owner, name, *arguments)) == DONE)

    def resumed(world: World, arguments: tuple[Any, ...]) -> Process:
        run = current.get()
        assert run
        actor = Actor(owner, name, arguments, alone)
        task = Task((owner, name, *arguments), actor, method, world.hosts[host], keywords(arguments))
        return world.resume(world, task, run)

    def step(world: World, *arguments: Any) -> None:
        require(not is_over(world, arguments))
        resumed(world, arguments).step()

    def finished(world: World, *arguments: Any) -> None:
        require(is_over(world, arguments))

    def explain(world: World, *arguments: Any) -> str:
        process = resumed(world, arguments)
        if process.pending is None:
            process.run.mode = "step"
            try:
                process.step()
            except Disabled:
                process.run.aborted = None
        others = [other for other in world.processes.values() if other.pending and other is not process]
        unfinished = [other for other in others if other.task.key not in world.hosts[LEDGER].processes]
        return "\n".join(each.hindrance() for each in [process, *unfinished])

    def shown(*arguments: Any) -> tuple[Any, dict[str, Any]]:
        return str(Actor(owner, name, arguments, alone)), keywords(arguments)

    domains = {key: _lowered(domain, host) for key, domain in declared.domains.items()}
    fair = Declaration(Kind.ACTION, fair="weak", daemon=declared.daemon)
    yield Rule(name, fair, step, domains, method, owner, title, shown, fixed=True, process=True)
    if not declared.daemon:
        stuck = Declaration(Kind.STUCK)
        yield Rule("no_deadlock", stuck, finished, domains, method, owner, title, shown, explain, True)


def declared_rules(
    cls: type, name: str, method: Callable[..., Any], declared: Declaration, host: Hashable, owner: Any = None
) -> Iterator[Rule]:
    """The rules for a marked method, whether or not it is a process."""
    lower = process_rules if declared.kind is Kind.PROCESS else method_rules
    return lower(cls, name, method, declared, host, owner)
