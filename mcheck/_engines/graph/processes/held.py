"""The mutable parts of the state that a paused process refers to, such as the `self` of a client.

They are put in the ledger under labels. The layout then keeps them in one slot with the attributes that
they came from, so other steps change them, or replace them, exactly as they would on real objects. When
the process goes on, the objects that it refers to are given their new contents in place.
"""

from __future__ import annotations

import gc
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Container, Hashable, Iterator
from functools import WRAPPER_ASSIGNMENTS, partial
from types import (
    BuiltinFunctionType,
    CellType,
    FrameType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    TracebackType,
)
from typing import TYPE_CHECKING, Any
from weakref import getweakrefcount

from mcheck._engines.graph.layout.slots import Cell, Slot
from mcheck._engines.graph.tracking.views import View
from mcheck._runtime.execution import refuse
from mcheck._runtime.hosts import Host, fields, own_dict, set_field, slot_names
from mcheck._runtime.references import references
from mcheck._runtime.stored import stored_as
from mcheck._spec.capture import Capture, captures
from mcheck._spec.network import Parcel
from mcheck._spec.rules import LEDGER
from mcheck._spec.symmetric import Identity, Symmetric
from mcheck._spec.tool import Tool
from mcheck._values.codec import Codec, Uncapturable, is_closure, is_constant
from mcheck._values.freeze import ASYNCIO_OBJECT, LOCKS, Freezer, immutable_term, keeps_identity
from mcheck._values.recipes import DEQUE_ITERATORS, DICT_ITERATORS, ORDERED_ITERATOR, key_marks, recipe_for
from mcheck._values.terms import Carried, Term, order_key, tagged
from mcheck._values.thaw import Thawer

if TYPE_CHECKING:
    from mcheck._engines.graph.tracking.tracked import Tracked

HELD = (LEDGER, "held")
_INERT = frozenset(
    {type(None), bool, int, float, str, bytes, range, Identity, Symmetric, Parcel, Carried, *LOCKS}
)
_FIXED = (tuple, frozenset, MethodType, BuiltinFunctionType, MethodWrapperType)
_CALLABLES = (FunctionType, partial)  # a process may look for its own among the state's
_ITERATORS = frozenset({*DEQUE_ITERATORS, *DICT_ITERATORS, ORDERED_ITERATOR})
_KEPT_IN_C: dict[Any, tuple[str, ...]] = {
    BuiltinFunctionType: ("__self__",),
    defaultdict: ("default_factory",),
    BaseException: ("args", "__cause__", "__context__"),
}
_NO_WAY: Any = object()


def _is_open(codec: Codec, kind: type) -> bool:
    """Whether all that such an object holds is in its attributes and members."""
    return kind in (CellType, *_CALLABLES) or (kind not in captures and codec.info(kind).base is not None)


def _is_asyncio(kind: type) -> bool:
    """Whether this is a class of futures or of event loops."""
    return hasattr(kind, "_asyncio_future_blocking") or hasattr(kind, "call_soon_threadsafe")


def _parts(codec: Codec, obj: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each reference that an object has: the kind of step, the step, and the object that it leads to."""
    kind = type(obj)
    if _is_asyncio(kind):  # it is refused if it is kept, and would lead to the whole heap
        return
    for how, name, target in references(obj):
        if how == "attribute":
            yield "field", name if _is_open(codec, kind) else _NO_WAY, target
        else:
            yield how, _NO_WAY if how in ("key", "member") else name, target
    for bases, names in _KEPT_IN_C.items():
        if issubclass(kind, bases):
            yield from (("field", name, getattr(obj, name)) for name in names)


def _inside(codec: Codec, obj: Any) -> list[Any]:
    """What else an object that is written in C refers to. No path leads through it."""
    kind = type(obj)
    if kind in _FIXED or kind in captures or _is_open(codec, kind) or _is_asyncio(kind):
        return []
    held = gc.get_referents(obj)
    if (numpy := sys.modules.get("numpy")) and isinstance(obj, numpy.ndarray):  # which the collector ignores
        held += [obj.base, *(obj.flat if obj.dtype == object else ())]
    named = {id(part) for _, _, part in _parts(codec, obj)} | {id(own_dict(obj))}
    held += own_dict(obj).values()
    return [part for part in held if id(part) not in named and type(part) not in (TracebackType, FrameType)]


def _roots(run: Tracked) -> Iterator[tuple[Term, Any]]:
    """Each reference that the execution itself has to a value of the state."""
    for binding in run.proxy_set.in_use[1]:
        if not issubclass(type(binding.proxy), Tool):
            for name, value in binding.values.items():
                yield ("attribute", binding.host, name), value
            for name, loaded in binding.loaded.items():
                if isinstance(loaded, View):
                    yield ("attribute", binding.host, name), loaded.real
    for untouched in run.shared.values():
        for (host, name), value in untouched.items():
            if name not in run.proxy_set.bindings[0][host].values:
                yield ("attribute", host, name), value


class Survey:
    """The objects of the state that an execution has loaded, and the references among them."""

    def __init__(self, run: Tracked) -> None:
        self.codec = run.codec
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}  # by id
        self._parents: list[Any] = []  # a number, or the key of an attribute
        self._references: list[int] = []
        roots = [root for root in _roots(run) if type(root[1]) not in _INERT]
        roots.sort(key=lambda root: (root[0][1] == LEDGER, order_key(root[0])))
        self._walked = 0
        for key, value in roots:
            self._walk(value, key)
        for number, obj in enumerate(self.objects):  # last, so that all that has a path is found by it
            for part in _inside(self.codec, obj):
                self._walk(part, number)
        namespaces = [(own_dict(obj), at) for at, obj in enumerate(self.objects) if type(obj).__dictoffset__]
        self.owners = {id(held): at for held, at in namespaces if id(held) not in self.numbers}

    def _walk(self, start: Any, parent: Any) -> None:
        self._meet(start, parent)
        while self._walked < len(self.objects):
            for _, _, part in _parts(self.codec, self.objects[self._walked]):
                self._meet(part, self._walked)
            self._walked += 1

    def _meet(self, obj: Any, parent: Any) -> None:
        kind, key = type(obj), id(obj)
        if kind in _INERT or key in self.codec.known or key in self.codec.outside or issubclass(kind, Host):
            return
        if key in self.numbers:
            self._references[self.numbers[key]] += 1
        elif not is_constant(obj) and (kind is not FunctionType or is_closure(obj)):
            self.numbers[key] = len(self.objects)
            self.objects.append(obj)
            self._parents.append(parent)
            self._references.append(1)

    def is_mutable(self, number: int) -> bool:
        obj = self.objects[number]
        if (kind := type(obj)) in _FIXED:
            return False
        if kind in captures:
            return True
        info = self.codec.info(kind)
        return not info.frozen or keeps_identity(self.codec, info, obj)

    def referred_to(self) -> list[int]:
        """The mutable objects that have references from outside the state, by their reference counts."""
        self.objects.append(object())
        *counts, unreferenced = map(sys.getrefcount, self.objects)
        self.objects.pop()
        found = [at for at, count in enumerate(counts) if count - unreferenced > self._references[at]]
        found += [at for at, obj in enumerate(self.objects) if at not in found and _is_weakly_held(obj)]
        found += [at for at in self.owners.values() if at not in found and _is_opened(self.objects[at])]
        for number in found:
            if not self.is_mutable(number) or type(self.objects[number]) is FunctionType:
                inside = (
                    self.numbers.get(id(part)) for _, _, part in _parts(self.codec, self.objects[number])
                )
                found += [part for part in inside if part is not None and part not in found]
        return [number for number in found if self.is_mutable(number)]

    def path(self, number: int) -> Term:
        """The way to an object from an attribute, which is the same in every execution on this state."""
        steps: list[Term] = []
        obj, parent = self.objects[number], self._parents[number]
        cls, reachable = type(obj), _is_open(self.codec, type(obj))
        while type(parent) is int:
            ways = (part[:2] for part in _parts(self.codec, self.objects[parent]) if part[2] is obj)
            kind, step = next(ways, ("field", _NO_WAY))
            frozen = None if step is _NO_WAY else immutable_term(self.codec, step, hosts=True)
            reachable = reachable and frozen is not None
            steps.append((kind, *(frozen or ())))
            obj, parent = self.objects[parent], self._parents[parent]
        if _is_asyncio(cls):
            refuse(f"uses {parent[2]} to hold {ASYNCIO_OBJECT}.")
        if not reachable:
            refuse(
                f"keeps a {cls.__name__} from {parent[2]} while other steps run, and mcheck cannot keep "
                "that one shared. Take a copy, read it again after the call, or put it behind tool()."
            )
        return ("path", parent, *reversed(steps))


def _is_weakly_held(obj: object) -> bool:
    return getweakrefcount(obj) > (type(obj) is FunctionType)  # mcheck has one for each function that is made


def _is_opened(obj: object) -> bool:
    """Whether something other than the object refers to its `__dict__`."""
    return sys.getrefcount(own_dict(obj)) > sys.getrefcount(own_dict(_is_opened))


def follow(run: Tracked, path: Term) -> Any:
    """The object at the end of a path."""
    _, host, name = path[1]
    obj = run.get(run.proxy_set.bindings[0][host], name)
    for kind, step in path[2:]:
        parts = (part for part in _parts(run.codec, obj) if part[0] == kind and part[1] is not _NO_WAY)
        obj = next(part[2] for part in parts if immutable_term(run.codec, part[1], hosts=True) == (step,))
    return obj


def share(run: Tracked, cell: Cell) -> None:
    """Start again, unless this attribute is in one slot with the ledger's references."""
    if HELD not in (cell.shared or ()):
        run.layout.reshape(run.layout.shape.sharing({cell.attribute, HELD}))


def check_namespaces(run: Tracked) -> None:
    """Refuse a process that is keeping `vars(self)`."""
    unkept = sys.getrefcount(run.proxy_set.bindings[0][LEDGER].values)
    for binding in run.proxy_set.in_use[1]:
        if binding.listed and sys.getrefcount(binding.values) > unkept:
            refuse(
                f"keeps the __dict__ of a {binding.proxy._mc_class.__name__} while other steps run, and "
                "mcheck cannot keep that one shared. Take a copy, as dict(vars(self)) makes."
            )


def share_views(run: Tracked) -> None:
    """Start again without a view that the process is keeping, as in `self.seen.add(store.read())`."""
    for binding in run.proxy_set.in_use[1]:
        for name in binding.loaded:
            if isinstance(binding.loaded[name], View) and sys.getrefcount(binding.loaded[name]) > 2:
                share(run, binding.loaded[name].cell)


@stored_as("mcheck._engines.graph.processes.held:Changes")
class Changes:
    """Notes any change to a deque or an OrderedDict, whose iterators notice even one that is undone."""

    def __init__(self, held: Any, earlier: bool = False) -> None:
        self._held, self._earlier = held, earlier
        self._iterator = deque.__iter__(held) if isinstance(held, deque) else OrderedDict.__iter__(held)

    def saved(self) -> tuple[Any, bool]:
        try:
            recipe_for(self._iterator)
        except Uncapturable:
            return self._held, True
        return self._held, self._earlier

    def pass_on(self) -> None:
        """Let the iterators that a process has over the container know."""
        if self._earlier and isinstance(self._held, deque):
            if deque.__len__(self._held):
                deque.append(self._held, deque.pop(self._held))
        elif self._earlier:
            OrderedDict.__setitem__(self._held, _NO_WAY, None)
            OrderedDict.__delitem__(self._held, _NO_WAY)


@stored_as("mcheck._engines.graph.processes.held:KeyChanges")
class KeyChanges:
    """Notes that the keys of a dict have changed. Its iterators are sure to notice only a change of size."""

    def __init__(self, held: Any, size: int, earlier: bool = False) -> None:
        self._held, self._size, self._earlier, self._marks = held, size, earlier, key_marks(held)

    def saved(self) -> tuple[Any, int, bool]:
        return self._held, self._size, self._earlier or key_marks(self._held) != self._marks

    def pass_on(self) -> str | None:
        """What an iterator then does goes by where the keys lie in memory, which is no part of a state."""
        if not self._earlier or dict.__len__(self._held) != self._size:
            return None
        return (
            "loops over a dict whose keys other steps have removed and added meanwhile, so Python may raise "
            "RuntimeError, skip a key or repeat one. Loop over a copy, as list(...) makes"
        )


captures[Changes] = Capture(Changes.saved, lambda saved: Changes(*saved))
captures[KeyChanges] = Capture(KeyChanges.saved, lambda saved: KeyChanges(*saved))


def iterated_by(objects: list[object]) -> set[int]:
    """The ids of the dicts and deques over which some of these objects are iterators."""
    return set(map(id, gc.get_referents(*[obj for obj in objects if type(obj) in _ITERATORS])))


def iterated_among(objects: list[object]) -> set[int]:
    """The same for a process whose stack is hidden. It takes a pass over the heap."""
    containers = [obj for obj in objects if issubclass(type(obj), deque | dict)]
    return iterated_by(gc.get_referrers(*containers) if containers else [])


def hold(run: Tracked, objects: dict[Carried, Any], watched: Container[int] = ()) -> None:
    """Put objects in the ledger. Naming one twice gives it a number in the slot's term."""
    ledger = run.proxy_set.world.hosts[LEDGER]
    for label, obj in objects.items():
        ledger.held[label] = label, obj, obj
        if id(obj) in watched:
            notices = issubclass(type(obj), deque | OrderedDict)
            ledger.held[label] += (Changes(obj) if notices else KeyChanges(obj, dict.__len__(obj)),)
    # They go in one order, or the search would be repeated to see whether another one matters. Where the
    # state keeps orders that cannot be done, since renaming identities would not sort them again.
    if objects and not run.layout.cell(LEDGER, "held").ordered:
        for label in sorted(ledger.held, key=order_key):
            ledger.held[label] = ledger.held.pop(label)


def without_held(slot: Slot, term: Term, thawer: Thawer) -> Term:
    """A slot's term as real objects would give it, where processes keep their references on their stacks."""
    if HELD not in (slot.cell.shared or ()):
        return term
    attributes = thawer.thaw(term)
    del attributes[HELD]
    return Freezer(thawer.codec).freeze(attributes, slot, slot.cell.ordered)


class Refill(Thawer):
    """Thaws the ledger's slot into the objects that a process already has."""

    __slots__ = ("_into",)

    def __init__(self, like: Thawer, term: Term, held: dict[Carried, Any]) -> None:
        super().__init__(like.codec, like.hosts, like.arrange, like.loose)
        entries = (part for part in tagged(term, "tuple") if len(part) >= 4 and type(part[1]) is Carried)
        self._into = {part[2][1]: held[part[1]] for part in entries if part[1] in held}

    def _ref(self, term: Term, _: object) -> Any:
        number = term[1]
        if number in self._into and number not in self._built:
            old = self._built[number] = self._into[number]
            if type(old) is CellType:
                self._fill_cell(old, self._nodes[number])
            else:
                _transplant(self.codec, old, self.thaw(self._nodes[number]))
        return super()._ref(term, _)


def _likeness(codec: Codec, member: object) -> Hashable:
    """The same for two members or keys only if nothing can tell them apart, which `==` does not promise."""
    return immutable_term(codec, member, hosts=True) or id(member)


def _transplant(codec: Codec, old: Any, new: Any) -> None:
    """Give one object another's contents, disturbing an iterator over it no more than the change itself."""
    kind = type(new)
    if type(old) is not kind:
        object.__setattr__(old, "__class__", kind)
    if issubclass(kind, list):
        list.__setitem__(old, slice(None), list.copy(new))
    elif issubclass(kind, deque):
        if len(old) != len(new):
            deque.clear(old)
            deque.extend(old, new)
        for at, item in enumerate(new):
            deque.__setitem__(old, at, item)
    elif issubclass(kind, set):
        wanted = {_likeness(codec, member) for member in set.__iter__(new)}
        set.difference_update(
            old, [member for member in set.__iter__(old) if _likeness(codec, member) not in wanted]
        )
        set.update(old, set.difference(new, old))
    elif issubclass(kind, dict):
        _transplant_dict(codec, old, new)
    elif kind is partial:
        old.__setstate__(new.__reduce__()[2])
    elif kind is FunctionType:  # its cells are held too
        for name in ("__defaults__", "__kwdefaults__", "__dict__", *WRAPPER_ASSIGNMENTS):
            setattr(old, name, getattr(new, name))
    if kind.__module__ != "builtins":
        held, slots = fields(new), slot_names(kind)
        for name in fields(old).keys() - held.keys():
            object.__delattr__(old, name)
        for name in held.keys() & slots:
            set_field(old, name, held[name])
        _transplant_dict(codec, own_dict(old), own_dict(new))


def _transplant_dict(codec: Codec, old: Any, new: Any) -> None:
    base: Any = next(base for base in type(old).__mro__ if base.__name__ in ("OrderedDict", "dict"))
    for key in [key for key in base.keys(old) if not base.__contains__(new, key)]:
        base.__delitem__(old, key)
    pairs = zip(base.keys(old), base.keys(new), strict=False)
    if any(a is not b and _likeness(codec, a) != _likeness(codec, b) for a, b in pairs):
        base.clear(old)
    for key, value in base.items(new):
        base.__setitem__(old, key, value)
    if isinstance(old, defaultdict):
        old.default_factory = new.default_factory
