"""Sets that iterate in the order that the run gives them, for auditing code that was not rewritten."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from mcheck._model.runtime import current


def members(held: set[Any] | frozenset[Any], mild: bool = False) -> list[Any]:
    """A set's members, in this run's order."""
    raw = set.__iter__(held) if isinstance(held, set) else frozenset.__iter__(held)
    run = current.get()
    return run.arrange(raw, mild) if run else list(raw)


def iterate(held: set[Any] | frozenset[Any], mild: bool = False) -> Iterator[Any]:
    """Like `iter(held)`, down to the error when the set changes size."""

    def walk(listed: list[Any]) -> Iterator[Any]:
        for member in listed:
            if len(held) != len(listed):
                break
            yield member
        if len(held) != len(listed):
            raise RuntimeError("Set changed size during iteration")

    listed = members(held, mild)
    return iter(listed) if isinstance(held, frozenset) else walk(listed)


def pop(held: set[Any]) -> Any:
    if not held:
        return set.pop(held)
    member = members(held)[0]
    held.remove(member)
    return member


def spell(held: set[Any] | frozenset[Any]) -> str:
    """Like `repr(held)`."""
    inside = f"{{{', '.join(map(repr, members(held)))}}}" if held else ""
    return inside or "set()" if isinstance(held, set) else f"frozenset({inside})"


class LooseSet(set[Any]):
    __iter__, __repr__, pop = iterate, spell, pop


class LooseFrozenset(frozenset[Any]):
    __iter__, __repr__ = iterate, spell


def _staying_loose(cls: type, method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        result = method(*arguments)
        return result if result is NotImplemented else cls(result)

    return call


for _loose, _plain in ((LooseSet, set), (LooseFrozenset, frozenset)):
    _operators = [f"__{side}{operator}__" for side in ("", "r") for operator in ("sub", "and", "or", "xor")]
    for _name in (*_operators, "copy", "union", "difference", "intersection", "symmetric_difference"):
        setattr(_loose, _name, _staying_loose(_loose, getattr(_plain, _name)))

SETS = frozenset({set, frozenset, LooseSet, LooseFrozenset})
