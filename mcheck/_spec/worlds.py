"""Runs a protocol's `__init__`, and gathers the hosts that it made."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from mcheck._runtime.execution import Run
from mcheck._runtime.hosts import Host
from mcheck._spec.agent import Agent
from mcheck._spec.network import Network
from mcheck._spec.network_rules import agent_key
from mcheck._spec.rules import LEDGER, PROTOCOL, Ledger
from mcheck._spec.symmetric import Identity


def _networks(run: Run) -> list[Any]:
    return [host for host in run.hosts if issubclass(type(host), Network)]


def build(run: Run, cls: type, keywords: dict[str, Any]) -> Any:
    """Make the protocol. This is the user's code, so call it as the body of `run`."""
    protocol = cls(**keywords)
    for network in _networks(run):
        network._settle(run, protocol)
    return protocol


def hosts_made(run: Run, protocol: Any) -> dict[Hashable, Any]:
    """Each host under its key. Checkpoints contain these keys."""
    networks = _networks(run)
    tools = [host for host in run.hosts if not issubclass(type(host), Network)]
    hosts: dict[Hashable, Any] = {PROTOCOL: protocol, LEDGER: Ledger()}
    hosts |= {("network", number): network for number, network in enumerate(networks)}
    hosts |= {("tool", number): tool for number, tool in enumerate(tools)}
    return hosts | {agent_key(id_): agent for network in networks for id_, agent in network._spawned.items()}


def group_of(key: Any, host: Any) -> str:
    """What a host has in common with those whose attributes are laid out alike: "tool", or "agent voter"."""
    if not isinstance(host, Agent):
        return key if isinstance(key, str) else str(key[0])
    if type(host.id) is Identity:
        return f"agent {host.id._name}"
    return f"agent {host.id.removesuffix(str((host._mc_index or 0) + 1))}"


def attribute_title(group: str, cls: type[Host], name: str) -> str:
    """What messages call an attribute of a group of hosts."""
    return f"{group.removeprefix('agent ')}.{name}" if issubclass(cls, Agent) else cls._mc_title(name)


def settings_of(hosts: dict[Hashable, Any]) -> dict[Hashable, Any]:
    """What has to be the same in every state: each host's class, each network's settings and its agents."""
    return {
        key: (type(host).__qualname__, issubclass(type(host), Network) and (host._settings, {*host._spawned}))
        for key, host in hosts.items()
    }
