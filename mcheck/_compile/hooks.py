"""What rewritten code calls. Outside a run, each hook leaves Python's behaviour as it is."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from operator import ior, isub
from typing import Any

from mcheck._compile import loose, narrow
from mcheck._compile.filters import Filter
from mcheck._compile.loose import ordered_copy, shown
from mcheck._compile.standins import BORROWING, MILD_CONSUMERS, callee, type_of
from mcheck._compile.views import VIEWS, DictView, SetView
from mcheck._model import runtime
from mcheck._model.runtime import Host, current
from mcheck._model.symmetric import Symmetric

__all__ = [
    "augment", "callee", "each", "each_unpacked", "is_mild", "lend", "look", "ordered_copy", "peek",
    "scan", "select", "shown", "type_of", "unpacked", "unwind",
]  # fmt: skip


def unwind() -> None:
    """Go on ending an execution that the user's code has caught on its way out."""
    run = current.get()
    if run is not None and run.aborted is not None and not isinstance(sys.exception(), GeneratorExit):
        raise run.aborted


def peek(obj: Any, name: str) -> Any:
    """An attribute, or a view of it. Only an operator or another hook may be given the result."""
    return obj._mc_view(name) if issubclass(type(obj), Host) else getattr(obj, name)


def _real(held: Any) -> Any:
    return held.escape() if type(held) in VIEWS else held


def is_mild(consumer: object) -> bool:
    return id(consumer) in MILD_CONSUMERS


def look(held: Any, mild: bool, consumer: object = None) -> Any:
    """A container with all its keys, for a loop or for a function that is expected not to keep it."""
    if type(held) not in VIEWS:
        return held
    if consumer is None:
        return held.fill(mild)
    return held.fill(mild and is_mild(consumer)) if id(consumer) in BORROWING else held.escape()


def lend(consumer: object, held: Any, alone: bool = True) -> Any:
    """The first argument of a function, which is given as little as it needs."""
    if type(held) not in VIEWS:
        return held
    if consumer is len or consumer is bool or consumer is runtime.require:
        return held
    may_return_it = not alone and (consumer is min or consumer is max)
    return held.escape() if may_return_it else look(held, alone, consumer)


def each(held: Any, mild: bool) -> Any:
    """Something to iterate over at once, in this run's order."""
    if type(held) in VIEWS:
        held = held.fill(mild)
    if type(held) is Symmetric:
        run = current.get()
        return run.arrange_identities(held._members, mild) if run else held
    return loose.ordered(held, mild)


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


def scan(held: Any, test: Filter, mild: bool) -> Any:
    """What a loop iterates over, less members that are sure to fail its test."""
    if type(held) is DictView or (type(held) is SetView and not test.method):
        found = narrow.scan(held, test, sys._getframe(1), mild)
        if found is not None:
            return found
    return each(getattr(look(held, mild), test.method)() if test.method else held, mild)


def select(function: Callable[..., Any], held: Any, keep: Any, test: Filter | None) -> Any:
    if function is runtime.select and type(held) in (SetView, DictView):
        return function(narrow.candidates(held, keep, test, sys._getframe(1)), keep)
    return function(_real(held), keep)


def augment(obj: Any, name: str, held: Any, adding: bool, operand: Any) -> None:
    """`obj.name |= operand` or `-=`, where `held` is what the attribute was before the operand."""
    if type(held) is SetView and type(operand) in loose.SETS and obj._mc_view(name) is held:
        setter = obj._mc_class.__setattr__
        if setter is object.__setattr__ or setter.__module__.startswith("mcheck."):
            for member in loose.members(operand, mild=True):
                (held.add if adding else held.discard)(member)
            return
    operation: Any = ior if adding else isub
    setattr(obj, name, operation(_real(held), operand))
