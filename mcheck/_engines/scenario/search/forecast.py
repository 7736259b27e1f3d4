"""Estimates how much is left of a search in which each execution leads to others.

This is stratified sampling (Chen, SIAM J. Comput. 1992). Executions that leave their parents at the same step
are taken to have, on average, the same number of descendants.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from typing import TypeAlias

# Where an execution leaves its parent: a step, and a number of choices in it. Its children leave it later.
Stratum: TypeAlias = tuple[int, int]


class Forecast:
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
