"""Optimal dynamic partial-order reduction (Abdulla, Aronis, Jonsson and Sagonas, POPL 2014).

It runs about one execution of each class, with no bound. Where it departs from the paper:

- Wakeup trees and explored paths are one tree, so that several leaves can run at once. A node's sleep set is
  worked out from the earlier siblings along its path.
- A step's footprint is known only once it has run, and objects have the same numbers in two executions only
  if they got them in the common prefix. The others are compared by class and origin, which can only add work.
- A step that was still blocked at the end has races too, with an unknown footprint.
- It runs relaxed executions (`system/loops.py`). If none fails, no real one does, but one that fails proves
  nothing until a real one has followed it.
- A step with choices has a sibling, or *variant*, for each other way to make them.
- A kill takes steps away from its victim, and the victim's end takes the kill away. Where a step does that to
  another, the other is tried in its place.
- It gives up when the clock can move while something else could happen, and on unfair loops. The bounded
  search then goes on alone.

For `preemptions=0` it runs real executions, and reorders their blocks (`blocks.py`) in place of their steps.
There the clock is no obstacle, since it moves only when nothing else can.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from mcheck._engines.scenario import order
from mcheck._engines.scenario.search.blocks import in_blocks
from mcheck._engines.scenario.search.forecast import classes_suggested
from mcheck._engines.scenario.search.strategy import other_choices
from mcheck._engines.scenario.steps import (
    CLOCK_ACTORS,
    CONFLICTS,
    RETRY,
    Footprint,
    Job,
    Outcome,
    Step,
    conflict,
    moves,
)

_MOST_MISSES = 200  # wakeup sequences whose last step could not be taken, which might recur for ever
_BETWEEN_SIZES = 8  # executions. To estimate from each would slow the search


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
    choices: tuple[int, ...] = ()  # until a leaf is taken, only the first of them
    executions: int = 0  # that have gone through it
    is_leaf: bool = False  # a wakeup sequence ended here, so all that follows is this node's own business
    is_open: bool = True  # whether anything at or under it has yet to come back
    is_issued: bool = False
    is_doubtful: bool = False  # it may turn out that it cannot be taken here
    children: list[_Node] = field(default_factory=list)

    def adopt(self, actor: int, sketch: _Sketch | None, choices: tuple[int, ...] = ()) -> _Node:
        """Add a child, after its variants or else last."""
        child = _Node(self, actor, sketch, choices)
        variants = [at for at, each in enumerate(self.children) if each.actor == actor]
        self.children.insert(variants[-1] + 1 if variants else len(self.children), child)
        return child

    def may_be(self, actor: int, choices: tuple[int, ...]) -> bool:
        """Whether it agrees with a step, as far as the choices of both are known."""
        return actor == self.actor and all(a == b for a, b in zip(choices, self.choices, strict=False))


class _Move(NamedTuple):
    """One step of a wakeup sequence."""

    step: int  # in the execution that it came from
    actor: int
    footprint: Footprint | None
    choices: tuple[int, ...] = ()
    is_reversed: bool = False  # it is the later step of the race, and so may do something else this time


class OptimalSearch:
    """Covers every class of executions, or gives up."""

    def __init__(self, *, by_blocks: bool = False) -> None:
        self._by_blocks = by_blocks
        self._root = _Node(None, 0, None, is_leaf=True)
        self.given_up = False
        self._misses = 0
        self._sizes: list[float] = []  # of the whole search, as some of its executions suggest

    @property
    def finished(self) -> bool:
        return not self.given_up and not self._root.is_open

    def executions_left(self) -> float:
        """An estimate. The tree grows as it is searched, so early on its shape says too little."""
        path = [self._root]
        while child := next((each for each in path[-1].children if each.is_open and each.executions), None):
            path.append(child)
        left = 0.0
        for node in reversed(path):  # a subtree that is not begun is taken to be like its elder siblings
            begun = sum(child.executions > 0 for child in node.children)
            left += (node.executions + left) / max(begun, 1) * (len(node.children) - begun)
        return max(left, fmean(self._sizes or [0]) - self._root.executions)

    def next_job(self) -> tuple[Job, _Node] | None:
        leaf = None if self.given_up else next(self._waiting(), None)
        if leaf is None:
            return None
        leaf.is_issued = True
        plan = [move for node in _path_to(leaf) for move in moves(node.actor, node.choices)]
        return Job(plan, relaxed=not self._by_blocks, by_blocks=self._by_blocks), leaf

    def _waiting(self) -> Iterator[_Node]:
        stack = [self._root]
        while stack:
            node = stack.pop()
            if node.is_leaf and not node.is_issued:
                yield node
            stack += [child for child in reversed(node.children) if child.is_open]

    def absorb(self, leaf: _Node, outcome: Outcome) -> None:
        is_beyond = outcome.killers if self._by_blocks else outcome.may_move_clock_early
        self.given_up |= not outcome.whole or outcome.irreducible or bool(is_beyond)
        if self.given_up:
            return
        outcome = in_blocks(outcome) if self._by_blocks else outcome
        path = self._graft(leaf, outcome)
        if path is None:
            self.given_up = True
            return
        if self._root.executions % _BETWEEN_SIZES == 1:
            self._sizes.append(classes_suggested(outcome.steps))
        _Insertions(path, outcome, self._by_blocks).add_all()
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
        self._root.executions += 1
        for depth, step in enumerate(steps):
            choices = tuple(step.choices)
            if depth == len(path):
                parent = path[-1] if path else self._root
                twin = next((child for child in parent.children if child.may_be(step.actor, choices)), None)
                path.append(twin or parent.adopt(step.actor, None))
            node = path[depth]
            sketch = _sketch(step.footprint, step.named, outcome.kinds)
            if not node.may_be(step.actor, choices) or (node.executions and node.sketch != sketch):
                return None
            node.sketch, node.choices = sketch, choices
            node.executions += 1
            if node.executions == 1:
                _add_variants(node, step)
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


def _add_variants(node: _Node, step: Step) -> None:
    assert node.parent
    for choices in other_choices(step, 0, earlier_too=True):
        if not any(sibling.may_be(node.actor, choices) for sibling in node.parent.children):
            node.parent.adopt(node.actor, None, choices).is_leaf = True


class _Insertions:
    """Reverses the races of one execution."""

    def __init__(self, path: list[_Node], outcome: Outcome, by_blocks: bool) -> None:
        self._path, self._kinds, self._steps = path, outcome.kinds, outcome.steps
        self._by_blocks, self._killers = by_blocks, outcome.killers
        self._all: list[Step] = [*outcome.steps, *outcome.blocked]
        self._order = order.analyse(outcome.steps, outcome.blocked)
        self._moves = [
            _Move(at, step.actor, step.footprint, tuple(step.choices)) for at, step in enumerate(self._steps)
        ]
        self._independent: dict[int, list[_Move]] = {}
        self._sleepers = self._find_sleepers()

    def _find_sleepers(self) -> list[list[list[_Node]]]:
        """For each step, the variants of each other actor whose exploration covers its alternatives."""
        sleepers = []
        asleep: list[list[_Node]] = []
        for node, step in zip(self._path, self._steps, strict=True):
            assert node.parent
            siblings = node.parent.children
            elders = groupby(siblings[: siblings.index(node)], attrgetter("actor"))
            asleep = asleep + [list(variants) for actor, variants in elders if actor != step.actor]
            sleepers.append(asleep)
            asleep = [
                variants
                for variants in asleep
                if variants[0].actor != step.actor and self._all_commute(variants, step.footprint)
            ]
        return sleepers

    def _all_commute(self, variants: list[_Node], footprint: Footprint | None) -> bool:
        """A variant that has not been taken may yet turn out to have others."""
        return all(
            (each.executions or not each.choices) and self._commutes(each, footprint) for each in variants
        )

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
            step, first = self._all[later], self._steps[earlier]
            is_clock = step.actor in CLOCK_ACTORS or first.actor in CLOCK_ACTORS
            if is_clock and step.actor not in dict(first.options):
                continue  # the clock moved only because nothing else could
            is_retry = bool(step.flags & RETRY) and not self._by_blocks
            if is_retry and not self._is_woken_without(earlier, later):
                continue
            is_blocked = later >= len(self._steps)
            last = _Move(later, step.actor, None if is_blocked else step.footprint, is_reversed=True)
            self._insert(earlier, [*self._after(earlier), last], doubtful=is_blocked or is_retry)
        for depth, actor in self._hidden_alternatives():
            self._insert(depth, [_Move(len(self._all), actor, None, is_reversed=True)], doubtful=False)

    def _hidden_alternatives(self) -> Iterator[tuple[int, int]]:
        """The actors that have to be tried at a step, although no race says so."""
        if not self._by_blocks and not self._killers:
            return
        offered = [dict(step.options) for step in self._steps]
        for depth, (step, then) in enumerate(zip(self._steps, [*offered[1:], {}], strict=True)):
            for actor in offered[depth]:
                is_kill = actor in self._killers or step.actor in self._killers
                if actor != step.actor and actor not in then and (is_kill or self._by_blocks):
                    yield depth, actor
            if self._by_blocks and step.flags & RETRY:  # any other block might have woken it as well
                for waker in step.after:
                    yield from ((waker, each) for each in offered[waker] if each != self._steps[waker].actor)

    def _is_woken_without(self, earlier: int, later: int) -> bool:
        actor = self._steps[later].actor
        failed = max(at for at in range(later) if self._steps[at].actor == actor)
        others = [
            *self._moves[failed + 1 : earlier],
            *(move for move in self._after(earlier) if move.step > failed),
        ]
        return any(conflict(self._steps[failed].footprint, move.footprint or {}) for move in others)

    def _remainder(self, variants: list[_Node], sequence: list[_Move]) -> list[_Move] | None:
        """What is left of a sequence after an actor's step, if that could be the sequence's first."""
        for at, move in enumerate(sequence):
            if move.actor == variants[0].actor:
                if any(self._precedes(other, move) for other in sequence[:at]):
                    return None
                return sequence[:at] + sequence[at + 1 :]
        return sequence if all(self._all_commute(variants, move.footprint) for move in sequence) else None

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
        candidates = [each for each in node.children[node.children.index(own) :] if each.actor != own.actor]
        while found := self._begun_by(candidates, sequence):
            node, sequence = found
            if node.is_leaf or not sequence:
                return
            candidates = node.children
        horizon = self._steps[depth].named
        for move in sequence:
            is_known = move.footprint is not None and not (move.is_reversed and self._all[move.step].widths)
            sketch = _sketch(move.footprint or {}, horizon, self._kinds) if is_known else None
            node = node.adopt(move.actor, sketch, move.choices)
        node.is_leaf, node.is_doubtful = True, doubtful
        _reopen(node)

    def _begun_by(self, nodes: list[_Node], sequence: list[_Move]) -> tuple[_Node, list[_Move]] | None:
        """The first of some siblings with which a sequence could begin, and the rest of the sequence."""
        for actor, group in groupby(nodes, attrgetter("actor")):
            variants = list(group)
            rest = self._remainder(variants, sequence)
            choices = next((move.choices for move in sequence if move.actor == actor), ())
            node = next((each for each in variants if each.may_be(actor, choices)), None)
            if node and rest is not None:
                return node, rest
        return None


def _reopen(node: _Node | None) -> None:
    while node:
        node.is_open, node = True, node.parent
