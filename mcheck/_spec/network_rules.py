"""Lowers agents, their network and their clocks to rules."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any

from mcheck._runtime.errors import ModelError
from mcheck._runtime.execution import choose, current, emit, require
from mcheck._runtime.places import place
from mcheck._spec.decorators import Declaration
from mcheck._spec.kinds import Kind
from mcheck._spec.network import Network
from mcheck._spec.process_rules import declared_rules
from mcheck._spec.rules import Keys, Rule, World, spend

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
        entries = {"entry": Keys(self.key, "_flight")}
        for behaviour in dict.fromkeys(self.behaviours.values()):
            for name in dict.fromkeys(behaviour.handlers.values()):
                method, title = behaviour.declared[name][0], f"{behaviour.cls.__name__}.{name}"
                mine = {"entry": Keys(self.key, "_flight", partial(self._is_for, behaviour, name))}
                deliver = partial(self._deliver, name, False)
                yield Rule(name, _FAIR, deliver, mine, method, None, title, self._shown)
                if self.settings.duplicates != 0:
                    duplicate = partial(self._deliver, name, True)
                    yield Rule("duplicate", _FAULT, duplicate, mine, method, None, title, self._shown)
                stuck, explain = partial(self._accepts, name), partial(self._refused, title)
                yield Rule(
                    "no_deadlock", Declaration(Kind.STUCK), stuck, mine, method, None, title, None, explain
                )
        if self.settings.drops != 0:
            yield Rule("drop", _FAULT, self._drop, entries, title="drop", shown=self._shown)
        for name, most in (("suspicious", _SUSPICIOUS), ("capacity", self.settings.capacity)):
            fits = partial(self._fits, most)
            yield Rule(name, Declaration(Kind.BOUND), fits, entries, title=name, explain=self._filling)

    def _agent_rules(self, id_: Any) -> Iterator[Rule]:
        behaviour = self.behaviours[id_]
        for name, (method, declared) in behaviour.declared.items():
            if declared.kind is Kind.TIMER:
                title = f"{behaviour.cls.__name__}.{name}"
                yield Rule(name, _FAIR, partial(self._fire, id_, name), {}, method, id_, title)
            elif declared.kind is not Kind.HANDLER:
                yield from declared_rules(behaviour.cls, name, method, declared, agent_key(id_), id_)
        faults: list[tuple[str, Any, Callable[..., None]]] = [
            ("crash", self.settings.crashes, self._crash),
            ("stop", self.settings.stops, self._stop),
            ("run_ahead", self.settings.skew if behaviour.timers else 0, self._run_ahead),
        ]
        for name, allowed, body in faults:
            if allowed != 0:
                yield Rule(name, _FAULT, partial(body, id_), owner=id_, title=name)

    def _is_for(self, behaviour: Any, name: str, entry: Any) -> bool:
        if self.behaviours[entry[1]] is not behaviour:
            return False
        return self.fifo or behaviour.handler(entry[2].message) == name

    def _shown(self, entry: Any) -> tuple[Any, dict[str, Any]]:
        return entry[1], {"sender": entry[0]} | ({} if self.fifo else {"message": entry[2].message})

    def _next(self, net: Network, entry: Any) -> Any:
        return net._mc_view("_flight")[entry][0] if self.fifo else entry[2].message

    def _remove(self, net: Network, entry: Any, position: int = 0) -> None:
        flight = net._mc_view("_flight")
        held = flight[entry]
        rest = held[:position] + held[position + 1 :] if self.fifo else held - 1
        if rest:
            flight[entry] = rest
        else:
            del flight[entry]

    def _reaches(self, net: Network, name: str, entry: Any) -> bool:
        if (entry[0] in net._cut) != (entry[1] in net._cut):
            return False
        return not self.fifo or self.behaviours[entry[1]].handler(self._next(net, entry)) == name

    def _deliver(self, name: str, duplicate: bool, world: World, entry: Any) -> None:
        net = world.hosts[self.key]
        if duplicate:
            spend(net._mc_view("_used"), "duplicates", self.settings.duplicates)
        require(self._reaches(net, name, entry))
        sender, recipient, message = entry[0], entry[1], self._next(net, entry)
        if not duplicate:
            self._remove(net, entry)
        emit("duplicate" if duplicate else "deliver", sender, recipient, message)
        agent, run = world.hosts[agent_key(recipient)], current.get()
        assert run
        run.handling = agent
        self.behaviours[recipient].declared[name][0](agent, message, sender)

    def _accepts(self, name: str, world: World, entry: Any) -> None:
        if self._reaches(world.hosts[self.key], name, entry):
            self._deliver(name, False, world, entry)

    def _refused(self, title: str, world: World, entry: Any) -> str:
        message = self._next(world.hosts[self.key], entry)
        return f"{message!r} from {entry[0]} to {entry[1]} is stuck in flight: {title} keeps refusing it."

    def _drop(self, world: World, entry: Any) -> None:
        net = world.hosts[self.key]
        spend(net._mc_view("_used"), "drops", self.settings.drops)
        queue = net._mc_view("_flight")[entry] if self.fifo else (entry[2].message,)
        position = choose(range(len(queue)), "position") if len(queue) > 1 else 0
        emit("drop", entry[0], entry[1], queue[position])
        self._remove(net, entry, position)

    def _size(self, world: World, entry: Any) -> int:
        held = world.hosts[self.key]._mc_view("_flight")[entry]
        return len(held) if self.fifo else int(held)

    def _fits(self, most: int, world: World, entry: Any) -> bool:
        return self._size(world, entry) <= most

    def _filling(self, world: World, entry: Any) -> str:
        message = world.hosts[self.key]._flight[entry][-1] if self.fifo else entry[2].message
        return (
            f"The network fills without bound: {entry[0]} keeps sending {message!r} to {entry[1]}, and "
            f"{self._size(world, entry)} can be in flight. Give the sending action a budget= or idle=True, "
            "or raise Network(capacity=) if the number is bounded after all."
        )

    def _running(self, world: World, id_: Any) -> Network:
        net: Network = world.hosts[self.key]
        require(not net._is_stopped(id_))
        return net

    def _clear_timers(self, net: Network, id_: Any) -> None:
        for name in self.behaviours[id_].timers:
            net._set_timer(id_, name, None)

    def _crash(self, id_: Any, world: World) -> None:
        net, agent, run = self._running(world, id_), world.hosts[agent_key(id_)], current.get()
        assert run
        spend(net._mc_view("_used"), "crashes", self.settings.crashes)
        emit("crash", id_)
        volatile, given, timers = net._mc_view("_fresh")[id_]
        agent._mc_reset(run.copy(volatile, given), agent.durable)
        for name, ticks in zip(self.behaviours[id_].timers, timers, strict=True):
            net._set_timer(id_, name, ticks)

    def _stop(self, id_: Any, world: World) -> None:
        net = self._running(world, id_)
        spend(net._mc_view("_used"), "stops", self.settings.stops)
        emit("stop", id_)
        net._mc_view("_stopped").add(id_)
        net._mc_purge("_flight", lambda entry: entry[1] == id_)
        net._mc_view("_ahead").pop(id_, None)
        self._clear_timers(net, id_)

    def _run_ahead(self, id_: Any, world: World) -> None:
        net = self._running(world, id_)
        spend(net._mc_view("_ahead"), id_, self.settings.skew)
        emit("timer", id_, "", "clock runs ahead")
        net._advance(id_)

    def _fire(self, id_: Any, name: str, world: World) -> None:
        net = world.hosts[self.key]
        require(net._mc_view("_timers").get((id_, name)) == 0)
        net._set_timer(id_, name, None)
        emit("timer", id_, "", name)
        self.behaviours[id_].declared[name][0](world.hosts[agent_key(id_)])
