"""Srikanth and Toueg's reliable broadcast among n processes, f of them Byzantine.

Ported from bcastByz/bcastByz in tlaplus/Examples at 32a32c7. Only steps on correct senders' messages are
fair, so the step appears twice. There, correctness and unforgeability have a premise about the initial state.
Here they are a leads-to and a @transition, which are equivalent to them for this protocol only.
"""

from itertools import combinations

from mcheck import Protocol, action, choose, eventually, transition


def subsets(items):
    items = sorted(items)
    return [frozenset(c) for k in range(len(items) + 1) for c in combinations(items, k)]


class Broadcast(Protocol):
    def __init__(self, n=4, t=1, f=1):
        self.n, self.t = n, t
        self.faulty = frozenset(choose(list(combinations(range(n), f))))
        self.correct = [p for p in range(n) if p not in self.faulty]
        self.pc = [choose(("V0", "V1")) for _ in range(n)]
        self.heard = [set() for _ in range(n)]
        self.sent = set()

    def step(self, senders):
        p = choose(self.correct)
        self.heard[p] |= choose(subsets(senders))
        count, pc, moves = len(self.heard[p]), self.pc[p], []
        if pc == "V1" or (pc == "V0" and self.n - 2 * self.t <= count < self.n - self.t):
            moves.append("SE")
        if pc != "AC" and count >= self.n - self.t:
            moves.append("AC")
        self.pc[p] = choose(moves)
        self.sent.add(p)

    @action(fair="weak")
    def honest_step(self):
        self.step(self.sent)

    @action(optional=True)
    def any_step(self):
        self.step(self.sent | self.faulty)

    def everyone(self, pc):
        return all(self.pc[p] == pc for p in self.correct)

    @eventually(after=lambda s: s.everyone("V1"))
    def correctness(self):
        return self.everyone("AC")

    @eventually(after=lambda s: any(s.pc[p] == "AC" for p in s.correct))
    def relay(self):
        return self.everyone("AC")

    @transition
    def unforgeable(self, before):
        return self.everyone("V0") or not before.everyone("V0")
