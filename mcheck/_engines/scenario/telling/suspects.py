"""Finds the pairs of moments that conflict, and puts first those that are likeliest to decide a failure."""

from __future__ import annotations

import heapq
import linecache
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict, deque
from dataclasses import replace

from mcheck._engines.scenario.pairs import Access, Pair
from mcheck._engines.scenario.steps import CHANGES, CONFLICTS, LIBRARY_STATE, WRITE, Location, conflict
from mcheck._engines.scenario.telling.moments import Moment
from mcheck._engines.scenario.telling.naming import short_place
from mcheck._engines.scenario.telling.score import ARRIVAL, Score
from mcheck._runtime.masking import mask
from mcheck._runtime.origins import is_users

_REMEMBERED = 6  # accesses of one lane to one location. Older ones are mostly earlier rounds of a loop
_RIVALS = 12  # lanes and modes for one location, the latest. A swarm of tasks would take quadratic time
_MOST_PAIRS = 300  # that leave the execution, which is far more than are tried
_MOST_BETWEEN = 300  # moments between a pair, among which to look for those that depend on it
_MOST_LAST = 8  # accesses before a failure, which is a few lines of code
_UPDATE = re.compile(r" [-+|]= (?!.*await)")
_VERBS = {"read": "reads", "write": "writes", "use": "calls"}


def access_of(moment: Moment, score: Score) -> Access:
    event = moment.event
    assert event
    if event.kind == "call":
        phrase = f"calls `{event.target}{'.' * event.text[:1].isidentifier()}{event.text}`"
    else:
        phrase = f"{_VERBS[event.kind]} `{event.text}`" if event.kind in _VERBS else event.text
    return Access(
        moment.number,
        score.stretches[moment.segment].lane,
        moment.segment,
        moment.until,
        mask(f"{moment.lane} {phrase}"),  # a secret that the scenario set for itself is known only here
        short_place(moment.line) if moment.line else "",
        (moment.shown_at, moment.position) if moment.shown_at else None,
    )


def _is_vague(moment: Moment) -> bool:
    return LIBRARY_STATE in moment.footprint


def _changes(moment: Moment, other: Moment) -> bool:
    """Whether it changes what both touch. Even a query updates a part of a database: its readers."""
    changing = WRITE if moment.event and moment.event.kind == "sql" else CHANGES
    return any(mode & changing for location, mode in moment.footprint.items() if location in other.footprint)


def _is_update(moment: Moment) -> bool:
    """Whether it is part of a line such as `n += 1`. Among tasks those are atomic, and so they commute."""
    is_access = moment.event is not None and moment.event.kind in ("read", "write")
    return is_access and moment.line is not None and bool(_UPDATE.search(linecache.getline(*moment.line)))


def _is_write(moment: Moment) -> bool:
    return moment.event is not None and moment.event.kind == "write"


def _consults(moment: Moment) -> bool:
    return moment.event is not None and moment.event.kind != "write" and not _is_update(moment)


class Suspects:
    """The conflicts of one execution."""

    def __init__(self, moments: list[Moment], score: Score) -> None:
        self._moments, self._score = moments, score
        self._lanes = [score.stretches[moment.segment].lane for moment in moments]
        self._last = dict(zip(self._lanes, moments, strict=True))
        self._first = dict(zip(self._lanes[::-1], moments[::-1], strict=True))
        self._conflicts = self._find() if len(self._last) > 1 else []
        rivals = moments if self._conflicts else []
        self._consulted = {moment.location for moment in rivals if _consults(moment)}
        self._writes = Counter(moment.location for moment in rivals if _is_write(moment))

    def _find(self) -> list[tuple[Moment, Moment]]:
        """What a lane did before it made another is left out, since that is only how things were set up."""
        seen: dict[Location, dict[tuple[int, int], deque[Moment]]] = defaultdict(dict)
        found = []
        for later, lane in zip(self._moments, self._lanes, strict=True):
            birth, rivals = self._score.births.get(lane, {}), dict[Moment, None]()
            for location, modes in later.footprint.items():
                for (other, other_modes), earlier in seen[location].items():
                    if other != lane and CONFLICTS[modes] & other_modes:
                        rivals.update({each: None for each in earlier if each.segment > birth.get(other, -1)})
                recent = seen[location]
                recent[lane, modes] = recent.pop((lane, modes), deque(maxlen=_REMEMBERED))
                recent[lane, modes].append(later)
                if len(recent) > _RIVALS:
                    del recent[next(iter(recent))]
            found += [(each, later) for each in rivals]
        return found

    def contested(self) -> set[Location | None]:
        """A constructor's write is a detail, which does not make every later read worth showing."""
        return {
            moment.location
            for pair in self._conflicts
            if not (pair[0].is_detail and _is_write(pair[0]))
            for moment in pair
        }

    def _is_tally(self, first: Moment, second: Moment) -> bool:
        return all(each.is_optional and each.location not in self._consulted for each in (first, second))

    def _rank(self, pair: tuple[Moment, Moment]) -> tuple[int, ...]:
        """The usual cause is a read, on which its lane acts after another has written."""
        first, second = pair
        goes_on = self._last[self._lanes[first.number]].number > second.number
        has_begun = self._first[self._lanes[second.number]].number < first.number
        shape = _changes(first, second) * (1 + _changes(second, first))
        return (
            first.is_locking,
            self._is_tally(first, second),
            _is_vague(first),
            first.is_detail + second.is_detail,
            not (goes_on or has_begun),
            shape,
            not (shape or goes_on),
            first.victim is None and second.victim is None,
            not (first.line and is_users(first.line[0])),
            -first.segment,
            second.until,
        )

    def pairs(self) -> list[Pair]:
        stretches = self._score.stretches
        unordered = (
            (first, second)
            for first, second in self._conflicts
            if not (first.thread == second.thread and _is_update(first) and _is_update(second))
            if second.victim != self._lanes[first.number] and first.victim != self._lanes[second.number]
            if stretches[second.until].past.get(self._lanes[first.number], -1) < first.segment < second.until
        )
        return [self._pair(*each) for each in heapq.nsmallest(_MOST_PAIRS, unordered, key=self._rank)]

    def _pair(self, first: Moment, second: Moment) -> Pair:
        if second.call and second.call.segment > first.segment:  # it took effect at some time between the two
            second = replace(second.call, until=second.until)
        hold, score = self._hold(first, second), self._score
        return Pair(
            access_of(first, score),
            access_of(second, score),
            hold,
            self._hold(second, first),
            self._next_hold(first, second),
            self._dependents(first, second, hold),
            _is_vague(first),
            first.is_locking,
            self._is_tally(first, second) or (_is_write(first) and self._writes[first.location] == 1),
        )

    def _hold(self, one: Moment, other: Moment) -> int:
        """The other cannot run while one's lane has a lock that it needs, or is using its loop."""
        stretches, hold, rival = self._score.stretches, one.segment, self._lanes[other.number]
        for lock, since in stretches[hold].locks.items():
            takings = self._score.takings[lock]
            meanwhile = takings[bisect_right(takings, one.segment) : bisect_right(takings, other.until)]
            if lock in stretches[other.segment].locks or any(stretches[at].lane == rival for at in meanwhile):
                hold = min(hold, since)
        if one.thread == other.thread:
            hold = stretches[hold].callback
        if stretches[hold].operation == "answer":  # time can pass only while a reply has not arrived
            arrival = stretches[hold].lane, ARRIVAL
            earlier = (
                at for at in range(hold, -1, -1) if (stretches[at].lane, stretches[at].operation) == arrival
            )
            hold = next(earlier, hold)
        return hold

    def _next_hold(self, first: Moment, second: Moment) -> int | None:
        stretches, lane = self._score.stretches, self._lanes[first.number]
        held = stretches[first.segment].locks.items() if self._hold(first, second) < first.segment else set()
        is_over = first.ends_in is not None and first.ends_in < second.until
        for at in range((first.ends_in or 0) + 1 if is_over else first.until + 1, second.until):
            stretch = stretches[at]
            is_apart = first.thread != second.thread or stretch.callback == at
            if stretch.lane == lane and is_apart and held.isdisjoint(stretch.locks.items()):
                return at
        return None

    def _dependents(self, first: Moment, second: Moment, hold: int) -> dict[int, int]:
        """Other lanes that conflict with what is held back wait with it, so that they keep their order."""
        lane, rival = self._lanes[first.number], self._lanes[second.number]
        dependents: dict[int, int] = {}
        held: dict[Location, int] = {}
        if len(self._last) > 2:
            start = bisect_left(self._moments, hold, hi=first.number, key=lambda each: each.segment)
            for moment in self._moments[start : min(second.number, start + _MOST_BETWEEN)]:
                other = self._lanes[moment.number]
                if other not in (lane, rival) and conflict(held, moment.footprint):
                    dependents.setdefault(other, self._score.stretches[moment.segment].callback)
                if other == lane or other in dependents:
                    for location, mode in moment.footprint.items():
                        held[location] = held.get(location, 0) | mode
        return dependents

    def last(self, lane: int) -> list[Access]:
        """A lane's last accesses, from the end backwards. Those to memory do not crowd out the others."""
        own = [each for each in self._moments if self._lanes[each.number] == lane and not each.is_locking]
        memory = [each for each in own if each.footprint and each.is_optional]
        others = [each for each in own if each.footprint and not each.is_optional]
        chosen = sorted([*memory[-_MOST_LAST:], *others[-_MOST_LAST // 2 :]], key=lambda each: -each.number)
        return [access_of(moment, self._score) for moment in chosen]
