"""Picks the branches that a long search runs out of turn, because they are the likeliest to show a bug.

A search by rising pre-emptions may never finish its first bound. So every third execution makes a kind of
switch that has not been tried. Another third tries what the outside world could tell apart: a pre-emption
just before a call or a change to a file, and a kill after an order of those that no kill has followed yet.
"""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Iterator
from typing import TypeAlias

from mcheck._engines.scenario.search.branches import Branch, Parked

_PATIENCE = 20  # executions, before any is spent out of turn
# A branch that is run early may have to be expanded again, once a cheaper way to its state is found.
_MOST_BY_EFFECTS = 300
_LONG = 500  # effort, or about four seconds. A shorter search is not given branches that it may not need

_Key: TypeAlias = tuple[int, int]  # the effects before a branch, and its actor


class Scouts:
    def __init__(self, earlier: Scouts | None = None) -> None:
        """It carries on from those of an `earlier` search, which knew of fewer races."""
        self.killers: set[int] = set()  # the actors that are kills
        self._by_kind: list[Branch] = []  # a heap
        self._by_effects: deque[tuple[_Key, Branch]] = deque()
        self._tried: set[_Key] = earlier._tried if earlier else set()
        self._listed = set(self._tried)
        self._turns: int = earlier._turns if earlier else 0
        self.effort: float = earlier.effort if earlier else 0  # of all the executions so far
        self._parked: dict[int, Parked] = {}  # by the effects before each

    def consider_parked(self, parked: Parked) -> None:
        """A race may show that these are needed only after a long chain of other executions."""
        before, after = parked.path.effects[parked.depth : parked.depth + 2]
        if before != after and not parked.path.cost and any(each.cost for each in parked.alternatives):
            self._parked.setdefault(before, parked)

    def to_release(self) -> Iterator[Parked]:
        """Those that should not wait for their races any longer."""
        while (
            self.effort > _LONG
            and self._parked
            and not self._by_effects
            and len(self._listed) < _MOST_BY_EFFECTS
        ):
            yield self._parked.pop(next(reversed(self._parked)))

    def consider(self, branch: Branch) -> None:
        if branch.cost and not branch.seen:
            heapq.heappush(self._by_kind, branch)
        if not branch.path or len(self._listed) >= _MOST_BY_EFFECTS:
            return
        before, after = branch.path.effects[branch.depth : branch.depth + 2]
        key, is_kill = (before, branch.actor), branch.actor in self.killers
        preempts_effect = branch.cost and not branch.path.cost and before != after
        if (is_kill or preempts_effect) and key not in self._listed:
            self._listed.add(key)
            (self._by_effects.appendleft if is_kill else self._by_effects.append)((key, branch))

    def take(self, issued: set[int]) -> Branch | None:
        """A scout, if it is the turn of one. `issued` has the serials of the branches that have been run."""
        turn = len(issued) % 3 if self._turns > _PATIENCE else None
        self._turns = max(self._turns, len(issued))
        while turn == 1 and self._by_effects:
            key, branch = self._by_effects.popleft()
            self._tried.add(key)
            if branch.serial not in issued:
                return branch
        while turn == 0 and self._by_kind:
            if (branch := heapq.heappop(self._by_kind)).serial not in issued:
                return branch
        return None
