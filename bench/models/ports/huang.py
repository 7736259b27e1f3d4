"""Huang's detection of termination by weights, which are `Fraction`s.

Ported from Huang/Huang in tlaplus/Examples.
"""

from fractions import Fraction

from mcheck import Protocol, action, choose, constraint, invariant, ltl, require

LEADER = "L"


class Huang(Protocol):
    def __init__(self, workers=3, finest=8):
        self.finest = finest
        self.workers = tuple(f"P{i}" for i in range(1, workers + 1))
        self.procs = (LEADER, *self.workers)
        self.active = {p: p == LEADER for p in self.procs}
        self.weight = {p: Fraction(p == LEADER) for p in self.procs}
        self.inbox = {p: [] for p in self.procs}

    @action(p=lambda s: s.procs, q=lambda s: s.procs, optional=True)
    def send(self, p, q):
        require(self.active[p])
        self.weight[p] /= 2
        self.inbox[q].append(self.weight[p])

    @action(p=lambda s: s.procs, fair="weak")
    def receive(self, p):
        self.weight[p] += self.inbox[p].pop(choose(range(len(self.inbox[p]))))
        if p != LEADER:
            self.active[p] = True

    @action(p=lambda s: s.procs, fair="weak")
    def go_idle(self, p):
        require(self.active[p])
        self.active[p] = False
        if p != LEADER:
            self.inbox[LEADER].append(self.weight[p])
            self.weight[p] = Fraction(0)

    @constraint
    def not_too_fine(self):
        return all(w.denominator <= self.finest for w in self.weight.values())

    @invariant
    def weights_add_up(self):
        weights = [*self.weight.values(), *(w for box in self.inbox.values() for w in box)]
        return all(w.denominator.bit_count() == 1 for w in weights) and sum(weights) == 1

    def detected(self):
        return not self.active[LEADER] and self.weight[LEADER] == 1

    def terminated(self):
        return not any(self.active.values()) and not any(self.inbox.values())

    safe = ltl.always(ltl.implies(detected, ltl.always(terminated)))
    live = ltl.leads_to(terminated, detected)
