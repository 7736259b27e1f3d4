"""Two collections need not be in the same order, so turning both round at once proves nothing.

A dict over two keys has 5 states once its order counts: empty, one key in 2 ways, both in 2 orders.
"""

import json

from mcheck import Protocol, Symmetric, action, invariant, require

DISAGREE = {"states": 25, "agree": {"verdict": "violated", "steps": 4}, "reference": False}
EXPECTED = {
    "TwoDicts": DISAGREE,
    "TwoNestedDicts": DISAGREE,
    "PairedSets": {"refused": ["order of a set"]},
    "PairedInInit": {"refused": ["order of a set"]},
    "PairedIdentities": {"refused": ["which identity comes first"]},
    "LateAsymmetry": {"refused": ["which identity comes first"]},
    "FilledAlike": {"states": 4, "agree": "holds"},
}


class TwoDicts(Protocol):
    def __init__(self):
        self.left, self.right = {}, {}

    @action(side=("left", "right"), key="ab")
    def put(self, side, key):
        getattr(self, side)[key] = 0

    @invariant
    def agree(self):
        return self.left != self.right or list(self.left) == list(self.right)


class TwoNestedDicts(Protocol):
    def __init__(self):
        self.replicas = [{}, {}]

    @action(side=(0, 1), key="ab")
    def put(self, side, key):
        self.replicas[side][key] = 0

    @invariant
    def agree(self):
        left, right = self.replicas
        return left != right or json.dumps(left) == json.dumps(right)


class PairedSets(Protocol):
    def __init__(self):
        self.workers, self.tasks = {"ann", "bob"}, {"read", "write"}

    @action
    def assign(self):
        self.plan = dict(zip(self.workers, self.tasks, strict=True))


class PairedInInit(PairedSets):
    def __init__(self):
        super().__init__()
        self.assign()


class PairedIdentities(PairedSets):
    def __init__(self):
        self.workers, self.tasks = Symmetric("worker", 2), Symmetric("task", 2)


class FilledAlike(Protocol):
    """Dicts that were filled by looping over the identities stay in step with them."""

    def __init__(self):
        self.nodes = Symmetric("node", 3)
        self.sent = dict.fromkeys(self.nodes, 0)
        self.seen = [dict.fromkeys(self.nodes, 0)]

    @action(node=lambda s: s.nodes)
    def send(self, node):
        self.sent[node] = self.seen[0][node] = 1

    @invariant
    def agree(self):
        in_step = list(self.sent.values()) == list(self.seen[0].values())
        return in_step and dict(zip(self.nodes, self.sent.values(), strict=True)) == self.sent


class LateAsymmetry(Protocol):
    """One state in hundreds tells the identities apart, in an order that is not the reverse."""

    def __init__(self):
        self.nodes = Symmetric("node", 3)
        self.counts = dict.fromkeys(self.nodes, 0)

    @action(node=lambda s: s.nodes)
    def count(self, node):
        require(self.counts[node] < 12)
        self.counts[node] += 1

    @invariant
    def not_this(self):
        return [self.counts[node] for node in self.nodes] != [9, 11, 10]
