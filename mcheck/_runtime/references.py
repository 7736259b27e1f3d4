"""The one walker of object graphs: what an object refers to, and all that can be reached from it."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial, partialmethod, singledispatchmethod
from types import CellType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any, Literal, NamedTuple

from mcheck._runtime.hosts import Host, fields

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range})

# The objects that hold a callable, and the fields in which they keep it and its arguments.
WRAPPERS: dict[type, tuple[str, ...]] = {
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    cached_property: ("func",),
    partial: ("func", "args", "keywords"),
    partialmethod: ("func", "args", "keywords"),
    singledispatchmethod: ("func", "dispatcher"),
    MethodType: ("__func__", "__self__"),
    MethodWrapperType: ("__self__",),
}
_FIELDS = WRAPPERS | {
    FunctionType: ("__code__", "__closure__", "__defaults__", "__kwdefaults__"),
    CellType: ("cell_contents",),
}
_NOT_DATA = (type, ModuleType, Host, Enum)


class Reference(NamedTuple):
    """One edge of an object graph.

    An item is named by its key or index, and an attribute or a built-in's field by its name. The key of a
    dict, and the member of a set, have no name.
    """

    kind: Literal["item", "key", "member", "field", "attribute"]
    name: Any
    target: Any


def same(old: Any, new: Any) -> bool:
    """Whether they are one object, equal atoms, or tuples of those."""
    if old is new:
        return True
    if type(old) is not type(new):
        return False
    if type(old) is tuple:
        return len(old) == len(new) and all(map(same, old, new))
    return type(old) in ATOMS and bool(old == new)


def references(obj: Any) -> Iterator[Reference]:
    """What an object holds. None of the object's own code runs, whatever it overrides."""
    kind = type(obj)
    if issubclass(kind, dict):
        for key, value in dict.items(obj):
            yield from (Reference("key", None, key), Reference("item", key, value))
    elif base := next((base for base in (list, tuple, deque) if issubclass(kind, base)), None):
        yield from (Reference("item", index, item) for index, item in enumerate(base.__iter__(obj)))
    elif issubclass(kind, set | frozenset):
        members = set.__iter__(obj) if issubclass(kind, set) else frozenset.__iter__(obj)
        yield from (Reference("member", None, member) for member in members)
    for name in next((_FIELDS[base] for base in kind.__mro__ if base in _FIELDS), ()):
        with suppress(ValueError):  # an empty cell
            yield Reference("field", name, getattr(obj, name))
    if issubclass(kind, type) or kind in (FunctionType, ModuleType):
        yield from (Reference("attribute", *pair) for pair in list(vars(obj).items()))
    elif kind.__module__ != "builtins":
        yield from (Reference("attribute", *pair) for pair in fields(obj).items())


def reachable(roots: Iterable[Any], parts_of: Callable[[Any], Iterable[Any]]) -> Iterator[Any]:
    """The roots and all that `parts_of` leads to from them, each once, nearest first. Atoms are left out."""
    pending, seen = deque(roots), {}
    while pending:
        obj = pending.popleft()
        if type(obj) not in ATOMS and id(obj) not in seen:
            seen[id(obj)] = obj
            yield obj
            pending += parts_of(obj)


def parts(value: Any, is_whole: Callable[[Any], bool] = lambda _: False) -> dict[int, Any]:
    """A value and all the data that it holds, by id, for telling whether two values overlap.

    What is inside a part for which `is_whole` is true is left out.
    """

    def data_in(obj: Any) -> Iterable[Any]:
        if issubclass(type(obj), _NOT_DATA) or type(obj).__module__ == "logging" or is_whole(obj):
            return ()
        if type(obj) is FunctionType:
            return [*(obj.__closure__ or ()), *(obj.__defaults__ or ())]
        return gc.get_referents(obj)  # unlike `references`, this sees into iterators and other C objects

    return {id(obj): obj for obj in reachable([value], data_in) if not issubclass(type(obj), _NOT_DATA)}


def cell_contents(cell: CellType) -> list[Any]:
    """Its one value, or none if it is empty."""
    try:
        return [cell.cell_contents]
    except ValueError:
        return []
