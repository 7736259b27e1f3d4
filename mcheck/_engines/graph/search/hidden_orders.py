"""Finds the orders that a search left out of its states, and that could have changed a verdict.

States that differ only in the order of a dict, or of an object's attributes, are one state unless an audit
sees a step depend on it. Python guarantees those orders, so a sample must not decide a verdict. Wherever one
can vary and a step may have seen it, the protocol is searched again with that order in the state.

A search gathers *notes*, which add up over its workers and its checkpoints. Each is about an attribute:

- walked: a run has used its dict in a way that could show the order, and has not tried every order.
- reordered: it has been given a dict in another order than the one in which that dict is loaded.
- walked inside, reordered inside: the same for a dict that is inside a slot's value.
- moved: a run has changed its order and nothing else in it. That may be all that makes the run a step.
- looked up: a process has found a tool in it before its first call. This one is about no order.
- rebuilt: the machine has given it a dict that may have its order from another.

Or it is about a class:

- shuffled: two instances have had the same attributes in different orders.
- opaque: Python has had an instance, for a step or a call, and there is no telling whether it saw that order.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.layout.shape import Attribute, Shape
from mcheck._engines.graph.layout.slots import Cell
from mcheck._engines.graph.processes.resume import LOOPS
from mcheck._spec.kinds import When
from mcheck._spec.rules import LEDGER
from mcheck._values.terms import ABSENT, Term, nested

Note = tuple[str, str, str]  # what, and an attribute or "" with a class
UNKNOWN: Note = ("unknown", "", "")  # from a checkpoint that was saved without notes
LOOPING: Note = (LOOPS, "", "")  # a process may come back to where it has been
_OF_DICTS = ("walked", "walked inside", "reordered", "reordered inside", "rebuilt")
_OF_STATES_ALONE = (When.STEP, When.STATE, When.LIMIT)  # it is all one to these which runs count as steps


class Doubt(NamedTuple):
    """The order of the dicts in an attribute, or with no kind of host, of the attributes of a class."""

    kind: str
    name: str


def _cells(compiled: Compiled) -> list[Cell]:
    """All but mcheck's own, where no order means anything."""
    every = [cell for of_host in compiled.layout.cells.values() for cell in of_host.values()]
    return [cell for cell in every if (cell.host != LEDGER or cell.shared) and not cell.sparse]


def notes_of(compiled: Compiled, is_alone: bool) -> Iterator[Note]:
    """`is_alone` says that no other process has seen any of the search's states."""
    uses, by_machine, layout = compiled.uses(), compiled.core.stats(), compiled.layout
    for cell in _cells(compiled):
        notes = {note for note in _OF_DICTS if by_machine[note.partition(" ")[0]] & cell.mark}
        notes |= {note for note in _OF_DICTS if (note, cell) in uses.walked}
        notes |= {"moved"} if by_machine["moved"] & cell.mark and not cell.by_identity else set()
        notes |= {"reordered"} if cell.is_reordered() else set()
        # An inner dict's new order is noticed as it is made, unless renaming or another process made it.
        if (compiled.symmetric or not is_alone) and _inner_keys_vary(cell):
            notes.add("reordered inside")
        notes |= cell.notes
        yield from ((note, *cell.attribute) for note in notes if not cell.ordered)
    if compiled.catalogue.has_processes and LOOPS in layout.cell(LEDGER, "processes").notes:
        yield LOOPING
    yield from (("shuffled", "", name) for name in layout.reordered_classes)
    if not is_alone:
        yield from (("opaque", "", name) for name in layout.reordered_classes)
    elif layout.reordered_classes:
        yield from (("opaque", "", name) for name in layout.lent_classes)
        for slot in {layout.slots[~read if read < 0 else read] for read in uses.read}:
            parts = [part for part in nested(slot.key, *slot.terms) if type(part) is tuple]
            yield from (("opaque", "", part[1][1]) for part in parts if part[0] == "object")


def doubts(compiled: Compiled, notes: Collection[Note]) -> list[Doubt]:
    def noted(what: str) -> set[Attribute]:
        return {(kind, name) for note, kind, name in notes if note == what}

    found = noted("shuffled") & noted("opaque")
    if any(rule.kind.when not in _OF_STATES_ALONE or rule.declared.idle for rule in compiled.catalogue.rules):
        found |= noted("moved")
    rebuilt = noted("rebuilt") if noted("reordered") or noted("reordered inside") else set()
    for where in ("", " inside"):
        varying = noted("reordered" + where) | rebuilt
        found |= varying if UNKNOWN in notes else varying & noted("walked" + where)
    found -= compiled.layout.shape.loose
    return sorted(Doubt(*one) for one in found)


def moves(compiled: Compiled, notes: Collection[Note]) -> list[Doubt]:
    """The doubts that could make a state an end state which is none, or let an idle step happen early."""
    return doubts(compiled, [note for note in notes if note[0] == "moved"])


def redirected(compiled: Compiled, notes: Collection[Note]) -> set[Cell]:
    """The attributes that steps change, and in which a process has looked up the tool for its first call."""
    noted = {(kind, name) for note, kind, name in notes if note == "looked up"}
    return {one.cell for one in compiled.layout.slots if len(one.terms) > 1 and one.cell.attribute in noted}


def titles(compiled: Compiled, doubted: Collection[Doubt]) -> str:
    names = {cell.attribute: cell.title for cell in _cells(compiled)}
    return ", ".join(
        names.get(doubt, doubt.name) if doubt.kind else f"{doubt.name.rpartition(':')[2]}'s attributes"
        for doubt in doubted
    )


def kept(compiled: Compiled, doubted: Collection[Doubt]) -> Shape:
    """The shape that has these orders in the state."""
    shape = compiled.layout.shape
    # No two states in which a dict of all the identities has its order are renamings of each other.
    if any(cell.by_identity and cell.attribute in doubted for cell in _cells(compiled)):
        shape = replace(shape, full_graph=f"the order of {titles(compiled, doubted)} matters")
    return replace(
        shape,
        ordered=shape.ordered | {(kind, name) for kind, name in doubted if kind},
        ordered_classes=shape.ordered_classes | {name for kind, name in doubted if not kind},
    )


def _inner_keys_vary(cell: Cell) -> bool:
    """A worker asks after each level, so each value is looked at only once."""
    for slot in (cell.header, *cell.everything.slots):
        count, seen = cell.inner_keys.get(slot, (0, set()))
        seen.update(_key_sets(term) for term in slot.terms[count:] if term is not ABSENT and len(seen) < 2)
        cell.inner_keys[slot] = len(slot.terms), seen
    return any(len(seen) > 1 for _, seen in cell.inner_keys.values())


def _key_sets(term: Term) -> frozenset[frozenset[Term]]:
    """The keys of each dict in a value that has several."""
    dicts = [
        part[1] for part in nested(term) if type(part) is tuple and part[0] == "dict" and len(part[1]) > 1
    ]
    return frozenset(frozenset(entry[1] for entry in entries) for entries in dicts)
