"""Decides a refinement.

The core maps every state to a number for its abstract state. The abstract protocol then runs once in each
of those, on real objects, and the graph's edges are looked up in what it did.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from mcheck._engines.graph.liveness.fair_paths import FairPaths
from mcheck._engines.graph.liveness.normal_form import modal
from mcheck._engines.graph.search import paths
from mcheck._engines.graph.search.paths import StatePath
from mcheck._engines.graph.search.search import Witness
from mcheck._engines.graph.search.traces import route_of
from mcheck._engines.graph.steps.instances import Instance
from mcheck._native import Stopped
from mcheck._real.instances import RuleInstance
from mcheck._real.monitor import Ending, RefinementMonitor
from mcheck._real.temporal.abstraction import Abstraction, Steps
from mcheck._results.result import PropertyResult
from mcheck._spec.kinds import Kind
from mcheck._spec.rules import IMAGE, LEDGER
from mcheck._values.freeze import Freezer
from mcheck._values.terms import Term
from mcheck._values.thaw import Thawer

_NONE = 2**32 - 1
_DENSE = 1 << 26  # up to so many pairs of abstract states are looked up in a table


def refinement(fair: FairPaths, blank: PropertyResult) -> tuple[PropertyResult, list[str]]:
    """The verdict, and what it assumes. On part of the graph only a violation can be found."""
    compiled, assumed = fair.compiled, []
    for mapping in compiled.instances(blank.name, b""):
        check = _Refinement(fair, mapping)
        if found := check.bad_step() or check.bad_end() or check.bad_loop():
            return fair.violation(
                RefinementMonitor(compiled.model, blank.name, [check.abstraction]), blank, *found
            ), []
        declared = {rule.name: rule.declared for rule in check.abstraction.model.rules(Kind.ACTION)}
        if any(each.fair for each in declared.values()) and fair.search.complete and not fair.exist:
            assumed.append(
                f"{blank.name} is fair: no fair path stays within the constraint, so only steps were checked"
            )
        if unfair := [name for name, each in declared.items() if not (each.fair or each.optional)]:
            assumed.append(
                f"{compiled.cls.__name__} may loop for ever in place of {check.abstraction.cls.__name__}'s "
                f"{', '.join(unfair)}, which no fair= rules out"
            )
    return replace(blank, verdict="holds") if fair.search.complete else blank, assumed


class _Refinement:
    """One mapping on one graph."""

    def __init__(self, fair: FairPaths, mapping: Instance) -> None:
        self._fair, self._search, self._core = fair, fair.search, fair.core
        self.abstraction = Abstraction(fair.compiled.runner, mapping.rule)
        self._states: list[Term] = []  # the abstract ones
        self._images = self._map(mapping)
        ends_of_edges, is_end = self._core.edge_ends()
        self._is_end = np.frombuffer(is_end, np.bool_)
        self._edges = np.frombuffer(ends_of_edges, np.uint32).reshape(-1, 2)
        self._pairs, self._pair_of_edge = self._classify()

    def _map(self, mapping: Instance) -> Any:
        """The number of each state's abstract state."""
        compiled = self._fair.compiled
        slot = compiled.proxy_set.cell(compiled.proxy_set.bindings[0][LEDGER], IMAGE).header
        values = np.frombuffer(self._core.image(mapping.step, slot.index), np.uint32)
        for index in np.flatnonzero(values == _NONE)[:1]:
            with compiled.model.after(
                route_of(compiled, _path_to(self._fair, np.array([index]))[0])
            ) as stepper:
                stepper.image(mapping.rule)  # which says how it raises, if it does
            raise mapping.error("changes the state, but may only look at the state.")
        numbers: dict[Term, int] = {}
        renumbered = np.zeros(len(slot.terms), np.int64)
        for value in np.flatnonzero(np.bincount(values)):
            (image,) = Thawer(compiled.runner.codec, compiled.proxy_set.proxies[0]).thaw(slot.terms[value])
            state = self.abstraction.state(Freezer(compiled.runner.codec).freeze(image))
            renumbered[value] = numbers.setdefault(state, len(numbers))
        self._states = list(numbers)
        return renumbered[values]

    def _classify(self) -> tuple[list[tuple[int, int]], Any]:
        """The distinct pairs of abstract states that edges join, and each edge's position among them."""
        count, (sources, targets) = len(self._states), self._edges.T
        inside = np.where(targets == _NONE, sources, targets)  # an edge that leaves the graph shows nothing
        keys = self._images[sources] * count + self._images[inside]
        if count * count <= _DENSE:
            positions = np.zeros(count * count, np.int32)
            positions[keys] = 1
            distinct = np.flatnonzero(positions)
            positions[distinct] = np.arange(len(distinct))
            of_edge = positions[keys]
        else:
            distinct, of_edge = np.unique(keys, return_inverse=True)
        return [divmod(key, count) for key in distinct.tolist()], of_edge

    def _steps(self, number: int, reached: bool = True) -> Steps:
        if self._search.limits.poll():
            raise Stopped
        steps = self.abstraction.steps_once_reached if reached else self.abstraction.steps
        return steps(self._states[number])

    def bad_step(self) -> tuple[StatePath, Ending] | None:
        """The nearest start or step that the abstract protocol does not have."""
        is_initial = np.array([state in self.abstraction.initial for state in self._states])
        starts = np.flatnonzero(~is_initial[self._images[: self._search.levels[0]]])
        if len(starts):
            return _path_to(self._fair, starts)[0], ""
        allowed = self._allowed(np.unique(self._images[: self._search.levels[0]]).tolist())
        if all(allowed):
            return None
        bad = self._edges[~np.array(allowed)[self._pair_of_edge]]
        path, source = _path_to(self._fair, bad[:, 0])
        target = min(map(self._core.state, bad[bad[:, 0] == source, 1].tolist()), key=self._core.content_hash)
        paths.extend(self._fair.compiled, path, target)
        return path, ""

    def _allowed(self, starts: list[int]) -> list[bool]:
        """For each pair. One that only a bad step leads to is not judged, since that step is nearer."""
        leaving: list[list[tuple[int, int]]] = [[] for _ in self._states]
        for position, (a, b) in enumerate(self._pairs):
            if a != b:
                leaving[a].append((position, b))
        allowed, reached = [True] * len(self._pairs), set(starts)
        for a in (pending := list(starts)):
            for position, b in leaving[a]:
                allowed[position] = self._steps(a, reached=False).allows(self._states[b])
                if allowed[position] and b not in reached:
                    reached.add(b)
                    pending.append(b)
        return allowed

    def bad_end(self) -> tuple[StatePath, Ending] | None:
        ends = np.flatnonzero(self._is_end)
        unfinished = [number for number in np.unique(self._images[ends]) if self._steps(number).required()]
        bad = ends[np.isin(self._images[ends], unfinished)]
        return (_path_to(self._fair, bad)[0], "ends") if len(bad) else None

    def bad_loop(self) -> tuple[StatePath, Ending] | None:
        """A fair loop that, from some point on, never takes a fair abstract step which it has to."""
        if not any(rule.declared.fair for rule in self.abstraction.model.rules(Kind.ACTION)):
            return None
        every = [self._steps(number).targets for number in range(len(self._states))]
        groups: dict[object, set[RuleInstance]] = {}
        for step in sorted({step for targets in every for step in targets}, key=self.abstraction.model.order):
            if step.rule.declared.fair:
                groups.setdefault(step.condition, set()).add(step)
        for group in groups.values():
            enabled = np.array([not group.isdisjoint(targets) for targets in every])
            taken = np.array(
                [
                    any(self._states[b] in every[a][step] for step in group.intersection(every[a]))
                    for a, b in self._pairs
                ],
                np.bool_,
            )
            is_strong = next(iter(group)).rule.declared.strength == "strong"
            wanted = ("eventually", ("now", 0, True)) if is_strong else ("now", 0, True)
            starved = modal("eventually", ("always", ("and", wanted, ("step", 1, False))))
            labels = [enabled[self._images].tobytes(), taken[self._pair_of_edge].tobytes()]
            if found := self._fair.find(starved, labels.__getitem__):
                return found
        return None


def _path_to(fair: FairPaths, indices: Any) -> tuple[StatePath, int]:
    """A shortest path to one of some states, and which that is. The choice goes by contents alone."""
    ends = list(accumulate(fair.search.levels))
    level = next(level for level, end in enumerate(ends) if indices.min() < end)
    nearest = np.unique(indices[indices < ends[level]]).tolist()
    index = min(nearest, key=lambda index: fair.core.content_hash(fair.core.state(index)))
    with fair.search.limits.lifted():
        return fair.search.path_to(Witness(level, fair.core.state(index))), index
