"""Programs that are awkward to copy, and correct."""

import attrs
import networkx as nx
import numpy as np

from mcheck import Protocol, action, invariant, require


class Node:
    def __init__(self, name):
        self.peers = set()
        self.name = name

    def __hash__(self):
        return hash(self.name)

    def __eq__(self, other):
        return self.name == other.name


class Peers(Protocol):
    def __init__(self):
        self.nodes = [Node(0), Node(1)]

    @action
    def link(self):
        a, b = self.nodes
        a.peers.add(b), b.peers.add(a)

    @invariant
    def mutual(self):
        return len(self.nodes[0].peers) == len(self.nodes[1].peers)


class PeersNoProperty(Peers):
    mutual = None


class NumpyBool(Protocol):
    def __init__(self):
        self.v = np.zeros(2, int)

    @action
    def set(self):
        self.v[0] = 1

    @invariant
    def small(self):
        return (self.v <= 1).all()


class SeededRng(Protocol):
    def __init__(self):
        self.rng, self.n = np.random.default_rng(1), 0

    @action
    def draw(self):
        require(self.n < 2)
        self.n += 1 + int(self.rng.integers(2))


class Graph(Protocol):
    def __init__(self):
        self.g = nx.DiGraph()

    @action
    def wait(self):
        self.g.add_edge("a", "b")

    @invariant
    def no_cycle(self):
        return nx.is_directed_acyclic_graph(self.g)


@attrs.frozen(cache_hash=True)
class Key:
    name: str


@attrs.frozen(cache_hash=True, slots=False)
class KeyWithADict:
    name: str


FIRST = Key("a")


class CachedHash(Protocol):
    def __init__(self):
        self.key, self.other, self.seen = Key("a"), KeyWithADict("a"), set()

    @action(name="ab")
    def pick(self, name):
        self.key = Key(name)

    @action
    def note(self):
        self.seen.add(self.key)

    @invariant
    def hashes(self):
        return self.other in {KeyWithADict("a")} and len(self.seen - {FIRST}) < 2


EXPECTED = {
    "CachedHash": {"verdict": "holds", "states": 2 * 4, "reference": False},
    "Peers": {"verdict": "holds", "reference": False},
    "PeersNoProperty": {"verdict": "holds", "reference": False},
    "NumpyBool": {"verdict": "holds", "reference": False},
    "SeededRng": {"verdict": "holds", "reference": False},
    "Graph": {"verdict": "holds", "reference": False},
}
