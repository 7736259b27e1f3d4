"""Optimal dynamic partial-order reduction (Abdulla, Aronis, Jonsson and Sagonas, POPL 2014).

It runs about one execution of each class, with no bound. Where it departs from the paper:

- Wakeup trees and explored paths are one tree, so that several leaves can run at once. A node's sleep set is
  worked out from the earlier siblings along its path.
- A step's footprint is known only once it has run, and objects have the same numbers in two executions only
  if they got them in the common prefix. The others are compared by class and origin, which can only add work.
- A step that was still blocked at the end has races too, with an unknown footprint.
- It runs relaxed executions (`system/loops.py`). If none fails, no real one does, but one that fails proves
  nothing until a real one has followed it.
- It gives up on choices, and when more than guards decide who can run: on kills, on unfair loops, and on
  timers beside calls. The bounded search then goes on alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mcheck._engines.scenario import order
from mcheck._engines.scenario.steps import (
    CLOCK_ACTORS,
    CONFLICTS,
    RETRY,
    Footprint,
    Job,
    Outcome,
    Step,
    conflict,
)

_MOST_MISSES = 200  # wakeup sequences whose last step could not be taken, which might recur for ever


class _Sketch(NamedTuple):
    """A footprint in terms that another execution can compare."""

    exact: Footprint
    horizon: int  # numbers below it mean the same in every execution through this node
    blurred: dict[tuple[str, object], int]  # the modes for the other objects, by their class and key


def _sketch(footprint: Footprint, horizon: int, kinds: list[str]) -> _Sketch:
    sketch = _Sketch({}, horizon, {})
    for (number, key), modes in footprint.items():
        if number < horizon:
            sketch.exact[number, key] = modes
        else:
            sketch.blurred[kinds[number], key] = sketch.blurred.get((kinds[number], key), 0) | modes
    return sketch


@dataclass(eq=False, slots=True)
class _Node:
    """A step, which has been taken or is still to be."""

    parent: _Node | None
    actor: int
    sketch: _Sketch | None  # None if its footprint is unknown
    is_leaf: bool = False  # a wakeup sequence ended here, so all that follows is this node's own business
    is_taken: bool = False
    is_open: bool = True  # whether anything at or under it has yet to come back
    is_issued: bool = False
    is_doubtful: bool = False  # it may turn out that it cannot be taken here
    children: list[_Node] = field(default_factory=list)


class _Move(NamedTuple):
    """One step of a wakeup sequence."""

    step: int  # in the execution that it came from
    actor: int
    footprint: Footprint | None
    is_reversed: bool = False  # it is the later step of the race, and so may do something else this time


class OptimalSearch:
    """Covers every class of executions, or gives up."""

    def __init__(self) -> None:
        self._root = _Node(None, 0, None, is_leaf=True)
        self.given_up = False
        self._misses = 0

    @property
    def finished(self) -> bool:
        return not self.given_up and not self._root.is_open

    def next_job(self) -> tuple[Job, _Node] | None:
        leaf = None if self.given_up else next(self._waiting(), None)
        if leaf is None:
            return None
        leaf.is_issued = True
        return Job([node.actor for node in _path_to(leaf)], relaxed=True), leaf

    def _waiting(self) -> Iterator[_Node]:
        stack = [self._root]
        while stack:
            node = stack.pop()
            if node.is_leaf and not node.is_issued:
                yield node
            stack += [child for child in reversed(node.children) if child.is_open]

    def absorb(self, leaf: _Node, outcome: Outcome) -> None:
        if (
            self.given_up
            or not outcome.whole
            or outcome.irreducible
            or any(step.widths for step in outcome.steps)
        ):
            self.given_up = True
            return
        path = self._graft(leaf, outcome)
        if path is None:
            self.given_up = True
            return
        _Insertions(path, outcome).add_all()
        for node in reversed([self._root, *path]):
            node.is_open = any(child.is_open for child in node.children)
        self._prune()

    def _graft(self, leaf: _Node, outcome: Outcome) -> list[_Node] | None:
        """Put an execution's steps in the tree. None if they are not the steps that were asked for."""
        steps, path = outcome.steps, _path_to(leaf)
        if leaf.is_doubtful and (len(steps) < len(path) or steps[len(path) - 1].actor != leaf.actor):
            assert leaf.parent
            leaf.parent.children.remove(leaf)
            path.pop()
            self._misses += 1
            if self._misses > _MOST_MISSES:
                return None
        for depth, step in enumerate(steps):
            if depth == len(path):
                parent = path[-1] if path else self._root
                twin = next(
                    (child for child in parent.children if child.actor == step.actor),
                    None,
                )
                path.append(twin or _Node(parent, step.actor, None))
                if not twin:
                    parent.children.append(path[-1])
            node = path[depth]
            sketch = _sketch(step.footprint, step.named, outcome.kinds)
            if node.actor != step.actor or (node.is_taken and node.sketch != sketch):
                return None
            node.sketch, node.is_taken = sketch, True
        return path if len(path) == len(steps) else None

    def _prune(self) -> None:
        """Forget what lies under the finished nodes at the left, where nothing can be inserted any more."""
        node: _Node | None = self._root
        while node:
            children, node = node.children, None
            for child in children:
                if child.is_open:
                    node = child
                    break
                child.children = []


def _path_to(node: _Node) -> list[_Node]:
    path = []
    while node.parent:
        path.append(node)
        node = node.parent
    return path[::-1]


class _Insertions:
    """Reverses the races of one execution."""

    def __init__(self, path: list[_Node], outcome: Outcome) -> None:
        self._path, self._kinds, self._steps = path, outcome.kinds, outcome.steps
        self._all: list[Step] = [*outcome.steps, *outcome.blocked]
        self._order = order.analyse(outcome.steps, outcome.blocked)
        self._moves = [_Move(at, step.actor, step.footprint) for at, step in enumerate(self._steps)]
        self._independent: dict[int, list[_Move]] = {}
        self._sleepers = self._find_sleepers()

    def _find_sleepers(self) -> list[list[_Node]]:
        """For each step, the nodes whose exploration covers its alternatives."""
        sleepers: list[list[_Node]] = []
        asleep: list[_Node] = []
        for node, step in zip(self._path, self._steps, strict=True):
            assert node.parent
            siblings = node.parent.children
            asleep = asleep + siblings[: siblings.index(node)]
            sleepers.append(asleep)
            asleep = [
                each for each in asleep if each.actor != step.actor and self._commutes(each, step.footprint)
            ]
        return sleepers

    def _commutes(self, node: _Node, footprint: Footprint | None) -> bool:
        sketch = node.sketch
        if sketch is None or footprint is None or conflict(sketch.exact, footprint):
            return False
        return not sketch.blurred or not any(
            CONFLICTS[modes] & sketch.blurred.get((self._kinds[number], key), 0)
            for (number, key), modes in footprint.items()
            if number >= sketch.horizon
        )

    def _after(self, earlier: int) -> list[_Move]:
        """The later steps that do not depend on this one."""
        if earlier not in self._independent:
            actor, clocks = self._steps[earlier].actor, self._order.clocks
            self._independent[earlier] = [
                move
                for move in self._moves[earlier + 1 :]
                if move.actor != actor and clocks[move.step].get(actor, -1) < earlier
            ]
        return self._independent[earlier]

    def add_all(self) -> None:
        for earlier, later in self._order.races:
            step = self._all[later]
            if step.actor in CLOCK_ACTORS or self._steps[earlier].actor in CLOCK_ACTORS:
                continue  # the clock moved only because nothing else could
            if step.flags & RETRY and not self._is_woken_without(earlier, later):
                continue
            is_blocked = later >= len(self._steps)
            last = _Move(later, step.actor, None if is_blocked else step.footprint, True)
            self._insert(
                earlier, [*self._after(earlier), last], doubtful=is_blocked or bool(step.flags & RETRY)
            )

    def _is_woken_without(self, earlier: int, later: int) -> bool:
        actor = self._steps[later].actor
        failed = max(at for at in range(later) if self._steps[at].actor == actor)
        others = [
            *self._moves[failed + 1 : earlier],
            *(move for move in self._after(earlier) if move.step > failed),
        ]
        return any(conflict(self._steps[failed].footprint, move.footprint or {}) for move in others)

    def _remainder(self, node: _Node, sequence: list[_Move]) -> list[_Move] | None:
        """What is left of a sequence after a node's step, if that could be the sequence's first."""
        for at, move in enumerate(sequence):
            if move.actor == node.actor:
                if any(self._precedes(other, move) for other in sequence[:at]):
                    return None
                return sequence[:at] + sequence[at + 1 :]
        return sequence if all(self._commutes(node, move.footprint) for move in sequence) else None

    def _precedes(self, earlier: _Move, later: _Move) -> bool:
        if later.footprint is None:
            return True
        if earlier.step < later.step and self._order.precedes(earlier.step, later.step):
            return True
        return later.is_reversed and conflict(earlier.footprint or {}, later.footprint)

    def _insert(self, depth: int, sequence: list[_Move], *, doubtful: bool) -> None:
        if any(self._remainder(sleeper, sequence) is not None for sleeper in self._sleepers[depth]):
            return
        own = self._path[depth]
        node = own.parent
        assert node
        candidates = node.children[node.children.index(own) + 1 :]
        while True:
            for child in candidates:
                rest = self._remainder(child, sequence)
                if rest is not None:
                    if child.is_leaf or not rest:
                        return
                    node, sequence, candidates = child, rest, child.children
                    break
            else:
                break
        horizon = self._steps[depth].named
        for move in sequence:
            sketch = None if move.footprint is None else _sketch(move.footprint, horizon, self._kinds)
            node.children.append(_Node(node, move.actor, sketch))
            node = node.children[-1]
        node.is_leaf, node.is_doubtful = True, doubtful
        _reopen(node)


def _reopen(node: _Node | None) -> None:
    while node:
        node.is_open, node = True, node.parent
