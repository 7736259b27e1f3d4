"""Searches a protocol to the end, and gives its whole graph as arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mcheck._engines.graph.audit.runner import Runner
from mcheck._engines.graph.compiling.decoding import decode
from mcheck._engines.graph.search.paths import culprit
from mcheck._engines.graph.search.search import Search
from mcheck._engines.graph.search.session import Session
from mcheck._engines.limits import INTERRUPTED, Limits
from mcheck._engines.options import Options, Progress
from mcheck._native import Stopped
from mcheck._results.graph import StateGraph
from mcheck._results.masked import discreet, masked
from mcheck._runtime.errors import UsageError
from mcheck._spec.protocol import all_params


@discreet
def state_graph(
    cls: type, params: Mapping[str, Any], options: Options, progress: Callable[[Progress], None] | None = None
) -> StateGraph:
    all_params(cls, params)
    limits = Limits(replace(options, keep_going=True), progress)

    def build() -> StateGraph:
        search = Search(session.compile(options.symmetry), limits)
        search.run()
        if search.stopped == INTERRUPTED:
            raise KeyboardInterrupt
        try:
            with limits.lifted():
                return _arrays(search)
        except (Stopped, MemoryError):
            raise UsageError(
                f"The graph of {cls.__name__} does not fit in memory. Try --max-depth."
            ) from None

    with Runner() as runner:
        session = Session(runner, cls, params, limits)
        with limits.interruptible():
            return session.persist(build)


def _arrays(search: Search) -> StateGraph:
    compiled, core = search.compiled, search.core
    search.build_graph(len(search.levels))
    offsets, targets, steps, ends = core.edges()
    depth = np.repeat(np.arange(len(search.levels)), search.levels)
    # The store's own order depends on threads, and that of content hashes does not.
    hashes = np.fromiter((core.content_hash(core.state(i)) for i in range(len(ends))), np.uint64, len(ends))
    stored = np.lexsort((hashes, depth))  # the store's index of each state
    starts = np.frombuffer(offsets, np.uint64).astype(np.int64)
    degrees = np.diff(starts)[stored]
    indptr = np.concatenate(([0], np.cumsum(degrees)))
    edges = np.repeat(starts[stored] - indptr[:-1], degrees) + np.arange(indptr[-1])
    taken = np.frombuffer(steps, np.uint32)[edges]
    used = sorted((compiled.steps[step] for step in np.unique(taken)), key=lambda step: step.order())
    positions = np.zeros(len(compiled.steps), np.int64)
    positions[[instance.step for instance in used]] = np.arange(len(used))
    violating = np.zeros(len(ends), np.bool_)
    for name in search.violated():
        for index in range(sum(search.levels[: search.found[name].level]), len(ends)):
            violating[index] |= culprit(compiled, core.state(int(stored[index])), name) is not None
    return StateGraph(
        protocol=compiled.cls.__name__,
        params=all_params(compiled.cls, compiled.params),
        symmetry=compiled.symmetric,
        stopped=search.stopped,
        depth=depth,
        indptr=indptr,
        indices=np.argsort(stored)[np.frombuffer(targets, np.uint32)[edges]],
        steps=positions[taken],
        labels=[compiled.model.label(instance) for instance in used],
        initial=depth == 0,
        end=np.frombuffer(ends, np.bool_)[stored],
        violating=violating,
        _state=lambda index: masked(decode(compiled, core.state(int(stored[index])))),
    )
