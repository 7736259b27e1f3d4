"""Remembers what was made of a few large containers, so that an unchanged one is not walked again."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable
from operator import is_
from typing import Any, TypeVar

from mcheck._values.loose import LooseSet

T = TypeVar("T")

LARGE = 200  # members; a smaller container is walked each time
_MOST = 32  # containers that are remembered
_ATOMS = frozenset({str, int, bytes, bool, float, type(None)})


class Recent:
    """A small cache, which drops the entry that was used longest ago."""

    def __init__(self, constants: Container[int] = ()) -> None:
        """`constants` has the ids of objects that are known never to change."""
        self._constants = constants
        self._kept: dict[Hashable, Any] = {}

    def find(self, key: Hashable) -> Any:
        if key in self._kept:
            self._kept[key] = self._kept.pop(key)
        return self._kept.get(key)

    def keep(self, key: Hashable, made: object) -> None:
        self._kept[key] = made
        if len(self._kept) > _MOST:
            del self._kept[next(iter(self._kept))]

    def made_of(self, container: Any, make: Callable[[], T], way: Hashable = None) -> T:
        """What `make` gives for a list, set or dict, or gave for one with the very same immutable members."""
        members = list(set.__iter__(container) if type(container) is LooseSet else container)
        members += container.values() if type(container) is dict else ()
        key = id(type(container)), way, len(members), id(members[0]), id(members[-1])
        earlier: tuple[list[Any], T] | None = self.find(key)
        if earlier and all(map(is_, members, earlier[0])):
            return earlier[1]
        made = make()
        if self._are_fixed(members):
            if isinstance(made, Hashable):  # equal terms become one object, which compares at once
                made = self.find(made) or made
                self.keep(made, made)
            self.keep(key, (members, made))
        return made

    def _are_fixed(self, members: Any) -> bool:
        return _ATOMS.issuperset(map(type, members)) or all(
            type(member) in _ATOMS
            or id(member) in self._constants
            or (type(member) in (tuple, frozenset) and self._are_fixed(member))
            for member in members
        )


def is_large(obj: Any) -> bool:
    return type(obj) in (list, set, LooseSet, dict) and len(obj) > LARGE
