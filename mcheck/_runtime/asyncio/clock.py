"""Virtual time in which a tool call may take any length of time, and code takes none.

The present and each timer's deadline are unknowns, tied by bounds on their differences: a difference
bound matrix (Dill, "Timing assumptions and verification of finite-state concurrent systems", 1989).
A timer may fire next exactly when some durations of the calls so far would make it the earliest.
"""

from __future__ import annotations

from math import inf

_START, _NOW = -2, -1  # timers are numbered from 0, in the order they were set
_SECOND = 10**9
_LONGEST = 30 * 86_400 * _SECOND  # that a call takes on a pinned clock


def _ticks(seconds: float) -> int:
    """Delays are whole microseconds, which leaves single ticks to express "strictly before"."""
    return round(max(seconds, 0) * 10**6) * 1000


class Clock:
    """What is known about the present and about each deadline, as bounds on their differences."""

    def __init__(self) -> None:
        # _most[a][b] is the tightest upper bound on a - b.
        self._most: dict[int, dict[int, float]] = {a: {_START: 0, _NOW: 0} for a in (_START, _NOW)}
        self._made = 0
        self.pinned = False

    def seconds(self) -> float:
        """The earliest that it can be."""
        return abs(self._most[_START][_NOW]) / _SECOND

    def pin(self) -> None:
        """Give up the unknowns, because code has seen a number: from now on time moves by known amounts."""
        self._limit(_NOW, _START, -self._most[_START][_NOW])
        self.pinned = True

    def set(self, delay: float, jitter: float = 0) -> int:
        """A new timer, due between `delay` and `delay + jitter` seconds from now."""
        timer, most = self._made, self._most
        self._made += 1
        least, longest = _ticks(delay), _ticks(delay + jitter)
        row = {other: bound + longest for other, bound in most[_NOW].items()}
        for bounds in most.values():
            bounds[timer] = bounds[_NOW] - least
        most[timer] = row | {timer: 0}
        return timer

    def remove(self, timer: int) -> None:
        del self._most[timer]
        for bounds in self._most.values():
            del bounds[timer]

    def drift(self) -> None:
        """Let any time pass that stops short of every deadline."""
        self._most[_NOW] = dict.fromkeys(self._most, inf) | {_NOW: 0}
        self._keep_deadlines_ahead()

    def room(self) -> float:
        """The ticks that can pass with every deadline still a microsecond away."""
        return min([_LONGEST, *(self._most[timer][_NOW] - 1000 for timer in self._most if timer >= 0)])

    def dawdle(self) -> None:
        """Advance by `room()`, to just before the earliest deadline."""
        ticks = self.room()
        for other in self._most.keys() - {_NOW}:
            self._most[_NOW][other] += ticks
            self._most[other][_NOW] -= ticks
        self._keep_deadlines_ahead()

    def _keep_deadlines_ahead(self) -> None:
        for timer in self._most:
            if timer >= 0:
                self._limit(_NOW, timer, 0)

    def least_left(self, timer: int) -> float:
        """The fewest seconds that there can be until a timer's deadline."""
        return max(-self._most[_NOW][timer], 0) / _SECOND

    def settle(self, timer: int) -> None:
        """Learn that a deadline is as near as it can be."""
        self._limit(timer, _NOW, max(-self._most[_NOW][timer], 0))

    def is_due(self, timer: int) -> bool:
        return self._most[timer][_NOW] <= 0

    def may_be_due(self, timer: int) -> bool:
        return self._most[_NOW][timer] >= 0

    def may_be_next(self, timer: int) -> bool:
        return all(self._most[other][timer] + gap >= 0 for other, gap in self._rivals(timer))

    def advance(self, timer: int, *, instantly: bool) -> None:
        """Move to a timer's deadline, given that it is the earliest."""
        for other, gap in self._rivals(timer):
            self._limit(timer, other, gap)
        if instantly:
            self._limit(timer, _NOW, 0)
        for bounds in self._most.values():
            bounds[_NOW] = bounds[timer]
        self._most[_NOW] = dict(self._most[timer])

    def _rivals(self, timer: int) -> list[tuple[int, int]]:
        """Each other timer, and a bound on how much later this one can be: a tie goes to the older."""
        return [(other, -(other < timer)) for other in self._most if 0 <= other != timer]

    def _limit(self, a: int, b: int, bound: float) -> None:
        """Learn that a - b <= bound."""
        if bound < self._most[a][b]:
            onward = dict(self._most[b])
            for bounds in self._most.values():
                through = bounds[a] + bound
                for other, rest in onward.items():
                    bounds[other] = min(bounds[other], through + rest)
