"""Real objects as the plain data that results hold."""

from __future__ import annotations

import dataclasses
import enum
import linecache
import math
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Container, Iterator
from contextlib import suppress
from types import FunctionType, MappingProxyType, SimpleNamespace
from typing import Any

from mcheck._results.data import Data, MapData, Name, ObjectData, SetData, TupleData, show
from mcheck._results.result import Source
from mcheck._runtime.hosts import Host, fields
from mcheck._runtime.origins import is_standard
from mcheck._runtime.places import code_of, def_line
from mcheck._spec.agent import Agent
from mcheck._spec.capture import captures
from mcheck._spec.network import Parcel
from mcheck._spec.protocol import Protocol
from mcheck._spec.rules import LEDGER, PROTOCOL, World
from mcheck._spec.symmetric import Identity, Symmetric
from mcheck._values.codec import Codec, Uncapturable, is_constant
from mcheck._values.freeze import LOCKS, Freezer, immutable_term, is_captured
from mcheck._values.recent import Recent, is_large
from mcheck._values.recipes import recipe_for
from mcheck._values.terms import order_key

CONSTANT = Name("<constant>")
_PLAIN = frozenset(
    {tuple, list, dict, set, frozenset, deque, defaultdict, Counter, OrderedDict, SimpleNamespace}
    | {bytes, float, range, Identity, Symmetric, Parcel, *LOCKS}
)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+|0x[0-9a-fA-F]{11,}")


def source_at(line: tuple[str, int] | None) -> Source | None:
    return line and Source(*line, linecache.getline(*line).strip())


def source_of(function: object) -> Source | None:
    code = code_of(function)
    return source_at(code and (code.co_filename, def_line(code)))


def _class_of(obj: object) -> type:
    return getattr(type(obj), "_mc_class", type(obj))


class Describer:
    """Describes the values of one world. A host is spelt out in one place, and named in all others."""

    def __init__(self, codec: Codec, world: World, hidden: Container[int] = ()) -> None:
        """`hidden` has the ids of objects to show as CONSTANT, and not by their contents."""
        self._hidden = hidden
        self.codec = codec
        self.world = world
        self._waiting: set[int] = set()  # hosts that the state has yet to spell out
        self._open: set[int] = set()
        self._recent = Recent()
        self._sources: dict[tuple[tuple[str, int] | None, int], Source | None] = {}

    def source(self, line: tuple[str, int] | None, function: object) -> Source | None:
        """That of a line, or else of a rule's function."""
        key = line, id(function)
        if key not in self._sources:
            self._sources[key] = source_at(line) or source_of(function)
        return self._sources[key]

    def name(self, host: Any) -> str:
        """What the user's code calls a host."""
        if issubclass(type(host), Agent):
            return str(host.id)
        paths = (path for path, value in self._reachable() if value is host)
        key = next((key for key, known in self.world.hosts.items() if known is host), "protocol")
        return next(paths, f"{key[0]}{key[1] + 1}" if isinstance(key, tuple) else str(key))

    def _reachable(self) -> Iterator[tuple[str, Any]]:
        held = list(fields(self.world.hosts[PROTOCOL]).items())
        yield from held
        for name, value in held:
            if type(value) in (dict, list, tuple):
                pairs = value.items() if type(value) is dict else enumerate(value)
                yield from ((f"{name}[{key!r}]", item) for key, item in pairs)
        for host in self.world.hosts.values():
            if issubclass(type(host), Agent):
                yield from ((f"{host.id}.{name}", value) for name, value in fields(host).items())

    def state(self) -> dict[str, Data]:
        hosts = self.world.hosts
        protocol, ledger = hosts[PROTOCOL], hosts[LEDGER]
        held = fields(protocol)
        direct = {id(value): name for name, value in reversed(held.items()) if issubclass(type(value), Host)}
        direct.pop(id(protocol), None)
        self._waiting = {id(host) for host in hosts.values()} - {id(protocol), id(ledger), *direct}
        state = {
            name: self._host(value) if direct.get(id(value)) == name else self.value(value)
            for name, value in held.items()
        }
        for host in hosts.values():
            if id(host) in self._waiting:
                state.setdefault(self.name(host), self.value(host))
        kept = {name: value for name, value in ledger._mc_shown(fields(ledger)).items() if name != "spent"}
        return state | {
            name: self.value(value) for name, value in kept.items() if value and name not in state
        }

    def _host(self, host: Any) -> Data:
        shown = type(host)._mc_shown(host, fields(host))
        return self._object(_class_of(host).__name__, shown) if type(shown) is dict else self.value(shown)

    def _object(self, name: str, held: dict[str, Any]) -> ObjectData:
        return ObjectData(name, [(str(field), self.value(value)) for field, value in held.items()])

    def value(self, obj: Any) -> Data:
        kind = type(obj)
        if obj is None or kind in (bool, str) or (kind is float and math.isfinite(obj)):
            return obj  # type: ignore[no-any-return]
        if kind is int:
            return obj if obj.bit_length() < 10_000 else Name(hex(obj))
        is_copy = issubclass(kind, Protocol) and obj is not self.world.hosts[PROTOCOL]
        if issubclass(kind, Host) and not is_copy:
            if id(obj) not in self._waiting:
                return Name(self.name(obj))
            self._waiting.remove(id(obj))
            return self._host(obj)
        if id(obj) in self._hidden:
            return CONSTANT
        if id(obj) in self._open:
            return Name("...")
        self._open.add(id(obj))
        try:
            if is_large(obj):
                return self._recent.made_of(obj, lambda: self._compound(obj, kind))
            return self._compound(obj, kind)
        finally:
            self._open.remove(id(obj))

    def _compound(self, obj: Any, kind: type) -> Data:
        if kind is Parcel:
            return self.value(obj.message)
        if kind is Symmetric:
            return SetData(Name(repr(member)) for member in obj._members)
        if isinstance(obj, enum.Enum):
            return Name(f"{kind.__name__}.{obj.name}")
        if is_captured(kind):
            saved = captures[kind].save(obj)
            held = saved if type(saved) is dict else {"contents": saved}
            return self._object(
                _class_of(obj).__name__, {k: v for k, v in held.items() if not str(k).startswith("_mc_")}
            )
        if isinstance(obj, tuple):
            names = getattr(kind, "_fields", None)
            if names:
                return self._object(kind.__name__, dict(zip(names, obj, strict=True)))
            return TupleData(map(self.value, obj))
        if isinstance(obj, list | deque):
            return [self.value(item) for item in obj]
        if isinstance(obj, dict):
            return MapData((self.value(key), self.value(item)) for key, item in obj.items())
        if isinstance(obj, set | frozenset):
            return SetData(map(self.value, sorted(obj, key=self._order)))
        if isinstance(getattr(obj, "__qualname__", None), str):
            return Name(obj.__qualname__)
        if kind is Identity or is_constant(obj) or isinstance(obj, str | int | float | bytes):
            return self._by_repr(obj)
        if (is_standard(kind) and kind is not SimpleNamespace) or not self.codec.info(kind).base:
            return self._opaque(obj)
        return self._attributes(obj, kind)

    def _by_repr(self, obj: object) -> Data:
        text = repr(obj)
        return Name(
            text if isinstance(obj, str | bytes) else _ADDRESS.sub("", text.replace(str(id(obj)), ""))
        )

    def _opaque(self, obj: Any) -> Data:
        """An object whose attributes would mean little to a reader."""
        return self._by_repr(obj)

    def _attributes(self, obj: Any, kind: type) -> Data:
        held = {name: value for name, value in fields(obj).items() if not name.startswith("__pydantic")}
        if (info := self.codec.info(kind)).frozen and not info.cached.isdisjoint(held):
            given = {name: value for name, value in held.items() if name not in info.cached}
            if immutable_term(self.codec, tuple(given.values())):  # or else a cache may be out of date
                held = given
        if dataclasses.is_dataclass(obj):
            held = {
                field.name: held[field.name] for field in dataclasses.fields(obj) if field.name in held
            } | held
        return self._object(kind.__name__, held)

    def _order(self, member: Any) -> tuple[Any, ...]:
        try:
            return order_key(Freezer(self.codec).freeze(member))
        except Uncapturable:
            return (6, show(self.value(member)))


class Inspector(Describer):
    """Describes values to compare them. A `repr` may show an order that is no part of a state."""

    # Whether all that it has met shows the whole of its contents, and runs no code when it is read.
    is_plain = True

    def _compound(self, obj: Any, kind: type) -> Data:
        if kind not in _PLAIN and self.is_plain:
            self.is_plain = self._is_plain(obj, kind)
        return super()._compound(obj, kind)

    def _is_plain(self, obj: Any, kind: type) -> bool:
        if isinstance(obj, enum.Enum | type) or kind is FunctionType:
            return not getattr(obj, "__closure__", None)
        if is_captured(kind) or is_constant(obj) or hasattr(kind, "__getattr__"):
            return False
        info = self.codec.info(kind)
        if info.cached or type(kind.__getattribute__) is FunctionType:
            return False
        is_record = info.base is object or (info.base is tuple and kind.__iter__ is tuple.__iter__)  # type: ignore[attr-defined]
        return is_record or (info.frozen and is_standard(kind))

    def _opaque(self, obj: Any) -> Data:
        kind = type(obj)
        if kind is MappingProxyType:
            return self.value(dict(obj))
        if kind.__name__.endswith("iterator") or kind.__name__ in ("chain", "islice"):
            return Name("<iterator>")  # one that has ended comes back as another kind
        info = self.codec.info(kind)
        if info.base:
            return self._attributes(obj, kind)
        with suppress(Uncapturable):
            if not info.frozen and (recipe := recipe_for(obj)):
                return self._object(kind.__name__, {"contents": recipe[1:]})
        return self._by_repr(obj) if info.frozen else Name(kind.__name__)
