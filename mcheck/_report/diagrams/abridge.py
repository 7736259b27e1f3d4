"""Which steps of a trace a picture shows. Nobody reads thousands, and Graphviz is slow to draw them."""

from __future__ import annotations

from itertools import groupby

from mcheck._report.common import wording
from mcheck._report.common.failures import failures, marks, races
from mcheck._report.diagrams.sequence import Row
from mcheck._results.result import Trace
from mcheck._results.tracefile import Counterexample

_LONGEST_WHOLE = 300
_AT_EACH_END = 100
_AROUND_A_MARK = 5


def drawn_states(example: Counterexample, whole: bool) -> list[int]:
    """In order. Unless `whole`, folded steps are left out, and so is the middle of a long trace.

    What is around a violation, a race or the start of a loop or of a debt is never taken for the middle.
    """
    steps = example.trace().steps
    if whole:
        return list(range(len(steps) + 1))
    marked = {0, len(steps), *marks(example), *(failure.step for failure in failures(example))}
    marked |= {number for number, step in enumerate(steps, 1) if races(step)}
    states = [state for state in range(len(steps) + 1) if state in marked or not steps[state - 1].folded]
    if len(states) - 1 <= _LONGEST_WHOLE:
        return states
    drawn = {*states[: _AT_EACH_END + 1], *states[-_AT_EACH_END:]}
    drawn |= {state for state in states if any(abs(state - mark) <= _AROUND_A_MARK for mark in marked)}
    return sorted(drawn)


def drawn_rows(rows: dict[int, Row], whole: bool) -> dict[int, Row]:
    """Those of one step, by their positions. A loop on one line of a scenario can make thousands."""
    if whole or len(rows) <= _LONGEST_WHOLE:
        return rows
    listed = list(rows.items())
    drawn = dict(listed[:_AT_EACH_END])
    for is_racing, group in groupby(listed[_AT_EACH_END:-_AT_EACH_END], lambda pair: bool(pair[1].race)):
        run = list(group)
        position, first = run[0]
        gap = Row(first.step, "box", "", f"{wording.count(len(run), 'row')} not drawn")
        drawn.update(run if is_racing else [(position, gap)])
    return drawn | dict(listed[-_AT_EACH_END:])


def gap_text(trace: Trace, before: int, after: int) -> str:
    """What stands between two states that are drawn."""
    between = trace.steps[before : after - 1]
    is_folded = all(step.folded for step in between)
    return f"{wording.count(len(between), 'unrelated step' if is_folded else 'step')} not drawn"
