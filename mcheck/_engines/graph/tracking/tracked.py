"""An execution on proxies, which records the slots it reads and works out the ones it writes."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from mcheck._engines.graph.layout.slots import FRESH, Cell, Layout, Scan, Slot
from mcheck._engines.graph.tracking.proxies import Binding, bind, blank_copies, proxy_class, track
from mcheck._engines.graph.tracking.sides import Sides, parts_for
from mcheck._engines.graph.tracking.trials import ATTRIBUTES, Execution, Record, Trial
from mcheck._engines.graph.tracking.views import SetView, View, open_view
from mcheck._real.building import Hosts
from mcheck._runtime.errors import Refusal
from mcheck._runtime.execution import refuse
from mcheck._runtime.hosts import fields
from mcheck._runtime.places import place, user_line
from mcheck._runtime.process import Process, Task
from mcheck._spec.rules import World
from mcheck._values.codec import Uncapturable
from mcheck._values.freeze import IMPURE_HASH, Attributes, Freezer
from mcheck._values.terms import ABSENT, Carried, Term, occurrences, order_key
from mcheck._values.thaw import Thawer


class ProxySet:
    """The proxies of a protocol's hosts: one set for the state, and one for the state before a step."""

    def __init__(self, layout: Layout, real: Hosts, resume: Callable[[World, Task, Any], Process]) -> None:
        hosts, terms = real.world.hosts, real.terms
        self.layout = layout
        shadowed = {name for _, name in layout.shape.shadowed}
        classes = {
            cls: proxy_class(cls, [name for name in shadowed if hasattr(cls, name) or name.startswith("__")])
            for cls in {type(host) for host in hosts.values()}
        }
        self.classes = list(classes.values())
        self.stop: Callable[[str], None] | None = None  # ends the search, for a process that has no end
        self.change_outside: Callable[[], object] = lambda: None  # made by the execution in progress
        self.first_names = {terms[key]: dict.fromkeys(fields(host)) for key, host in hosts.items()}
        self.listed: set[str] = set()  # the kinds of host whose `__dict__` has been used
        self.thinned: set[str] = set()  # and those that have lost an attribute which `__init__` set
        self.assumed: set[str] = set()  # by processes
        self.processes: dict[Hashable, Any] = {}  # what replaying each has shown
        self.calls: dict[Hashable, Any] = {}  # and what came of each call of a tool
        sides = [blank_copies(hosts, lambda host: classes[type(host)]) for _ in range(2)]
        self.world = World(sides[0], resume, World(sides[1], resume))
        self.proxies = [{terms[key]: proxy for key, proxy in side.items()} for side in sides]
        self.bindings = [
            {host: bind(proxy, host, side) for host, proxy in proxies.items()}
            for side, proxies in enumerate(self.proxies)
        ]
        self.in_use = {
            1: [*self.bindings[0].values()],
            2: [b for side in self.bindings for b in side.values()],
        }
        self.parts = parts_for(zip(*(side.values() for side in self.bindings), strict=True))
        for binding in self.in_use[2]:
            layout.codec.add_host(binding.proxy, binding.host, binding.values)

    def cell(self, binding: Binding, name: str) -> Cell:
        """The cell for an attribute, which from now on is read from the state."""
        layout = self.layout
        cell = layout.cell(binding.host, name)
        if name not in binding.proxy._mc_stored and not track(binding, name):
            layout.reshape(replace(layout.shape, shadowed=layout.shape.shadowed | {cell.attribute}))
        return cell


class Tracked(Execution):
    """An execution on proxies. It loads each slot when the code first reads it, and afterwards finds the
    writes.
    """

    def __init__(
        self,
        mode: Literal["step", "property"],
        script: Iterable[int],
        proxy_set: ProxySet,
        vectors: tuple[array[int], ...],
        trial: Trial,
        record: Record,
    ) -> None:
        layout = self.layout = proxy_set.layout
        super().__init__(mode, script, layout.codec, bool(layout.identities), trial, record)
        self.proxy_set = proxy_set
        self.vectors = vectors
        # Each slot of several attributes that is loaded, with those of them that are yet to be used.
        self.shared: dict[tuple[Slot, int], Attributes] = {}
        self.sealed: dict[int, int] | None = None  # the writes, if a process fixed them before unwinding
        self.sides = Sides(proxy_set.parts, proxy_set.classes) if len(vectors) == 2 else None
        self.has_paused = False  # whether it takes up a process that has taken a step before
        # By id: the frozen objects that it could write to unseen, with what they held and where that was.
        self.opened: dict[int, tuple[object, dict[str, Any], tuple[str, int] | None]] = {}
        self.returned: list[Cell] = []  # dicts that it has stored a key in after removing one
        self.replaced: list[Cell] = []  # attributes that it assigned while they had no items

    # Reading.

    def thawer(self, side: int, cell: Cell) -> Thawer:
        def arrange(entries: list[Term]) -> list[Term]:
            if type(entries[0][1]) is Carried:  # what processes hold, which the ledger only looks up
                return entries
            follows_keys = cell.by_identity and self.trial.variant < 0
            which = frozenset([order_key(entry[1]) for entry in entries]) if follows_keys else object()
            self.record.inner.add(cell)
            return self.vary(entries, False, cell, which)

        thawer = Thawer(self.codec, self.proxy_set.proxies[side], arrange, self.trial.loose)
        thawer.made = partial(self.sides.add, side) if self.sides else None
        thawer.errors = self.copied_errors
        return thawer

    def may_be_one(self, one: object, other: object) -> bool:
        return bool(self.sides and self.sides.are_across(id(one), id(other)))

    def compare_identity(self, one: object, other: object) -> None:
        if self.sides:
            self.sides.check(id(one), id(other))
        super().compare_identity(one, other)

    def value(self, slot: Slot, number: int, side: int) -> Any:
        thawer = self.thawer(side, slot.cell)
        if self.codec.keys_reach_hosts:
            value = self._thaw_apart(thawer, slot, number)
        else:
            value = thawer.thaw(slot.terms[number])
        if not thawer.fresh and not self.trial.loose:
            slot.values[number] = value
        return value

    def _thaw_apart(self, thawer: Thawer, slot: Slot, number: int) -> Any:
        """Thawing hashes keys. Refuse any that then writes to a host, or takes a mutable value from it."""
        earlier = [(one, dict(one.values), {*one.loaded}) for one in self.proxy_set.in_use[len(self.vectors)]]
        value = thawer.thaw(slot.terms[number])
        for binding, values, loaded in earlier:
            read = {name: binding.loaded[name] for name in binding.loaded.keys() - loaded}
            expected = {name: held for name, held in read.items() if held is not ABSENT} | values
            if expected.keys() != binding.values.keys() or any(
                binding.values[name] is not held for name, held in expected.items()
            ):
                refuse(f"uses {slot.cell.name}, which has a member or a key whose {IMPURE_HASH}.")
        return value

    def member(self, slot: Slot) -> Any:
        return self.thawer(0, slot.cell).thaw(slot.key[3])

    def holds_twice(self, term: Term) -> bool:
        return not self.process and self._times_read(term) > 1

    def _times_read(self, term: Term) -> int:
        count = 0
        for read in self.record.reads:
            slot = self.layout.slots[~read if read < 0 else read]
            held = slot.terms[self.vectors[read < 0][slot.index]]
            if held is not ABSENT:
                count += occurrences(("fact", *slot.key[3:], held), term)
        return count

    def compare_scalars(self, value: object) -> None:
        """A process may have read the value in an earlier step."""
        layout, line = self.layout, user_line()
        if not (self.process or self._times_read(value)):
            return
        where = place(*line) if line else "an unknown line"
        if layout.twins is None:
            layout.reshape(replace(layout.shape, identity=where))
        try:
            layout.twins.compare(value, where)
        except Refusal as refusal:
            self.abort(refusal)

    def depend(self, scan: Scan, side: int) -> None:
        self.record.tags[scan.tag + side] = None
        if side:
            scan.used_before = True

    def note_wide(self, cell: Cell, size: int) -> None:
        if self.trial.audited and size > self.record.wide[0]:
            self.record.wide = (size, cell.name, user_line())

    def check_reach(self, binding: Binding, name: str) -> None:
        if binding.is_agent and self.handling is not None and self.handling is not binding.proxy:
            refuse(
                f"reaches into {binding.proxy.id}.{name}, but a handler sees only its own agent and its "
                "message. Send that agent a message instead."
            )

    def _load(self, binding: Binding, name: str) -> Any:
        """Read an attribute's header, and give its entry in `binding.loaded`."""
        if self.handling is not None:
            self.check_reach(binding, name)
        side = binding.side
        cell = self.layout.cells[binding.host].get(name) or self.proxy_set.cell(binding, name)
        slot = cell.header
        if cell.shared:
            loaded = self._load_shared(slot, side).pop((binding.host, name), ABSENT)
            if loaded is not ABSENT:
                binding.values.setdefault(name, loaded)
            return binding.loaded.setdefault(name, ABSENT if loaded is ABSENT else FRESH)
        self.record.reads[~slot.index if side else slot.index] = None
        number = self.vectors[side][slot.index]
        loaded = slot.values[number]
        if loaded is FRESH or self.trial.loose:
            term = slot.terms[number]
            if term is ABSENT:
                loaded = ABSENT
            elif type(term) is tuple and term[0] == "split":
                loaded = open_view(self, side, cell, term)
                if self.sides:
                    self.sides.add(side, loaded.real)
            else:
                binding.values.setdefault(name, self.value(slot, number, side))
                loaded = slot.values[number]
        else:
            binding.values.setdefault(name, loaded)
        binding.loaded[name] = loaded
        return loaded

    def _load_shared(self, slot: Slot, side: int) -> Attributes:
        if (slot, side) not in self.shared:
            self.record.reads[~slot.index if side else slot.index] = None
            number = self.vectors[side][slot.index]
            empty = slot.terms[number] is ABSENT
            self.shared[slot, side] = Attributes() if empty else self.value(slot, number, side)
        return self.shared[slot, side]

    def view(self, binding: Binding, name: str) -> View | None:
        """The view of an attribute that is not in the proxy's dict, if it is a split container."""
        loaded = binding.loaded[name] if name in binding.loaded else self._load(binding, name)
        return loaded if isinstance(loaded, View) and not loaded.escaped else None

    def get(self, binding: Binding, name: str) -> Any:
        """An attribute's real value, or ABSENT."""
        if name not in binding.values:
            loaded = binding.loaded[name] if name in binding.loaded else self._load(binding, name)
            if isinstance(loaded, View):
                binding.loaded[name] = FRESH
                binding.values[name] = loaded.escape()
                self.record.sets = self.record.sets or type(loaded) is SetView
        return binding.values.get(name, ABSENT)

    def expose(self, binding: Binding, name: str) -> Any:
        """Like `get`, for code that may remove the attribute, even one that it has just assigned."""
        if name not in binding.loaded:
            self._load(binding, name)
        value = self.get(binding, name)
        if value is not ABSENT and isinstance(binding.loaded[name], View):
            binding.loaded[name] = FRESH
        return value

    def get_all(self, binding: Binding) -> dict[str, Any]:
        """The proxy's real `__dict__`, with every attribute in it."""
        if not binding.listed:
            binding.listed = True
            self.depend(self.layout.attributes[binding.host], binding.side)
            kind, values = self.layout.kinds[binding.host], binding.values
            shared = sorted(
                name for group in self.layout.shape.shared for owner, name in group if owner == kind
            )
            self._note_listing(self.proxy_set.listed, binding)
            first = self.proxy_set.first_names[binding.host]
            names = dict.fromkeys([*first, *self.layout.cells[binding.host], *shared])
            held = [name for name in names if self.expose(binding, name) is not ABSENT]
            # The state does not say in which order steps have added attributes, so each is tried.
            fixed = [name for name in held if name in first and kind not in self.layout.shape.ordered_classes]
            for name in fixed + self.vary([name for name in held if name not in fixed], False, ATTRIBUTES):
                values[name] = values.pop(name)
        return binding.values

    def delete(self, binding: Binding, name: str) -> None:
        """Prepare for an attribute to be deleted."""
        self.expose(binding, name)
        if name in self.proxy_set.first_names[binding.host]:
            self._note_listing(self.proxy_set.thinned, binding)

    def _note_listing(self, kinds: set[str], binding: Binding) -> None:
        """An attribute that is deleted and set again goes to the end, which code that lists them can see."""
        kind, shape = self.layout.kinds[binding.host], self.layout.shape
        kinds.add(kind)
        if kind in self.proxy_set.listed & self.proxy_set.thinned and kind not in shape.ordered_classes:
            self.layout.reshape(replace(shape, ordered_classes=shape.ordered_classes | {kind}))

    # Writing.

    def writes(self, step: int) -> dict[int, int]:
        """What the execution wrote, as slot to value; `~slot` in the state before a step."""
        writes = self.written() if self.sealed is None else self.sealed
        for cell in self.replaced:
            cell.writers.add(step)
        return writes

    def written(self) -> dict[int, int]:
        """What it has written so far."""
        self._writes: dict[int, int] = {}
        self._freezer = Freezer(self.codec)
        for binding in self.proxy_set.in_use[len(self.vectors)]:
            if binding.values or binding.loaded:
                self._write_host(binding)
        for (slot, side), unused in self.shared.items():
            held = Attributes(unused)
            for host, binding in self.proxy_set.bindings[side].items():
                for name, value in binding.values.items():
                    if self.layout.cells[host][name].header is slot:
                        held[host, name] = value
            self._write(slot, side, self._freeze(held, slot) if held else ABSENT)
        if not self.trial.variant:
            self.layout.note_orders(self._freezer)
            self._note_moves()
        if self._freezer.clashes:
            self.layout.settle(self._freezer)
        del self._freezer
        return self._writes

    def _note_moves(self) -> None:
        """Changing only the order of a dict would pass for changing nothing, which is no step at all."""
        owners = self._freezer.reordered
        if (owners or self.returned) and self.mode == "step" and not self.trial.ranks:
            rebuilt = [owner if type(owner) is Cell else owner.cell for owner in owners]
            slots, vector = self.layout.slots, self.vectors[0]
            changed = {slots[at].cell for at, number in self._writes.items() if number != vector[at]}
            for cell in {*self.returned, *[cell for cell in rebuilt if not cell.by_identity]} - changed:
                cell.notes.add("moved")

    def _write_host(self, binding: Binding) -> None:
        side, values = binding.side, binding.values
        for name, loaded in (dict.fromkeys(values, FRESH) | binding.loaded).items():
            value = values.get(name, ABSENT)
            if value is loaded:
                continue
            if isinstance(loaded, View) and value is ABSENT:
                if not loaded.escaped:
                    self._write_entries(loaded)
                    continue
                value = loaded.real
            cell = self.proxy_set.cell(binding, name)
            if name.startswith("__") and name not in self.proxy_set.first_names[binding.host]:
                self._declare(cell)
            if cell.shared:
                self._load_shared(cell.header, side)
            else:
                self._write_attribute(cell, side, value)

    def _declare(self, cell: Cell) -> None:
        """Python looks for many a `__dunder__` name, so a search reads only those that its shape lists."""
        shape = self.layout.shape
        if cell.attribute not in shape.shadowed:
            self.layout.reshape(replace(shape, shadowed=shape.shadowed | {cell.attribute}))

    def _write_entries(self, view: View) -> None:
        if view.changes:
            vector, header = self.vectors[view.side], view.cell.header
            if type(view.real) is defaultdict:  # its factory may have a state, as a counter has
                factory = self.layout.factory(view.cell, view.real, self._freezer)
                self._write(header, view.side, ("split", "defaultdict", factory))
            for slot, value in view.entries():
                if value is slot.values[vector[slot.index]]:
                    self._write(slot, view.side, slot.terms[vector[slot.index]])
                else:
                    self._write(slot, view.side, value if value is ABSENT else self._freeze(value, slot))

    def _write_attribute(self, cell: Cell, side: int, value: Any) -> None:
        try:
            held = (
                {cell.header: ABSENT}
                if value is ABSENT
                else dict(self.layout.encode(cell, value, self._freezer))
            )
        except Uncapturable as error:
            raise Uncapturable(cell.name, *error.args) from None
        for slot, term in held.items():
            self._write(slot, side, term)
        if cell.everything.slots:
            self.depend(cell.everything, side)
            for slot in cell.everything.slots:
                if slot not in held:
                    self._write(slot, side, ABSENT)
        elif cell.splits:
            self.replaced.append(cell)

    def _freeze(self, value: Any, slot: Slot) -> Term:
        try:
            return self._freezer.freeze(value, slot, slot.cell.ordered)
        except Uncapturable as error:
            raise Uncapturable(slot.cell.name, *error.args) from None

    def _write(self, slot: Slot, side: int, term: Term) -> None:
        if self.layout.twins:
            self.layout.twins.store(term)
        number = slot.numbers.get(term)
        if number is None:
            number = self.layout.number(slot, term)
        target = ~slot.index if side else slot.index
        if number != self.vectors[side][slot.index] or target not in self.record.reads:
            self._writes[target] = number

    def release(self) -> None:
        """Empty the proxies for the next execution."""
        self.shared = {}
        if self.sides:
            self.sides.close()
        for binding in self.proxy_set.in_use[len(self.vectors)]:
            if binding.values or binding.loaded:
                binding.values.clear()
                binding.loaded.clear()
                binding.listed = False
