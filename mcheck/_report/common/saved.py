"""What reports say about the files of a counterexample."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Saved:
    """Where one counterexample went. If Graphviz failed, the pictures are None and `problem` says why."""

    trace: str
    dot: str
    page: str
    diagram: str | None = None
    sequence: str | None = None
    problem: str | None = None
