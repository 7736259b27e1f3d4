"""Runs `__init__` once, and turns real objects into facts."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from mcheck._compile.execution import Execution
from mcheck._compile.layout import Layout, Slot
from mcheck._compile.runner import Runner, raised
from mcheck._compile.values.freeze import Attributes, Freezer, Uncapturable
from mcheck._compile.values.terms import Term
from mcheck._model.agent import Agent
from mcheck._model.network import Network
from mcheck._model.network_rules import agent_key
from mcheck._model.rules import LEDGER, PROTOCOL, Ledger, World
from mcheck._model.runtime import Disabled, Refusal, fields, own_dict
from mcheck._model.symmetric import Identity

Facts = dict[Term, Term]  # a state, as what each slot holds, by the slot's key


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
