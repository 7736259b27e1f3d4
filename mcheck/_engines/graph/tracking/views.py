"""Containers that are read one key at a time.

A view stands in front of a real container that starts empty. Before an operation on a key it loads
that key, and then lets the real container do the work, so results and errors are Python's own. The
user's code never keeps a view: it only appears where rewritten code consumes it at once.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from mcheck._engines.graph.layout.slots import FRESH, Cell, Slot
from mcheck._runtime.origins import forwards_calls
from mcheck._values.external.ownership import Machinery
from mcheck._values.loose import SETS, LooseSet, ordered
from mcheck._values.terms import ABSENT, Term

if TYPE_CHECKING:
    from mcheck._engines.graph.tracking.tracked import Tracked

forwards_calls(__file__)


class View(Machinery):
    """Stands in front of a container that has a slot for each key, and loads only the keys that are used."""

    __slots__ = (
        "arranged", "cell", "changes", "escaped", "has_lost", "loaded", "real", "run", "side", "whole",
    )  # fmt: skip

    def __init__(self, run: Tracked, side: int, cell: Cell, real: Any) -> None:
        self.run = run
        self.side = side  # 1 for the state before a step
        self.cell = cell
        self.real = real
        self.loaded: dict[Slot, None] = {}  # the keys that `real` is right about
        self.whole = False
        self.escaped = False  # whether the user's code has the real container
        self.changes = 0  # counts writes, and loads of values that could be written to
        self.has_lost = False  # whether a key was removed from a dict, and so would come back at its end
        self.arranged = False  # whether the keys of a dict were put in this run's order

    def _load(self, slots: Any) -> None:
        run, side, loaded, real = self.run, self.side, self.loaded, self.real
        vector, reads = run.vectors[side], run.record.reads
        for slot in slots:
            if slot not in loaded:
                loaded[slot] = None
                reads[~slot.index if side else slot.index] = None
                number = vector[slot.index]
                if slot.terms[number] is ABSENT:
                    continue
                if type(self) is SetView:
                    real.add(run.member(slot) if run.trial.loose else slot.member)
                    continue
                value = slot.values[number]
                if value is FRESH or run.trial.loose:
                    value = run.value(slot, number, side)
                    self.changes += slot.values[number] is FRESH
                real[slot.member] = value

    def _slot(self, key: Any) -> Slot | None:
        """The slot of a key, or None if the container has now been read whole."""
        if self.escaped:
            return None
        try:
            slot = self.run.layout.item(self.cell, key)
        except TypeError:
            slot = None
        if slot is None or self.run.trial.plain:
            self.escape(order_insensitive=True)
            return None
        return slot

    def fetch(self, key: Any, storing: bool = False) -> None:
        """Load one key. `storing` says that the operation may put the key in."""
        if (slot := self._slot(key)) is None:
            return
        if slot not in self.loaded:
            self._load((slot,))
        if storing and key not in self.real:
            self._note_return()
            self.run.layout.exact_item(self.cell, key)
            self.changes += 1

    def _note_return(self) -> None:
        if self.has_lost:
            self.cell.notes.add("reordered")
            self.run.returned.append(self.cell)

    def overwrite(self, key: Any, storing: bool) -> None:
        """Prepare to store or remove a key, whatever it held."""
        self.changes += 1
        if (slot := self._slot(key)) is None:
            return
        if storing:
            self._note_return()
        self.loaded[self.run.layout.exact_item(self.cell, key) if storing else slot] = None

    def _load_all(self) -> None:
        if not self.whole:
            self.whole = True
            self.run.depend(self.cell.everything, self.side)
            self._load(self.cell.everything.slots)
            self.run.note_wide(self.cell, len(self.loaded))

    def fill(self, order_insensitive: bool) -> Any:
        """The real container with every key loaded, for an operation that only looks at it."""
        self._load_all()
        return self.real

    def escape(self, order_insensitive: bool = False) -> Any:
        """The real container, for the user's code to do anything with."""
        self.fill(order_insensitive)
        self.escaped = True
        return self.real

    def entries(self) -> Iterator[tuple[Slot, Any]]:
        """What each loaded key holds now."""
        return ((slot, dict.get(self.real, slot.member, ABSENT)) for slot in self.loaded)

    def __len__(self) -> int:
        self._load_all()
        return len(self.real)

    def __bool__(self) -> bool:
        """Reads up to the first key that is present."""
        for slot in self.cell.everything.slots:
            if self.real:
                break
            self._load((slot,))
        if self.run.trial.plain or not self.real:
            self._load_all()
        return bool(self.real)

    def __contains__(self, key: Any) -> bool:
        self.fetch(key)
        return key in self.real

    def __getattr__(self, name: str) -> Any:
        return getattr(self.escape(), name)

    def __getitem__(self, key: Any) -> Any:
        return self.escape()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.escape()[key] = value

    def __delitem__(self, key: Any) -> None:
        del self.escape()[key]


class SetView(View):
    """A view of a set."""

    __slots__ = ()

    def add(self, member: Any, /) -> None:
        self.overwrite(member, True)
        self.real.add(member)

    def discard(self, member: Any, /) -> None:
        self.overwrite(member, False)
        self.real.discard(member)

    def update(self, members: Any, /) -> None:
        if type(members) in SETS or type(members) in (list, tuple):
            for member in ordered(members, order_insensitive=True):
                self.add(member)
        else:
            self.escape().update(members)

    def _fetched(self, members: Any) -> Any:
        """The real set, right about these members."""
        if type(members) not in SETS and type(members) not in (list, tuple):
            return self.escape()
        for member in ordered(members, order_insensitive=True):
            self.fetch(member)
        return self.real

    def issuperset(self, members: Any, /) -> Any:
        return self._fetched(members).issuperset(members)

    def isdisjoint(self, members: Any, /) -> Any:
        return self._fetched(members).isdisjoint(members)

    def fork(self) -> SetView:
        """The view of a copy."""
        view = SetView(self.run, self.side, self.cell, self.real.copy())
        view.loaded, view.whole, view.changes = self.loaded.copy(), self.whole, self.changes
        return view

    def remove(self, member: Any, /) -> None:
        self.fetch(member)
        self.changes += 1
        self.real.remove(member)

    def entries(self) -> Iterator[tuple[Slot, Any]]:
        return ((slot, None if slot.member in self.real else ABSENT) for slot in self.loaded)


class DictView(View):
    """A view of a dict, a Counter or a defaultdict."""

    __slots__ = ()

    def _vary(self, keys: list[Any], order_insensitive: bool) -> list[Any]:
        """A dict that was filled by looping over identities is in their order. Any other has its own."""
        run, which = self.run, (self.cell, self.side)
        if len(keys) > 1:
            run.record.keys.setdefault(which, {}).update(dict.fromkeys(keys))
            if not order_insensitive:
                run.record.walked.add(which)
            if rank := run.trial.ranks.get(which):
                keys = sorted(keys, key=lambda key: rank.get(key, len(rank)))
        return run.vary(keys, order_insensitive, self.cell, None if self.cell.by_identity else which)

    def fill(self, order_insensitive: bool) -> Any:
        self._load_all()
        real = self.real
        if not self.arranged:
            self.arranged = True
            by_slot = sorted(real, key=lambda key: self.cell.items[key].index) if len(real) > 1 else []
            if by_slot and (keys := self._vary(by_slot, order_insensitive)) != list(real):
                dict.update(real, [(key, real.pop(key)) for key in keys])
        else:
            self._vary(list(real), order_insensitive)
        return real

    def __getitem__(self, key: Any) -> Any:
        self.fetch(key, type(self.real) is defaultdict)
        return self.real[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.overwrite(key, True)
        self.real[key] = value

    def __delitem__(self, key: Any) -> None:
        self.fetch(key)
        self.changes += 1
        self.has_lost = True
        del self.real[key]

    def get(self, key: Any, /, *default: Any) -> Any:
        self.fetch(key)
        return self.real.get(key, *default)

    def setdefault(self, key: Any, /, *default: Any) -> Any:
        self.fetch(key, True)
        return self.real.setdefault(key, *default)

    def pop(self, key: Any, /, *default: Any) -> Any:
        self.fetch(key)
        self.changes += 1
        self.has_lost = True
        return self.real.pop(key, *default)

    def clear(self) -> None:
        self.changes += 1
        self.has_lost = True
        self.fill(order_insensitive=True).clear()

    def purge(self, doomed: Callable[[Any], bool]) -> None:
        """Remove keys without reading them."""
        everything = self.cell.everything
        self.run.depend(everything, self.side)
        for key in [*(slot.member for slot in everything.slots), *self.real]:
            if doomed(key):
                self.overwrite(key, False)
                self.real.pop(key, None)


class ListView(View):
    """Its real list has its full length from the start. Whatever changes the length takes it whole."""

    __slots__ = ()

    def _position(self, index: Any) -> int | None:
        size = len(self.real)
        narrow = type(index) is int and -size <= index < size and not self.escaped
        return index % size if narrow else None

    def _load_all(self) -> None:
        if not self.whole:
            self.whole = True
            self._load([self.cell.items[position] for position in range(len(self.real))])
            self.run.note_wide(self.cell, len(self.loaded))

    def __len__(self) -> int:
        return len(self.real)

    def __bool__(self) -> bool:
        return bool(self.real)

    def __contains__(self, value: Any) -> bool:
        return value in self.fill(True)

    def __getitem__(self, index: Any) -> Any:
        if (position := self._position(index)) is None:
            return self.fill(True)[index]
        self.fetch(position)
        return self.real[position]

    def __setitem__(self, index: Any, value: Any) -> None:
        if (position := self._position(index)) is None:
            self.escape()[index] = value
        else:
            self.overwrite(position, True)
            self.real[position] = value

    def entries(self) -> Iterator[tuple[Slot, Any]]:
        return ((slot, self.real[slot.member]) for slot in self.loaded)


VIEWS = frozenset({SetView, DictView, ListView})


def open_view(run: Tracked, side: int, cell: Cell, header: Term) -> View:
    """The view of a container whose header is ("split", kind, extra)."""
    _, kind, extra = header
    if kind == "set":
        return SetView(run, side, cell, LooseSet() if run.trial.loose else set())
    if kind == "list":
        return ListView(run, side, cell, [None] * extra)
    if kind == "defaultdict":
        return DictView(run, side, cell, defaultdict(run.thawer(side, cell).factory(extra)))
    return DictView(run, side, cell, Counter() if kind == "Counter" else {})
