"""Which steps of a long trace a picture shows. Nobody reads thousands, and Graphviz is slow to draw them."""

from __future__ import annotations

from mcheck._report.common import wording
from mcheck._results.result import Trace

_LONGEST_WHOLE = 300
_AT_EACH_END = 100
_AROUND_A_MARK = 5


def drawn_states(trace: Trace, whole: bool) -> list[int]:
    """In order: those at each end, and those around the start of a loop or of a debt."""
    last = len(trace.steps)
    if whole or last <= _LONGEST_WHOLE:
        return list(range(last + 1))
    drawn = {*range(_AT_EACH_END + 1), *range(last - _AT_EACH_END + 1, last + 1)}
    for mark in (trace.loop, trace.owed_from):
        if mark is not None:
            drawn.update(range(max(0, mark - _AROUND_A_MARK), min(last, mark + _AROUND_A_MARK) + 1))
    return sorted(drawn)


def gap_text(before: int, after: int) -> str:
    """What stands between two states that are drawn."""
    return f"{wording.count(after - before - 1, 'step')} not drawn"
