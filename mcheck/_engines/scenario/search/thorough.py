"""The search for what would make the main one too large, within a budget.

Its executions can be split at the interpreter's switch points in code without hooks, where that code races.
They also get every stall, and choices of random numbers and of the order of sets of objects.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Hashable

from mcheck._engines.scenario.search.bounded import BoundedSearch
from mcheck._engines.scenario.search.branches import Alternative, Branch, Path
from mcheck._engines.scenario.steps import CLOCK_ACTORS, Job, Outcome

_MOST_EFFORT = (
    400  # which is a few seconds, so that a pass of a scenario on a framework does not take minutes
)
_LAST_STEPS, _LOOK_AHEAD = 4, 200  # steps on one line that count as its last, and how far to look for more
_FEWEST_REPEATS = 60  # with these, the search of two threads that each make a short call often finishes


class ThoroughSearch(BoundedSearch):
    """Tries each kind of switch once, then in each order of the threads around it, and then some more.

    It is seldom small enough to cover everything. `is_whole` says whether it has.
    """

    def __init__(
        self, bound: int | None, should_stop: Callable[[], bool], earlier: ThoroughSearch | None
    ) -> None:
        """It has what is left of the budget of an `earlier` one, which knew of fewer races."""
        super().__init__(bound, should_stop=should_stop)
        self._by_novelty = [(False, 0, 0, self._queue[0])]
        self._in_surroundings: Counter[Hashable] = Counter()
        self._spent: float = earlier._spent / 2 if earlier else 0
        self._firsts = self._repeats = 0
        self._is_listed_whole = True

    @property
    def is_whole(self) -> bool:
        return super().finished and self._is_listed_whole

    @property
    def extent(self) -> str:
        """How much it has tried, if that was not all."""
        if self._firsts < 2:
            return "were not tried, since an execution takes too long"
        places = "each place" if self._has_tried_each_kind else "some places"
        return f"were tried at {places}, but not in every order"

    @property
    def _has_tried_each_kind(self) -> bool:
        return not self._by_novelty or self._by_novelty[0][-1].seen > 0

    @property
    def finished(self) -> bool:
        return not +self._running and not self._has_more()

    def _has_more(self) -> bool:
        if not self._by_novelty or self._spent >= _MOST_EFFORT:
            return False
        return not self._by_novelty[0][1] or self._repeats < max(self._firsts, _FEWEST_REPEATS)

    def next_job(self) -> tuple[Job, Branch] | None:
        issued = super().next_job()
        if issued:
            issued[0].is_thorough = True
        return issued

    def _next_branch(self) -> Branch | None:
        if not self._has_more():
            return None
        branch = heapq.heappop(self._by_novelty)[-1]
        self._firsts, self._repeats = self._firsts + (not branch.seen), self._repeats + bool(branch.seen)
        return branch

    def absorb(self, branch: Branch, outcome: Outcome) -> None:
        self._spent += outcome.effort
        self._is_listed_whole &= outcome.whole and not outcome.has_unlisted_points
        super().absorb(branch, outcome)

    def _kind(self, path: Path, depth: int, alternative: Alternative) -> Hashable:
        place = alternative.point and alternative.point.place
        rounds = [at for at in path.yields if at < depth]  # each round of a sweeper is new surroundings
        line = path.lines[depth]
        # A stall in the last round of a loop is another matter too, since a deadline is often near.
        is_stall = alternative.actor in CLOCK_ACTORS
        to_come = min(path.lines[depth : depth + _LOOK_AHEAD].count(line), _LAST_STEPS + 1) if is_stall else 0
        return line, alternative.actor, alternative.choices, place, to_come, *rounds

    def _scout(self, branch: Branch, kind: Hashable) -> None:
        """Among equals the order is scattered, so that a budget is not all spent on the start of one call."""
        surroundings = kind, _surroundings(branch)
        novelty = (
            branch.seen > 0,
            self._in_surroundings[surroundings] and branch.seen,
            hash((branch.serial, 0)),
        )
        self._in_surroundings[surroundings] += 1
        heapq.heappush(self._by_novelty, (*novelty, branch))


def _surroundings(branch: Branch) -> Hashable:
    """For a first split, the order of the actors before it. For a free switch after one, the split too."""
    path = branch.path
    if not path or branch.cost != 1 or not (branch.split_at or path.splits):
        return None
    earlier = (move for move in path.plan[: path.starts[branch.depth]] if move > 0)
    return *dict.fromkeys(earlier), *(point for depth, point in path.splits.items() if depth < branch.depth)
