"""Cuts an execution into the segments of its lanes, and knows which of them had to come before which."""

from __future__ import annotations

import asyncio
from collections import Counter
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from mcheck._engines.scenario.pairs import Segment
from mcheck._engines.scenario.steps import AFTER, CHOICES, CLOCK_ACTORS, Location
from mcheck._engines.scenario.system.loops import Arrival, Entry, known_loops, task_line
from mcheck._engines.scenario.world.actors import Life, Offer, Strand, Wait, number_for
from mcheck._engines.scenario.world.kernel import world
from mcheck._engines.scenario.world.schedulers import operation_of
from mcheck._native import ignore

CLOCK = 0  # the number of its lane
ARRIVAL = "arrive"  # the operation in which a reply or a timer comes to a loop
TIMER = "timer"  # that of the callback of a timer that a task has set
PLUMBING = "pass on"  # and that of a callback which belongs to no task


@dataclass(slots=True)
class Stretch:
    """A segment, as the execution that it is in knows it."""

    lane: int
    operation: str
    step: int
    chosen: int  # how many choices the step had made before it
    past: dict[int, int]  # for other lanes, the last segment without which it could not exist
    locks: dict[Location, int]  # that its lane holds in it, each with the segment that took it
    callback: int  # the first segment of the callback that it is in, or else itself


class Score:
    """The segments so far."""

    def __init__(self) -> None:
        self.stretches: list[Stretch] = []
        self.counts: Counter[tuple[int, str]] = Counter()
        self.births: dict[int, dict[int, int]] = {}  # the past of each lane's start
        self.takings: dict[Location, list[int]] = {}  # the segments that took each lock
        self.queueing: set[int] = set()  # the tasks that wait for a lock, which any holder might have freed
        self._numbers: WeakKeyDictionary[Any, int] = WeakKeyDictionary()  # by strand or task
        ignore(self._numbers)
        self._children: Counter[int] = Counter()
        self._latest: dict[int, int] = {}  # by lane
        self._lives: dict[int, Life | None] = {}
        self._locks: dict[int, dict[Location, int]] = {}  # by lane
        self._ends: list[int] = []  # the last segment of each step
        self._openers: dict[Location, int] = {}  # of the guards that are signals, and no locks
        self._strands = self._opened = 0  # how many threads it has noticed, and openings in this step

    @property
    def now(self) -> int:
        return len(self.stretches) - 1

    @property
    def lane(self) -> int:
        return self.stretches[-1].lane if self.stretches else CLOCK

    @property
    def is_alone(self) -> bool:
        """Whether there has been no lane but `__init__`, one process and its main task."""
        return len(self.births) <= 2 + bool(known_loops) and len(world.strands) < 2

    def number_of(self, lane: Any) -> int:
        """A thread or a task is numbered after the lane that made it, which is running when it is new."""
        if lane not in self._numbers:
            self._children[self.lane] += 1
            self._numbers[lane] = number = number_for(self.lane, self._children[self.lane])
            self.births[number] = self._through(self.now) if self.stretches else {}
        return self._numbers[lane]

    def _through(self, segment: int) -> dict[int, int]:
        stretch = self.stretches[segment]
        return stretch.past | {stretch.lane: segment}

    def notice_strands(self) -> None:
        self._strands = len(world.strands)
        for strand in (*world.strands, *world.orphans):
            self.number_of(strand)

    def segment_of(self, offer: Offer) -> tuple[int, str]:
        """The lane and the operation of the segment that an offer would begin."""
        strand, act = offer.strand, offer.act
        if strand is None:
            return CLOCK if offer.actor.number in CLOCK_ACTORS else offer.actor.number, str(
                offer.actor.number
            )
        if not isinstance(act, Arrival | Entry):
            return self.number_of(strand.lane), operation_of(offer)
        entry = act.entries[0] if isinstance(act, Arrival) else act
        task = getattr(entry.handle._callback, "__self__", None)  # type: ignore[attr-defined]
        if isinstance(act, Arrival):
            return (self.number_of(entry.lane), ARRIVAL) if act.call else (offer.actor.number, PLUMBING)
        if entry.lane is not None:
            return self.number_of(entry.lane), "answer" if entry.call else TIMER
        if isinstance(task, asyncio.Task):
            return self.number_of(task), f"resume at {task_line(task)}"
        return offer.actor.number, PLUMBING

    def begin(self, offer: Offer) -> None:
        """A step begins."""
        self.notice_strands()
        lane, operation = self.segment_of(offer)
        strand, is_new = offer.strand, lane not in self._latest
        self._ends.append(0)
        self._opened = 0
        is_callback = strand is not None and strand.wait.offers is not None
        self._add(
            lane, operation, is_within=not is_callback and strand is not None and strand.lane is not strand
        )
        self._lives[lane] = strand.life if strand else None
        if not (is_new and lane in self.births) and lane not in self.queueing:
            causes = [*world.steps[-1][AFTER], *([offer.act.cause] if isinstance(offer.act, Entry) else [])]
            for cause in causes:
                if 0 <= cause < world.step:
                    self._follow(self._ends[cause])
        if strand and offer.guard and not is_callback:
            if offer.guard in self._openers:
                self._follow(self._openers.pop(offer.guard))
            elif strand.wait.operation == "acquire":
                self.take(offer.guard)

    def pass_by(self, operation: str) -> None:
        """The running lane goes on past a point at which it could have been stopped."""
        if len(world.strands) != self._strands:
            self.notice_strands()
        self.notice_openings()
        self._add(self.lane, operation, is_within=True)

    def expect(self, offer: Offer, wait: Wait) -> int:
        """Add the segment that a stuck thread would have taken next."""
        self._add(*self.segment_of(offer), is_within=False)
        if wait.guard:
            self.takings.setdefault(wait.guard, []).append(self.now)
        return self.now

    def _add(self, lane: int, operation: str, *, is_within: bool) -> None:
        previous = self.stretches[self._latest[lane]] if lane in self._latest else None
        past = previous.past if previous else self.births.get(lane, {})
        callback = previous.callback if previous and is_within else len(self.stretches)
        chosen, locks = len(world.steps[-1][CHOICES]), self._locks.get(lane, {})
        self.stretches.append(Stretch(lane, operation, world.step, chosen, past, locks, callback))
        self._latest[lane] = self._ends[-1] = self.now
        self.counts[lane, operation] += 1

    def _follow(self, segment: int) -> None:
        stretch = self.stretches[-1]
        if self.stretches[segment].lane != stretch.lane:
            later = {
                lane: at for lane, at in self._through(segment).items() if stretch.past.get(lane, -1) < at
            }
            stretch.past = stretch.past | later if later else stretch.past

    def follow_life(self, life: Life) -> None:
        """Put a kill after all that its victim did."""
        for lane, owner in self._lives.items():
            if owner is life:
                self._follow(self._latest[lane])

    def notice_openings(self) -> None:
        """A guard that its taker opens again is a lock, and any other is a signal."""
        for guard in world.opened[self._opened :]:
            if not self.free(guard):
                self._openers[guard] = self.now
        self._opened = len(world.opened)

    def has_ended(self, number: int) -> bool:
        lane = next((lane for lane, each in self._numbers.items() if each == number), None)
        return (
            lane not in world.strands
            if isinstance(lane, Strand)
            else lane is None or lane._state != "PENDING"
        )

    def take(self, lock: Location, since: int | None = None) -> None:
        """`since` is the segment in which the lane asked for it, if that is an earlier one."""
        since = self.now if since is None else since
        self.stretches[-1].locks = self._locks[self.lane] = self._locks.get(self.lane, {}) | {lock: since}
        self.takings.setdefault(lock, []).append(self.now)

    def free(self, lock: Location) -> bool:
        held = self._locks.get(self.lane, {})
        self._locks[self.lane] = {each: at for each, at in held.items() if each != lock}
        return lock in held

    def segments(self) -> list[Segment]:
        segments = []
        for stretch, following in zip(self.stretches, [*self.stretches[1:], None], strict=False):
            made = world.steps[stretch.step][CHOICES]
            end = following.chosen if following and following.step == stretch.step else len(made)
            choices = [
                made[at] for at in range(stretch.chosen, end) if (stretch.step, at) not in world.seed_choices
            ]
            segments.append(Segment(stretch.lane, stretch.operation, tuple(choices)))
        return segments
