"""What rewritten code calls. Outside a run, each hook leaves Python's behaviour as it is."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from operator import eq, ge, gt, ior, isub, le, lt, ne
from types import FunctionType, ModuleType
from typing import Any

from mcheck._engines.graph.rewriting.assignments import assigned, opened
from mcheck._engines.graph.rewriting.operands import note_caught, watched
from mcheck._engines.graph.rewriting.standins import (
    BORROWING,
    ORDER_INSENSITIVE_CONSUMERS,
    callee,
    collected,
    comparing,
    decider,
    is_shortcut,
    made,
    type_of,
)
from mcheck._engines.graph.tracking.trials import Execution
from mcheck._engines.graph.tracking.views import VIEWS, SetView
from mcheck._runtime import execution as runtime
from mcheck._runtime.execution import current
from mcheck._runtime.hosts import Host
from mcheck._runtime.origins import forwards_calls, is_users_module
from mcheck._runtime.references import ATOMS
from mcheck._spec.symmetric import Symmetric
from mcheck._values import loose
from mcheck._values.closures import note_made
from mcheck._values.external.callables import is_cache
from mcheck._values.loose import ordered_copy, shown

forwards_calls(__file__)

__all__ = [
    "assigned",
    "callee",
    "collected",
    "comparing",
    "decider",
    "is_shortcut",
    "made",
    "note_made",
    "opened",
    "ordered_copy",
    "shown",
    "type_of",
    "watched",
]  # the hooks that other modules define


def unwind() -> None:
    """Go on ending an execution that the user's code has caught on its way out."""
    run = current.get()
    if run is not None and run.aborted is not None and not isinstance(sys.exception(), GeneratorExit):
        raise run.aborted
    if (error := sys.exception()) is not None:
        note_caught(error)


def peek(obj: Any, name: str) -> Any:
    """An attribute, or a view of it. Only an operator or another hook may be given the result."""
    return obj._mc_view(name) if issubclass(type(obj), Host) else getattr(obj, name)


def _real(held: Any) -> Any:
    return held.escape() if type(held) in VIEWS else held


def is_order_insensitive(consumer: object) -> bool:
    return id(consumer) in ORDER_INSENSITIVE_CONSUMERS


def look(held: Any, order_insensitive: bool, consumer: object = None) -> Any:
    """A container with all its keys, for a loop or for a function that is expected not to keep it."""
    if type(held) not in VIEWS:
        return held
    if consumer is None:
        return held.fill(order_insensitive)
    return (
        held.fill(order_insensitive and is_order_insensitive(consumer))
        if id(consumer) in BORROWING
        else held.escape()
    )


def lend(consumer: object, held: Any, alone: bool = True) -> Any:
    """The first argument of a function, which is given as little as it needs."""
    if type(held) not in VIEWS:
        return held
    if consumer is len or consumer is bool or consumer is runtime.require:
        return held
    may_return_it = not alone and (consumer is min or consumer is max)
    return held.escape() if may_return_it else look(held, alone, consumer)


def given(held: Any, receiver: object = None) -> Any:
    """An argument of `receiver` or of one of its methods. A library's code may loop over a set unseen."""
    if type(held) in ATOMS or not isinstance(run := current.get(), Execution):
        return held
    named: Any = (
        receiver if isinstance(receiver, type | FunctionType) or is_cache(receiver) else type(receiver)
    )
    if isinstance(receiver, type):  # as a model's is, its constructor may be a library's
        named = receiver.__init__ if type(receiver.__init__) is FunctionType else receiver  # type: ignore[misc]
    module = receiver.__name__ if isinstance(receiver, ModuleType) else str(named.__module__)
    if issubclass(type(receiver), Host) or is_users_module(module) or module.startswith("mcheck"):
        return held
    if id(held) in run.codec.setless:
        return held
    loosened = loose.with_loose_sets(held)  # also those from outside the state, which no trial has replaced
    if loosened is not held:
        run.record.lent = run.record.sets = True
    elif id(held) in run.codec.outside:
        run.codec.setless.add(id(held))
    return loosened if run.trial.loose else held


def each(held: Any, order_insensitive: bool) -> Any:
    """Something to iterate over at once, in this run's order."""
    if type(held) in VIEWS:
        held = held.fill(order_insensitive)
    if type(held) is Symmetric:
        run = current.get()
        return run.arrange_identities(held._members, order_insensitive) if run else held
    return loose.ordered(held, order_insensitive)


def unpacked(pattern: tuple[Any, ...], held: Any) -> Any:
    """A value to unpack. The pattern holds None for each part that is not itself unpacked."""
    if not pattern:
        return held if type(held) is tuple else loose.ordered(held)
    if loose.is_unordered(held):
        held = loose.members(held)
    if (type(held) is not tuple and type(held) is not list) or len(held) != len(pattern):
        return held
    return [
        part if inner is None else unpacked(inner, part) for inner, part in zip(pattern, held, strict=True)
    ]


def each_unpacked(held: Any, pattern: tuple[Any, ...]) -> Any:
    return map(partial(unpacked, pattern), held)


def is_subset(part: set[Any], held: Any) -> Any:
    return held.issuperset(part) if type(held) is SetView else part <= _real(held)


def is_same(left: Any, right: Any, wanted: bool) -> bool:
    """`left is right`, or `is not`."""
    if type(left) is type(right) and (run := current.get()):
        run.compare_identity(left, right)
    return (left is right) is wanted


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{"Eq": eq, "NotEq": ne, "Lt": lt, "LtE": le, "Gt": gt, "GtE": ge},
    "In": lambda member, held: member in held,
    "NotIn": lambda member, held: member not in held,
    "Is": partial(is_same, wanted=True),
    "IsNot": partial(is_same, wanted=False),
}


class Link:
    """An operand in a chain that has an `is`. The chain's signs become `==`, which does what they did."""

    def __init__(self, value: Any, sign: str) -> None:
        self.value, self.sign = value, sign

    def __eq__(self, following: Any) -> Any:
        return _COMPARISONS[self.sign](self.value, following.value)


def select(function: Any, held: Any, keep: Any) -> Any:
    """`select` with a test that has no effects, so that only the members which pass need an order."""
    if function is runtime.select and type(held) is SetView and isinstance(run := current.get(), Execution):
        return run.arrange(filter(keep, run.sorted(loose.raw(held.fill(True)))))
    return callee(function)(_real(held), keep)


def _is_plainly_set(obj: Any, name: str, held: Any, operand: Any) -> bool:
    """Whether assigning to an attribute would do no more than replace this view of a set."""
    if type(held) is not SetView or type(operand) not in loose.SETS or obj._mc_view(name) is not held:
        return False
    setter = obj._mc_class.__setattr__
    return setter is object.__setattr__ or setter.__module__.startswith("mcheck.")


def _apply(view: SetView, adding: bool, operand: Any) -> None:
    for member in loose.members(operand, order_insensitive=True):
        (view.add if adding else view.discard)(member)


def augment(obj: Any, name: str, held: Any, adding: bool, operand: Any) -> None:
    """`obj.name |= operand` or `-=`, where `held` is what the attribute was before the operand."""
    if _is_plainly_set(obj, name, held, operand):
        _apply(held, adding, operand)
    else:
        operation: Any = ior if adding else isub
        setattr(assigned(obj), name, operation(_real(held), operand))


def reassign(obj: Any, name: str, held: Any, adding: bool, operand: Any) -> None:
    """`obj.name = obj.name | operand`, or with `-`. A process could keep the old view across a step."""
    if _is_plainly_set(obj, name, held, operand) and held.run.process is None:
        fork = obj._mc_binding.loaded[name] = held.fork()
        _apply(fork, adding, operand)
    else:
        setattr(assigned(obj), name, _real(held) | operand if adding else _real(held) - operand)
