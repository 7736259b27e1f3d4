"""What passes between executions while `telling/blaming.py` looks for the pair that decides a failure."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

# The steps of all the executions for one pair, which take a few seconds. A pair needs three at the least.
MOST_STEPS_IN_ALL = 10_000
LONGEST_BLAMED = MOST_STEPS_IN_ALL // 3


class Segment(NamedTuple):
    """What one lane did between two points at which another could have been made to run.

    A lane is a thread, a task, the clock or a killer. Unlike an actor, it has the same number in an execution
    with another order. So a segment is known by its lane, its operation, and how many like it came before.
    """

    lane: int
    operation: str
    choices: tuple[int, ...] = ()


class Access(NamedTuple):
    """An event that may conflict with another."""

    moment: int  # its number among all that happened
    lane: int
    segment: int  # in which it began
    until: int  # and ended
    phrase: str  # as in "t1 reads `self.seen`"
    place: str
    shown: tuple[int, int] | None  # the number of its step in the trace, and its position among the events


class Pair(NamedTuple):
    """Two accesses that conflict, and how to run them the other way round."""

    first: Access
    second: Access
    hold: int  # the segment before which the first's lane has to stop, so that it holds nothing in the way
    start: int  # the same for the second's lane
    next_hold: int | None  # the next place after the first at which its lane could stop, if it comes in time
    dependents: dict[int, int]  # for other lanes, the segment from which they follow from what is held
    is_vague: bool  # one is a call into a library, which conflicts with all others
    is_locking: bool  # they take a lock
    is_routine: bool  # they only keep a tally, or the first fills in a value that never changes

    @property
    def until(self) -> int:
        return self.second.until

    def is_within(self, other: Pair) -> bool:
        """Whether reversing the other reverses this one too."""
        lanes = (self.first.lane, self.second.lane) == (other.first.lane, other.second.lane)
        return lanes and self.hold >= other.hold and self.until <= other.until


@dataclass(frozen=True)
class Reversal:
    """Asks for an earlier execution again, but with one lane held back until another has come to a point."""

    segments: list[Segment]
    lane: int
    hold: int
    # The first and last segments of what it waits for. With None it waits for as long as anything can run.
    awaited: tuple[int, int] | None
    dependents: dict[int, int] = field(default_factory=dict)
    stops_at: int | None = None  # it waits only until this segment is next
    place: str | None = None  # at which the access that it waits for has to be seen
    is_serial: bool = False  # from the hold on, lanes are interleaved no more than they have to be


@dataclass
class Account:
    """What an execution with a narrator knows besides its trace."""

    segments: list[Segment] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)  # the likeliest first
    last: list[Access] = field(default_factory=list)  # before the failure, which may have come too early
    has_others: bool = False  # that could still have run then
    is_reversed: bool = False  # it did as its job's `Reversal` asked
    # For each step of the trace: how little it says, from 0 up, and the places that it changes.
    triviality: list[int] = field(default_factory=list)
    subjects: list[frozenset[object]] = field(default_factory=list)
    judged: frozenset[object] = frozenset()  # the places that the property read
