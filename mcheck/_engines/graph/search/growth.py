"""Says what a search that did not finish had established, and what was making it large."""

from __future__ import annotations

from collections.abc import Callable

from mcheck._engines.graph.layout.slots import Layout

SavedGrowth = tuple[int, dict[str, int], dict[str, int]]

_NOTABLE = 8  # values
_ALARMING = 200


def value_counts(layout: Layout) -> dict[str, int]:
    """How many values or keys each attribute has taken."""
    counts: dict[str, int] = {}
    for cells in layout.cells.values():
        for cell in cells.values():
            slots = cell.everything.slots
            count = max(len(slots), *(len(slot.terms) for slot in (cell.header, *slots)))
            counts[cell.title] = max(count, counts.get(cell.title, 0))
    return counts


class Growth:
    """Follows how many values each attribute has taken as the search grows."""

    def __init__(self, measure: Callable[[], dict[str, int]]) -> None:
        self._measure = measure
        self._states = 0
        self._earlier: dict[str, int] = {}
        self._counts: dict[str, int] = {}  # most first

    def observe(self, states: int) -> None:
        """Called between levels, where the counts do not depend on threads."""
        if states > self._states * 1.2:
            counts = dict(sorted(self._measure().items(), key=lambda entry: (-entry[1], entry[0])))
            self._states, self._earlier, self._counts = states, self._counts, counts

    def saved(self) -> SavedGrowth:
        return self._states, self._earlier, self._counts

    def restore(self, saved: SavedGrowth) -> None:
        self._states, self._earlier, self._counts = saved

    def leader(self) -> str:
        """For the progress line: the attribute that keeps gaining values, if one does."""
        for name, count in self._counts.items():
            if count >= _ALARMING and count > self._earlier.get(name, 0):
                return f"{name} has {count:,} values"
        return ""

    def notes(self, levels: list[int], cut: int, violated: bool) -> list[str]:
        """`cut` counts the states of the last level that fail a constraint."""
        notes = []
        if levels and not violated:
            steps = len(levels) - 1
            notes.append(
                f"no violation within {steps:,} step{'s' if steps != 1 else ''}; longer paths are unchecked"
            )
        if len(levels) > 3:
            last, factor = levels[-1] - cut, (levels[-1] / levels[-4]) ** (1 / 3)
            notes.append(f"the last level had {last:,} states; levels were growing {factor:.2f} times a step")
        parts = []
        for name, count in list(self._counts.items())[:3]:
            gaining = ", still gaining" if count > self._earlier.get(name, 0) else ""
            if count > 1:
                parts.append(f"{name} ({_rounded(count):,} or more{gaining})")
        if parts:
            endless = any(
                count >= _NOTABLE and count > self._earlier.get(name, 0)
                for name, count in self._counts.items()
            )
            advice = ". If one has no end, bound it with require() or budget=" if endless else ""
            notes.append(f"the most values are in {', '.join(parts)}{advice}")
        return notes


def _rounded(count: int) -> int:
    unit: int = 10 ** (len(str(count)) - 1)
    return count // unit * unit
