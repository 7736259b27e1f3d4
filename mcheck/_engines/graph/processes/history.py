"""The earlier steps of a process, and what taking each of them again has shown.

A step is first replayed in full: on the state that it began in, with its tool call carried out. Later
replays leave out what that showed to be needless. The process's own code always runs.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context
from typing import TYPE_CHECKING, Any, NamedTuple

from mcheck._engines.graph.layout.slots import Layout, Slot
from mcheck._engines.graph.tracking.views import View
from mcheck._spec.rules import LEDGER
from mcheck._spec.tool import Tool
from mcheck._values.terms import ABSENT, Term

if TYPE_CHECKING:
    from mcheck._engines.graph.tracking.tracked import Tracked


class Segment(NamedTuple):
    """An earlier step of a process, with all that is needed to take it again. A term holds it as a tuple."""

    tag: str
    facts: Term  # the state that it began in
    choices: Term
    labels: Term  # of the state's objects that it ended up referring to
    call: Term  # that it stopped at


class EarlierState(dict[int, int]):
    """The vector of an earlier state, in which slots that were made since hold nothing."""

    def __init__(self, layout: Layout, facts: Term) -> None:
        self.layout = layout
        for _, key, term in facts[1:]:
            slot = layout.slot(key)
            self[slot.index] = layout.number(slot, term)

    def __missing__(self, index: int) -> int:
        number = self[index] = self.layout.number(self.layout.slots[index], ABSENT)
        return number


class Answer(NamedTuple):
    """What came of a call that used nothing but tools."""

    name: str  # of the method
    reply: Any
    is_plain: bool  # whether the reply needs no copy
    rebuild: Callable[[Any], Any]  # makes the caller's value of it
    script: tuple[Term, ...]  # the step's choices after the call, last first


class EarlierStep:
    """A segment that comes after particular others. Histories with a common beginning share those steps."""

    def __init__(self, layout: Layout, term: Term) -> None:
        self._term = term  # so that its id stays its own
        self.segment = Segment(*term)
        self.state = EarlierState(layout, self.segment.facts)
        self.following: dict[int, EarlierStep] = {}  # by the id of their terms
        self.is_settled = False  # whether a full replay has shown the rest
        self.answer: Answer | None = None  # to the call that it begins with, if that need not be repeated
        self.writes_outside = True  # whether it may write to anything but tools
        self.goes_on = False  # whether it can do with the objects that the step before it had loaded

    def settle(self, run: Tracked, before: EarlierStep | None, answer: Answer | None) -> None:
        """Note what its full replay has shown, as that ends. The ledger has to hold what it did at first."""
        self.is_settled, self.answer = True, answer
        if answer and before:
            written = [run.layout.slots[index] for index in run.written()]
            self.writes_outside = not all(is_in_tool(run, slot) for slot in written) or _may_reorder(run)
            self.goes_on = (
                not (before.writes_outside or run.record.lent)
                and before.segment.labels == self.segment.labels
                and before._outside_tools(run) == self._outside_tools(run)
            )

    def _outside_tools(self, run: Tracked) -> list[Term]:
        return [fact for fact in self.segment.facts[1:] if not is_in_tool(run, run.layout.by_key[fact[1]])]


def steps_of(layout: Layout, firsts: dict[int, EarlierStep], history: tuple[Term, ...]) -> list[EarlierStep]:
    """`firsts` has the first steps of the process's other histories."""
    steps, following = [], firsts
    for term in history:
        step = following.get(id(term))
        if step is None:
            step = following[id(term)] = EarlierStep(layout, term)
        steps.append(step)
        following = step.following
    return steps


def _may_reorder(run: Tracked) -> bool:
    """Whether it may have changed the order of a dict or of attributes, which is no write."""
    layout, bindings = run.layout, run.proxy_set.in_use[1]
    cells = {layout.slots[index].cell for index in run.record.reads}
    return (
        bool(layout.reordered_classes)
        or any(cell.notes for cell in cells if cell.host != LEDGER or cell.shared)
        or any(binding.listed for binding in bindings)
        or any(
            isinstance(one, View) and one.has_lost for binding in bindings for one in binding.loaded.values()
        )
    )


def is_in_tool(run: Tracked, slot: Slot) -> bool:
    """Whether only a call can read or write this slot."""
    return not slot.cell.shared and issubclass(type(run.proxy_set.proxies[0][slot.cell.host]), Tool)


def used_only_tools(run: Tracked) -> bool:
    """Whether the step has so far used nothing but tools. What it holds was loaded for it in the ledger."""
    for binding in run.proxy_set.in_use[1]:
        if binding.values or binding.loaded:
            names = binding.values.keys() | binding.loaded.keys()
            if issubclass(type(binding.proxy), Tool):
                if any(run.proxy_set.cell(binding, name).shared for name in names):
                    return False
            elif binding.host != LEDGER or names != {"held"}:
                return False
    return True


def is_same(one: Context, other: Context) -> bool:
    return len(one) == len(other) and all(one.get(key, one) is value for key, value in other.items())
