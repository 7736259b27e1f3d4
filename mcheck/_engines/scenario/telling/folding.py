"""Folds away the steps that bear least on a failure, until the rest fit a screen."""

from __future__ import annotations

from bisect import bisect
from dataclasses import replace

from mcheck._engines.scenario.pairs import Account
from mcheck._engines.scenario.telling.editing import ACCESS, DETAIL, EFFECT, ESSENTIAL, INSIDES, RACED
from mcheck._results.result import Step, Trace

# Steps of each kind are folded while the trace has more lines than this. The verdict takes about 15 more.
# Effects may all be needed to see the cause, so they go only when nobody would read them all.
_LINES = {DETAIL: 16, INSIDES: 30, ACCESS: 36, RACED: 48, EFFECT: 90}
_MOST_EVENTS = 24  # that the terminal shows of one step


def _lines(step: Step) -> int:
    return 2 + min(len(step.events), _MOST_EVENTS) + len(step.changes) + len(step.choices)


def folded(trace: Trace, account: Account) -> Trace:
    """Those that are furthest from the racing pair and from any effect go first."""
    steps = trace.steps
    pair = [at for at, step in enumerate(steps) if any(event.race for event in step.events)]
    effects = [at for at, kind in enumerate(account.triviality) if kind <= EFFECT]
    raced = account.judged.union(*(account.subjects[at] for at in pair or effects))
    kinds = [
        min(kind, RACED) if kind < DETAIL and raced & subjects else kind
        for kind, subjects in zip(account.triviality, account.subjects, strict=True)
    ]
    for at in pair:
        kinds[at] = ESSENTIAL
    # How a loop began says as much as how it ended.
    ends, anchors = [0, *pair, len(steps) - 1], sorted([*pair, *effects]) or [len(steps)]

    def distance(at: int) -> int:
        points = anchors if kinds[at] > EFFECT else ends
        following = bisect(points, at)
        return min(abs(at - each) for each in points[max(following - 1, 0) : following + 1])

    lines, hidden = sum(map(_lines, steps)), set[int]()
    for at in sorted(range(len(steps)), key=lambda at: (-kinds[at], -distance(at))):
        if kinds[at] != ESSENTIAL and lines > _LINES[kinds[at]]:
            lines -= _lines(steps[at]) - 1 + (at - 1 in hidden) + (at + 1 in hidden)
            hidden.add(at)
    return replace(
        trace, steps=[replace(step, folded=True) if at in hidden else step for at, step in enumerate(steps)]
    )
