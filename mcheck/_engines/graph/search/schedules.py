"""Counts the complete schedules that a graph without cycles covers."""

from __future__ import annotations

from mcheck._engines.graph.search.search import Search

MOST_EDGES = 3_000_000  # the count outgrows machine words, so Python does it


def count_schedules(search: Search) -> int | None:
    """The number of paths from an initial state to an end state, or None if there is a cycle."""
    raw_offsets, raw_targets, _, ends = search.core.edges()
    offsets, targets = memoryview(raw_offsets).cast("Q"), memoryview(raw_targets).cast("I")
    waiting, paths = [0] * len(ends), [0] * len(ends)
    for target in targets:
        waiting[target] += 1
    for state in {search.compiled.layout.unpack(state).tobytes() for state in list(search.compiled.initial)}:
        paths[search.core.find(state) or 0] += 1
    ready = [index for index, count in enumerate(waiting) if not count]
    for index in ready:
        for target in targets[offsets[index] : offsets[index + 1]]:
            paths[target] += paths[index]
            waiting[target] -= 1
            if not waiting[target]:
                ready.append(target)
    return (
        sum(count for count, end in zip(paths, ends, strict=True) if end) if len(ready) == len(ends) else None
    )
