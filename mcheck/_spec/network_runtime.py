"""What a network needs of the run in progress.

The steps of agents and networks are plain Python, which the graph engine translates as it does the user's.
All that is not plain is here, and `translating/prelude/network.py` has the machine's way to do each.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from mcheck._runtime.execution import current, refuse, running

if TYPE_CHECKING:
    from mcheck._spec.agent import Agent

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

FIXED: set[Callable[..., Any]] = set()


def fixed(function: F) -> F:
    """Mark a function that does not read the state, so that the machine may keep Python's answers."""
    FIXED.add(function)
    return function


def listed_ids(ids: Iterable[Any], mistake: str) -> Iterable[Any]:
    """Some ids, in an order that is the same on every run. `mistake` has a place for any other value."""
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        refuse(mistake.format(ids))
    run = current.get()
    return run.listed(ids) if run else ids


def unordered_items(held: Any) -> Iterable[tuple[Any, Any]]:
    """The items of a dict whose order means no more than that of a set."""
    run, whole = current.get(), dict(held.items())
    return [(key, whole[key]) for key in (run.arrange(whole) if run else whole)]


def unordered_tuple(members: list[T]) -> tuple[T, ...]:
    """A tuple of members that came in no order. To the machine, making it is not yet a use of their order."""
    return tuple(members)


def confine_to(agent: Agent) -> None:
    """For the rest of the step, no other agent's attributes may be used."""
    running("a handler").handling = agent


def reset(agent: Agent, values: dict[str, Any], shared: list[Any], names: Collection[str]) -> None:
    """Replace the attributes that are not durable with copies of these, which still refer to what is shared.

    The machine cannot list an object's attributes, so it is given the `names` of all that there may be.
    """
    agent._mc_reset(running("a crash").copy(values, shared), agent.durable)
