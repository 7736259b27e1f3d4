"""Makes the steps of a trace out of the moments of an execution."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from functools import cache

from mcheck._engines.scenario.steps import LIBRARY_STATE, Line, Location
from mcheck._engines.scenario.telling.moments import ACCESSES, CLOCK_LANE, Moment
from mcheck._real.describe import source_at
from mcheck._results.result import Event, Step
from mcheck._runtime.origins import is_users

_MOST_ROUNDS_SHOWN = 10  # of a step, in an execution that never ends

# How little a step says about a failure. `folding.py` folds the most trivial first.
ESSENTIAL, EFFECT, RACED, ACCESS, INSIDES, DETAIL = range(6)

_source_at = cache(source_at)


def grouped(
    moments: list[Moment], contested: Container[Location | None], kept: Container[int], *, endless: bool
) -> list[list[Moment]]:
    """One group for each run of moments in one lane at one line.

    An access shows only if its place is contested, or if its number is among those `kept`.
    """
    groups: list[list[Moment]] = []
    rounds: Counter[tuple[str, Line | None]] = Counter()
    steps: dict[Event, int] = {}  # in which each event of the last group first happened
    for moment in moments:
        event = moment.event
        is_private = moment.is_optional and moment.location not in contested and moment.number not in kept
        if is_private or not (event or moment.choice or moment.changes or moment.removed or moment.error):
            continue
        last = groups[-1][-1] if groups else None
        is_effect = not (event or moment.choice or moment.error) and last and last.step == moment.step
        repeats = event and event.kind != "sql" and steps.get(event, moment.step) != moment.step
        if last and last.lane == moment.lane and not repeats and (last.line == moment.line or is_effect):
            groups[-1].append(moment)
        else:
            rounds[moment.lane, moment.line] += 1
            if endless and rounds[moment.lane, moment.line] > _MOST_ROUNDS_SHOWN:
                break
            groups.append([moment])
            steps = {}
        if event:
            steps.setdefault(event, moment.step)
        moment.shown_at = len(groups)
    return groups


def step_of(group: list[Moment]) -> Step:
    events: list[Event] = []
    positions: dict[Event, int] = {}
    for moment in group:
        if event := moment.event:
            if event.kind not in ACCESSES or event not in positions:
                positions[event] = len(events)
                events.append(event)
            moment.position = positions[event]
    changes = {name: value for moment in group for name, value in moment.changes.items()}
    lane = group[0].lane
    return Step(
        lane,
        {},
        changes,
        removed=[name for moment in group for name in moment.removed if name not in changes],
        choices=[moment.choice for moment in group if moment.choice],
        source=_source_at(group[0].line),
        actor=None if lane == CLOCK_LANE else lane,
        fault=any(event.kind == "kill" for event in events),
        events=events,
        error=group[-1].error,
    )


def triviality(groups: list[list[Moment]], *, is_deadlock: bool) -> list[int]:
    """What a task changes as it handles a cancellation is seldom tested, and so often the cause."""
    handling = {moment.step for group in groups for moment in group if moment.is_landing}

    def of(moment: Moment) -> int:
        event = moment.event
        if moment.error or (event and event.fault) or (moment.choice and moment.choice.index):
            return ESSENTIAL
        if moment.is_detail:
            return DETAIL
        if event and (
            event.text.startswith("is pre-empted") or (event.kind == "write" and moment.step in handling)
        ):
            return RACED
        if moment.location is None or (is_deadlock and moment.is_locking):
            return EFFECT
        return ACCESS if moment.line and is_users(moment.line[0]) else INSIDES

    def of_step(group: list[Moment]) -> int:
        """A change that a contested write has made is no more telling than that write."""
        is_written = any(moment.event and moment.event.kind == "write" for moment in group)
        return min(
            of(moment) for moment in group if moment.event or moment.error or moment.choice or not is_written
        )

    return list(map(of_step, groups))


def subjects(group: list[Moment]) -> frozenset[object]:
    """The places that a step changes, or that a task which it cancels was using.

    All calls into libraries share one, which says nothing."""
    changing = (moment for moment in group if moment.event and moment.event.kind != "read")
    wanted = (
        place for moment in group if moment.victim and not moment.is_detail for place in moment.footprint
    )
    return frozenset([*(moment.location for moment in changing), *wanted]) - {None, LIBRARY_STATE}
