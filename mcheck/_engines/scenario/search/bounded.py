"""Exhaustive search by rising pre-emptions (Musuvathi and Qadeer, PLDI 2007), with two reductions.

*Equivalent prefixes are expanded once.* A state is known by the happens-before order that led to it, with the
running thread and the loops' queues, as in CHESS. It is expanded again only if reached with fewer
pre-emptions.

*An alternative waits for a race.* If the steps that come next by default race with nothing, then any
execution that runs something else first is equivalent to one that runs them first, with no more pre-emptions.
So the alternatives are parked until one of those steps is the earlier end of a race, in any execution. At a
free switch that is all the steps up to the next free switch, which is what keeps this sound under a bound
(Coons, Musuvathi and McKinley, OOPSLA 2013). There are no sleep sets, which would not be.

A call whose caller has given up can land at any later switch. It waits for a race that it has a part in, with
the steps of whichever actor is tried there. So does a stall, whose part is that of the threads that it wakes.
"""

from __future__ import annotations

import heapq
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import count, pairwise
from math import inf

from mcheck._engines.scenario import order
from mcheck._engines.scenario.search.branches import Alternative, Branch, Parked, Path, path_of
from mcheck._engines.scenario.search.forecast import Forecast
from mcheck._engines.scenario.search.scouts import Scouts
from mcheck._engines.scenario.search.strategy import other_choices
from mcheck._engines.scenario.steps import (
    BUSY,
    CALL,
    CLOCK_ACTORS,
    DAWDLE,
    FREE,
    LONG_STALL,
    MORE_STALLS,
    NOW,
    ON_LOOP,
    STALL,
    Job,
    Outcome,
    Step,
    moves,
)

_STALLS = STALL, LONG_STALL


class BoundedSearch:
    """Covers every execution with at most `bound` pre-emptions, or all of them, the cheapest first."""

    def __init__(
        self,
        bound: int | None,
        *,
        reduce: bool = True,
        should_stop: Callable[[], bool] = bool,
        scouts: Scouts | None = None,
    ) -> None:
        self._bound, self._reduce, self._should_stop = bound, reduce, should_stop
        self._serials = count()
        self._queue = [Branch(0, 0, next(self._serials), None, 0, 0, ())]
        self._running: Counter[int] = Counter()  # by cost
        self._seen: dict[int, int] = {}  # the least cost at which each state was expanded
        self._parked: dict[tuple[int, int], list[Parked]] = defaultdict(list)  # by position and orphan
        self._racy: set[tuple[int, int]] = set()
        self._alike: Counter[object] = Counter()
        self._scouts = scouts or Scouts()
        self._issued: set[int] = set()  # by serial
        self._forecasts: dict[int, Forecast] = defaultdict(Forecast)  # by cost
        self._forecasts[0].add(self._queue[0].stratum, None)
        self._unfinished = Counter([0])  # the branches with no pre-emption, by their delays

    @property
    def finished(self) -> bool:
        return not self._queue and not +self._running

    @property
    def covered(self) -> int:
        """The highest bound that is finished, or -1."""
        return min([*+self._running, *(branch.cost for branch in self._queue[:1])], default=0) - 1

    @property
    def delays_covered(self) -> float:
        """Up to how many delays it has run each branch that it knows of, among those with no pre-emption."""
        return min(+self._unfinished, default=inf) - 1

    def executions_left(self) -> float:
        """An estimate of how many more would finish the next bound."""
        return self._forecasts[self.covered + 1].left()

    def next_job(self) -> tuple[Job, Branch] | None:
        branch = self._next_branch()
        if branch is None:
            return None
        self._issued.add(branch.serial)
        while self._queue and self._queue[0].serial in self._issued:
            heapq.heappop(self._queue)
        self._running[branch.cost] += 1
        if branch.path is None:
            return Job(), branch
        plan = branch.path.plan[: branch.path.starts[branch.depth]] + moves(branch.actor, branch.choices)
        splits = {depth: point for depth, point in branch.path.splits.items() if depth < branch.depth}
        return Job(plan, splits=splits | ({branch.depth: branch.split_at} if branch.split_at else {})), branch

    def _next_branch(self) -> Branch | None:
        """The cheapest, unless a scout is due."""
        for parked in self._scouts.to_release() if self._queue else ():
            self._release(parked)
        if scout := self._scouts.take(self._issued):
            return scout
        if not self._queue or self._queue[0].cost > min(+self._running, default=self._queue[0].cost):
            return None
        return self._queue[0]

    def absorb(self, branch: Branch, outcome: Outcome) -> None:
        steps = outcome.steps
        if outcome.plan is not None:  # it died, so its branches are unknown and the search cannot finish
            return
        self._running[branch.cost] -= 1
        self._forecasts[branch.cost].finish(branch.stratum)
        self._unfinished[branch.delays] -= not branch.cost
        path = path_of(steps, branch)
        self._scouts.killers.update(outcome.killers)
        self._scouts.effort += outcome.effort
        found = order.analyse(steps, outcome.blocked)
        for index, orphan in _racy_steps(outcome, found):
            self._racy.add((found.positions[index], orphan))
            for parked in self._parked.pop((found.positions[index], orphan), ()):
                self._release(parked)
        first = branch.depth + 1 if branch.path else 0
        if branch.path:
            for choices in other_choices(steps[branch.depth], len(branch.choices)):
                point = steps[branch.depth].points[-1] if steps[branch.depth].split_at else None
                self._push(path, branch.depth, Alternative(branch.actor, branch.cost, choices, point))
            self._park_splits(path, branch.depth, branch.cost, steps[branch.depth], found)
        for parked in branch.orphans:
            self._park(parked, _block(steps, branch.depth, found))
        state = sum(found.hashes[:first])
        for depth in range(first, len(steps)):
            step = steps[depth]
            if len(step.options) > 1 or step.widths:
                if self._should_stop():  # a long execution can take minutes here. It is left unfinished
                    self._running[branch.cost] += 1
                    return
                key = hash((state, step.context, step.options))
                if self._reduce and self._seen.get(key, branch.cost + 1) <= branch.cost:
                    return
                self._seen[key] = branch.cost
                self._expand(path, depth, branch.cost, outcome, found)
            self._park_splits(path, depth, branch.cost, step, found)
            state += found.hashes[depth]

    def _park_splits(self, path: Path, depth: int, cost: int, step: Step, found: order.Order) -> None:
        if step.points and not step.split_at and (self._bound is None or cost < self._bound):
            splits = [
                Alternative(step.actor, cost + 1, tuple(step.choices[: each.choices]), each)
                for each in step.points
            ]
            self._park(Parked(path, depth, splits), [found.positions[depth]])

    def _expand(self, path: Path, depth: int, cost: int, outcome: Outcome, found: order.Order) -> None:
        step = outcome.steps[depth]
        for choices in other_choices(step, 0):
            self._push(path, depth, Alternative(step.actor, cost, choices))
        orphans: list[Parked] = []
        parked = Parked(path, depth, [], orphans)
        for actor, extra in step.options:
            if actor == step.actor or (self._bound is not None and cost + extra > self._bound):
                continue
            if actor == DAWDLE and not outcome.reads_clock_late:
                continue
            if depth - 1 in path.splits and actor == outcome.steps[depth - 1].actor:
                continue  # that would undo the split
            alternative = Alternative(actor, cost + extra)
            is_forced = actor in CLOCK_ACTORS or actor in outcome.killers or not (extra or step.flags & FREE)
            if is_forced and actor not in _STALLS:
                self._push(path, depth, alternative, orphans)
            elif actor in outcome.orphans or actor in _STALLS:
                orphans.append(Parked(path, depth, [alternative], orphans, actor))
            else:
                parked.alternatives.append(alternative)
        block = _block(outcome.steps, depth, found)
        for each in (parked, *orphans):
            self._park(each, block)
        self._scouts.consider_parked(parked)

    def _park(self, parked: Parked, positions: list[int]) -> None:
        awaited = [(position, parked.orphan) for position in positions]
        if not self._reduce or not self._racy.isdisjoint(awaited):
            self._release(parked)
        elif parked.alternatives:
            for race in awaited:
                self._parked[race].append(parked)

    def _release(self, parked: Parked) -> None:
        for alternative in parked.alternatives:
            self._push(parked.path, parked.depth, alternative, parked.orphans)
        parked.alternatives = []

    def _push(self, path: Path, depth: int, alternative: Alternative, orphans: Sequence[Parked] = ()) -> None:
        actor, cost, choices, point = alternative
        kind = self._kind(path, depth, alternative)
        seen, serial = self._alike[kind], next(self._serials)
        branch = Branch(
            cost, seen, serial, path, depth, actor, choices, orphans, point.number if point else 0
        )
        self._alike[kind] += 1
        self._forecasts[cost].add(branch.stratum, path.stratum if path.cost == cost else None)
        self._unfinished[branch.delays] += not cost
        heapq.heappush(self._queue, branch)
        self._scout(branch, kind)

    def _kind(self, path: Path, depth: int, alternative: Alternative) -> Hashable:
        """The same for branches that make the same switch in other surroundings."""
        line = path.lines[depth]
        return line, path.lines[max(depth - 8, 0) : depth].count(line), alternative

    def _scout(self, branch: Branch, kind: Hashable) -> None:
        self._scouts.consider(branch)


def _block(steps: list[Step], depth: int, found: order.Order) -> list[int]:
    """The positions of the steps that would have to commute with an alternative, for it to be needless.

    On a loop, an event that arrives a turn later is a turn later against every callback that follows, until
    the loop is idle.
    """
    end, flags = depth + 1, steps[depth].flags
    if flags & (FREE | ON_LOOP):
        goes_on = BUSY if flags & ON_LOOP else 0
        while end < len(steps) and (not steps[end].flags & FREE or steps[end].flags & goes_on):
            end += 1
    return found.positions[depth:end]


def _racy_steps(outcome: Outcome, found: order.Order) -> Iterator[tuple[int, int]]:
    """The earlier end of each race, with 0, and with each orphan that would have to land to reverse it."""
    steps, everyone = outcome.steps, (0, *outcome.orphans)
    landings = [(index, step.actor) for index, step in enumerate(steps) if step.actor in outcome.orphans]
    for earlier, later in found.races:
        yield earlier, 0
        for at, orphan in landings:
            if earlier < at and (later >= len(steps) or found.precedes(at, later)):
                yield earlier, orphan
    unseen = set(outcome.orphans) - {orphan for _, orphan in landings}
    for index, step in enumerate(steps):
        yield from ((index, orphan) for orphan in (everyone if step.is_contended else unseen))
        if outcome.is_timed and step.flags & CALL:  # had it still been pending, time could have passed
            yield index, 0
    # A daemon whose timer never fired might have raced with anything.
    ends = {at for pair in _first_and_last(steps) for at in pair} if outcome.leaves_timers else set()
    yield from ((index, 0) for index in ends)
    for index in ends | _before_which_stalls_matter(steps, found):
        yield from ((index, stall) for stall in (_STALLS if MORE_STALLS in outcome.left_out else [STALL]))


def _first_and_last(steps: list[Step]) -> Iterator[tuple[int, int]]:
    firsts = {step.actor: index for index, step in reversed(list(enumerate(steps)))}
    return (
        (firsts[actor], last) for actor, last in {step.actor: at for at, step in enumerate(steps)}.items()
    )


def _before_which_stalls_matter(steps: list[Step], found: order.Order) -> set[int]:
    """The steps that use the clock, are a stall's last chance, or race with what the clock wakes."""
    offered = [any(actor == STALL for actor, _ in step.options) for step in steps]
    moved = [index for index, step in enumerate(steps) if step.actor in CLOCK_ACTORS]
    chosen = {index for index, step in enumerate(steps) if NOW in step.footprint or step.is_contended}
    chosen |= {index for index, pair in enumerate(pairwise([*offered, False])) if pair == (True, False)}
    for earlier, later in found.races:
        since = moved[bisect(moved, earlier) : bisect(moved, later)]
        if any(later >= len(steps) or found.precedes(at, later) for at in since):
            chosen.add(earlier)
    return chosen
