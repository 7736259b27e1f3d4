"""The state graph as data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mcheck._check.data import Data
from mcheck._check.limits import INTERRUPTED, Limits
from mcheck._check.options import Options, Progress
from mcheck._check.search import Search
from mcheck._check.session import Session, all_params
from mcheck._check.tour import decode
from mcheck._check.traces import label
from mcheck._compile.runner import Runner
from mcheck._model.errors import UsageError
from mcheck._native import Stopped

if TYPE_CHECKING:
    import networkx
    import numpy
    from numpy.typing import NDArray


class StateGraph:
    """The reachable states, numbered level by level, and the steps between them in CSR form.

    The edges out of state `i` are the positions `indptr[i]` to `indptr[i + 1]` of `indices`, which holds
    their targets, and of `steps`, which holds positions in `labels`. `initial`, `end` and `violating`
    mark states, and `depth` gives their levels. A state is violating if a safety property fails in it or
    on a step out of it. `stopped` names the limit that cut the graph short, if one did.
    """

    __module__ = "mcheck"

    def __init__(self, search: Search) -> None:
        import numpy as np

        compiled, core = search.compiled, search.core
        self._compiled = compiled
        self.protocol: str = compiled.cls.__name__
        self.params: dict[str, Any] = all_params(compiled.cls, compiled.params)
        self.symmetry: bool = compiled.symmetric
        self.stopped: str | None = search.stopped
        search.build_graph(len(search.levels))
        offsets, targets, steps, ends = core.edges()
        self.depth: NDArray[numpy.int64] = np.repeat(np.arange(len(search.levels)), search.levels)
        self.initial: NDArray[numpy.bool_] = self.depth == 0

        # The store's own order depends on threads, and that of content hashes does not.
        hashes = np.fromiter(
            (core.content_hash(core.state(i)) for i in range(len(ends))), np.uint64, len(ends)
        )
        self._stored = np.lexsort((hashes, self.depth))
        number = np.argsort(self._stored)
        starts = np.frombuffer(offsets, np.uint64).astype(np.int64)
        degrees = np.diff(starts)[self._stored]
        self.indptr: NDArray[numpy.int64] = np.concatenate(([0], np.cumsum(degrees)))
        edges = np.repeat(starts[self._stored] - self.indptr[:-1], degrees) + np.arange(self.indptr[-1])
        self.indices: NDArray[numpy.int64] = number[np.frombuffer(targets, np.uint32)[edges]]
        taken = np.frombuffer(steps, np.uint32)[edges]
        used = sorted((compiled.steps[step] for step in np.unique(taken)), key=lambda step: step.order())
        positions = np.zeros(len(compiled.steps), np.int64)
        positions[[instance.step for instance in used]] = np.arange(len(used))
        self.steps: NDArray[numpy.int64] = positions[taken]
        self.labels: list[str] = [label(compiled, instance) for instance in used]
        self.end: NDArray[numpy.bool_] = np.frombuffer(ends, np.bool_)[self._stored]
        self.violating: NDArray[numpy.bool_] = np.zeros(len(ends), np.bool_)
        for name in search.violated():
            first = sum(search.levels[: search.found[name].level])
            for index in range(first, len(ends)):
                self.violating[index] |= self._fails(index, name, search.kinds[name])

    def _fails(self, index: int, name: str, kind: str) -> bool:
        compiled = self._compiled
        state = compiled.core.state(int(self._stored[index]))
        if kind not in ("action", "transition"):
            return bool((kind == "invariant" or self.end[index]) and compiled.failing(name, state))
        following = [successor for _, _, successor in compiled.core.successors(state)]
        if kind == "action":
            return None in following
        return any(after is not None and compiled.failing(name, after, state) for after in following)

    def __len__(self) -> int:
        return len(self.depth)

    def __repr__(self) -> str:
        return f"<StateGraph of {self.protocol}: {len(self):,} states, {len(self.indices):,} edges>"

    def state(self, index: int) -> dict[str, Data]:
        """The attributes of a state, as a trace shows them."""
        return decode(self._compiled, self._compiled.core.state(int(self._stored[index])))

    def to_networkx(self, states: bool = True) -> networkx.MultiDiGraph[int]:
        """Nodes have depth, initial, end, violating and, with `states`, state. Edges have a label."""
        import networkx

        graph: networkx.MultiDiGraph[int] = networkx.MultiDiGraph(protocol=self.protocol)
        marks = {name: getattr(self, name).tolist() for name in ("depth", "initial", "end", "violating")}
        for index in range(len(self)):
            decoded = {"state": self.state(index)} if states else {}
            graph.add_node(index, **{name: values[index] for name, values in marks.items()}, **decoded)
        for index in range(len(self)):
            for edge in range(self.indptr[index], self.indptr[index + 1]):
                graph.add_edge(index, int(self.indices[edge]), label=self.labels[self.steps[edge]])
        return graph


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
                return StateGraph(search)
        except (Stopped, MemoryError):
            raise UsageError(
                f"The graph of {cls.__name__} does not fit in memory. Try --max-depth."
            ) from None

    with Runner() as runner:
        session = Session(runner, cls, params, limits)
        with limits.interruptible():
            return session.persist(build)
