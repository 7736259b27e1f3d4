"""The names under which a state holds mcheck's own classes and functions.

Checkpoints contain these names, and so do the hashes of their states. A name is therefore for good. It
spells where the thing was defined when it was first released, but nothing is ever imported by it: when
the definition is moved or renamed, its `stored_as` goes with it unchanged.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

T = TypeVar("T", bound=Callable[..., Any])

_things: dict[str, Any] = {}
_names: dict[int, str] = {}  # by id


def stored_as(name: str) -> Callable[[T], T]:
    """Name a function, or a class and its methods. A class that claims `mcheck` as its module keeps that."""

    def declare(thing: T) -> T:
        _add(f"mcheck:{thing.__name__}" if thing.__module__ == "mcheck" else name, thing)
        if isinstance(thing, type):
            for method, member in vars(thing).items():
                if type(member) is FunctionType and member.__module__.startswith("mcheck."):
                    _add(f"{name}.{method}", member)
        return thing

    return declare


def _add(name: str, thing: object) -> None:
    if _things.setdefault(name, thing) is thing:
        _names.setdefault(id(thing), name)


def stored_name(thing: object) -> str | None:
    return _names.get(id(thing))


def stored_thing(name: str) -> Any:
    """None if nothing has this name."""
    return _things.get(name)
