"""The functions that may be running rewritten code, which have to get their own back when a run ends."""

from __future__ import annotations

from types import FunctionType
from weakref import ref

_noted: set[ref[FunctionType]] = set()  # a WeakSet would double the cost of each closure that a step makes
_forget = _noted.discard


def borrowing(function: FunctionType) -> FunctionType:
    """Note a function. Rewritten code calls this for each that it makes."""
    _noted.add(ref(function, _forget))
    return function


def recall() -> list[FunctionType]:
    """Those that are still alive, which are then forgotten."""
    alive = [function for noted in _noted.copy() if (function := noted())]
    _noted.clear()
    return alive
