"""Runs `__init__` along every branch, and turns real objects into facts."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from mcheck._compile.execution import Execution, Record, Trial, orders, splits
from mcheck._compile.layout import Layout, Slot
from mcheck._compile.runner import Runner, Stale, model_error, raised
from mcheck._compile.shape import Shape
from mcheck._compile.values.codec import Codec
from mcheck._compile.values.freeze import Attributes, Freezer, Uncapturable
from mcheck._compile.values.terms import Term
from mcheck._model.agent import Agent
from mcheck._model.errors import ModelError
from mcheck._model.network import Network
from mcheck._model.network_rules import agent_key
from mcheck._model.rules import LEDGER, PROTOCOL, Ledger, World
from mcheck._model.runtime import MAX_BRANCHES, Disabled, Refusal, fields, own_dict
from mcheck._model.symmetric import Identity
from mcheck._native import Core

Facts = dict[Term, Term]  # a state, as what each slot holds, by the slot's key


class Start(NamedTuple):
    script: list[int]
    facts: Facts


class Cast(NamedTuple):
    """The hosts that `__init__` made."""

    world: World
    terms: dict[Hashable, Term]  # of their keys
    kinds: dict[Term, str]


def _kind(key: Any, host: Any) -> str:
    if not isinstance(host, Agent):
        return key if isinstance(key, str) else str(key[0])
    name = (
        host.id._name if type(host.id) is Identity else host.id.removesuffix(str((host._mc_index or 0) + 1))
    )
    return f"agent {name}"


def _own_copy(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except Exception:
        return value


def construct(runner: Runner, run: Execution, cls: type, params: Mapping[str, Any]) -> Cast | None:
    """Run `__init__` once. None if a guard ruled this branch out."""
    keywords = {name: _own_copy(value) for name, value in params.items()}
    runner.codec.start_over()
    protocol, error = runner.execute(run, _build, run, cls, keywords)
    if isinstance(error, Disabled):
        return None
    if error:
        raise raised(error, "")
    hosts: dict[Hashable, Any] = {PROTOCOL: protocol, LEDGER: Ledger()}
    networks: list[Any] = [host for host in run.hosts if issubclass(type(host), Network)]
    tools = [host for host in run.hosts if not issubclass(type(host), Network)]
    hosts |= {("network", number): network for number, network in enumerate(networks)}
    hosts |= {("tool", number): tool for number, tool in enumerate(tools)}
    hosts |= {agent_key(id_): agent for network in networks for id_, agent in network._spawned.items()}
    terms = {key: Freezer(runner.codec).freeze(key) for key in hosts}
    for key, host in hosts.items():
        runner.codec.add_host(host, terms[key], own_dict(host))
    return Cast(World(hosts), terms, {terms[key]: _kind(key, host) for key, host in hosts.items()})


def _build(run: Execution, cls: type, keywords: dict[str, Any]) -> Any:
    protocol = cls(**keywords)
    for network in run.hosts:
        if issubclass(type(network), Network):
            network._settle(run, protocol)  # type: ignore[attr-defined]
            held = fields(network)["_flight"]
            for entry, queue in held.items():
                for message in queue if len(entry) == 2 else [entry[2].message]:
                    Network._check_address(network, entry[1], message)  # type: ignore[arg-type]
    return protocol


def facts_of(layout: Layout, cast: Cast) -> Facts:
    """The state that real objects are in."""
    freezer = Freezer(layout.codec)
    facts: Facts = {}
    shared: dict[Slot, Attributes] = {}
    name = ""
    try:
        for key, host in cast.world.hosts.items():
            for name, value in fields(host).items():
                cell = layout.cell(cast.terms[key], name)
                if cell.shared:
                    shared.setdefault(cell.header, Attributes())[cell.host, name] = value
                else:
                    facts |= {slot.key: term for slot, term in layout.encode(cell, value, freezer)}
        for slot, held in shared.items():
            name = slot.cell.name
            facts[slot.key] = freezer.freeze(held, slot, slot.cell.ordered)
    except Uncapturable as error:
        raise uncapturable(Uncapturable(name, *error.args)) from None
    layout.settle(freezer)
    return facts


def uncapturable(error: Uncapturable) -> Refusal:
    *name, what = error.args
    return Refusal(f"leaves {name[0] if name else 'the state'} holding {what}.")


class Initial:
    """Every initial state of a protocol."""

    cast: Cast

    def __init__(self, runner: Runner, cls: type, params: Mapping[str, Any], shape: Shape) -> None:
        self._runner, self._cls, self._params, self._shape = runner, cls, params, shape
        self._layout: Layout | None = None
        runner.guard.adopt(cls, *params.values())
        try:
            self.starts = self._audited()
        except Refusal as refusal:
            raise self._error(refusal.fact, refusal.line) from None
        runner.instruments.forget_seen()

    def _error(self, fact: str, line: tuple[str, int] | None = None) -> ModelError:
        return model_error(f"{self._cls.__name__}.__init__", self._cls.__init__, fact, line)  # type: ignore[misc]

    def _audited(self) -> list[Start]:
        record = Record()
        starts = self._branches(Trial(audited=True), record)
        if not starts:
            raise self._error("has no initial state: a require() fails, or a choose() has no options.")

        made = [cls for cls in self._runner.codec.classes if "__init__.<locals>" in cls.__qualname__]
        if made and len(starts) > 1:
            raise self._error(
                f"defines the class {made[0].__name__} anew on each branch of choose(). Move it out of "
                "__init__."
            )

        def differs(trial: Trial, seen: Record) -> bool:
            return _as_set(self._branches(trial._replace(audited=True), seen)) != _as_set(starts)

        if differs(Trial(), Record()):
            raise self._error(
                "gave two different states from the same parameters. Does it use a counter, define a class, "
                "or change a global, a class attribute or a default argument?"
            )
        for variant in [*range(1, min(orders(record.widest), max(2, 200 // len(starts)))), *splits(record)]:
            seen = Record()
            if differs(Trial(variant, "sets"), seen):
                line = next((at for at in list(seen.lines) if differs(Trial(variant, at), Record())), None)
                raise self._error(
                    "depends on the order of a set, which Python does not promise. Sort it, keep it as a "
                    "set, or use choose() to try every member.",
                    line,
                )
        return starts

    def _branches(self, trial: Trial, record: Record) -> list[Start]:
        starts: list[Start] = []
        script: list[int] | None = []
        for _ in range(MAX_BRANCHES):
            if script is None:
                return starts
            run = Execution("init", script, self._runner.codec, False, trial, record)
            try:
                cast = construct(self._runner, run, self._cls, self._params)
            except Stale:
                continue
            if cast:
                starts.append(Start(run.script, facts_of(self._layout_for(cast), cast)))
            script = run.next_script()
        raise self._error(f"has more than {MAX_BRANCHES:,} branches. Choose among a few typical values.")

    def _layout_for(self, cast: Cast) -> Layout:
        if self._layout is None:
            self.cast = cast
            self._runner.guard.adopt(*{type(host): None for host in cast.world.hosts.values()})
            self._layout = Layout(Core(_NoModel()), self._runner.codec, self._shape, None, cast.kinds)
        elif _outline(self._runner.codec, cast) != _outline(self._runner.codec, self.cast):
            raise self._error(
                "makes different agents, networks or tools on different branches of choose(). Make the same "
                "ones on each, or turn the choice into a parameter and use --sweep."
            )
        return self._layout


class _NoModel:
    """For a core that only hands out slot numbers."""

    learn: Any = bool
    rename: Any = bool
    poll: Any = bool


def _outline(codec: Codec, cast: Cast) -> dict[Hashable, Any]:
    """What is the same in every state: each host's class, and its settings."""

    def fixed(host: Any) -> Any:
        if issubclass(type(host), Network):
            return host._settings
        return codec.hosts[id(host._mc_net)] if issubclass(type(host), Agent) else None

    return {key: (type(host).__qualname__, fixed(host)) for key, host in cast.world.hosts.items()}


def _as_set(starts: list[Start]) -> set[frozenset[tuple[Term, Term]]]:
    return {frozenset(start.facts.items()) for start in starts}
