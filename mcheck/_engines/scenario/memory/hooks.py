"""The hooks that rewritten code calls. `rewriting/transformer.py` says where each goes."""

from __future__ import annotations

import operator
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import FunctionType
from typing import Any, NamedTuple

from mcheck._engines.scenario.memory.accesses import (
    access_attribute,
    access_cell,
    access_global,
    access_index,
    note_subclass,
    pause,
)
from mcheck._engines.scenario.memory.effects import (
    before_call,
    before_operator,
    ranking_of,
    unknown,
    walks_unordered,
)
from mcheck._engines.scenario.memory.hashes import seeded_hash
from mcheck._engines.scenario.memory.matches import Match
from mcheck._engines.scenario.memory.objects import may_change, members, nature
from mcheck._engines.scenario.memory.roles import Role, role_of
from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.memory.unwatched import After, account_for, before_return, open_call, touch_all
from mcheck._engines.scenario.steps import READ, WRITE
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import announce, each, is_walked_in_c, quietly
from mcheck._runtime.hosts import member_of
from mcheck._runtime.origins import forwards_calls
from mcheck._runtime.references import ATOMS

forwards_calls(__file__)


class _Operator(NamedTuple):
    function: Callable[..., Any]
    method: str  # of the first operand
    reflected: str | None = None  # of the second


def _binary(word: str, reflected: str) -> _Operator:
    return _Operator(getattr(operator, f"__{word}__"), f"__{word}__", f"__{reflected}__")


_ARITHMETIC = {
    **{name: name.lower() for name in ("Add", "Sub", "Mod", "Pow", "FloorDiv", "LShift", "RShift")},
    **{"Mult": "mul", "MatMult": "matmul", "Div": "truediv", "BitOr": "or", "BitAnd": "and", "BitXor": "xor"},
}
OPERATORS = {name: _binary(word, f"r{word}") for name, word in _ARITHMETIC.items()} | {
    "Eq": _binary("eq", "eq"),
    "NotEq": _binary("ne", "ne"),
    "Lt": _binary("lt", "gt"),
    "LtE": _binary("le", "ge"),
    "Gt": _binary("gt", "lt"),
    "GtE": _binary("ge", "le"),
}
IN_PLACE = {name: _binary(f"i{word}", f"r{word}") for name, word in _ARITHMETIC.items()}
_CONTAINS = _Operator(operator.contains, "__contains__")
_GET, _SET, _DELETE = (
    _Operator(getattr(operator, name), f"__{name}__") for name in ("getitem", "setitem", "delitem")
)
dismissed: dict[int, BaseException] = {}  # by the id of a failed task that was cancelled and never awaited
_unordered: set[str] = set()  # the sites at which a set has been walked as if its order did not matter
_matches: dict[int, Match] = {}  # by the id of a frame that has yet to find its case


class _Place:
    """Somewhere that a value is kept. Getting, setting or deleting `value` accesses it."""

    __slots__ = ("holder", "key", "site")
    value: Any

    def __init__(self, site: str | None, holder: Any, key: Any) -> None:
        self.site, self.holder, self.key = site, holder, key


@quietly
def _operating(
    operation: tuple[str | None, str, str | None], _: Any, operands: tuple[Any, ...], __: None
) -> After:
    if not world.active:
        return None
    site, method, reflected = operation
    first = operands[0]
    if method in ("__getitem__", "__setitem__") and type(first) in (list, deque) and type(operands[1]) is int:
        access_index(site, first, operands[1], READ if method == "__getitem__" else WRITE)
        return None
    if method == "__contains__" and not hasattr(type(first), method):  # Python then iterates over it
        return unknown(site, operands)
    return before_operator(site, method, reflected, operands)


def _operate(site: str | None, how: _Operator, *operands: Any) -> Any:
    return announce(_operating, (site, how.method, how.reflected), how.function, *operands)


class _Item(_Place):
    __slots__ = ()

    @property
    def value(self) -> Any:
        return _operate(self.site, _GET, self.holder, self.key)

    @value.setter
    def value(self, value: Any) -> None:
        _operate(self.site, _SET, self.holder, self.key, value)

    @value.deleter
    def value(self) -> None:
        _operate(self.site, _DELETE, self.holder, self.key)


_access_attribute = quietly(access_attribute)


class _Attribute(_Place):
    __slots__ = ()

    @property
    def value(self) -> Any:
        if world.active:
            _access_attribute(self.site, self.holder, self.key, READ)
        return getattr(self.holder, self.key)

    @value.setter
    def value(self, value: Any) -> None:
        if world.active:
            _access_attribute(self.site, self.holder, self.key, WRITE)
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
        method = member_of(cls, name, None)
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


@quietly
def _calling(
    site: str | None, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any] | None
) -> After:
    return _before_told_call(site, function, arguments, keywords) if world.active else None


def _before_told_call(
    site: str | None, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any] | None
) -> After:
    """A trace shows the arguments and the result of a call that turns out to go into a library."""
    if not (site and world.narrator):
        return before_call(site, function, arguments, keywords)
    before = partial(before_call, site, function, arguments, keywords)
    return world.narrator.libraries.announce(site, function, arguments, keywords, before)


@quietly
def _advancing(loop: tuple[str | None, Any], _: Any, __: tuple[Any, ...], ___: None) -> After:
    if not world.active:
        return None
    site, source = loop
    pause(site, READ)
    footprint = members([source])
    if footprint is None:
        return open_call(site, (source,))
    if nature(type(source)) in ("container", "holder") or is_walked_in_c(source):
        touch_all(site, footprint)
        return None
    return open_call(site, (), footprint)


def _is_hooked(cls: type, method: str) -> bool:
    """Whether a class implements something with code that has sites of its own."""
    function = getattr(cls, method, None)
    return type(function) is FunctionType and role_of(function.__code__, function.__globals__) is Role.WATCHED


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
    # These run none of the scenario's code, so the profile function need not see them.
    _ONLY_NOTING = (
        *("calling", "load", "store", "load_global", "load_cell", "item", "attribute"),
        *("glance", "study", "show", "awaiting", "begin_loop", "go_round"),
        *(
            "yielding",
            "defining",
            "derived",
            "ranked",
            "begin_match",
            "try_patterns",
            "end_patterns",
            "end_match",
        ),
    )

    def __init__(self, *, switches: bool) -> None:
        self._switches = switches
        for name in self._ONLY_NOTING:
            setattr(self, name, quietly(getattr(self, name)))

    def _site(self, site: str) -> str | None:
        return site if self._switches else None

    def calling(
        self, site: str, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any] | None
    ) -> After:
        return _before_told_call(self._site(site), function, arguments, keywords) if world.active else None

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
        if name in ("In", "NotIn"):
            return _operate(self._site(site), _CONTAINS, right, left) == (name == "In")
        if type(left) in ATOMS and type(right) in ATOMS:
            return OPERATORS[name].function(left, right)
        return _operate(self._site(site), OPERATORS[name], left, right)

    def glance(self, site: str, value: Any) -> Any:
        """The value's truth, its length or its members are about to be used."""
        cls = type(value)
        if world.active and cls not in ATOMS and cls is not tuple and may_change(value):
            is_sized = hasattr(cls, "__len__") or hasattr(cls, "__bool__")
            if is_sized and not (_is_hooked(cls, "__len__") or _is_hooked(cls, "__bool__")):
                pause(self._site(site), READ)
                if (footprint := members([value])) is None:
                    account_for(self._site(site), value)
                else:
                    touch_all(self._site(site), footprint)
        return value

    def study(self, site: str, value: Any) -> Any:
        """All that the value holds is about to be read."""
        if world.active and may_change(value):
            pause(self._site(site), READ)
            account_for(self._site(site), value)
        return value

    def show(self, site: str, value: Any) -> Any:
        """The value is about to be formatted. Methods in Python are seen as they run."""
        if nature(type(value)) != "instance" or isinstance(value, tuple | frozenset):
            return self.study(site, value)
        if world.active:
            pause(self._site(site), READ)
        return value

    def iterate(self, site: str, iterable: Any) -> Any:
        cls = type(iterable)
        if not world.active or nature(cls) == "inert" or cls is tuple or cls is frozenset:
            return iterable
        if (
            nature(cls) in ("container", "holder")
            and type(getattr(cls, "__iter__", None)) is not FunctionType
        ):
            return each(self._site(site), iter(self.glance(site, iterable)), iterable)
        is_plain = nature(cls) == "generator" or _is_hooked(cls, "__iter__")
        iterator = iter(iterable) if is_plain else announce(_calling, self._site(site), iter, iterable)
        is_own = iterator is not iterable and nature(type(iterator)) == "generator"
        return iterator if is_plain and is_own else each(self._site(site), iterator, iterator)

    @staticmethod
    def advance(site: str | None, iterator: Iterator[Any], source: Any) -> Any:
        """One step of what `each` gives."""
        return announce(_advancing, (site, source), next, iterator)

    def hashing(self, function: Any) -> Any:
        return partial(seeded_hash, function) if function is hash else function

    def iterate_unordered(self, site: str, iterable: Any, must_end: bool) -> Any:
        """For a comprehension whose result does not depend on the order of its items.

        With `must_end` that is so only if it comes to them all, since any of them might raise.
        """
        if not world.active or type(iterable) not in (set, frozenset):
            return self.iterate(site, iterable)
        with world.aside():
            is_mixed = len(set(map(type, iterable))) > 1
        if is_mixed or world.may_matter(_order_of(site)):
            return self.iterate(site, iterable)
        _unordered.add(site)
        walks_unordered(self.glance(site, iterable))
        items = each(self._site(site), iter(iterable), iterable) if type(iterable) is set else iter(iterable)
        return _to_the_end(site, items) if must_end else items

    def ranked(self, site: str, item: Any) -> Any:
        """For each item of one that is sorted or summed, where a tie or a rounding would show the order."""
        if world.active and site in _unordered and ranking_of(item) is None:
            world.races.suspect(_order_of(site))
        return item

    def spread(self, site: str, value: Any) -> Any:
        """For a value that is taken apart. A container is read all at once."""
        if nature(type(value)) in ("container", "holder", "inert") or not hasattr(type(value), "__iter__"):
            return _by_iterating(self.glance(site, value))
        return self.iterate(site, value)

    def spread_all(self, site: str, value: Any) -> Any:
        """For `*value`, which takes all of an iterator in one call."""
        if world.active and hasattr(type(value), "__next__"):
            return announce(_calling, self._site(site), list, value)
        return self.spread(site, value)

    def rebinding(self, place: _Global | _Cell) -> None:
        """A `def`, a `class` or an `import` is about to assign a variable."""
        if world.active and isinstance(place, _Global):
            access_global(place.site, place.holder, place.key, WRITE)
        elif world.active:
            access_cell(place.site, place.holder, WRITE)

    def iterate_unpacked(self, site: str, iterable: Any) -> Any:
        """For a loop whose target takes each item apart."""
        return map(partial(self.spread, site), self.iterate(site, iterable))

    def iterate_studied(self, site: str, iterable: Any) -> Any:
        """For one that takes the parts of each item apart too."""
        return map(partial(self.spread, site), map(partial(self.study, site), self.iterate(site, iterable)))

    def raising(self, site: str, error: Any) -> Any:
        """To raise an exception is to set its traceback and its context."""
        if world.active and issubclass(type(error), BaseException):
            world.touch(world.place(error), WRITE)
        return error

    def importing(self, site: str, module: str, name: str) -> None:
        """`from module import name` is about to read a variable."""
        if world.active:
            with suppress(ImportError):  # the statement itself will say so
                found = import_module(module, sys._getframe(1).f_globals.get("__package__"))
                access_attribute(self._site(site), found, name, READ)

    def delegate(self, site: str, iterable: Any) -> Any:
        """For `yield from`, which also passes on what is sent and thrown."""
        if nature(type(iterable)) in ("generator", "channel") or hasattr(type(iterable), "send"):
            return self.study(site, self.awaiting(site, iterable))
        return self.iterate(site, iterable)

    def iterate_async(self, site: str, iterable: Any) -> Any:
        return _EachAsync(self._site(site), iterable) if world.active else iterable

    def awaiting(self, site: str, awaited: Any) -> Any:
        if world.active and nature(type(awaited)) == "channel":
            world.touch(world.place(awaited), READ)
            dismissed.pop(id(awaited), None)
        elif world.active and nature(type(awaited)) == "extension":
            account_for(None, awaited)
        return awaited

    def manage(self, site: str, manager: Any) -> Any:
        cls = type(manager)
        is_plain = nature(cls) == "inert" or _is_hooked(cls, "__enter__") or _is_hooked(cls, "__aenter__")
        return manager if is_plain or not world.active else _Manager(self._site(site), manager)

    def yielding(self, value: Any) -> Any:
        if world.active:
            before_return()
        return value

    def decorator(self, site: str, function: Any) -> Any:
        return partial(announce, self.calling, site, function) if world.active else function

    def defining(self, site: str) -> None:
        """A class is about to join the subclasses of its parents, or a module may be about to run."""
        if world.active:
            pause(self._site(site), READ)

    def derived(self, cls: Any) -> None:
        if world.active and isinstance(cls, type):
            note_subclass(cls)

    def begin_match(self, subject: Any) -> Any:
        if world.active:
            _matches[id(sys._getframe(1))] = Match(subject)
        return subject

    def try_patterns(self, site: str, *accesses: Callable[[None], object]) -> bool:
        if match := _matches.get(id(sys._getframe(1))):
            match.try_patterns(self._site(site), accesses)
        return False

    def end_patterns(self) -> bool:
        if match := _matches.get(id(sys._getframe(1))):
            match.end_patterns()
        return True

    def end_match(self) -> None:
        if match := _matches.pop(id(sys._getframe(1)), None):
            match.end()

    def begin_loop(self, line: int) -> None:
        if world.active and self._switches:
            spins.begin(sys._getframe(1), line)

    def go_round(self, line: int) -> bool:
        if world.active and self._switches:
            spins.go_round(sys._getframe(1), line)
        return True


def _order_of(site: str) -> str:
    return f"<the order of {site}>"


def _to_the_end(site: str, items: Iterator[Any]) -> Iterator[Any]:
    try:
        yield from items
    except GeneratorExit:
        world.races.suspect(_order_of(site))
        raise


def _in_place(site: str | None, name: str, old: Any, operand: Any) -> Any:
    how = IN_PLACE[name]
    if type(old) in ATOMS and type(operand) in ATOMS:
        return how.function(old, operand)
    if not hasattr(type(old), how.method):
        how = _Operator(how.function, OPERATORS[name].method, how.reflected)
    return _operate(site, how, old, _by_iterating(operand) if type(old) is list else operand)


def _by_iterating(value: Any) -> Any:
    """From Python 3.13 on, a list would take a set's members from its table, in the order of hashes."""
    return iter(value) if type(value) in (set, frozenset) else value


class _UnlockedHooks(Hooks):
    """For tracked code that takes no lock. Threads can switch in it, but no trace shows its insides."""

    def _site(self, site: str) -> None:
        if world.active:
            pause(site, READ)


WATCHING, TRACKING = Hooks(switches=True), (Hooks(switches=False), _UnlockedHooks(switches=False))
