"""The functions that are made during a run. They have rewritten code, and need their own when it ends."""

from __future__ import annotations

from types import FunctionType
from weakref import getweakrefs, ref

_made: set[ref[FunctionType]] = set()  # a WeakSet would double the cost of each closure that a step makes
_forget = _made.discard


def note_made(function: FunctionType) -> FunctionType:
    """Rewritten code calls this for each function that it makes."""
    _made.add(ref(function, _forget))
    return function


def was_made(function: FunctionType) -> bool:
    return not _made.isdisjoint(getweakrefs(function))  # they keep its hash, which a watcher may replace


def take_survivors() -> list[FunctionType]:
    """Those that are still alive, which are then forgotten."""
    alive = [function for made in _made.copy() if (function := made())]
    _made.clear()
    return alive
