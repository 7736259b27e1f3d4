"""Agents: objects with a state of their own that talk through a network."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Collection, Iterable
from copy import copy
from operator import is_
from typing import TYPE_CHECKING, Any, NoReturn

from mcheck._runtime.errors import ModelError
from mcheck._runtime.execution import current, refuse
from mcheck._runtime.hosts import Host
from mcheck._runtime.places import place_of
from mcheck._runtime.stored import stored_as
from mcheck._spec.decorators import declarations
from mcheck._spec.kinds import Kind
from mcheck._spec.network_runtime import listed_ids

if TYPE_CHECKING:
    from mcheck._spec.network import Network


@stored_as("mcheck._model.agent:_NoIndexError")
class _NoIndexError(ModelError, AttributeError):
    pass


class _NoIndex:
    def __get__(self, agent: object, owner: object = None) -> Any:
        if agent is None:
            return self
        raise _NoIndexError(
            "A symmetric agent has no index, because the agents of its group are interchangeable. "
            "Spawn them without symmetric=True if their order matters."
        )


def _read_only(name: str) -> Callable[[Any, Any], NoReturn]:
    return lambda agent, value: refuse(
        f"assigns {name}, which mcheck sets for every agent. Use another name."
    )


def _is_stopped(agent: Agent) -> bool:
    return agent._mc_net._is_stopped(agent._mc_id)


@stored_as("mcheck._model.agent:Agent")
class Agent(Host):
    """One participant. `Network.spawn` makes agents, and `@on` marks their handlers."""

    __slots__ = ("__dict__", "__weakref__", "_mc_id", "_mc_index", "_mc_net", "_mc_peers")
    __module__ = "mcheck"
    _mc_fixed = ("_mc_id", "_mc_index", "_mc_net", "_mc_peers")
    _mc_id: Any
    _mc_index: int | None
    _mc_net: Network
    _mc_peers: Collection[Any]

    durable: tuple[str, ...] = ()
    """The attributes that survive a crash. The rest go back to what `__init__` made them."""

    if TYPE_CHECKING:
        index: int

        @property
        def id(self) -> Any: ...
        @property
        def peers(self) -> Collection[Any]: ...
        @property
        def stopped(self) -> bool: ...
    else:
        index = _NoIndex()
        id = property(lambda self: self._mc_id, _read_only("id"), doc="This agent's address.")
        peers = property(lambda self: self._mc_peers, _read_only("peers"), doc="The others of its group.")
        stopped = property(_is_stopped, _read_only("stopped"))

    def __new__(cls, *args: Any, **keywords: Any) -> Any:
        if args or keywords or current.get():
            refuse(
                f"makes a {cls.__name__} directly. Agents come from a network: net.spawn({cls.__name__}, n)."
            )
        return super().__new__(cls)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        fixed = {name: getattr(self, name) for name in self._mc_fixed}
        return object.__new__, (self.__class__,), (dict(vars(self)), fixed)

    def send(self, to: Any, message: object) -> None:
        """Put an immutable message in flight."""
        self._mc_net._send(self._mc_id, to, message)

    def broadcast(self, message: object, to: Iterable[Any] | None = None) -> None:
        """Send a message to each of `to`, or to every peer."""
        mistake = "broadcasts to {!r}. Give a collection of ids, or use send()."
        for recipient in listed_ids(self._mc_peers if to is None else to, mistake):
            self.send(recipient, message)

    def set_timer(self, name: str, ticks: int) -> None:
        """Run the `@timer` method with this name after so many ticks of this agent's own clock."""
        if type(ticks) is not int or ticks < 0:
            refuse(f"sets a timer to {ticks!r} ticks. Give a whole number, 0 or more.")
        self._mc_net._set_timer(self._mc_id, name, ticks)

    def cancel_timer(self, name: str) -> None:
        """Stop a timer, if it is running."""
        self._mc_net._set_timer(self._mc_id, name, None)

    def _mc_shown(self, fields: dict[str, Any]) -> dict[str, Any]:
        if self._mc_index is not None and fields.get("index") == self._mc_index:
            del fields["index"]
        return fields | self._mc_net._status(self._mc_id)


def behaviour_of(cls: type[Agent]) -> Behaviour:
    """`__init__` runs thousands of times, and a class need be read again only if its members change."""
    members = [member for base in cls.__mro__[:-1] for member in vars(base).values()]
    known = _behaviours.get(cls)
    if known is None or len(known[0]) != len(members) or not all(map(is_, known[0], members)):
        if len(_behaviours) > _MOST_BEHAVIOURS:
            _behaviours.clear()
        known = _behaviours[cls] = members, Behaviour(cls)
    return copy(known[1])  # each group of agents has its own


_MOST_BEHAVIOURS = 100
_behaviours: dict[type, tuple[list[object], Behaviour]] = {}


class Behaviour:
    """What an agent class declares, read once."""

    def __init__(self, cls: type[Agent]) -> None:
        self.cls = cls
        self.declared = declarations(cls)
        self.timers = [name for name, (_, declared) in self.declared.items() if declared.kind is Kind.TIMER]
        self.handlers: dict[type, str] = {}
        for name, (method, declared) in self.declared.items():
            if declared.kind is Kind.HANDLER:
                for message in declared.messages or _annotated(method):
                    if self.handlers.setdefault(message, name) != name:
                        raise ModelError(
                            f"{cls.__name__}.{name} ({place_of(method)}) handles {message.__name__}, and "
                            f"so does {self.handlers[message]}. Keep one, or give both the same name to "
                            "override."
                        )

    def handler(self, message: object) -> str | None:
        """The name of the handler for the message's nearest class."""
        for cls in type(message).__mro__:
            if cls in self.handlers:
                return self.handlers[cls]
        return None


def _annotated(method: Callable[..., Any]) -> tuple[type, ...]:
    parameter = list(inspect.signature(method).parameters.values())[1:2]
    hint = parameter[0].annotation if parameter else Any
    if isinstance(hint, str):
        try:
            hint = eval(hint, inspect.unwrap(method).__globals__)
        except NameError:
            raise ModelError(
                f"{method.__qualname__} ({place_of(method)}) is annotated with {hint}, which cannot be "
                f"looked up. Name the class in the decorator: @on({hint})."
            ) from None
    if hint in (Any, inspect.Parameter.empty):
        return (object,)
    origin = typing.get_origin(hint)
    is_union = origin is typing.Union or origin is type(int | str)
    return tuple(typing.get_origin(part) or part for part in (typing.get_args(hint) if is_union else [hint]))
