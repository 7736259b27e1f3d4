"""Dynamic partial-order reduction by source sets (Abdulla, Aronis, Jonsson and Sagonas, POPL 2014).

It runs close to one execution of each class, with no bound. Where it departs from the paper:

- What a step touches can depend on what it reads, so the later step of a race may do something else when it
comes first. The paper's wakeup trees lose executions then. Here a race is reversed with no more than the
steps that its later one needs, and is covered only by an actor that really begins that sequence. - Whichever
actor is tried at a node, the races beneath it show every other that has to be. So only those of the last
child count, which spares the executions that sleep sets would otherwise block. - The explored paths and those
to come are one tree, so that several leaves can run at once. A node's sleep set is worked out from the
earlier siblings along its path. An execution does not know it, and only postpones the actors that may be in
it. - A step's footprint is known only once it has run, and objects have the same numbers in two executions
only if they got them in the common prefix. The others are compared by class and origin, which can only add
work. - A step that was still blocked at the end has races too, with an unknown footprint. - It runs relaxed
executions (`system/loops.py`). If none fails, no real one does, but one that fails proves nothing until a
real one has followed it. - A step with choices has a sibling, or *variant*, for each other way to make them.
- A kill takes steps away from its victim, and the victim's end takes the kill away. Where a step does that to
another, the other is tried in its place. - It gives up when the clock can move while something else could
happen, and on unfair loops. The bounded search then goes on alone.

For `preemptions=0` it runs real executions, and reorders their blocks (`blocks.py`) in place of their steps.
There the clock is no obstacle, since it moves only when nothing else can.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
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
    WRITE,
    Footprint,
    Job,
    Outcome,
    Step,
    conflict,
    moves,
)

_MOST_MISSES = 200  # sequences whose last step could not be taken, which might recur for ever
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
    sketch: _Sketch | None = None  # until it has been taken
    choices: tuple[int, ...] = ()  # until a leaf is taken, only the first of them
    executions: int = 0  # that have gone through it
    is_leaf: bool = False  # a sequence ended here, so that it is the end of a plan
    is_open: bool = True  # whether anything at or under it has yet to come back
    is_issued: bool = False
    is_doubtful: bool = False  # it may turn out that it cannot be taken here
    postponed: Collection[int] = ()  # for a leaf: the actors that are likely to be asleep after it
    children: list[_Node] = field(default_factory=list)

    def elders(self) -> list[_Node]:
        """The siblings before it, other than its own variants."""
        siblings = self.parent.children if self.parent else [self]
        return [each for each in siblings[: siblings.index(self)] if each.actor != self.actor]

    def adopt(self, actor: int, choices: tuple[int, ...] = ()) -> _Node:
        """Add a child, after its variants or else last."""
        child = _Node(self, actor, choices=choices)
        variants = [at for at, each in enumerate(self.children) if each.actor == actor]
        self.children.insert(variants[-1] + 1 if variants else len(self.children), child)
        return child

    def may_be(self, actor: int, choices: tuple[int, ...]) -> bool:
        """Whether it agrees with a step, as far as the choices of both are known."""
        return actor == self.actor and all(a == b for a, b in zip(choices, self.choices, strict=False))


class _Wanted(NamedTuple):
    """An actor that is to take the place of another."""

    actor: int
    footprint: Footprint  # that it had later on, and so is likely to have
    is_doubtful: bool


class OptimalSearch:
    """Covers every class of executions, or gives up."""

    def __init__(self, *, by_blocks: bool = False) -> None:
        self._by_blocks = by_blocks
        self._root = _Node(None, 0, is_leaf=True)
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
        return Job(
            plan, relaxed=not self._by_blocks, by_blocks=self._by_blocks, postponed=leaf.postponed
        ), leaf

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
                path.append(twin or parent.adopt(step.actor))
            node = path[depth]
            sketch = _sketch(step.footprint, step.named, outcome.kinds)
            if not node.may_be(step.actor, choices) or (node.executions and node.sketch != sketch):
                return None
            node.sketch, node.choices = sketch, choices
            node.executions += 1
            if node.executions == 1:
                _add_variants(node, step, leaf.postponed)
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


def _add_variants(node: _Node, step: Step, postponed: Collection[int]) -> None:
    assert node.parent
    for choices in other_choices(step, 0, earlier_too=True):
        if not any(sibling.may_be(node.actor, choices) for sibling in node.parent.children):
            variant = node.parent.adopt(node.actor, choices)
            variant.is_leaf, variant.postponed = True, postponed


def _by_actor(siblings: list[_Node]) -> dict[int, list[_Node]]:
    return {actor: list(variants) for actor, variants in groupby(siblings, attrgetter("actor"))}


class _Insertions:
    """Reverses the races of one execution."""

    def __init__(self, path: list[_Node], outcome: Outcome, by_blocks: bool) -> None:
        self._path, self._kinds, self._steps = path, outcome.kinds, outcome.steps
        self._by_blocks, self._killers = by_blocks, outcome.killers
        self._all: list[Step] = [*outcome.steps, *outcome.blocked]
        self._order = order.analyse(outcome.steps, outcome.blocked)
        self._independent: dict[int, list[int]] = {}
        self._sleepers = self._find_sleepers()

    def _find_sleepers(self) -> list[dict[int, list[_Node]]]:
        """For each step, the actors that were tried before some earlier one, and would still do the same."""
        sleepers = []
        asleep: dict[int, list[_Node]] = {}  # each with its variants
        for node, step in zip(self._path, self._steps, strict=True):
            sleepers.append(asleep)
            asleep = {
                actor: variants
                for actor, variants in (asleep | _by_actor(node.elders())).items()
                if actor != step.actor and self._commutes(variants, step.footprint)
            }
        return sleepers

    def _commutes(self, variants: list[_Node], footprint: Footprint) -> bool:
        for sketch in (each.sketch for each in variants):
            if sketch is None or conflict(sketch.exact, footprint):
                return False
            if sketch.blurred and any(
                CONFLICTS[modes] & sketch.blurred.get((self._kinds[number], key), 0)
                for (number, key), modes in footprint.items()
                if number >= sketch.horizon
            ):
                return False
        return True

    def _after(self, earlier: int) -> list[int]:
        """The later steps that do not depend on this one."""
        if earlier not in self._independent:
            later = range(earlier + 1, len(self._steps))
            self._independent[earlier] = [at for at in later if not self._order.precedes(earlier, at)]
        return self._independent[earlier]

    def _past(self, depth: int, ends: list[int]) -> list[int]:
        """Of the steps that do not depend on the one at a depth, those that these `ends` come after."""
        precedes = self._order.precedes
        return [at for at in self._after(depth) if any(at <= end and precedes(at, end) for end in ends)]

    def add_all(self) -> None:
        for earlier, later in self._order.races:
            step, first = self._all[later], self._steps[earlier]
            is_clock = step.actor in CLOCK_ACTORS or first.actor in CLOCK_ACTORS
            if is_clock and step.actor not in dict(first.options):
                continue  # the clock moved only because nothing else could
            is_retry = bool(step.flags & RETRY) and not self._by_blocks
            if is_retry and not self._is_woken_without(earlier, later):
                continue
            # A step that has waited for a guard is after much that it would not have needed.
            has_waited = step.guard and first.footprint.get(step.guard, 0) & WRITE
            ends = [*step.after, self._previous(later)] if has_waited else [later]
            is_doubtful = later >= len(self._steps) or is_retry
            self._reverse(
                earlier, self._past(earlier, ends), _Wanted(step.actor, step.footprint, is_doubtful)
            )
        for depth, actor in self._hidden_alternatives():
            self._reverse(depth, [], _Wanted(actor, {}, False))

    def _previous(self, index: int) -> int:
        """The same actor's step before this one, or -1."""
        earlier = reversed(range(min(index, len(self._steps))))
        return next((at for at in earlier if self._steps[at].actor == self._all[index].actor), -1)

    def _hidden_alternatives(self) -> Iterator[tuple[int, int]]:
        """The actors that have to be tried at a step, although no race says so."""
        if not self._by_blocks and not self._killers:
            return
        offered = [dict(step.options) for step in self._steps]
        for depth, (step, then) in enumerate(zip(self._steps, [*offered[1:], {}], strict=True)):
            for actor in offered[depth]:
                is_taken_away = actor not in then and (actor in self._killers or self._by_blocks)
                if is_taken_away or step.actor in self._killers:  # anyone might have let its victim go on
                    yield depth, actor
            if self._by_blocks and step.flags & RETRY:  # any other block might have woken it as well
                yield from ((waker, each) for waker in step.after for each in offered[waker])

    def _is_woken_without(self, earlier: int, later: int) -> bool:
        failed = self._previous(later)
        others = [*range(failed + 1, earlier), *(at for at in self._after(earlier) if at > failed)]
        return any(conflict(self._steps[failed].footprint, self._steps[at].footprint) for at in others)

    def _has_successor(self, depth: int) -> bool:
        """Whether another actor is sure to be tried after this step's. Its own races will then do."""
        own = self._path[depth]
        assert own.parent
        later = own.parent.children[own.parent.children.index(own) :]
        return any(each.actor != own.actor and not each.is_doubtful for each in later)

    def _elders(self, depth: int) -> dict[int, list[_Node]]:
        return self._sleepers[depth] | _by_actor(self._path[depth].elders())

    def _reverse(self, depth: int, past: list[int], wanted: _Wanted) -> None:
        """See to it that an actor is tried in place of a step, after some steps that it needs."""
        if self._has_successor(depth):
            return
        variants = self._elders(depth).get(wanted.actor)
        if past or not variants:
            self._insert(depth, past, wanted)
            return
        # It has been tried before all that follows. It may do something else after any of these.
        for at in self._after(depth):
            if not self._commutes(variants, self._steps[at].footprint):
                self._insert(depth, self._past(depth, [at]), wanted._replace(is_doubtful=True))

    def _insert(self, depth: int, past: list[int], wanted: _Wanted) -> None:
        node, precedes = self._path[depth].parent, self._order.precedes
        assert node
        firsts: list[int] = []  # the steps with which the sequence could begin
        for at in past:
            if not any(precedes(first, at) for first in firsts):
                firsts.append(at)
        beginners = {self._steps[at].actor for at in firsts} or {wanted.actor}
        elders = self._sleepers[depth] | _by_actor(node.children)
        if not beginners.isdisjoint(elders):
            return
        footprints = [*(self._steps[at].footprint for at in past), wanted.footprint]
        for at in past:
            node = node.adopt(self._steps[at].actor, tuple(self._steps[at].choices))
        node = node.adopt(wanted.actor)
        node.is_leaf, node.is_doubtful = True, wanted.is_doubtful
        node.postponed = [
            actor
            for actor, variants in elders.items()
            if not variants[0].sketch or all(self._commutes(variants, each) for each in footprints)
        ]
        _reopen(node)


def _reopen(node: _Node | None) -> None:
    while node:
        node.is_open, node = True, node.parent
