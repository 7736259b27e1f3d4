"""Lowers agents, their network and their clocks to rules.

The bodies of the rules are plain Python, so that the core can run them. `network_runtime` has what is not.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator
from functools import partial
from typing import Any

from mcheck._runtime.errors import ModelError
from mcheck._runtime.execution import choose, emit, require
from mcheck._runtime.places import place
from mcheck._spec.agent import Agent
from mcheck._spec.decorators import Declaration
from mcheck._spec.kinds import Kind
from mcheck._spec.network import Network, Parcel
from mcheck._spec.network_runtime import confine_to, fixed, reset
from mcheck._spec.process_rules import declared_rules
from mcheck._spec.rules import Call, Keys, Rule, World, spend

_FAIR = Declaration(Kind.ACTION, fair="weak")
_FAULT = Declaration(Kind.ACTION, optional=True, fault=True)
_SUSPICIOUS = 5  # copies of a message, or messages in a queue, from which unbounded growth is looked for


def agent_key(id_: Any) -> Hashable:
    return ("agent", id_)


class NetworkRules:
    """The rules of one network. An *entry* is a key of its `_flight`: a message, or a FIFO queue."""

    def __init__(self, key: Hashable, network: Network) -> None:
        self.key = key
        self.settings = network._settings
        self.behaviours = network._behaviours
        self.fifo = self.settings.order == "fifo"
        if self.settings.skew and not any(behaviour.timers for behaviour in self.behaviours.values()):
            raise ModelError(
                f"Network(skew={self.settings.skew}) ({place(*network._lines['made'] or ('unknown', 0))}) "
                "would have no effect, as only timers read a clock. Give an agent a @timer, or remove skew=."
            )

    def __iter__(self) -> Iterator[Rule]:
        for id_ in self.behaviours:
            yield from self._agent_rules(id_)
        net, entries = (self.key,), {"entry": Keys(self.key, "_flight")}
        for behaviour in dict.fromkeys(self.behaviours.values()):
            for name in dict.fromkeys(behaviour.handlers.values()):
                method, title = behaviour.declared[name][0], f"{behaviour.cls.__name__}.{name}"
                mine = {"entry": Keys(self.key, "_flight", partial(self._is_for, behaviour, name))}
                deliver = Call(_deliver, net, (name, method, False))
                yield Rule(name, _FAIR, deliver, mine, method, None, title, self._shown)
                if self.settings.duplicates != 0:
                    duplicate = Call(_deliver, net, (name, method, True))
                    yield Rule("duplicate", _FAULT, duplicate, mine, method, None, title, self._shown)
                stuck, explain = Call(_accepts, net, (name, method)), partial(self._refused, title)
                yield Rule(
                    "no_deadlock", Declaration(Kind.STUCK), stuck, mine, method, None, title, None, explain
                )
        if self.settings.drops != 0:
            yield Rule("drop", _FAULT, Call(_drop, net), entries, title="drop", shown=self._shown)
        for name, most in (("suspicious", _SUSPICIOUS), ("capacity", self.settings.capacity)):
            fits = Call(_fits, net, (most,))
            yield Rule(name, Declaration(Kind.BOUND), fits, entries, title=name, explain=self._filling)

    def _agent_rules(self, id_: Any) -> Iterator[Rule]:
        behaviour, hosts = self.behaviours[id_], (self.key, agent_key(id_))
        for name, (method, declared) in behaviour.declared.items():
            if declared.kind is Kind.TIMER:
                title = f"{behaviour.cls.__name__}.{name}"
                yield Rule(name, _FAIR, Call(_fire, hosts, (name, method)), {}, method, id_, title)
            elif declared.kind is not Kind.HANDLER:
                yield from declared_rules(behaviour.cls, name, method, declared, agent_key(id_), id_)
        faults = [
            ("crash", self.settings.crashes, Call(_crash, hosts, resets=agent_key(id_))),
            ("stop", self.settings.stops, Call(_stop, (self.key,), (id_,))),
            (
                "run_ahead",
                self.settings.skew if behaviour.timers else 0,
                Call(_run_ahead, (self.key,), (id_,)),
            ),
        ]
        for name, allowed, body in faults:
            if allowed != 0:
                yield Rule(name, _FAULT, body, owner=id_, title=name)

    def _is_for(self, behaviour: Any, name: str, entry: Any) -> bool:
        if self.behaviours[entry[1]] is not behaviour:
            return False
        return self.fifo or behaviour.handler(entry[2].message) == name

    def _shown(self, entry: Any) -> tuple[Any, dict[str, Any]]:
        return entry[1], {"sender": entry[0]} | ({} if self.fifo else {"message": entry[2].message})

    def _refused(self, title: str, world: World, entry: Any) -> str:
        message = _next(world.hosts[self.key], entry)
        return f"{message!r} from {entry[0]} to {entry[1]} is stuck in flight: {title} keeps refusing it."

    def _filling(self, world: World, entry: Any) -> str:
        net = world.hosts[self.key]
        message = net._flight[entry][-1] if self.fifo else entry[2].message
        return (
            f"The network fills without bound: {entry[0]} keeps sending {message!r} to {entry[1]}, and "
            f"{_size(net, entry)} can be in flight. Give the sending action a budget= or idle=True, "
            "or raise Network(capacity=) if the number is bounded after all."
        )


# Messages.


@fixed
def _message_in(parcel: Parcel) -> Any:
    return parcel.message


def _next(net: Network, entry: Any) -> Any:
    return net._mc_view("_flight")[entry][0] if net._settings.order == "fifo" else _message_in(entry[2])


def _remove(net: Network, entry: Any, position: int) -> None:
    flight = net._mc_view("_flight")
    held = flight[entry]
    rest = held[:position] + held[position + 1 :] if net._settings.order == "fifo" else held - 1
    if rest:
        flight[entry] = rest
    else:
        del flight[entry]


def _reaches(net: Network, name: str, entry: Any) -> bool:
    if (entry[0] in net._cut) != (entry[1] in net._cut):
        return False
    return net._settings.order != "fifo" or net._handler_name(entry[1], _next(net, entry)) == name


def _deliver(net: Network, name: str, handler: Callable[..., Any], duplicate: bool, entry: Any) -> Any:
    if duplicate:
        spend(net._mc_view("_used"), "duplicates", net._settings.duplicates)
    require(_reaches(net, name, entry))
    sender, recipient, message = entry[0], entry[1], _next(net, entry)
    if not duplicate:
        _remove(net, entry, 0)
    emit("duplicate" if duplicate else "deliver", sender, recipient, message)
    agent = net._spawned[recipient]
    confine_to(agent)
    return handler(agent, message, sender)


def _accepts(net: Network, name: str, handler: Callable[..., Any], entry: Any) -> bool:
    if _reaches(net, name, entry):
        _deliver(net, name, handler, False, entry)
    return True


def _drop(net: Network, entry: Any) -> None:
    spend(net._mc_view("_used"), "drops", net._settings.drops)
    queue = net._mc_view("_flight")[entry] if net._settings.order == "fifo" else (_message_in(entry[2]),)
    position = choose(range(len(queue)), "position") if len(queue) > 1 else 0
    emit("drop", entry[0], entry[1], queue[position])
    _remove(net, entry, position)


def _size(net: Network, entry: Any) -> Any:
    held = net._mc_view("_flight")[entry]
    return len(held) if net._settings.order == "fifo" else held


def _fits(net: Network, most: int, entry: Any) -> Any:
    return _size(net, entry) <= most


# Agents and their clocks.


def _crash(net: Network, agent: Agent, names: Collection[str] = ()) -> None:
    id_ = agent._mc_id
    require(not net._is_stopped(id_))
    spend(net._mc_view("_used"), "crashes", net._settings.crashes)
    emit("crash", id_)
    volatile, given, timers = net._mc_view("_fresh")[id_]
    reset(agent, volatile, given, names)
    for name, ticks in zip(net._timer_names(id_), timers, strict=True):
        net._set_timer(id_, name, ticks)


def _stop(net: Network, id_: Any) -> None:
    require(not net._is_stopped(id_))
    spend(net._mc_view("_used"), "stops", net._settings.stops)
    emit("stop", id_)
    net._mc_purge("_flight", lambda entry: entry[1] == id_)
    net._mc_view("_stopped").add(id_)
    net._mc_view("_ahead").pop(id_, None)
    for name in net._timer_names(id_):
        net._set_timer(id_, name, None)


def _run_ahead(net: Network, id_: Any) -> None:
    require(not net._is_stopped(id_))
    spend(net._mc_view("_ahead"), id_, net._settings.skew)
    emit("timer", id_, "", "clock runs ahead")
    net._advance(id_)


def _fire(net: Network, agent: Agent, name: str, method: Callable[..., Any]) -> Any:
    id_ = agent._mc_id
    require(net._mc_view("_timers").get((id_, name)) == 0)
    net._set_timer(id_, name, None)
    emit("timer", id_, "", name)
    return method(agent)
