"""Terms to real objects."""

from __future__ import annotations

import math
from _thread import RLock, allocate_lock
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping
from contextvars import Context
from functools import update_wrapper
from types import CellType, FunctionType, MappingProxyType, MethodType
from typing import Any, NamedTuple, TypeVar

from mcheck._runtime.hosts import own_dict, set_field, slots_of
from mcheck._spec.capture import captures
from mcheck._spec.network import Parcel
from mcheck._spec.symmetric import Symmetric, identity
from mcheck._values.assigned import ASSIGNED
from mcheck._values.closures import note_made
from mcheck._values.codec import Codec, is_nan
from mcheck._values.freeze import Attributes, Freezer, immutable_term
from mcheck._values.loose import LooseFrozenset, LooseSet
from mcheck._values.recent import LARGE
from mcheck._values.recipes import finish
from mcheck._values.terms import ABSENT, ORDER, Term, order_key, tagged

T = TypeVar("T")
_FILLED_LATER = {"list": list, "set": set, "dict": dict, "ordered": dict, "OrderedDict": OrderedDict}


class _Built(NamedTuple):
    """A large dict."""

    term: Term
    entries: list[Term]
    pairs: dict[int, tuple[Any, Any]]  # by the id of an entry
    whole: dict[Any, Any]


class Thawer:
    """Builds fresh mutable objects, and reuses immutable ones."""

    __slots__ = (
        "_built",
        "_nodes",
        "_unfilled",
        "arrange",
        "codec",
        "errors",
        "fresh",
        "hosts",
        "loose",
        "made",
    )

    def __init__(
        self,
        codec: Codec,
        hosts: Mapping[Term, Any],
        arrange: Callable[[list[Any]], list[Any]] | None = None,
        loose: bool = False,
    ) -> None:
        self.codec = codec
        self.hosts = hosts  # by the term of their key
        self.arrange = arrange  # orders the entries of a dict whose order is not part of the state
        self.loose = loose
        self.fresh = 0  # grows with each object that cannot be reused
        self.made: Callable[[Any], None] | None = None  # gets each object that cannot be reused
        self.errors: dict[int, BaseException] | None = None  # gets each exception, by id
        self._nodes: tuple[Term, ...] = ()
        self._built: dict[int, Any] = {}
        self._unfilled: list[tuple[CellType, Term]] | None = None  # the cells of a function yet to be made

    def thaw(self, term: Term, number: int | None = None) -> Any:
        """`number` is that of the shared object being built, which its own members may refer to."""
        if type(term) is not tuple:
            return term
        tag = term[0]
        if tag in _FILLED_LATER:
            loose = self.loose and tag == "set"
            return self._fill(self._new(LooseSet() if loose else _FILLED_LATER[tag](), number), term)
        if tag == "bool":
            return bool(term[1])
        if tag == "const":
            return self.codec.constants[term[1]]
        if tag == "host":
            self.fresh += 1
            return self.hosts[term[1]]
        if tag == "kept":
            self.fresh += 1
            return self.hosts[term]
        values = self.codec.values
        if not self.loose and (value := values.get(term, ABSENT)) is not ABSENT:
            return value
        fresh = self.fresh
        value = getattr(self, "_" + tag)(term, number)
        if self.fresh == fresh and not self.loose:
            values[term] = value
            self.codec.known[id(value)] = term
        elif self.made is not None and self.fresh != fresh:
            self.made(value)
        return value

    def _new(self, obj: T, number: int | None) -> T:
        self.fresh += 1
        if number is not None:
            self._built[number] = obj
        if self.made is not None:
            self.made(obj)
        return obj

    def _fill(self, obj: Any, term: Term) -> Any:
        """Put a container's contents in it, past whatever a subclass overrides."""
        tag = term[0]
        if tag == "list":
            list.extend(obj, self._members(term, term[1:]))
        elif tag == "set":
            set.update(obj, self._members(term, term[1]))
        elif tag == "deque":
            deque.__init__(obj, (), term[1])
            deque.extend(obj, self._members(term, term[2:]))
        elif tag == "defaultdict":
            obj.default_factory = self.factory(term[1])
            self._fill(obj, term[2])
        elif tag != "OrderedDict" and len(term[1] if tag == "dict" else term) > LARGE:
            self._fill_large(obj, term)
        else:
            put = OrderedDict.__setitem__ if tag == "OrderedDict" else dict.__setitem__
            for _, key, value in self._arranged(self._entries(term[1])) if tag == "dict" else term[1:]:
                put(obj, self.thaw(key), self.thaw(value))
        return obj

    def _members(self, term: Term, parts: Collection[Term]) -> Iterable[Any]:
        """Those of a large container are built once, if they are all immutable."""
        if len(parts) <= LARGE:
            return map(self.thaw, parts)
        recent, key, fresh = self.codec.recent, (id(term), self.loose), self.fresh
        _, members = recent.find(key) or (term, list(map(self.thaw, parts)))
        if self.fresh == fresh:
            recent.keep(key, (term, members))
        return members

    def _fill_large(self, obj: Any, term: Term) -> None:
        """The same for a dict, whose entries an audit may want in another order."""
        recent, fresh, is_free = self.codec.recent, self.fresh, term[0] == "dict"
        built: _Built | None = recent.find((id(term), self.loose))
        entries = built.entries if built else self._entries(term[1]) if is_free else term[1:]
        arranged = self._arranged(entries) if is_free else entries
        if built is None:
            pairs = {id(entry): (self.thaw(entry[1]), self.thaw(entry[2])) for entry in arranged}
            built = _Built(term, entries, pairs, dict(pairs[id(entry)] for entry in entries))
            if self.fresh == fresh:
                recent.keep((id(term), self.loose), built)
        dict.update(
            obj, built.whole if arranged is entries else map(built.pairs.__getitem__, map(id, arranged))
        )

    def _entries(self, bag: frozenset[Term]) -> list[Term]:
        entries = [entry[2] if entry[0] == "copy" else entry for entry in bag]
        if len(entries) < 2:
            return entries
        by_key = {entry[1]: entry for entry in entries}
        order = self.codec.orders.get(frozenset(by_key)) if len(by_key) == len(entries) else None
        if order and len(order) == len(entries):
            entries = [by_key[key] for key in order]
        else:
            entries.sort(key=order_key)
        return entries

    def _arranged(self, entries: list[Term]) -> list[Term]:
        return self.arrange(entries) if self.arrange and len(entries) > 1 else entries

    def _tuple(self, term: Term, _: object) -> Any:
        return tuple([self.thaw(part) for part in term[1:]])

    def _frozenset(self, term: Term, _: object) -> Any:
        return (LooseFrozenset if self.loose else frozenset)([self.thaw(part) for part in term[1]])

    def _copy(self, term: Term, _: object) -> Any:
        self.fresh += 1
        return float("nan") if term[2] == ("float", "nan") else self.thaw(term[2])

    def _float(self, term: Term, _: object) -> Any:
        return math.nan if term[1] == "nan" else float(term[1])  # `in` finds a NaN only by its identity

    def _nan(self, term: Term, number: int | None) -> Any:
        return self._new(float("nan"), number)

    def _id(self, term: Term, _: object) -> Any:
        return identity(*term[1:])

    def _ids(self, term: Term, _: object) -> Any:
        return Symmetric(*term[1:])

    def _parcel(self, term: Term, _: object) -> Any:
        return Parcel(self.thaw(term[1]), term[1:])

    def _attributes(self, term: Term, _: object) -> Any:
        self.fresh += 1
        return Attributes({(host, name): self.thaw(value) for _, host, name, value in term[1]})

    def _deque(self, term: Term, number: int | None) -> Any:
        return self._fill(self._new(deque(), number), term)

    def _defaultdict(self, term: Term, number: int | None) -> Any:
        return self._fill(self._new(defaultdict(), number), term)

    def _graph(self, term: Term, _: object) -> Any:
        self.fresh += 1
        outer = self._nodes, self._built
        self._nodes, self._built = term[2:], {}
        root = self.thaw(term[1])
        self._nodes, self._built = outer
        return root

    def _ref(self, term: Term, _: object) -> Any:
        self.fresh += 1
        number = term[1]
        if number not in self._built:
            self._built[number] = self.thaw(self._nodes[number], number)
        return self._built[number]

    def _method(self, term: Term, _: object) -> Any:
        return MethodType(self.thaw(term[1]), self.thaw(term[2]))

    def _proxy(self, term: Term, _: object) -> Any:
        return MappingProxyType(self.thaw(term[1]))

    def _lock(self, term: Term, number: int | None) -> Any:
        return self._new(RLock() if term[1] else allocate_lock(), number)

    def _cell(self, term: Term, number: int | None) -> Any:
        return self._fill_cell(self._new(CellType(), number), term)

    def _fill_cell(self, cell: CellType, term: Term) -> CellType:
        if term[1] == ABSENT:
            del cell.cell_contents
        elif self._unfilled is not None:
            self._unfilled.append((cell, term[1]))
        else:
            cell.cell_contents = self.thaw(term[1])
        return cell

    def _function(self, term: Term, number: int | None) -> Any:
        _, code, scope, defaults, keywords, closure, attributes = term
        unfilled = self._unfilled = []
        cells, self._unfilled = self.thaw(closure), None
        function = note_made(FunctionType(self.thaw(code), self.thaw(scope), None, None, cells))
        self._new(function, number)
        for cell, contents in unfilled:
            cell.cell_contents = self.thaw(contents)
        function.__defaults__, function.__kwdefaults__ = (
            self.thaw(defaults),
            dict(self.thaw(keywords)) or None,
        )
        held = dict(self.thaw(attributes))
        if wrapped := held.get("__wrapped__"):
            update_wrapper(function, wrapped, updated=())
            del function.__wrapped__  # type: ignore[attr-defined]
        for name, value in held.items():
            setattr(function, name, value)
        return function

    def factory(self, term: Term) -> Any:
        """That of a defaultdict. A function that holds nothing is built once, as an immutable value is."""
        key, fresh = ("factory", term), self.fresh
        if key in self.codec.values:
            return self.codec.values[key]
        made = self.thaw(term)
        if type(made) is FunctionType and term[0] == "function" and self.fresh == fresh + 1:
            self.fresh, self.codec.values[key], self.codec.known[id(made)] = fresh, made, term
        return made

    def _saved(self, term: Term, number: int | None) -> Any:
        return self._new(captures[self.thaw(term[1])].restore(self.thaw(term[2])), number)

    def _object(self, term: Term, number: int | None) -> Any:
        _, class_term, contents, bag = term
        cls = self.thaw(class_term)
        info = self.codec.info(cls)
        base: Any = info.base
        by_value = contents is not None and base.__hash__ is not None
        obj = base.__new__(cls, self.thaw(contents)) if by_value else base.__new__(cls)
        if not info.frozen or number is not None:
            self._new(obj, number)
        held = {name: value for _, name, value in bag}
        order, ordered_classes = held.pop(ORDER, None), self.codec.ordered_classes
        slots, names = slots_of(cls), self.codec.orders.get((class_term, frozenset(held))) or sorted(held)
        if ASSIGNED in slots and ASSIGNED not in held and self.codec.forgetting:
            object.__setattr__(obj, ASSIGNED, self.codec.forgetting.record_for(cls))
        if (ASSIGNED in held and self.codec.forgetting) or (order and class_term[1] not in ordered_classes):
            self.fresh += 1  # a state has another term for it, so it must not be known by this one
        if order:
            names = list(dict.fromkeys([*order[1:], *names]))
        if number is not None and cls.__hash__ not in (None, object.__hash__):
            # A set that one of its attributes leads to may hold it, and will ask for its hash.
            for name in names:
                if name != "__dict__" and not any(tagged(held[name], "ref")):
                    set_field(obj, name, self.thaw(held[name]))
        for name in names:
            value = self.thaw(held[name])
            if name == "__dict__":
                object.__setattr__(obj, name, obj)
            elif name in slots:
                slots[name].__set__(obj, set(value) if name == ASSIGNED else value)
            else:
                attributes = object.__getattribute__(obj, "__dict__")
                attributes.pop(name, None)
                attributes[name] = value
        return obj if by_value or contents is None else self._fill(obj, contents)

    def _reduced(self, term: Term, number: int | None) -> Any:
        obj = self.thaw(term[1])(*self.thaw(term[2]))
        if not self.codec.info(type(obj)).frozen or is_nan(obj):
            self._new(obj, number)
        if self.errors is not None and isinstance(obj, BaseException):
            self.errors[id(obj)] = obj
        return finish(obj, *map(self.thaw, term[3:]))


def deep_copy(codec: Codec, value: T, kept: list[Any]) -> T:
    """A copy that still refers to hosts, and to every mutable object that `kept` reaches."""
    finder = Freezer(codec)
    finder.kept = {}
    finder.freeze(kept)
    freezer = Freezer(codec, exact=True)
    freezer.kept = {id(obj): obj for obj in finder.alive}
    term = freezer.freeze(value)
    copied: T = Thawer(codec, {("kept", key): obj for key, obj in freezer.kept.items()}).thaw(term)
    return copied


def is_worked_out_again(codec: Codec, obj: object) -> bool:
    """Whether a copy of an immutable value, which has nothing cached, would come to what this one has."""
    held, cls = own_dict(obj), type(obj)
    names = codec.info(cls).cached & held.keys()
    if not names or not (term := immutable_term(codec, obj)):
        return True
    try:
        copy = Thawer(codec, {}, loose=True).thaw(term[0])
        pairs = [(held[name], Context().run(getattr, copy, name)) for name in sorted(names)]
        return all(Freezer(codec, True).freeze(one) == Freezer(codec, True).freeze(two) for one, two in pairs)
    except Exception:
        return False
