"""Refuses a property of a step that tells objects apart by identity across that step.

The state before a step is a copy, so no object in it is the one that the state after it has. While such a
property runs, `==` and `hash` are watched in each class that goes by identity. Objects that could be one and
the same get one hash, so that a look-up compares them too.
"""

from __future__ import annotations

from collections.abc import Iterable
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType
from typing import Any, NamedTuple

from mcheck._engines.graph.tracking.proxies import Binding
from mcheck._native import unwatch_equality, watch_equality
from mcheck._runtime.execution import refuse
from mcheck._values.codec import equals_only_itself, is_nan

_METHODS = (MethodType, BuiltinFunctionType, MethodWrapperType)  # these go by the identity of `__self__`
_COMPARISONS = ("__lt__", "__le__", "__eq__", "__ne__", "__gt__", "__ge__")


class Part(NamedTuple):
    """A host, a mutable object or a value around one, in one of the two states."""

    obj: object
    side: int
    like: object  # the same object for those that a step may have turned into each other


def parts_for(hosts: Iterable[tuple[Binding, ...]]) -> dict[int, Part]:
    """By id, for each host's bindings after and before a step."""
    return {id(one.proxy): Part(one.proxy, one.side, pair[0].proxy) for pair in hosts for one in pair}


class Sides:
    """The objects that one execution has on each side of a step. They are watched until it is closed."""

    def __init__(self, hosts: dict[int, Part], classes: Iterable[type]) -> None:
        self._parts = hosts.copy()
        self.collisions = 0  # how often a hash has been replaced
        self._hashed: dict[int, int] = {}  # by the id of `like`: that of the first object to be hashed
        self._watched: set[type] = set()
        for cls in (*_METHODS, *filter(equals_only_itself, classes)):
            self._watch(cls)

    def _watch(self, cls: type) -> None:
        self._watched.add(cls)
        watch_equality(cls, self)

    def add(self, side: int, obj: object) -> None:
        self._parts.setdefault(id(obj), Part(obj, side, cls := type(obj)))
        by_identity = equals_only_itself(cls) or cls.__hash__ is object.__hash__
        if cls not in self._watched and (by_identity or is_nan(obj)):
            self._watch(cls)

    def close(self) -> None:
        unwatch_equality()
        self._parts = {}

    def are_across(self, one: int, other: int) -> bool:
        """Whether the step may have turned one of the objects with these ids into the other."""
        ours, theirs = self._parts.get(one), self._parts.get(other)
        return bool(ours and theirs and ours.side != theirs.side and ours.like is theirs.like)

    def check(self, one: int, other: int) -> None:
        """The objects with these ids are being compared by identity."""
        if self.are_across(one, other):
            refuse(
                f"compares instances of {type(self._parts[one].obj).__name__} "
                "from before and after the step by identity, but `before` is a copy, so they never match. "
                "Compare their contents, as a dataclass does, or use a name as the key."
            )

    def shared_hash(self, key: int) -> int | None:
        """For the object with this id, if it is on either side."""
        if key not in self._parts:
            return None
        self.collisions += 1
        return object.__hash__(self._parts[key].like)

    def hash_by_identity(self, key: int) -> int | None:
        """The same for an object's own hash. A shared one would merge those that `__eq__` finds equal."""
        part = self._parts.get(key)
        if not part or type(type(part.obj).__eq__) is not FunctionType:
            return self.shared_hash(key)
        self.check(key, self._hashed.setdefault(id(part.like), key))
        return None

    # What the slots of the watched classes call.

    def compare(self, one: Any, other: Any, operator: int) -> Any:
        name = _COMPARISONS[operator]
        if type(one) is type(other) and name in ("__eq__", "__ne__"):
            if type(one) in _METHODS:
                if getattr(one, "__name__", None) == getattr(other, "__name__", None):
                    self.check(id(one.__self__), id(other.__self__))
            elif type(type(one).__eq__) is not FunctionType:  # one that the user wrote checks its own `is`
                self.check(id(one), id(other))
        return getattr(type(one), name)(one, other)

    def hash(self, obj: Any) -> Any:
        own: Any = type(obj).__hash__
        owner = (
            obj.__self__ if type(obj) in _METHODS else obj if own is object.__hash__ or is_nan(obj) else None
        )
        return self.hash_by_identity(id(owner)) or own(obj)
