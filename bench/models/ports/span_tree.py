"""A spanning tree of a constant networkx graph.

Ported from SpanningTree/SpanTree in tlaplus/Examples.
"""

import networkx as nx

from mcheck import Fairness, Protocol, action, at_end, choose, eventually, invariant

GRAPH = nx.Graph([(1, 2), (1, 3), (2, 3), (2, 4), (3, 4), (3, 5), (4, 5)])
ROOT = 1
NEXT = Fairness("weak")


class SpanTree(Protocol):
    def __init__(self, far=14):
        self.far = far
        self.mom = {n: n for n in GRAPH}
        self.dist = {n: 0 if n == ROOT else far for n in GRAPH}

    @action(n=list(GRAPH), fair=NEXT)
    def adopt(self, n):
        m = choose(list(GRAPH.neighbors(n)))
        self.dist[n] = choose(range(self.dist[m] + 1, self.dist[n]))
        self.mom[n] = m

    @invariant
    def type_ok(self):
        return all(self.mom[n] in GRAPH and self.dist[n] >= 0 for n in GRAPH)

    @at_end
    def is_shortest_path_tree(self):
        return self.dist == nx.shortest_path_length(GRAPH, ROOT) and all(
            GRAPH.has_edge(n, m) and self.dist[n] == self.dist[m] + 1
            for n, m in self.mom.items()
            if n != ROOT
        )

    @eventually
    def settles(self):
        return all(abs(self.dist[a] - self.dist[b]) <= 1 for a, b in GRAPH.edges)
