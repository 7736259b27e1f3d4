"""The scheduler that runs an earlier execution again with two of its accesses the other way round.

All else stays in its order as far as it can, so that a different outcome is due to those two. Tasks may
overtake each other on their loop here, as they would if an `await` took longer.
"""

from __future__ import annotations

from collections import Counter, deque
from math import inf

from mcheck._engines.scenario.pairs import Reversal
from mcheck._engines.scenario.steps import Costs
from mcheck._engines.scenario.telling.score import CLOCK, PLUMBING, Score
from mcheck._engines.scenario.world.actors import Offer, Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._engines.scenario.world.schedulers import Scheduler, operation_here

# The failure cut the earlier execution short, so this one may be longer. But it must not go on for ever.
_STEPS_PER_SEGMENT, _MORE_STEPS = 3, 2_000
_MOST_TICKS = 2  # for which a lane is waited for. It may be waiting for another lane, and not for the clock
_AT_ONCE, _IN_TURN, _IF_NEEDED, _HELD, _NEVER = range(5)


class Reversing(Scheduler):
    """Takes the offer whose segment came first in the earlier execution, unless that is held back."""

    def __init__(self, reversal: Reversal, orders: tuple[int, ...], score: Score) -> None:
        self._asked, self._orders, self._score = reversal, deque(orders), score
        self._positions: dict[tuple[int, str, int], int] = {}
        counts: Counter[tuple[int, str]] = Counter()
        for position, (lane, operation, _) in enumerate(reversal.segments):
            self._positions[lane, operation, counts[lane, operation]] = position
            counts[lane, operation] += 1
        self._ends = {segment.lane: position for position, segment in enumerate(reversal.segments)}
        self._reached: dict[int, int] = {}  # the last known segment that each lane has taken
        self._choices: deque[int] = deque()
        self._is_holding, self._must_pick, self._has_met_hold = True, False, False
        self.rival = reversal.segments[reversal.awaited[0]].lane if reversal.awaited else -1
        self._has_begun_awaited = False
        self._ends_turn = False  # another lane came after the running segment
        self._running, self._ticks = CLOCK, 0
        self.held_through = -1  # the last segment of this execution before the hold ended
        self.is_reversed = False

    def _position(self, lane: int, operation: str) -> int | None:
        return self._positions.get((lane, operation, self._score.counts[lane, operation]))

    def _is_held(self, lane: int, position: int | None) -> bool:
        is_late = self._has_met_hold if position is None else position >= self._asked.hold
        return self._is_holding and lane == self._asked.lane and is_late

    def _rank(self, offer: Offer, lane: int, operation: str) -> tuple[int, float]:
        asked, position = self._asked, self._position(lane, operation)
        if self._is_held(lane, position):
            self._has_met_hold = True
            return _HELD, position or 0
        if lane == CLOCK and self._lets_time_pass():
            return _IF_NEEDED, 0
        if position is None and offer.strand is None:
            return _NEVER, 0
        if position is None and operation == PLUMBING:
            return _AT_ONCE, 0
        # A lane that has gone another way runs on until it is back on its path, if there is any left of that.
        reached = self._reached.get(lane, -1)
        rank = position if position is not None else reached if reached < self._ends.get(lane, -1) else inf
        if rank < asked.hold:
            return _IN_TURN, rank
        if self._is_holding and lane == self.rival:
            return _IN_TURN, rank
        if asked.is_serial:
            if operation == PLUMBING or (lane == self._running and offer.strand):
                return _IF_NEEDED, -1
            return _IF_NEEDED if offer.strand else _NEVER, rank
        is_later = asked.awaited and (rank > asked.awaited[1] or rank >= asked.dependents.get(lane, inf))
        if self._is_holding and is_later:
            return _IF_NEEDED if offer.strand else _NEVER, rank
        return _IN_TURN, rank

    def _lets_time_pass(self) -> bool:
        """In a serial order, a lane sleeps to its end before the next begins."""
        is_serial = self._asked.is_serial and self._has_met_hold
        return is_serial and self._ticks < _MOST_TICKS and not self._score.has_ended(self._running)

    def _is_past_awaited(self, lane: int, operation: str) -> bool:
        """A call may take another path when it comes first, and never come to the segment it ended in."""
        if not (self._is_holding and self._asked.awaited and self._has_begun_awaited and lane == self.rival):
            return False
        position, (first, last) = self._position(lane, operation), self._asked.awaited
        if position is not None:
            return position > last
        lines = {each.operation.partition(": ")[2] for each in self._asked.segments[first : last + 1]}
        return operation.partition(": ")[2] not in lines

    def _stops_short(self, position: int | None) -> bool:
        return self._is_holding and position is not None and position == self._asked.stops_at

    def _take(self, lane: int, position: int | None) -> None:
        asked = self._asked
        if self._is_held(lane, position):
            # Nothing else can run. Unless the rival has got to its end, its access cannot come first.
            if asked.awaited and not (self._has_begun_awaited and self._score.has_ended(self.rival)):
                world.director.run_on()
            self._is_holding = False
        self.held_through = self._score.now + 1 if self._is_holding else self.held_through
        self.is_reversed |= not self._is_holding and lane == asked.lane
        self._choices = deque(() if position is None else asked.segments[position].choices)
        self._must_pick = self._is_holding and asked.awaited is not None and position == asked.awaited[1]
        self._is_holding &= not self._must_pick
        following = asked.segments[position + 1 : position + 2] if position is not None else []
        self._ends_turn = any(each.lane != lane for each in following)
        if position is not None:
            self._reached[lane] = position
            self._has_begun_awaited |= asked.awaited is not None and position == asked.awaited[0]

    def clock_moves(self, offers: list[Offer]) -> list[Offer]:
        """Time passes as it did between the two accesses, although the lane that is held could run."""
        if not ((self._is_holding and self._asked.awaited) or self._lets_time_pass()):
            return []
        offered = {offer.actor.number for offer in offers}
        moves = world.timing.offers([offer for offer in offers if offer.call], True)
        return [offer for offer in moves if offer.actor.number not in offered]

    def pick(self, offers: list[Offer], costs: Costs) -> int:
        if len(world.steps) > _STEPS_PER_SEGMENT * len(self._asked.segments) + _MORE_STEPS:
            world.director.run_on()
        self._score.notice_strands()
        segments = list(map(self._score.segment_of, offers))
        self._is_holding &= not any(self._is_past_awaited(*segment) for segment in segments)
        ranks = [self._rank(offer, *segment) for offer, segment in zip(offers, segments, strict=True)]
        best = ranks.index(min(ranks))
        lane, operation = segments[best]
        if self._stops_short(self._position(lane, operation)):
            self._is_holding = False
            return self.pick(offers, costs)
        self._ticks += lane == CLOCK
        if offers[best].strand and operation != PLUMBING:
            self._running, self._ticks = lane, 0
        self._take(lane, self._position(lane, operation))
        return best

    def interrupts(self, wait: Wait, place: str) -> bool:
        lane, operation = self._score.lane, operation_here(wait)
        position = self._position(lane, operation)
        has_switched = self._ends_turn or (
            position is not None and self._asked.segments[position - 1].lane != lane
        )
        if (
            self._must_pick
            or has_switched
            or self._stops_short(position)
            or self._is_held(lane, position)
            or self._is_past_awaited(lane, operation)
        ):
            return True
        self._take(lane, position)
        return False

    def choose(self, width: int) -> int:
        return min(self._choices.popleft(), width - 1) if self._choices else 0

    def order(self, width: int) -> int:
        return min(self._orders.popleft(), width - 1) if self._orders else 0
