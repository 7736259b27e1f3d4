"""A faulty network, and the agents' clocks. Its steps are in `network_rules`."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Hashable, Iterable
from typing import Any, Literal, NamedTuple, TypeVar

from mcheck._runtime.errors import ModelError, Refusal
from mcheck._runtime.execution import Run, current, emit, refuse, require
from mcheck._runtime.hosts import Host, fields
from mcheck._runtime.places import code_of, place, user_line
from mcheck._runtime.references import parts
from mcheck._runtime.stored import stored_as
from mcheck._spec.agent import Agent, Behaviour, behaviour_of
from mcheck._spec.network_runtime import fixed, listed_ids, unordered_items, unordered_tuple
from mcheck._spec.symmetric import Symmetric

A = TypeVar("A", bound=Agent)


@stored_as("mcheck._model.network:Envelope")
class Envelope(NamedTuple):
    sender: Any
    recipient: Any
    message: Any


class Parcel:
    """A message as a key. Equality goes by contents: two named tuples of different classes differ."""

    __slots__ = ("contents", "message")

    def __init__(self, message: Any, contents: Hashable) -> None:
        self.message, self.contents = message, contents

    def __eq__(self, other: object) -> bool:
        return type(other) is Parcel and self.contents == other.contents

    def __hash__(self) -> int:
        return hash(self.contents)

    def __repr__(self) -> str:
        return repr(self.message)


class Settings(NamedTuple):
    order: str
    drops: int | None
    duplicates: int | None
    crashes: int | None
    stops: int | None
    skew: int
    capacity: int


@stored_as("mcheck._model.network:Network")
class Network(Host):
    """Carries messages between agents, in any order or first in, first out for each pair.

    `drops`, `duplicates`, `crashes` and `stops` are budgets for a whole path; None is unlimited.
    An agent's clock may run up to `skew` ticks ahead of another's. More than `capacity` copies of one
    message, or messages in one queue, are taken to mean that the network fills without bound.
    """

    __slots__ = ("__dict__", "__weakref__", "_behaviours", "_lines", "_settings", "_spawned", "_undone")
    __module__ = "mcheck"
    _mc_fixed = ("_behaviours", "_lines", "_settings", "_spawned", "_undone")
    _mc_sparse = True

    @staticmethod
    def _mc_title(attribute: str) -> str:
        return "the messages in flight" if attribute == "_flight" else f"the network's {attribute.strip('_')}"

    def __init__(
        self,
        order: Literal["any", "fifo"] = "any",
        drops: int | None = 0,
        duplicates: int | None = 0,
        crashes: int | None = 0,
        stops: int | None = 0,
        *,
        skew: int = 0,
        capacity: int = 64,
    ) -> None:
        run = current.get()
        if run and run.mode != "init":
            refuse("makes a Network. Make it in the protocol's __init__.")
        if order not in ("any", "fifo"):
            refuse(f"makes a Network with order={order!r}. Use 'any' or 'fifo'.")
        self._settings = Settings(order, drops, duplicates, crashes, stops, skew, capacity)
        for name, count in list(self._settings._asdict().items())[1:]:
            if (type(count) is not int or count < 0) and (count is not None or name in ("skew", "capacity")):
                refuse(f"makes a Network with {name}={count!r}. Give a whole number, 0 or more.")
        self._behaviours: dict[Any, Behaviour] = {}
        # For errors found after __init__: where it was made, and where each (recipient, class) was sent to.
        self._lines: dict[object, tuple[str, int] | None] = {"made": user_line()}
        self._spawned: dict[Any, Agent] = {}
        # What the protocol's __init__ changed and a crash takes back, with whether it is wiring: a value that
        # the agent itself never changes.
        self._undone: dict[str, bool] = {}
        # (sender, recipient, parcel) to its number of copies; with FIFO, (sender, recipient) to a queue.
        self._flight: dict[tuple[Any, ...], Any] = {}
        self._used: dict[str, int] = {}
        self._stopped: set[Any] = set()
        self._cut: frozenset[Any] = frozenset()
        self._fresh: dict[Any, tuple[Any, ...]] = {}  # what a crash goes back to
        self._timers: dict[tuple[Any, str], int] = {}  # ticks left
        self._ahead: dict[Any, int] = {}  # of the slowest clock
        if run:
            run.hosts.append(self)

    def spawn(
        self,
        cls: type[A],
        n: int | None = None,
        /,
        *,
        symmetric: bool = False,
        name: str | None = None,
        **keywords: Any,
    ) -> dict[Any, A]:
        """Make a group of n agents, and give them by id. Other keywords go to each one's `__init__`.

        With no count there is one agent.
        """
        run = current.get()
        if run and run.mode != "init":
            refuse("spawns agents. Spawn them all in the protocol's __init__, and let some wait.")
        if n is None:
            if "n" in keywords and "n" in inspect.signature(cls.__init__).parameters:
                refuse(
                    "gives spawn n=, which could be the count or for __init__. Give the count first as well."
                )
            n = keywords.pop("n", 1)
        if not (isinstance(cls, type) and issubclass(cls, Agent)) or type(n) is not int or n < 0:
            refuse(f"calls spawn({cls!r}, {n!r}), which needs a subclass of Agent and a count.")
        name = cls.__name__.lower() if name is None else name
        ids = Symmetric(name, n)._members if symmetric else tuple(f"{name}{i + 1}" for i in range(n))
        networks = [host for host in (run.hosts if run else [self]) if isinstance(host, Network)]
        taken = {str(known) for network in networks for known in network._behaviours}
        if clash := taken.intersection(map(str, ids)):
            refuse(f"spawns a second agent with the id {min(clash)}. Give the group another name=.")
        behaviour = behaviour_of(cls)
        agents = {id_: object.__new__(cls) for id_ in ids}
        for index, (id_, agent) in enumerate(agents.items()):
            others = tuple(other for other in ids if other != id_)
            agent._mc_id, agent._mc_net = id_, self
            agent._mc_peers = frozenset(others) if symmetric else others
            agent._mc_index = None if symmetric else index
            if not symmetric:
                agent.index = index
            self._behaviours[id_] = behaviour
        self._spawned |= agents
        for id_, agent in agents.items():
            cls.__init__(agent, **keywords)
            _check_durable(agent)
            if run and self._settings.crashes != 0:
                given = [value for value in keywords.values() if run.contents(value) is None]
                volatile = {key: value for key, value in fields(agent).items() if key not in agent.durable}
                _check_apart(run, agent, volatile, given)
                timers = [self._timers.get((id_, name)) for name in behaviour.timers]
                self._fresh[id_] = (run.copy(volatile, given), given, timers)
        return dict(agents)

    def _settle(self, run: Run, protocol: Host) -> None:
        """Once `__init__` is over, tell what an agent was given for itself from what it shares.

        No crash resets what is shared. An attribute that the protocol added counts as given.
        """
        networks = [host for host in run.hosts if issubclass(type(host), Network)]
        hosts = [protocol, *(host for host in run.hosts if not issubclass(type(host), Network))]
        hosts += [agent for network in networks for agent in network._spawned.values()]  # type: ignore[attr-defined]
        for id_, (volatile, given, timers) in list(self._fresh.items()):
            agent = self._spawned[id_]
            lasting = {name: value for name, value in fields(agent).items() if name in agent.durable}
            added = {name: value for name, value in fields(agent).items() if name not in volatile | lasting}
            now, title = fields(agent), type(agent).__name__
            for name, value in volatile.items():
                if name in now and run.likeness(value) != run.likeness(now[name]):
                    is_fixed = value is None or run.contents(now[name]) is not None
                    is_wiring = self._undone[f"{title}.{name}"] = is_fixed and not _assigns(type(agent), name)
                    if is_wiring and getattr(run, "keeps_wiring", False):
                        added[name] = now[name]
            for name, ticks in zip(self._timer_names(id_), timers, strict=True):
                if ticks != self._timers.get((id_, name)):
                    self._undone[f"{title}.{name}"] = False
            if given or added:
                others = parts([lasting, *(fields(host) for host in hosts if host is not agent)])
                shared = _overlap(run, [*given, *added.values()], others)
                self._fresh[id_] = (run.copy(volatile | added, shared), shared, timers)
        for entry, held in self._flight.items():  # by now every recipient has been spawned
            for _, recipient, message in self._envelopes(entry, held):
                self._check_address(recipient, message)

    @property
    def in_flight(self) -> tuple[Envelope, ...]:
        """Each (sender, recipient, message) in flight. Only those of one FIFO queue are in order."""
        entries = unordered_items(self._mc_view("_flight"))
        return unordered_tuple([one for entry, held in entries for one in self._envelopes(entry, held)])

    @fixed
    def _envelopes(self, entry: tuple[Any, ...], held: Any) -> tuple[Envelope, ...]:
        """What an item of `_flight` stands for."""
        if self._settings.order == "fifo":
            return tuple([Envelope(entry[0], entry[1], message) for message in held])
        return (Envelope(entry[0], entry[1], entry[2].message),) * int(held)

    def partition(self, ids: Iterable[Any]) -> None:
        """Hold back messages between these agents and the rest, in place of any earlier cut."""
        cut = list(listed_ids(ids, "partitions {0!r}. Give a collection of ids, as in partition([{0!r}])."))
        for id_ in cut:
            if fact := self._unknown(id_):
                refuse(f"partitions {fact}")
        self._cut = frozenset(cut)
        emit("partition", "", "", self._cut)

    def heal(self) -> None:
        """End the partition."""
        self._cut = frozenset()
        emit("heal")

    def tick(self) -> None:
        """Advance time by one tick: each clock that is not already ahead moves on.

        Call it from an action. That action is disabled if it would move a clock past a timer that has
        run out and has yet to fire.
        """
        ahead = self._mc_view("_ahead")
        for id_ in self._behaviours:
            lead = ahead.get(id_, 0) if self._settings.skew else 0
            if lead > 1:
                ahead[id_] = lead - 1
            elif lead:
                del ahead[id_]
            else:
                self._advance(id_)

    @fixed
    def _timer_names(self, id_: Any) -> tuple[str, ...]:
        return tuple(self._behaviours[id_].timers)

    @fixed
    def _handler_name(self, recipient: Any, message: object) -> str | None:
        return self._behaviours[recipient].handler(message)

    def _advance(self, id_: Any) -> None:
        timers = self._mc_view("_timers")
        for name in self._timer_names(id_):
            left = timers.get((id_, name))
            if left is not None:
                require(left > 0)
                timers[id_, name] = left - 1

    def _set_timer(self, id_: Any, name: str, ticks: int | None) -> None:
        if name not in self._timer_names(id_):
            behaviour = self._behaviours[id_]
            known = ", ".join(behaviour.timers) or "none"
            refuse(
                f"names the timer {name!r}, but the @timer methods of {behaviour.cls.__name__} are: {known}."
            )
        if ticks is None or self._is_stopped(id_):
            self._mc_view("_timers").pop((id_, name), None)
        else:
            self._mc_view("_timers")[id_, name] = ticks

    @fixed
    def _unknown(self, id_: Any) -> str | None:
        """Why this is no agent's id, if it is not."""
        if isinstance(id_, Agent):
            return "an agent object. Use its id."
        if isinstance(id_, Hashable) and id_ in self._behaviours:
            return None
        if isinstance(id_, str) and id_ in map(str, self._behaviours):
            return (
                f"the string {id_!r}, but that agent is symmetric, so no name singles it out. Use an id from "
                "spawn(), `peers` or `sender`."
            )
        known = ", ".join(map(repr, self._behaviours))
        return f"{id_!r}, which is no agent of this network. Its ids are: {known}."

    def _check_address(self, recipient: Any, message: object) -> None:
        if unknown := self._unknown(recipient):
            fact = f"sends to {unknown}"
        elif (behaviour := self._behaviours[recipient]).handler(message):
            return
        elif isinstance(message, type):
            fact = f"sends the class {message.__name__}. Send an instance: {message.__name__}()."
        else:
            agent, kind = behaviour.cls.__name__, type(message).__name__
            fact = f"sends {message!r} to {recipient}, but {agent} has no @on({kind}) handler."
        run = current.get()
        if run and run.mode == "init" and isinstance(recipient, str):
            run.abort(Refusal(fact, self._lines.get((recipient, type(message))) or user_line()))
        refuse(fact)

    @fixed
    def _sealed(self, recipient: Any, message: object) -> Parcel:
        """The parcel for a message, which is refused if it could change or could not be delivered."""
        run = current.get()
        parcel = Parcel(message, run.contents(message) if run else (type(message), message))
        if parcel.contents is None:
            refuse(
                f"sends a message that can be changed: {message!r}. Make it a frozen dataclass or a tuple, "
                "with tuples and frozensets inside."
            )
        # While __init__ runs, a group that is yet to be spawned can be addressed by its strings.
        if run and run.mode == "init" and isinstance(recipient, str) and recipient not in self._behaviours:
            self._lines.setdefault((recipient, type(message)), user_line())
        else:
            self._check_address(recipient, message)
        return parcel

    def _send(self, sender: Any, recipient: Any, message: object) -> None:
        parcel = self._sealed(recipient, message)
        emit("send", sender, recipient, message)
        if self._is_stopped(recipient):
            return
        flight = self._mc_view("_flight")
        if self._settings.order == "fifo":
            flight[sender, recipient] = flight.get((sender, recipient), ()) + (message,)  # noqa: RUF005
        else:
            key = (sender, recipient, parcel)
            flight[key] = flight.get(key, 0) + 1

    def _is_stopped(self, id_: Any) -> bool:
        return self._settings.stops != 0 and id_ in self._mc_view("_stopped")

    def _status(self, id_: Any) -> dict[str, Any]:
        """What a trace shows of an agent beside its attributes."""
        timers = {name: left for (owner, name), left in self._timers.items() if owner == id_}
        status = {"stopped": id_ in self._stopped, "timers": timers, "ahead": self._ahead.get(id_)}
        return {name: value for name, value in status.items() if value}

    def _mc_shown(self, fields: dict[str, Any]) -> dict[str, Any]:
        shown: dict[str, Any] = {"in_flight": [tuple(envelope) for envelope in self.in_flight]}
        for name in ("drops", "duplicates", "crashes", "stops"):
            if budget := getattr(self._settings, name):
                shown[f"{name}_left"] = budget - self._used.get(name, 0)
        return shown | ({"cut": self._cut} if self._cut else {})


def _assigns(cls: type, name: str) -> bool:
    """Whether a method other than `__init__` assigns an attribute of this name."""
    methods = [one for base in cls.__mro__ for key, one in vars(base).items() if key != "__init__"]
    codes = [code for one in methods if inspect.isfunction(one) and (code := code_of(one))]
    steps = (step for code in codes for step in dis.get_instructions(code))
    return any(step.opname == "STORE_ATTR" and step.argval == name for step in steps)


def _overlap(run: Run, value: Any, others: dict[int, Any]) -> list[Any]:
    """The outermost mutable parts of a value that are among these."""

    def is_shared(part: Any) -> bool:
        return id(part) in others and run.contents(part) is None

    return list(filter(is_shared, parts(value, is_shared).values()))


def _check_apart(run: Run, agent: Agent, volatile: dict[str, Any], given: list[Any]) -> None:
    lasting, shared = (
        parts([value for key, value in fields(agent).items() if key not in volatile]),
        parts(given),
    )
    for name, value in volatile.items():
        if any(id(part) not in shared for part in _overlap(run, value, lasting)):
            cls = type(agent)
            raise ModelError(
                f"{cls.__name__}.durable ({_durable_line(cls)}) leaves out {name}, which shares an object "
                "with a durable attribute, so a crash would part them. Make both durable, or use only one."
            )


def _check_durable(agent: Agent) -> None:
    cls, durable = type(agent), agent.durable
    if not isinstance(durable, tuple | list | set | frozenset):
        fact = f"is {durable!r}. Give a tuple of names, with a comma if there is only one"
    elif missing := [name for name in durable if not hasattr(agent, name)]:
        fact = f"names {missing[0]!r}, which __init__ does not set. It sets: {', '.join(fields(agent))}"
    elif computed := [name for name in durable if _is_computed(agent, name)]:
        fact = f"names {computed[0]!r}, which is a property or a method. Name the attributes behind it"
    else:
        return
    raise ModelError(f"{cls.__name__}.durable ({_durable_line(cls)}) {fact}.")


def _is_computed(agent: Agent, name: str) -> bool:
    member = inspect.getattr_static(type(agent), name, None)
    return name not in fields(agent) and (isinstance(member, property) or inspect.isfunction(member))


def _durable_line(cls: type) -> str:
    owner = next(base for base in cls.__mro__ if "durable" in vars(base))
    try:
        lines, first = inspect.getsourcelines(owner)
        line = next(first + i for i, text in enumerate(lines) if text.lstrip().startswith("durable"))
        return place(inspect.getfile(owner), line)
    except (OSError, TypeError, StopIteration):
        return place(*(user_line() or ("unknown", 0)))
