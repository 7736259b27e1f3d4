"""Cuts all that happened in an execution down to the steps that explain it."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from mcheck._engines.scenario import order
from mcheck._engines.scenario.steps import Line, Location, Step
from mcheck._engines.scenario.world.races import Instant
from mcheck._real.describe import source_at
from mcheck._results import result
from mcheck._results.data import Data
from mcheck._results.result import Choice, Event
from mcheck._runtime.places import place

_ACCESSES = ("read", "write", "use")
_MOST_ROUNDS_SHOWN = 2  # of a step, in an execution that never ends


@dataclass
class Moment:
    """Something that one lane did at one line."""

    step: int
    lane: str
    line: Line | None
    thread: str = ""
    event: Event | None = None
    location: Location | None = None  # of an access
    instant: Instant | None = None  # of that access
    choice: Choice | None = None
    changes: dict[str, Data] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    error: str | None = None
    shown_at: int = 0  # the number of the step of the trace that it is in


def _overlap(one: Moment, other: Moment) -> bool:
    """Whether two accesses by different threads conflict."""
    assert one.location and other.location and one.event and other.event
    keys = one.location[1], other.location[1]
    writes = (one.event.kind, other.event.kind) != ("read", "read")
    return writes and one.thread != other.thread and (keys[0] == keys[1] or None in keys)


def _conflicts(moments: list[Moment]) -> list[tuple[Moment, Moment]]:
    by_object: dict[int, list[Moment]] = defaultdict(list)
    for moment in moments:
        if moment.location:
            by_object[moment.location[0]].append(moment)
    return [
        (earlier, later)
        for group in by_object.values()
        for at, later in enumerate(group)
        for earlier in group[max(at - 40, 0) : at]
        if _overlap(earlier, later)
    ]


def _may_race(earlier: Moment, later: Moment) -> bool:
    assert earlier.event and earlier.instant and later.instant
    return earlier.event.kind != "use" and not later.instant.is_synchronised_after(earlier.instant)


def find_race(moments: list[Moment], steps: list[Step]) -> tuple[Moment, Moment] | None:
    """The conflicting accesses most to blame: where one thread came between two accesses of another."""
    pairs = [pair for pair in _conflicts(moments) if _may_race(*pair)]
    racing = {(race.earlier, race.later) for race in order.analyse(steps, []).races}
    interrupted = {
        (id(first), id(second))
        for first, second in pairs[:500]
        for before, after in pairs[:500]
        if before.thread == second.thread and after.thread == first.thread
        if before.step >= first.step and after.step > second.step
    }
    ranked = [
        pair
        for pair in pairs
        if (pair[0].step, pair[1].step) in racing or tuple(map(id, pair)) in interrupted
    ]
    if not any((first.step, second.step) in racing for first, second in ranked):
        return None
    ranked.sort(key=lambda pair: (tuple(map(id, pair)) not in interrupted, pair[0].step, pair[1].step))
    return ranked[0]


def race_text(first: Moment, second: Moment) -> str:
    def access(moment: Moment) -> str:
        assert moment.event
        where = f"{place(*moment.line)}, " if moment.line else ""
        return f"{moment.lane} {moment.event.kind}s `{moment.event.text}` ({where}step {moment.shown_at})"

    return f"these two accesses race: {access(first)}, and then {access(second)}."


def steps_shown(moments: list[Moment], *, endless: bool) -> list[result.Step]:
    """One step for each run of moments in one lane at one line. Only contested places show."""
    contested = {moment.location for pair in _conflicts(moments) for moment in pair}
    groups: list[list[Moment]] = []
    rounds: Counter[object] = Counter()
    for moment in moments:
        if moment.event and moment.event.kind in _ACCESSES and moment.location not in contested:
            continue
        last = groups[-1][-1] if groups else None
        is_effect = not (moment.event or moment.choice) and last is not None and last.step == moment.step
        repeats = (
            last
            and moment.event
            and moment.event.kind != "sql"
            and any(each.event == moment.event and each.step != moment.step for each in groups[-1])
        )
        if (
            last
            and last.lane == moment.lane
            and not repeats
            and (last.line == moment.line or (is_effect and not moment.error))
        ):
            groups[-1].append(moment)
        else:
            rounds[moment.lane, moment.line] += 1
            if endless and rounds[moment.lane, moment.line] > _MOST_ROUNDS_SHOWN * 5:
                break
            groups.append([moment])
        moment.shown_at = len(groups)
    return [_step(group) for group in groups]


def _step(group: list[Moment]) -> result.Step:
    events: list[Event] = []
    for moment in group:
        if moment.event and not (moment.event.kind in _ACCESSES and moment.event in events):
            events.append(moment.event)
    changes = {name: value for moment in group for name, value in moment.changes.items()}
    lane = group[0].lane
    step = result.Step(
        lane,
        {},
        changes,
        removed=[name for moment in group for name in moment.removed if name not in changes],
        choices=[moment.choice for moment in group if moment.choice],
        source=source_at(group[0].line),
        actor=None if lane == CLOCK_LANE else lane,
        events=events,
    )
    return replace(step, error=group[-1].error, fault=any(event.kind == "kill" for event in events))


CLOCK_LANE = "time passes"
