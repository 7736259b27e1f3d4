"""Which steps of a long trace a picture shows. Nobody reads thousands, and Graphviz is slow to draw them."""

from __future__ import annotations

from mcheck._report.common import wording
from mcheck._report.common.failures import failures, marks
from mcheck._report.diagrams.sequence import Row
from mcheck._results.tracefile import Counterexample

_LONGEST_WHOLE = 300
_AT_EACH_END = 100
_AROUND_A_MARK = 5


def drawn_states(example: Counterexample, whole: bool) -> list[int]:
    """In order: those at each end, and those around a violation or the start of a loop or of a debt."""
    last = len(example.trace().steps)
    if whole or last <= _LONGEST_WHOLE:
        return list(range(last + 1))
    drawn = {*range(_AT_EACH_END + 1), *range(last - _AT_EACH_END + 1, last + 1)}
    for mark in (*marks(example), *(failure.step for failure in failures(example))):
        drawn.update(range(max(0, mark - _AROUND_A_MARK), min(last, mark + _AROUND_A_MARK) + 1))
    return sorted(drawn)


def drawn_rows(rows: dict[int, Row], whole: bool) -> dict[int, Row]:
    """Those of one step, by their positions. A loop on one line of a scenario can make thousands."""
    if whole or len(rows) <= _LONGEST_WHOLE:
        return rows
    listed = list(rows.items())
    position, first_omitted = listed[_AT_EACH_END]
    gap = Row(
        first_omitted.step, "box", "", f"{wording.count(len(rows) - 2 * _AT_EACH_END, 'row')} not drawn"
    )
    return dict([*listed[:_AT_EACH_END], (position, gap), *listed[-_AT_EACH_END:]])


def gap_text(before: int, after: int) -> str:
    """What stands between two states that are drawn."""
    return f"{wording.count(after - before - 1, 'step')} not drawn"
