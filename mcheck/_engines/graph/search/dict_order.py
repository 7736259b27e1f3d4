"""Decides whether the order of dicts matters, where audits have only sampled it.

States that differ only in the order of a dict are one state, unless an audit sees a step depend on it.
Python guarantees that order, so a sample must not decide a verdict. If steps walk a dict whose order can
vary, the protocol is searched once more with the order as part of the state.
"""

from __future__ import annotations

from mcheck._engines.graph.audit.runner import Runner
from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.layout.shape import Attribute
from mcheck._engines.graph.layout.slots import Cell
from mcheck._spec.rules import LEDGER
from mcheck._values.terms import ABSENT, Term

MOST_STATES = 250_000  # of that search
MORE_WORK = 10_000  # that it may give Python, beyond as much as the first search did


def python_work(runner: Runner) -> int:
    """Runs of the user's code, and new values. Unlike seconds, that is much the same on every machine."""
    return runner.calls + runner.codec.numbered


def doubtful_dicts(compiled: Compiled) -> dict[Attribute, str]:
    """The attributes that hold such dicts, with their titles."""
    cells = [cell for of_host in compiled.layout.cells.values() for cell in of_host.values()]
    return {cell.attribute: cell.title for cell in cells if not cell.ordered and _is_doubtful(cell)}


def _is_doubtful(cell: Cell) -> bool:
    """What is done with a dict inside another value cannot be seen, so that counts as walked."""
    items = cell.everything.slots
    if cell.host == LEDGER or cell.sparse:  # mcheck's own
        return False
    if cell.walked and (cell.reordered or (len(items) > 1 and _keys_come_and_go(cell))):
        return True
    return any(
        len({_key_sets(term) for term in slot.terms if term is not ABSENT}) > 1
        for slot in (cell.header, *items)
    )


def _keys_come_and_go(cell: Cell) -> bool:
    kinds = {term[1] for term in cell.header.terms if type(term) is tuple and term[0] == "split"}
    changing = (len(slot.terms) > 1 and ABSENT in slot.numbers for slot in cell.everything.slots)
    return bool(kinds - {"list", "set"}) and any(changing)


def _key_sets(term: Term) -> frozenset[frozenset[Term]]:
    """The keys of each dict in a value that has several."""
    found, pending = set(), [term]
    while pending:
        part = pending.pop()
        if type(part) is tuple and part[0] == "dict" and len(part[1]) > 1:
            found.add(frozenset(entry[1] for entry in part[1]))
        if type(part) in (tuple, frozenset):
            pending += part
    return frozenset(found)
