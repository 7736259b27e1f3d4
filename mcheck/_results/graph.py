"""The state graph as data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mcheck._results.data import Data

if TYPE_CHECKING:
    import networkx
    import numpy
    from numpy.typing import NDArray


@dataclass(eq=False, repr=False)
class StateGraph:
    """The reachable states, numbered level by level, and the steps between them in CSR form.

    The edges out of state `i` are the positions `indptr[i]` to `indptr[i + 1]` of `indices`, which holds
    their targets, and of `steps`, which holds positions in `labels`. `initial`, `end` and `violating`
    mark states, and `depth` gives their levels. A state is violating if a safety property fails in it or
    on a step out of it. `stopped` names the limit that cut the graph short, if one did.
    """

    protocol: str
    params: dict[str, Any]
    symmetry: bool
    stopped: str | None
    depth: NDArray[numpy.int64]
    indptr: NDArray[numpy.int64]
    indices: NDArray[numpy.int64]
    steps: NDArray[numpy.int64]
    labels: list[str]
    initial: NDArray[numpy.bool_]
    end: NDArray[numpy.bool_]
    violating: NDArray[numpy.bool_]
    _state: Callable[[int], dict[str, Data]]

    def __len__(self) -> int:
        return len(self.depth)

    def __repr__(self) -> str:
        return f"<StateGraph of {self.protocol}: {len(self):,} states, {len(self.indices):,} edges>"

    def state(self, index: int) -> dict[str, Data]:
        """The attributes of a state, as a trace shows them."""
        return self._state(index)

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


StateGraph.__module__ = "mcheck"
