"""Replicas gossip vector clocks through one slot each. The clocks are numpy arrays."""

import numpy as np

from mcheck import Protocol, action, invariant, require


class VectorClocks(Protocol):
    def __init__(self, n=3, events=2):
        self.n, self.events = n, events
        self.clock = [np.zeros(n, dtype=int) for _ in range(n)]
        self.inbox = [None] * n

    @action(r=lambda s: range(s.n))
    def tick(self, r):
        require(self.clock[r][r] < self.events)
        self.clock[r][r] += 1

    @action(r=lambda s: range(s.n), to=lambda s: range(s.n))
    def send(self, r, to):
        require(r != to and self.inbox[to] is None)
        self.inbox[to] = self.clock[r].copy()

    @action(r=lambda s: range(s.n))
    def merge(self, r):
        require(self.inbox[r] is not None)
        self.clock[r] = np.maximum(self.clock[r], self.inbox[r])
        self.inbox[r] = None

    @invariant
    def nobody_knows_the_future(self):
        truth = np.array([self.clock[r][r] for r in range(self.n)])
        return all((clock <= truth).all() for clock in [*self.clock, *self.inbox] if clock is not None)
