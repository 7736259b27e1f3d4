"""The hooks that rewritten code calls. `rewriting/transformer.py` says where each goes."""

from __future__ import annotations

import asyncio
import operator
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from importlib import import_module
from types import CoroutineType
from typing import Any

from mcheck._engines.scenario.memory.accesses import (
    access_attribute,
    access_by_operator,
    access_cell,
    access_global,
    access_item,
    access_key,
    is_hooked,
    is_mapping,
    note_all,
    open_call,
    pause,
    pause_in_callback,
)
from mcheck._engines.scenario.memory.calls import After, before_call, walks_unordered
from mcheck._engines.scenario.memory.hashes import seeded_hash
from mcheck._engines.scenario.memory.objects import is_library_code, may_change, nature, reach
from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.steps import READ, WRITE
from mcheck._engines.scenario.world.kernel import LIBRARY_STATE, world
from mcheck._native import announce
from mcheck._runtime.origins import forwards_calls
from mcheck._runtime.references import ATOMS

forwards_calls(__file__)

_ARITHMETIC = {
    **{name: name.lower() for name in ("Add", "Sub", "Mod", "Pow", "FloorDiv", "LShift", "RShift")},
    **{"Mult": "mul", "MatMult": "matmul", "Div": "truediv", "BitOr": "or", "BitAnd": "and", "BitXor": "xor"},
}
_COMPARISONS = {"Eq": "eq", "NotEq": "ne", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge"}
_OPERATORS = {name: getattr(operator, f"__{word}__") for name, word in (_ARITHMETIC | _COMPARISONS).items()}
_OPERATORS |= {"In": lambda one, other: one in other, "NotIn": lambda one, other: one not in other}
_IN_PLACE = {name: getattr(operator, f"__i{word}__") for name, word in _ARITHMETIC.items()}
dismissed: dict[int, BaseException] = {}  # by the id of a failed task that was cancelled and never awaited


class _Place:
    """Somewhere that a value is kept. Getting, setting or deleting `value` accesses it."""

    __slots__ = ("holder", "key", "site")
    value: Any

    def __init__(self, site: str | None, holder: Any, key: Any) -> None:
        self.site, self.holder, self.key = site, holder, key


class _Item(_Place):
    __slots__ = ()

    @property
    def value(self) -> Any:
        if world.active:
            access_item(self.site, self.holder, self.key, "get")
            if isinstance(self.holder, defaultdict):  # it stores what its factory gives, in some later step
                with open_call(reach([self.holder], WRITE, deep=False)):
                    return self.holder[self.key]
        return self.holder[self.key]

    @value.setter
    def value(self, value: Any) -> None:
        if world.active:
            access_item(self.site, self.holder, self.key, "set")
        self.holder[self.key] = value

    @value.deleter
    def value(self) -> None:
        if world.active:
            access_item(self.site, self.holder, self.key, "remove")
        del self.holder[self.key]


class _Attribute(_Place):
    __slots__ = ()

    @property
    def value(self) -> Any:
        if world.active:
            access_attribute(self.site, self.holder, self.key, READ)
        return getattr(self.holder, self.key)

    @value.setter
    def value(self, value: Any) -> None:
        if world.active:
            access_attribute(self.site, self.holder, self.key, WRITE)
        setattr(self.holder, self.key, value)


class _Global(_Place):
    __slots__ = ()

    def _access(self, mode: int, *, needed: bool = True) -> None:
        if world.active:
            access_global(self.site, self.holder, self.key, mode)
        if needed and self.key not in self.holder:
            raise NameError(f"name {self.key!r} is not defined", name=self.key)

    @property
    def value(self) -> Any:
        self._access(READ)
        return self.holder[self.key]

    @value.setter
    def value(self, value: Any) -> None:
        self._access(WRITE, needed=False)
        self.holder[self.key] = value

    @value.deleter
    def value(self) -> None:
        self._access(WRITE)
        del self.holder[self.key]


class _Cell(_Place):
    """Its `key` is a function that gives the variable's value, or raises Python's own error."""

    __slots__ = ()

    @property
    def value(self) -> Any:
        if world.active:
            access_cell(self.site, self.holder, READ)
        return self.key(None)

    @value.setter
    def value(self, value: Any) -> None:
        if world.active:
            access_cell(self.site, self.holder, WRITE)
        self.holder.cell_contents = value

    @value.deleter
    def value(self) -> None:
        if world.active:
            access_cell(self.site, self.holder, WRITE)
        self.key(None)
        del self.holder.cell_contents


class _Manager:
    """Stands for a context manager whose methods have no hooks, and announces each call of them."""

    def __init__(self, site: str | None, manager: Any) -> None:
        self._site, self._manager = site, manager

    def _call(self, name: str, *arguments: Any) -> Any:
        cls = type(self._manager)
        method = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
        if method is None:
            sort = "asynchronous " if name.startswith("__a") else ""
            raise TypeError(
                f"{type(self._manager).__name__!r} object does not support the {sort}context manager protocol"
            )
        bound = method.__get__(self._manager, cls) if hasattr(type(method), "__get__") else method
        return announce(_calling, self._site, bound, *arguments)

    def __enter__(self) -> Any:
        return self._call("__enter__")

    def __exit__(self, *raised: Any) -> Any:
        return self._call("__exit__", *raised)

    def __aenter__(self) -> Any:
        return self._call("__aenter__")

    def __aexit__(self, *raised: Any) -> Any:
        return self._call("__aexit__", *raised)


def _calling(
    site: str | None, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any] | None
) -> After:
    return before_call(site, function, arguments, keywords) if world.active else None


def _each(site: str | None, iterator: Iterator[Any]) -> Iterator[Any]:
    while True:
        if world.active:
            pause(site, READ)
            # The iterator is this loop's own, so that advancing it is no change that others could see.
            note_all(site, reach([iterator], READ, deep=False, private=True))
        try:
            item = next(iterator)
        except StopIteration:
            return
        yield item
        del item


class _EachAsync:
    def __init__(self, site: str | None, iterable: Any) -> None:
        self._site, self._iterator = site, aiter(iterable)

    def __aiter__(self) -> AsyncIterator[Any]:
        return self

    def __anext__(self) -> Any:
        return announce(_calling, self._site, anext, self._iterator)


class Hooks:
    """One set of hooks. Those of watched code let threads switch, and those of tracked code do not."""

    announce = staticmethod(announce)
    hash = staticmethod(seeded_hash)

    def __init__(self, *, switches: bool) -> None:
        self._switches = switches

    def _site(self, site: str) -> str | None:
        return site if self._switches else None

    def calling(
        self, site: str, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any] | None
    ) -> After:
        return before_call(self._site(site), function, arguments, keywords) if world.active else None

    def load(self, site: str, obj: Any, name: str) -> Any:
        if world.active:
            access_attribute(self._site(site), obj, name, READ)
        return obj

    def store(self, site: str, obj: Any, name: str) -> Any:
        if world.active:
            access_attribute(self._site(site), obj, name, WRITE)
        return obj

    def load_global(self, site: str, name: str) -> None:
        if world.active and self._switches:
            access_global(site, sys._getframe(1).f_globals, name, READ)

    def load_cell(self, site: str, finder: Any) -> None:
        if world.active:
            access_cell(self._site(site), finder.__closure__[0], READ)

    def item(self, site: str, obj: Any, key: Any) -> _Place:
        return _Item(self._site(site), obj, key)

    def attribute(self, site: str, obj: Any, name: str) -> _Place:
        return _Attribute(self._site(site), obj, name)

    def global_(self, site: str, name: str) -> _Place:
        return _Global(self._site(site), sys._getframe(1).f_globals, name)

    def cell_(self, site: str, finder: Any) -> _Place:
        return _Cell(self._site(site), finder.__closure__[0], finder)

    def binding(self, place: _Place, value: Any) -> Any:
        place.value = value
        return value

    def fetch(self, place: _Place) -> tuple[_Place, Any]:
        return place, place.value

    def update(self, name: str, fetched: tuple[_Place, Any], operand: Any) -> None:
        place, old = fetched
        place.value = _in_place(place.site, name, old, operand)

    def in_place(self, site: str, name: str, old: Any, operand: Any) -> Any:
        return _in_place(self._site(site), name, old, operand)

    def operate(self, site: str, name: str, left: Any, right: Any) -> Any:
        function: Callable[[Any, Any], Any] = _OPERATORS[name]
        if world.active and not (type(left) in ATOMS and type(right) in ATOMS):
            if name not in ("In", "NotIn"):
                if may_change(left) or may_change(right):
                    deep = name in _COMPARISONS or name == "Mod"
                    access_by_operator(
                        self._site(site),
                        [left, right],
                        f"__{function.__name__.rstrip('_')}__",
                        READ,
                        deep=deep,
                    )
            elif is_mapping(right) or type(right) is set:
                access_key(self._site(site), right, left, "get")
            elif may_change(right) or may_change(left):
                access_by_operator(self._site(site), [right, left], "__contains__", READ, deep=True)
        return function(left, right)

    def glance(self, site: str, value: Any) -> Any:
        """The value's truth, length or members are about to be used."""
        if world.active and type(value) not in ATOMS:
            cls = type(value)
            is_sized = hasattr(cls, "__len__") or hasattr(cls, "__bool__") or hasattr(cls, "__next__")
            if is_sized and may_change(value) and cls is not tuple:
                access_by_operator(self._site(site), [value], "__len__", READ, deep=False)
        return value

    def study(self, site: str, value: Any) -> Any:
        """All that the value holds is about to be read."""
        if world.active and may_change(value):
            access_by_operator(self._site(site), [value], "__format__", READ, deep=True)
        return value

    def iterate(self, site: str, iterable: Any) -> Any:
        kind = nature(type(iterable))
        if not world.active or kind == "inert" or isinstance(iterable, tuple | frozenset):
            return iterable
        if kind == "generator":
            return _resuming(self._site(site), iterable)
        if is_hooked(type(iterable), "__iter__") and not hasattr(iterable, "__next__"):
            iterator = iter(iterable)
            return iterator if nature(type(iterator)) == "generator" else _each(self._site(site), iterator)
        if kind in ("container", "holder"):
            self.glance(site, iterable)
            return _each(self._site(site), iter(iterable))
        return _resuming(self._site(site), announce(_calling, self._site(site), iter, iterable), iterable)

    def hashing(self, function: Any) -> Any:
        return partial(seeded_hash, function) if function is hash else function

    def iterate_unordered(self, site: str, iterable: Any) -> Any:
        """For a comprehension whose result does not depend on the order of its items."""
        if not world.active or type(iterable) not in (set, frozenset):
            return self.iterate(site, iterable)
        walks_unordered(self.glance(site, iterable))
        return _each(self._site(site), iter(iterable)) if type(iterable) is set else iterable

    def spread(self, site: str, value: Any) -> Any:
        """For `*value`."""
        return _by_iterating(self.glance(site, value))

    def iterate_unpacked(self, site: str, iterable: Any) -> Any:
        """For a loop whose target takes each item apart."""
        return map(partial(self.glance, site), self.iterate(site, iterable))

    def importing(self, site: str, module: str, name: str) -> None:
        """`from module import name` is about to read a variable."""
        if world.active:
            with suppress(ImportError):  # the statement itself will say so
                found = import_module(module, sys._getframe(1).f_globals.get("__package__"))
                access_attribute(self._site(site), found, name, READ)

    def delegate(self, site: str, iterable: Any) -> Any:
        """For `yield from`, which also passes on what is sent and thrown."""
        if nature(type(iterable)) in ("container", "holder"):
            return self.iterate(site, iterable)
        return self.glance(site, self.awaiting(site, iterable))

    def iterate_async(self, site: str, iterable: Any) -> Any:
        return _EachAsync(self._site(site), iterable) if world.active else iterable

    def awaiting(self, site: str, awaited: Any) -> Any:
        if world.active:
            if isinstance(awaited, asyncio.Future):
                world.touch(world.place(awaited), READ)
                dismissed.pop(id(awaited), None)
            elif (
                is_library_code(awaited)
                if type(awaited) is CoroutineType
                else nature(type(awaited)) == "library"
            ):
                world.touch(LIBRARY_STATE, WRITE)
        return awaited

    def manage(self, site: str, manager: Any) -> Any:
        cls = type(manager)
        if (
            not world.active
            or nature(cls) == "inert"
            or is_hooked(cls, "__enter__")
            or is_hooked(cls, "__aenter__")
        ):
            return manager
        if (
            cls.__module__ == "contextlib"
            and cls is not ExitStack
            and not is_library_code(getattr(manager, "gen", None))
        ):
            return manager
        return _Manager(self._site(site), manager)

    def entered(self, sent: Any = None) -> Any:
        """A function begins, or a generator goes on with what it was sent."""
        if world.threaded and world.active and self._switches:
            pause_in_callback()
        return sent

    def begin_loop(self, line: int) -> None:
        if world.active and self._switches:
            spins.begin(sys._getframe(1), line)

    def go_round(self, line: int) -> bool:
        if world.active and self._switches:
            spins.go_round(sys._getframe(1), line)
        return True


def _resuming(site: str | None, iterator: Any, source: Any = None) -> Iterator[Any]:
    """Iterate over something that others may iterate over too, or whose code is unwatched."""
    while True:
        call: AbstractContextManager[None] = nullcontext()
        if world.active:
            pause(site, READ)
            footprint = reach([source], READ, deep=True) | reach([iterator], READ, deep=False)
            note_all(site, footprint)
            call = open_call(footprint)
        try:
            with call:
                item = next(iterator)
        except StopIteration:
            return
        yield item
        del item


def _in_place(site: str | None, name: str, old: Any, operand: Any) -> Any:
    function = _IN_PLACE[name]
    if world.active and (may_change(old) or may_change(operand)):
        mode = WRITE if hasattr(type(old), f"__{function.__name__}__") else READ
        access_by_operator(site, [old, operand], f"__{function.__name__}__", mode, deep=False)
    return function(old, _by_iterating(operand) if type(old) is list else operand)


def _by_iterating(value: Any) -> Any:
    """From Python 3.13 on, a list would take a set's members from its table, in the order of hashes."""
    return iter(value) if type(value) in (set, frozenset) else value


WATCHING, TRACKING = Hooks(switches=True), Hooks(switches=False)
