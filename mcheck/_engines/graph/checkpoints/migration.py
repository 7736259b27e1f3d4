"""Takes up a checkpoint that another version of mcheck saved.

Once upgraded, terms mean the same in every version, except for the key of a paused process's position. That
is read off its frames, and so follows from how mcheck rewrote the user's code and from mcheck's own lines.
Such keys are thrown away, and found again by taking the steps of the history that is saved with each.

The saved levels are then checked against this version's steps. If it spelled some state differently, the
graph would lack the edges to that state, and a liveness property could hold for want of them.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

from mcheck._engines.graph.checkpoints.upgrades import Incompatible, Upgrader
from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.layout.slots import Slot
from mcheck._engines.graph.processes.history import Segment
from mcheck._engines.graph.processes.resume import is_position, reached
from mcheck._engines.graph.search.search import Search
from mcheck._engines.graph.steps.instances import Instance
from mcheck._engines.graph.storage.addresses import Addresses
from mcheck._engines.graph.storage.portable import Importer
from mcheck._native import Core
from mcheck._spec.kinds import Kind
from mcheck._spec.rules import LEDGER
from mcheck._values.terms import ABSENT, Carried, Term

_SAMPLE = 256  # states of each level that are checked where no verdict needs the graph


class MigratingImporter(Importer):
    """Imports states of another version, and gives each paused process the key that this version would."""

    def __init__(self, compiled: Compiled, addresses: Addresses, upgrader: Upgrader | None) -> None:
        super().__init__(compiled, addresses)
        self._upgrader = upgrader
        self._positions: dict[tuple[int, Term, Term], Carried] = {}  # by slot, position before and step

    def absorb(self, batch: bytes) -> str | None:
        """New keys give new content hashes, and so each orbit may have another canonical member."""
        compiled = self._compiled
        if not (compiled.symmetric and compiled.catalogue.has_processes):
            return super().absorb(batch)
        unpacker = Core(compiled)
        for slot in compiled.layout.slots:
            unpacker.add_slot()
            for number in range(1, len(slot.terms)):
                unpacker.add_value(slot.index, number)
        if stop := unpacker.absorb(batch, self.translation):
            return stop
        for index in range(unpacker.seal()):
            compiled.core.add(unpacker.state(index))
        return None

    def state(self, data: dict[str, Any]) -> bytes:
        return self._compiled.core.canonical(super().state(data))

    def _read(self, document: dict[str, Any]) -> Term:
        """What only the keys of positions mention may not exist any more."""
        body = super()._read(document | {"constants": {}})
        used = set(_constants_outside_keys(body))
        for name, told in document["constants"].items():
            if name in used:
                self._addresses.bind(name, told)
        return body

    def _value(self, slot: Slot, term: Term) -> Term:
        if not is_position(term):
            if slot.cell.attribute == (LEDGER, "processes") and not slot.cell.splits:
                raise Incompatible("its processes share one slot, where this version cannot find them")
            return self._upgrader.upgrade(term, slot.cell.ordered) if self._upgrader else term
        position = ABSENT
        for step in term.payload[1:]:
            key = slot.index, position, step
            if key not in self._positions:
                self._positions[key] = self._after(slot, position, Segment(*step))
            position = self._positions[key]
        return position

    def _after(self, slot: Slot, before: Term, step: Segment) -> Carried:
        """Where a saved step takes the process whose slot this is."""
        header = slot.cell.header
        facts = {key: self._value(self._slot(key), term) for _, key, term in step.facts[1:]}
        state = self._compiled.layout.vector(facts | {header.key: header.terms[0], slot.key: before})
        instance = self._instance(slot)
        positions: list[Carried] = []
        token = reached.set(positions)
        try:
            list(self._compiled.branches(instance, state))
        finally:
            reached.reset(token)
        for position in positions:
            if _effect(Segment(*position.payload[-1])) == _effect(step):
                return position
        raise Incompatible(f"this version cannot repeat a saved step of {instance.rule.title}")

    def _instance(self, slot: Slot) -> Instance:
        for instance in self._compiled.steps:
            rule = instance.rule
            key = (rule.owner, rule.name, *instance.values)
            if rule.process and instance.kind is Kind.ACTION and key == slot.member:
                return instance
        raise Incompatible("it has a process that this version does not")


def _effect(step: Segment) -> Term:
    return step.choices, frozenset(step.labels), step.call


def _constants_outside_keys(term: Term) -> Iterator[str]:
    if is_position(term):
        yield from _constants_outside_keys(term.payload)
    elif type(term) is tuple and len(term) == 2 and term[0] == "const":
        yield term[1]
    elif isinstance(term, tuple | frozenset):
        for part in term:
            yield from _constants_outside_keys(part)


def check_levels(search: Search, levels: list[int], is_guess: bool) -> str | None:
    """Make sure that this version's steps lead from the loaded states to loaded states.

    Gives the reason, if a limit stopped it.
    """
    core = search.core
    if core.levels() != levels or any(core.find(state) is None for state in search.compiled.initial):
        raise Incompatible("this version tells its states apart differently")
    checks_all = is_guess or any(rule.kind.is_about_paths for rule in search.compiled.catalogue.rules)
    for start, stop in pairwise(accumulate(levels[:-1], initial=0)):
        for index in range(start, stop, 1 if checks_all else 1 + (stop - start) // _SAMPLE):
            if search.limits.poll():
                return "poll"
            for step, _, successor in core.successors(core.state(index)):
                if successor is not None and core.find(successor) is None:
                    title = search.compiled.steps[step].rule.title
                    raise Incompatible(f"in this version, {title} leads to a state that was not saved")
    return None
