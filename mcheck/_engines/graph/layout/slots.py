"""Slots: how attributes, and the members of containers, become the integers that the core sees.

An attribute has a *header* slot. It holds the attribute's whole value, or for a plain dict, set or
list it holds only the kind of container, and each key has an *item* slot of its own.
"""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from mcheck._engines.graph.layout.shape import Attribute, Shape, reshape
from mcheck._engines.graph.layout.twins import Twins
from mcheck._real.building import Hosts
from mcheck._runtime.execution import current
from mcheck._runtime.hosts import Host
from mcheck._spec.worlds import attribute_title
from mcheck._values.codec import Codec
from mcheck._values.freeze import Freezer, check_size, immutable_term
from mcheck._values.loose import LooseSet
from mcheck._values.terms import ABSENT, Term, digest, nested, rename, role, tagged, without_order
from mcheck._values.thaw import Thawer

if TYPE_CHECKING:
    from mcheck._native import Core

FRESH: Any = object()  # in place of a value that has to be built anew for each execution
SPLIT: dict[type, str] = {
    dict: "dict",
    set: "set",
    LooseSet: "set",
    list: "list",
    Counter: "Counter",
    defaultdict: "defaultdict",
}
_MAX_ITEMS = 16_384
_MAX_ITEMS_AT_ONCE = 1_024


class Slot:
    """One position in a state's vector, with the terms that it has held, by their numbers."""

    __slots__ = ("cell", "default_hash", "index", "key", "member", "numbers", "setless", "terms", "values")

    def __init__(self, index: int, key: Term, cell: Cell, member: Any, default: Term) -> None:
        self.index = index
        self.key = key  # ("attribute", host, name), ("item", host, name, key) or ("shared", name)
        self.cell = cell
        self.member = member  # an item's real key
        self.default_hash: int | None = None  # worked out when the slot gains a second value
        self.terms = [default]
        self.numbers = {default: 0}
        self.values = [FRESH]
        self.setless = -1  # how many of its terms, after its key, are known to have no set in them

    def holds_sets(self) -> bool:
        """Whether its key, or any value that it has held, has a set in it."""
        while self.setless < len(self.terms):
            parts = nested(self.terms[self.setless] if self.setless >= 0 else self.key)
            if any(type(part) is tuple and part[0] in ("set", "frozenset") for part in parts):
                return True
            self.setless += 1
        return False


class Scan:
    """The slots that a look at all of something has to read. Paths that did carry its tag."""

    __slots__ = ("slots", "tag", "used_before")

    def __init__(self, tag: int) -> None:
        self.tag = tag  # plus one for the state before a step
        self.slots: list[Slot] = []
        self.used_before = False


class Cell:
    """One attribute of one host."""

    __slots__ = (
        "attribute", "by_identity", "everything", "header", "host", "inner_keys", "items", "listeners",
        "mark", "name", "notes", "ordered", "shared", "sparse", "splits", "title", "writers",
    )  # fmt: skip

    def __init__(
        self,
        host: Term,
        attribute: Attribute,
        shape: Shape,
        everything: Scan,
        classes: Mapping[str, type[Host]],
    ) -> None:
        self.host = host
        self.attribute = attribute
        self.name = attribute[1]
        self.title = attribute_title(attribute[0], classes[attribute[0]], self.name)
        self.sparse = classes[attribute[0]]._mc_sparse
        self.shared = next((group for group in shape.shared if attribute in group), None)
        self.ordered = any(
            member in shape.ordered or classes[member[0]]._mc_keeps_order
            for member in self.shared or [attribute]
        )
        self.splits = not (self.shared or self.ordered or attribute in shape.whole)
        self.by_identity = False  # whether `__init__` keyed a dict in it by identities
        self.notes: set[str] = set()  # on the order of its dicts, as search/hidden_orders.py explains
        self.mark = 0  # its bit in the machine's own such notes
        self.inner_keys: dict[
            Slot, tuple[int, set[Any]]
        ] = {}  # what it has found in so many of a slot's values
        self.header: Slot
        self.items: dict[Any, Slot] = {}  # by Python's own equality
        self.everything = everything
        self.listeners: list[Callable[[Slot], None]] = []  # told of each key that appears
        self.writers: set[int] = set()  # steps that replaced it while it had no items

    def is_reordered(self) -> bool:
        """Whether it is a split dict that has been seen in two orders, or whose keys come and go."""
        items = self.everything.slots
        if "reordered" not in self.notes and len(items) > 1:
            kinds = {term[1] for term in self.header.terms if type(term) is tuple and term[0] == "split"}
            if kinds - {"list", "set"} and any(len(one.terms) > 1 and ABSENT in one.numbers for one in items):
                self.notes.add("reordered")
        return "reordered" in self.notes


class Layout:
    """Gives each attribute and key its slot, and each value its number there.

    Both grow during a search, since values are not known until a step makes them.
    """

    def __init__(
        self, core: Core, codec: Codec, shape: Shape, identities: list[Term] | None, hosts: Hosts
    ) -> None:
        self.core = core
        self.codec = codec
        self.shape = shape
        self.renames = identities is not None
        self.identities = identities or []  # that the search renames
        self.kinds = kinds = hosts.groups  # of each host
        self._classes = {kinds[hosts.terms[key]]: type(host) for key, host in hosts.world.hosts.items()}
        self.slots: list[Slot] = []
        self.by_key: dict[Term, Slot] = {}
        self.cells: dict[Term, dict[str, Cell]] = {host: {} for host in kinds}
        self.version = 0  # grows when a scan gains a slot
        self.vectors: tuple[array[int], ...] = ()  # in use, and so kept as long as `slots`
        self.defaults: dict[Term, Term] = {}  # value 0 of slots yet to be made
        self.reordered_classes: set[str] = set()  # whose instances have had their attributes in two orders
        self.lent_classes: set[str] = set()  # whose instances the machine has handed to a library
        self.twins = Twins() if shape.identity else None
        self._tags = 0
        self._positions = {identity: position for position, identity in enumerate(self.identities)}
        self.attributes = {host: self.new_scan() for host in kinds}
        # By host: what to call, once, when it next gains an attribute.
        self.watchers: defaultdict[Term, list[Callable[[], None]]] = defaultdict(list)

    def reshape(self, shape: Shape) -> NoReturn:
        reshape(shape)

    def keep_whole(self, cell: Cell) -> NoReturn:
        self.reshape(replace(self.shape, whole=self.shape.whole | {cell.attribute}))

    def settle(self, freezer: Freezer) -> None:
        """Start again, with one slot for them, if the values just frozen share a mutable object."""
        shape = self.shape
        for one, other in freezer.clashes:
            if one.cell is other.cell:
                shape = replace(shape, whole=shape.whole | {one.cell.attribute})
            else:
                shape = shape.sharing({one.cell.attribute, other.cell.attribute})
        if freezer.clashes:
            self.reshape(shape)

    def note_orders(self, freezer: Freezer) -> None:
        """Note where the values just frozen will be thawed in another order."""
        for owner in freezer.reordered:
            cell, note = (owner, "reordered") if type(owner) is Cell else (owner.cell, "reordered inside")
            cell.notes.add(note)
        self.reordered_classes |= freezer.reordered_classes

    def new_scan(self) -> Scan:
        self._tags += 2
        return Scan(self._tags - 2)

    def cell(self, host: Term, name: str) -> Cell:
        cell = self.cells[host].get(name)
        if cell is None:
            cell = self.cells[host][name] = Cell(
                host, (self.kinds[host], name), self.shape, self.new_scan(), self._classes
            )
            key = (
                ("shared", min(cell.shared)[0], min(cell.shared)[1])
                if cell.shared
                else ("attribute", host, name)
            )
            cell.header = self.by_key.get(key) or self._add_slot(key, cell, None)
        return cell

    def item(self, cell: Cell, member: Any) -> Slot | None:
        """The slot for a key, or None if it cannot have one. An unhashable key raises TypeError."""
        slot = cell.items.get(member)
        if slot is None and (frozen := immutable_term(self.codec, member)):
            key = ("item", cell.host, cell.name, frozen[0])
            check_size(cell.name, key)
            too_many = len(cell.items) >= _MAX_ITEMS and not cell.sparse
            if key in self.by_key or too_many:
                self.keep_whole(cell)
            member = Thawer(self.codec, {}).thaw(frozen[0])
            slot = cell.items[member] = self._add_slot(key, cell, member)
        return slot

    def exact_item(self, cell: Cell, member: Any) -> Slot:
        """The slot for a key that is being stored. Keys that are equal but differ need the whole dict."""
        slot = self.item(cell, member)
        if slot is None or (slot.member is not member and immutable_term(self.codec, member) != slot.key[3:]):
            self.keep_whole(cell)
        if self.twins and getattr(current.get(), "mode", "") == "step":
            self.twins.store(slot.key, *immutable_term(self.codec, member) or ())
        return slot

    def slot(self, key: Term) -> Slot:
        """The slot with this key, made if need be."""
        if found := self.by_key.get(key):
            return found
        if key[0] == "shared":
            return self.cell(next(host for host, kind in self.kinds.items() if kind == key[1]), key[2]).header
        cell = self.cell(key[1], key[2])
        return (
            cell.header
            if key[0] == "attribute"
            else self.exact_item(cell, Thawer(self.codec, {}).thaw(key[3]))
        )

    def _add_slot(self, key: Term, cell: Cell, member: Any) -> Slot:
        slot = Slot(self.core.add_slot(), key, cell, member, self.defaults.get(key, ABSENT))
        self.slots.append(slot)
        self.by_key[key] = slot
        for vector in self.vectors:
            vector.append(0)
        if slot.terms[0] is not ABSENT:
            self._appeared(slot)
        return slot

    def number(self, slot: Slot, term: Term) -> int:
        """A value's number in its slot."""
        number = slot.numbers.get(term)
        if number is None:
            check_size(slot.cell.name, term)
            if self.twins:
                self.twins.store(slot.key, term)
            fact = ("fact", slot.key, term)
            if slot.default_hash is None:
                slot.default_hash = _fact_hash(slot.key, slot.terms[0])
            content = _fact_hash(slot.key, term) - slot.default_hash
            mentioned = set(tagged(fact, "id")) if self.renames else ()
            if late := {(name, size) for _, name, size, _ in set(mentioned).difference(self._positions)}:
                self.reshape(replace(self.shape, identities=self.shape.identities | late))
            fact = _unnumbered(fact) if mentioned else fact
            roles = sorted((self._positions[identity], role(fact, identity)) for identity in mentioned)
            number = slot.numbers[term] = self.core.add_value(slot.index, content % 2**64, roles)
            slot.terms.append(term)
            self.codec.numbered += 1
            slot.values.append(FRESH)
            if number == 1 and slot.terms[0] is ABSENT:
                self._appeared(slot)
        return number

    def _appeared(self, slot: Slot) -> None:
        """A slot can now hold something, which the paths that looked at everything did not allow for."""
        cell, is_item = slot.cell, slot.key[0] == "item"
        while is_item and cell.writers:
            self.core.forget(cell.writers.pop())
        if not cell.shared:
            scan = cell.everything if is_item else self.attributes[cell.host]
            scan.slots.append(slot)
            self.core.refine(scan.tag, slot.index)
            if scan.used_before:
                self.core.refine(scan.tag + 1, ~slot.index)
        self.version += 1
        if is_item:
            for listener in cell.listeners:
                listener(slot)
        else:
            for watcher in self.watchers.pop(cell.host, ()):
                watcher()

    def attribute_names(self, host: Term) -> tuple[str, ...]:
        """Those that a host may have in the states so far."""
        kind = self.kinds[host]
        shared = sorted(name for group in self.shape.shared for owner, name in group if owner == kind)
        return (*[slot.cell.name for slot in self.attributes[host].slots], *shared)

    def encode(self, cell: Cell, obj: Any, freezer: Freezer) -> Iterator[tuple[Slot, Term]]:
        """The slots that hold an attribute's value, with their terms. Other items are absent."""
        header = cell.header
        kind = SPLIT.get(type(obj)) if cell.splits and id(obj) not in self.codec.outside else None
        if kind is None or (kind == "Counter" and vars(obj)):
            yield header, freezer.freeze(obj, header, cell.ordered)
            return
        if len(obj) > _MAX_ITEMS_AT_ONCE and not cell.sparse:
            self.keep_whole(cell)
        extra = self.factory(cell, obj, freezer) if kind == "defaultdict" else None
        freezer.claim(obj, header)
        if kind == "set":
            yield header, ("split", kind, None)
            for member in set.__iter__(obj):
                yield self.exact_item(cell, member), None
            return
        yield header, ("split", kind, len(obj) if kind == "list" else extra)
        last = header
        for key, value in enumerate(obj) if kind == "list" else obj.items():
            slot = self.exact_item(cell, key)
            if slot.index < last.index and kind != "list":
                freezer.reordered.append(cell)
            last = slot
            yield slot, freezer.freeze(value, slot)

    def factory(self, cell: Cell, obj: defaultdict[Any, Any], freezer: Freezer) -> Term:
        """The term of a split defaultdict's factory, which may not lead back to the dict."""
        term = freezer.freeze(obj.default_factory, cell.header)
        if freezer.seen.get(id(obj)) is cell.header:
            self.keep_whole(cell)
        return term

    def vector(self, facts: Mapping[Term, Term]) -> bytes:
        """The state in which the slots with these keys hold these terms, and all others nothing."""
        numbers = {}
        for key, term in facts.items():
            slot = self.slot(key)
            numbers[slot.index] = self.number(slot, term)
        for slot in self.slots:
            if slot.index not in numbers:
                numbers[slot.index] = self.number(slot, ABSENT)
        return array("I", [numbers[index] for index in range(len(numbers))]).tobytes()

    def facts(self, state: bytes) -> dict[Term, Term]:
        """The inverse of `vector`."""
        numbers = self.unpack(state)
        held = ((slot.key, slot.terms[number]) for slot, number in zip(self.slots, numbers, strict=True))
        return {key: term for key, term in held if term is not ABSENT}

    def contents(self, state: bytes) -> Term:
        """Equal for states that differ only in the order of their dicts."""
        return frozenset((key, without_order(term)) for key, term in self.facts(state).items())

    def unpack(self, state: bytes) -> array[int]:
        return array("I", state + bytes(4 * len(self.slots) - len(state)))

    def rename(self, index: int, number: int, a: int, b: int) -> tuple[int, int]:
        """The slot and value that these become when two identities are swapped."""
        slot = self.slots[index]
        swap = {self.identities[a]: self.identities[b], self.identities[b]: self.identities[a]}
        image = self.slot(rename(slot.key, swap))
        term = slot.terms[number]
        return image.index, self.number(image, term if term is ABSENT else rename(term, swap))


def _unnumbered(term: Term) -> Term:
    """Without the numbers of shared objects, which follow from the names of identities."""
    if type(term) is frozenset:
        return frozenset(map(_unnumbered, term))
    if not isinstance(term, tuple) or term[0] == "id":
        return term
    if term[0] == "graph":
        return ("graph", _unnumbered(term[1]), frozenset(map(_unnumbered, term[2:])))
    return ("ref",) if term[0] == "ref" else tuple(map(_unnumbered, term))


def _fact_hash(key: Term, term: Term) -> int:
    return 0 if term is ABSENT else digest(("fact", key, term))
