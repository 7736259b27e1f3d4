"""Sets in the order that the run gives them.

Rewritten code asks for that order wherever it iterates. To audit code that was not rewritten, the
state's sets are replaced by loose ones, which ask for it themselves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from operator import is_
from typing import Any, NoReturn

from mcheck._runtime.execution import current, refuse
from mcheck._runtime.hosts import fields
from mcheck._runtime.origins import forwards_calls
from mcheck._runtime.references import ATOMS

forwards_calls(__file__)

_MAX_WATCHED = 256  # members of a set that is compared with its copy at every turn of a loop


def raw(held: set[Any] | frozenset[Any]) -> Iterator[Any]:
    """A set's members in Python's own order."""
    return set.__iter__(held) if isinstance(held, set) else frozenset.__iter__(held)


def members(held: set[Any] | frozenset[Any], order_insensitive: bool = False) -> list[Any]:
    """A set's members, in this run's order."""
    run = current.get()
    return run.arrange(raw(held), order_insensitive) if run else list(raw(held))


def iterate(held: set[Any] | frozenset[Any], order_insensitive: bool = False) -> Iterator[Any]:
    """Like `iter(held)`, down to the error when the set changes size."""
    listed = members(held, order_insensitive)
    return _walk(held, set.copy(held), listed) if isinstance(held, set) else iter(listed)


def _walk(held: set[Any], copy: set[Any], listed: list[Any]) -> Iterator[Any]:
    size, differ, length = len(listed), set.__ne__, set.__len__
    watched = size <= _MAX_WATCHED
    for member in listed:
        if differ(held, copy) if watched else length(held) != size:
            _changed(held, size)
        yield member
    if differ(held, copy):
        _changed(held, size)


def _changed(held: set[Any], size: int) -> NoReturn:
    if set.__len__(held) != size:
        raise RuntimeError("Set changed size during iteration")
    refuse(
        "replaces members of a set while looping over it, so which of them the loop meets is left "
        "to chance. Loop over a copy: `for member in list(members)`."
    )


def is_unordered(held: object) -> bool:
    """Whether this is a set that iterates as the built-in ones do, and a run is there to order it."""
    kind: Any = type(held)
    return issubclass(kind, _BUILT_IN) and kind.__iter__ in _ITERATORS and current.get() is not None


def ordered(held: Any, order_insensitive: bool = False) -> Any:
    """Something to iterate over in place of a value that may be a set."""
    return iterate(held, order_insensitive) if is_unordered(held) else held


def ordered_copy(held: Any) -> Any:
    """Like `ordered`, for an operator that may not iterate at all, and then should see a set."""
    if type(held) in _BUILT_IN and len(held) > 1 and current.get() is not None:
        return LooseSet(held) if type(held) is set else LooseFrozenset(held)
    return held


def shown(held: Any) -> Any:
    """A value that prints like this one, but with its sets in this run's order."""
    return held if type(held) in ATOMS or current.get() is None else with_loose_sets(held)


def with_loose_sets(held: Any) -> Any:
    """The value itself, or a copy if there is a set with several members in its containers or fields."""
    try:
        return _with_loose_sets(held, ())
    except RecursionError:
        return held


def _with_loose_sets(held: Any, around: tuple[int, ...]) -> Any:
    kind: Any = type(held)
    if id(held) in around:
        raise RecursionError
    if kind in _BUILT_IN:
        if len(held) < 2 and all(_with_loose_sets(one, (*around, id(held))) is one for one in held):
            return held
        return LooseSet(held) if kind is set else LooseFrozenset(held)
    build: Callable[[list[Any]], Any]
    if kind is list or kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        parts, build = list(held), list if kind is list else partial(tuple.__new__, kind)
    elif kind is dict:
        parts, build = list(held.items()), dict
    elif kind is defaultdict:
        parts, build = list(held.items()), partial(defaultdict, held.default_factory)
    elif hasattr(kind, "__dataclass_fields__") and _prints_its_fields(kind):
        parts, build = list(fields(held).items()), partial(_instance, kind)
    else:
        return held
    if ATOMS.issuperset(map(type, parts)):
        return held
    replaced = [_with_loose_sets(part, (*around, id(held))) for part in parts]
    return held if all(map(is_, parts, replaced)) else build(replaced)


def _prints_its_fields(cls: Any) -> bool:
    generated = hasattr(cls.__repr__, "__wrapped__") and cls.__str__ is object.__str__
    return generated and cls.__base__ is object and not hasattr(cls, "__del__")


def _instance(cls: type, attributes: list[tuple[str, Any]]) -> Any:
    obj: Any = object.__new__(cls)
    for name, value in attributes:
        object.__setattr__(obj, name, value)
    return obj


def pop(held: set[Any]) -> Any:
    if not held:
        return set.pop(held)
    member = members(held)[0]
    set.remove(held, member)
    return member


def spell(held: set[Any] | frozenset[Any]) -> str:
    """Like `repr(held)`."""
    listed = ", ".join([repr(shown(member)) for member in members(held)])
    inside = f"{{{listed}}}" if held else ""
    return inside or "set()" if isinstance(held, set) else f"frozenset({inside})"


class LooseSet(set[Any]):
    __slots__ = ()
    __iter__, __repr__, pop = iterate, spell, pop


class LooseFrozenset(frozenset[Any]):
    __slots__ = ()
    __iter__, __repr__ = iterate, spell


def _staying_loose(cls: type, method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        result = method(*arguments)
        return result if result is NotImplemented else cls(result)

    return call


for _loose, _plain in ((LooseSet, set), (LooseFrozenset, frozenset)):
    _loose.__name__ = _plain.__name__  # for Python's error messages
    _operators = [f"__{side}{operator}__" for side in ("", "r") for operator in ("sub", "and", "or", "xor")]
    for _name in (*_operators, "copy", "union", "difference", "intersection", "symmetric_difference"):
        setattr(_loose, _name, _staying_loose(_loose, getattr(_plain, _name)))

SETS = frozenset({set, frozenset, LooseSet, LooseFrozenset})
_BUILT_IN = (set, frozenset)
_ITERATORS = (set.__iter__, frozenset.__iter__, iterate)
