"""Estimates of the size of a search."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from math import prod
from typing import TypeAlias

from mcheck._engines.scenario.steps import CONFLICTS, Location, Step

# Where an execution leaves its parent: a step, and a number of choices in it. Its children leave it later.
Stratum: TypeAlias = tuple[int, int]


_COUNTLESS = 1e100  # keeps a product finite


class Forecast:
    """For a search in which each execution leads to others, by stratified sampling (Chen, 1992).

    Executions that leave their parents at the same step are taken to have the same number of descendants.
    """

    def __init__(self) -> None:
        self._waiting: Counter[Stratum] = Counter()
        self._done: Counter[Stratum] = Counter()
        self._children: dict[Stratum, Counter[Stratum]] = defaultdict(Counter)

    def add(self, stratum: Stratum, parent: Stratum | None) -> None:
        self._waiting[stratum] += 1
        if parent:
            self._children[parent][stratum] += 1

    def finish(self, stratum: Stratum) -> None:
        self._waiting[stratum] -= 1
        self._done[stratum] += 1

    def left(self) -> float:
        """A stratum of which nothing has been run is taken to be like the next that has."""
        sampled = sorted(self._done)
        sizes = [1.0] * (len(sampled) + 1)  # of a subtree

        def total(counts: Counter[Stratum]) -> float:
            return sum(count * sizes[bisect_left(sampled, stratum)] for stratum, count in counts.items())

        for at, stratum in reversed(list(enumerate(sampled))):
            sizes[at] = 1 + total(self._children[stratum]) / self._done[stratum]
        return total(self._waiting)


def classes_suggested(steps: list[Step]) -> float:
    """How many executions that differ in more than order there would be, if all were like this (Knuth, 1975).

    A step has an alternative for each other thread or task that could have run, and later conflicts with it.
    """
    lanes, size = _lanes(steps), 1.0
    to_come: dict[Location, dict[int, int]] = defaultdict(dict)  # each lane's modes
    for step in reversed(steps):
        own, rivals = lanes[step.actor], set[int]()
        for location, mode in step.footprint.items():
            later = to_come[location]
            if location not in step.opened:
                rivals.update(lane for lane, modes in later.items() if CONFLICTS[mode] & modes)
            later[own] = later.get(own, 0) | mode
        able = {lanes.get(actor) for actor, _ in step.options}
        size = min(size * len(rivals & able | {own}) * prod(map(float, step.widths)), _COUNTLESS)
    return size


def _lanes(steps: list[Step]) -> dict[int, int]:
    """By actor. Each reply to a task is a new actor, and carries on the lane of the one that called."""
    lasts = {step.actor: at for at, step in enumerate(steps)}
    lanes: dict[int, int] = {}
    carried_on: set[int] = set()
    for at, step in enumerate(steps):
        if step.actor not in lanes:
            maker = steps[min(step.after)].actor if step.after else step.actor
            is_heir = lasts[maker] < at and maker not in carried_on
            lanes[step.actor] = lanes[maker] if is_heir else step.actor
            carried_on.update([maker] * is_heir)
    return lanes
