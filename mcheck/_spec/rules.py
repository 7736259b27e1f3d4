"""Lowers a protocol to rules: the only things that the search knows about."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, NamedTuple

from mcheck._runtime.errors import ModelError
from mcheck._runtime.execution import require, running
from mcheck._runtime.hosts import Host
from mcheck._runtime.places import place_of
from mcheck._runtime.process import Process, Task
from mcheck._spec.decorators import Declaration
from mcheck._spec.kinds import Kind, When

PROTOCOL = "protocol"
LEDGER = "ledger"
IMAGE = "image"  # the attribute of the ledger that a refinement's mapping writes
BUILT_IN = ("no_exceptions", "no_deadlock")


class Ledger(Host):
    """The state that mcheck keeps for a protocol, out of the user's sight."""

    def __init__(self) -> None:
        self.spent: dict[tuple[Any, str], int] = {}  # (agent or None, action) to its firings
        self.processes: dict[Hashable, Any] = {}  # where each one that has started stands
        self.held: dict[Hashable, Any] = {}  # the mutable parts of the state that processes refer to

    @staticmethod
    def _mc_title(attribute: str) -> str:
        return f"the {attribute}"

    def _mc_shown(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {}


class World:
    """Every host of one state, by key.

    `resume` gives a process as it stands in this world, ready to take its next step under a run.
    """

    def __init__(
        self,
        hosts: dict[Hashable, Any],
        resume: Callable[[World, Task, Any], Process],
        before: World | None = None,
    ) -> None:
        self.hosts, self.resume = hosts, resume
        self.before = before  # for transition properties
        self.processes: dict[Hashable, Any] = {}  # their threads, on real objects


class Keys(NamedTuple):
    """A domain: the members of a host's attribute, of which `accept` may rule some out for good."""

    host: Hashable
    name: str
    accept: Callable[[Any], bool] | None = None
    function: Callable[..., Any] | None = None  # the user's, if `name` may be no plain attribute


class Computed(NamedTuple):
    """A domain given by a function of a host."""

    host: Hashable
    function: Callable[[Any], Iterable[Any]]
    prepare: Callable[[list[Any]], Iterable[Any]] | None = None  # makes the domain's values of the function's


@dataclass(frozen=True)
class Call:
    """A rule's body that the core can run: a function of hosts, constants and the domains' values."""

    function: Callable[..., Any]
    hosts: tuple[Hashable, ...]
    constants: tuple[Any, ...] = ()
    resets: Hashable = None  # a host. The core also gives the function the names of its attributes.

    def __call__(self, world: World, *values: Any) -> Any:
        return self.function(*[world.hosts[key] for key in self.hosts], *self.constants, *values)


@dataclass(eq=False)
class Rule:
    """A family of steps or predicates: one instance for each combination of its domains' values.

    Actions, handlers, faults, timers, processes and properties all become rules. `explain` says what went
    wrong, for the kinds STUCK and BOUND.
    """

    name: str
    declared: Declaration
    body: Callable[..., Any]  # (world, *arguments)
    domains: dict[str, Any] = field(default_factory=dict)  # a collection, Keys or Computed
    function: Callable[..., Any] | None = None  # what the user wrote
    owner: Any = None  # the id of the agent that it belongs to
    title: str = ""  # Class.method
    shown: Callable[..., tuple[Any, dict[str, Any]]] | None = None  # arguments to (actor, shown arguments)
    explain: Callable[..., str] | None = None  # (world, *arguments)
    fixed: bool = False  # its domains must be the same in every state
    process: bool = False
    host: Hashable = None  # the key of the host, if the rule is no more than one of its marked methods

    @property
    def kind(self) -> Kind:
        return self.declared.kind


def _attribute_read_by(function: Any) -> str | None:
    """The name, if the function is no more than `lambda s: s.name`."""
    code = getattr(function, "__code__", None)
    plain = code and code.co_code == (lambda s: s.name).__code__.co_code and code.co_argcount == 1
    return function.__code__.co_names[0] if plain and not hasattr(function, "__self__") else None


def lower_domains(declared: Declaration, host: Hashable) -> dict[str, Any]:
    lowered: dict[str, Any] = {}
    for name, domain in declared.domains.items():
        if isinstance(domain, Iterable):
            lowered[name] = domain
        elif attribute := _attribute_read_by(domain):
            lowered[name] = Keys(host, attribute, None, domain)
        else:
            lowered[name] = Computed(host, domain)
    return lowered


def spend(counts: Any, key: Hashable, budget: int | None) -> None:
    """Take one from a budget, or disable the step."""
    if budget is not None:
        used = counts.get(key, 0)
        require(used < budget)
        counts[key] = used + 1


def admit(host: Any, ledger: Any, owner: Any, name: str, budget: int | None) -> None:
    """Disable an action if its agent has stopped or its budget is spent."""
    if owner is not None:
        require(not host.stopped)
    if budget is not None:
        spend(ledger._mc_view("spent"), (owner, name), budget)


def is_restricted(declared: Declaration, owner: Any) -> bool:
    """Whether `admit` has anything to do for a rule."""
    return declared.kind is Kind.ACTION and (owner is not None or declared.budget is not None)


def takes_in_order(method: Any, names: Sequence[str], leading: int = 1) -> bool:
    """Whether passing these arguments by position, which is quicker, is the same as passing them by name."""
    if type(method) is not FunctionType:
        return False
    code = method.__code__
    return code.co_varnames[leading : code.co_argcount][: len(names)] == tuple(names)


def method_rules(
    cls: type, name: str, method: Callable[..., Any], declared: Declaration, host: Hashable, owner: Any = None
) -> Iterator[Rule]:
    """The rules for one marked method of the protocol or of an agent."""
    names = tuple(declared.domains)
    positional = takes_in_order(method, names)

    def call(world: World, *arguments: Any) -> Any:
        if positional:
            return method(world.hosts[host], *arguments)
        return method(world.hosts[host], **dict(zip(names, arguments, strict=True)))

    def step(world: World, *arguments: Any) -> Any:
        admit(world.hosts[host], world.hosts.get(LEDGER), owner, name, declared.budget)
        return call(world, *arguments)

    def across(world: World, *arguments: Any) -> Any:
        assert world.before
        return method(world.hosts[host], world.before.hosts[host], **dict(zip(names, arguments, strict=True)))

    def image(world: World) -> None:
        """A step that no search takes. It leaves the answer where the state's values are numbered."""
        run = running("a mapping")
        run.mode = "property"
        setattr(world.hosts[LEDGER], IMAGE, (run.copy(call(world), [], "returns"),))

    is_guarded = is_restricted(declared, owner)
    body: Callable[..., Any] = across if declared.kind.when is When.EDGE else step if is_guarded else call
    if declared.kind is Kind.REFINES:
        body = image
    title = f"{cls.__name__}.{name}"
    if declared.kind is not Kind.ACTION and name in BUILT_IN:
        raise ModelError(f"{title} ({place_of(method)}) has the name of a built-in property. Rename it.")
    rule = Rule(name, declared, body, lower_domains(declared, host), method, owner, title, host=host)
    yield rule
    if after := declared.after:
        yield replace(
            rule,
            declared=Declaration(Kind.AFTER),
            body=lambda world, *values: bool(
                after(world.hosts[host], **dict(zip(names, values, strict=True)))
            ),
            function=after,
            title=f"after= of {title}",
        )
