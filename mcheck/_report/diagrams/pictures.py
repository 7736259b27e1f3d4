"""The diagrams that a trace has."""

from __future__ import annotations

from mcheck._report.diagrams.graphviz_io import draw
from mcheck._report.diagrams.sequence import has_events
from mcheck._report.diagrams.sequence_dot import sequence_dot
from mcheck._report.diagrams.trace_dot import trace_dot
from mcheck._results.tracefile import Counterexample


def pictures(example: Counterexample, *, branches: bool = False) -> dict[str, bytes]:
    """The SVG of each view that the trace has, the most telling first."""
    drawn = {"sequence": draw(sequence_dot(example), "svg")} if has_events(example.trace()) else {}
    return drawn | {"states": draw(trace_dot(example, branches=branches), "svg")}
