"""The layout, as answers to the machine: which slot, what it holds, and which number a value has."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from mcheck._engines.graph.layout.shape import Attribute
from mcheck._engines.graph.layout.slots import SPLIT, Cell, Slot
from mcheck._engines.graph.tracking.tracked import ProxySet
from mcheck._engines.graph.translating.codegen.constants import Constants
from mcheck._engines.graph.translating.prelude import names
from mcheck._engines.graph.translating.prelude.names import Reference, Type, Untranslatable, integer
from mcheck._values.freeze import Freezer, immutable_term
from mcheck._values.terms import ABSENT, Term, tagged
from mcheck._values.thaw import Thawer

_NETWORK_MARK = 63  # as in native/vm/vm.h
_VIEWS = {
    "set": (Type.SET, None),
    "list": (Type.LIST, None),
    "dict": (Type.DICT, None),
    "Counter": (Type.DICT, Counter),
    "defaultdict": (Type.DICT, defaultdict),
}


class Slots:
    """Tells the machine where a key is kept, and converts between its values and the numbers in slots."""

    def __init__(self, constants: Constants, proxy_set: ProxySet) -> None:
        self._constants, self._proxy_set, self._layout = constants, proxy_set, proxy_set.layout
        self._cells: list[Cell] = []  # by the machine's number for each attribute
        self._numbers: dict[Cell, int] = {}
        self._marks: dict[Attribute, int] = {}  # the agents of a group share theirs
        self._told: set[Slot] = set()

    def is_shadowed(self, name: str) -> bool:
        return any(name == shadowed for _, shadowed in self._layout.shape.shadowed)

    def attribute(self, proxy: Any, name: str) -> int:
        cell = self._proxy_set.cell(proxy._mc_binding, name)
        if cell.shared:
            raise Untranslatable(f"uses {name}, which shares an object with another attribute")
        if cell not in self._numbers:
            own = self._proxy_set.bindings[0][cell.host]
            agent = self._constants.constant(own.proxy) if own.is_agent else names.UNBOUND
            mark = self._marks.setdefault(cell.attribute, len(self._marks) % _NETWORK_MARK)
            mark = _NETWORK_MARK if cell.sparse else mark
            self._numbers[cell] = self._layout.core.add_attribute(
                cell.header.index, cell.splits, cell.ordered, mark, agent
            )
            self._cells.append(cell)
            cell.mark = 1 << mark
            cell.listeners.append(self._tell)
            for slot in cell.everything.slots:
                self._tell(slot)
        return self._numbers[cell]

    def _tell(self, slot: Slot) -> None:
        if slot not in self._told:
            self._told.add(slot)
            key = self._constants.constant(slot.member)
            self._layout.core.add_item(self._numbers[slot.cell], slot.index, key)

    def item(self, attribute: int, key: Any) -> Reference:
        """Twice the key's slot, plus one if the slot is for this very term and not just for an equal one."""
        slot = self._layout.item(self._cells[attribute], key)
        if slot is None:
            raise Untranslatable("uses a key that is no plain value")
        self._tell(slot)
        return integer(2 * slot.index + (immutable_term(self._layout.codec, key) == slot.key[3:]))

    def load(self, place: int, number: int) -> Reference:
        """`place` is twice the slot, plus one for the state before a step."""
        index, side = divmod(place, 2)
        slot = self._layout.slots[index]
        term, thawer = slot.terms[number], Thawer(self._layout.codec, self._proxy_set.proxies[side])
        if term is ABSENT:
            return names.ABSENT
        if slot.key[0] == "item" and not self._constants.is_frozen(self._constants.constant(slot.member)):
            raise Untranslatable(f"uses {slot.cell.name}, which has a {type(slot.member).__name__} as a key")
        if type(term) is tuple and term[0] == "split":
            return self._view(term, thawer)
        if type(term) is tuple and any(tagged(term, "saved")):
            raise Untranslatable(f"uses {slot.cell.name}, which holds an object from a library")
        return self._constants.template(thawer.thaw(term), slot.cell.ordered, side)

    def _view(self, header: Term, thawer: Thawer) -> Reference:
        type_, cls = _VIEWS[header[1]]
        setting = thawer.factory(header[2]) if cls is defaultdict else header[2]
        if thawer.fresh:
            raise Untranslatable("uses a defaultdict whose factory has a state")
        extra = names.UNBOUND if setting is None else self._constants.constant(setting)
        return self._constants.make(type_, flags=names.VIEW, cls=cls, extra=extra)

    def header(self, index: int, parts: tuple[type, Any]) -> Reference:
        """The number for a split container of some class, with this length or factory."""
        setting = Freezer(self._layout.codec).freeze(parts[1])
        return integer(self._layout.number(self._layout.slots[index], ("split", SPLIT[parts[0]], setting)))

    def number(self, index: int, value: Any) -> Reference:
        slot, freezer = self._layout.slots[index], Freezer(self._layout.codec)
        term = ABSENT if value is ABSENT else freezer.freeze(value, slot, slot.cell.ordered)
        if not self._constants.mutable.keys().isdisjoint(freezer.seen):
            raise Untranslatable("puts a mutable constant in the state")
        self._layout.note_orders(freezer)
        return integer(self._layout.number(slot, term))
