"""Passing a token is a self-loop once identities are renamed, but it is a real step for each holder."""

from mcheck import Protocol, Symmetric, action, choose, eventually, require

EXPECTED = {
    "Pair": {"gets_it": {"verdict": "holds", "worst_case": 1}},
    "StronglyFair": {"gets_it": "holds"},
    "WeaklyFair": {"gets_it": "holds"},
    "OneInstance": {"gets_it": "violated"},
}


class _Token(Protocol):
    def __init__(self, n=3):
        self.nodes = Symmetric("node", n)
        self.holder = choose(self.nodes)

    @eventually(p=lambda s: s.nodes)
    def gets_it(self, p):
        return self.holder == p


class Pair(_Token):
    def __init__(self):
        super().__init__(2)

    @action(p=lambda s: s.nodes)
    def take(self, p):
        self.holder = p

    @eventually(p=lambda s: s.nodes, within=1)
    def gets_it(self, p):
        return self.holder == p


class StronglyFair(_Token):
    @action(p=lambda s: s.nodes, fair="strong")
    def take(self, p):
        self.holder = p


class WeaklyFair(StronglyFair):
    @action(p=lambda s: s.nodes, fair="weak")
    def take(self, p):
        require(self.holder != p)
        self.holder = p


class OneInstance(_Token):
    """Fairness does not reach into a choice."""

    @action(fair="strong")
    def give(self):
        self.holder = choose(self.nodes)
