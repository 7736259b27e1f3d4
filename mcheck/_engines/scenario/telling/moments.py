"""All that happened in an execution, before it is edited into a trace."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from mcheck._engines.scenario.steps import CHANGES, PART, PEEK, Footprint, Line, Location
from mcheck._engines.scenario.telling.naming import Naming, line_of, watched_frame
from mcheck._engines.scenario.telling.score import Score
from mcheck._engines.scenario.world.kernel import world
from mcheck._results.data import Data
from mcheck._results.result import Choice, Event

CLOCK_LANE = "time passes"
ACCESSES = ("read", "write", "use")
_MOST_ACCESSES = 20_000  # that are taken down. A computation has millions, and other moments take a step each


@dataclass(eq=False, slots=True)
class Moment:
    """Something that one lane did at one line."""

    number: int
    step: int
    segment: int  # in which it began
    until: int  # and ended
    lane: str
    line: Line | None
    thread: str
    event: Event | None = None
    location: Location | None = None  # of an access, or of a lock
    footprint: Footprint = field(default_factory=dict)  # by which it conflicts with others
    victim: int | None = None  # the lane that it cancels
    call: Moment | None = None  # into a library, that this returns from
    ends_in: int | None = None  # the segment of that return, for the call
    is_landing: bool = False  # a cancellation reaches its task
    is_locking: bool = False
    is_optional: bool = False  # it shows only if another lane has a conflicting access to its location
    is_detail: bool = False  # it is the first to be folded
    choice: Choice | None = None
    changes: dict[str, Data] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    error: str | None = None
    shown_at: int = 0  # the number of the step of the trace that it is in
    position: int = 0  # of its event in that step

    def withdraw(self) -> None:
        self.event, self.footprint, self.location = None, {}, None

    def conclude(self, outcome: str) -> None:
        assert self.event
        self.event = replace(self.event, outcome=outcome)


def footprint_of(location: Location, mode: int) -> Footprint:
    return {(location[0], None): PART if mode & CHANGES else PEEK} | {location: mode}


class Record:
    """The moments so far."""

    def __init__(self, on_event: Callable[[Line | None], None]) -> None:
        """`on_event` is given the line of each event, before that is added."""
        self._on_event = on_event
        self.moments: list[Moment] = []
        self.score, self.naming = Score(), Naming()
        self.lane: Any = None  # of the step in progress, once its callback has ended
        self.accesses = 0

    @property
    def takes_accesses(self) -> bool:
        return self.accesses < _MOST_ACCESSES and not (world.current.atomic or world.judging)

    def add(
        self, event: Event | None = None, line: Line | None = None, lane: str | None = None, **parts: Any
    ) -> Moment:
        """By default it is the running lane's, at its innermost watched line."""
        strand, now = world.current, self.score.now
        if line is None and (frame := watched_frame()):
            line = line_of(frame)
        if event:
            self._on_event(line)
        lane = lane or self.naming.lane_name(self.lane or strand.lane)
        if event and not event.source and lane != CLOCK_LANE:
            event = Event(event.kind, lane, event.target, event.text, event.outcome, event.fault)
        moment = Moment(
            len(self.moments), world.step, now, now, lane, line or strand.line, strand.name, event
        )
        for name, part in parts.items():
            setattr(moment, name, part)
        if self.naming.describer:
            self.moments.append(moment)
            self.accesses += event is not None and event.kind in ACCESSES
        return moment

    def say(self, text: str, line: Line | None = None, lane: str | None = None, **parts: Any) -> Moment:
        return self.add(Event("sync", text=text), line, lane, **parts)
