"""Hosts: the objects whose attributes make up a state."""

from __future__ import annotations

import copyreg
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from types import MemberDescriptorType
from typing import Any

MISSING: Any = object()
CACHED_HASH = "_attrs_cached_hash"  # None until an instance of attrs' with `cache_hash` is first hashed


class Host:
    """An object whose attributes are the state: a protocol, an agent, a network, a tool."""

    __slots__ = ()
    _mc_fixed: tuple[str, ...] = ()  # slots that never change after __init__, and so are not state
    _mc_keeps_order = False  # whether the order of its dicts is always part of the state
    _mc_sparse = False  # whether its dicts are read one key at a time, however many keys they come to have

    @staticmethod
    def _mc_title(attribute: str) -> str:
        """What messages call an attribute."""
        return attribute

    def _mc_view(self, name: str) -> Any:
        """An attribute, for one subscript, `in` or method call: the search then tracks single keys."""
        return getattr(self, name)

    def _mc_purge(self, name: str, doomed: Callable[[Any], bool]) -> None:
        """Remove some keys from a dict attribute, without depending on which are there."""
        held = getattr(self, name)
        for key in [key for key in held if doomed(key)]:
            del held[key]

    def _mc_reset(self, values: dict[str, Any], kept: Collection[str]) -> None:
        """Replace every attribute but the kept ones."""
        for name in fields(self):
            if name not in kept:
                object.__delattr__(self, name)
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _mc_shown(self, fields: dict[str, Any]) -> dict[str, Any]:
        """What a trace shows, given the attributes."""
        return fields


def owner_of(cls: type, name: str) -> Any:
    """The class or the parent that defines a name, or None."""
    return next((base for base in cls.__mro__ if name in vars(base)), None)


def member_of(cls: type, name: str, default: Any = MISSING) -> Any:
    """What a class or a parent defines under a name, with no descriptor applied."""
    owner = owner_of(cls, name)
    return default if owner is None else vars(owner)[name]


def slot_names(cls: type) -> list[str]:
    """The names in the `__slots__` of a class and its parents."""
    names: list[str] = copyreg._slotnames(cls)  # type: ignore[attr-defined]
    return names


@lru_cache(maxsize=4096)
def slots_of(cls: type) -> dict[str, Any]:
    """The descriptor of each slot. One that a subclass hides goes by its own class too, as `Base.name`."""
    found = {}
    for name in slot_names(cls):
        members = [(base, vars(base)[name]) for base in cls.__mro__ if name in vars(base)]
        slots = [(base, one) for base, one in members if type(one) is MemberDescriptorType]
        # With none, its own class has wrapped it.
        for base, member in slots or [(base, one) for base, one in members[-1:] if hasattr(one, "__set__")]:
            found[name if member is members[0][1] else f"{base.__qualname__}.{name}"] = member
    return found


def own_dict(obj: object) -> dict[str, Any]:
    try:
        return object.__getattribute__(obj, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def fields(obj: object) -> dict[str, Any]:
    """An object's attributes, in its dict or its slots, past any `__getattr__` of its own."""
    found = dict(own_dict(obj))
    cls: Any = type(obj)
    if issubclass(cls, Host):  # a proxy answers for a host's slots
        for name in slot_names(cls):
            if name not in cls._mc_fixed:
                with suppress(AttributeError):
                    found[name] = object.__getattribute__(obj, name)
        return found
    for name, slot in slots_of(cls).items():
        with suppress(AttributeError):
            found[name] = slot.__get__(obj, cls)
    if CACHED_HASH in found:
        found[CACHED_HASH] = None  # it differs between copies and between processes
    return found


def set_field(obj: object, name: str, value: Any) -> None:
    """Set one of those that `fields` lists. Some classes written in C forbid `object.__setattr__`."""
    cls: type = type(obj)
    if slot := slots_of(cls).get(name):
        slot.__set__(obj, value)
    else:
        own_dict(obj)[name] = value
