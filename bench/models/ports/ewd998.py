"""Safra's termination detection on a ring, from Dijkstra's EWD 998.

Ported from ewd998/EWD998 in tlaplus/Examples at 32a32c7. Its state constraint is a require after each step.
`Live` adds its liveness property, and `Refines` the safety part of its refinement of
AsyncTerminationDetection.
"""

from dataclasses import dataclass

from mcheck import Protocol, action, choose, eventually, invariant, require, transition


@dataclass
class Token:
    pos: int
    q: int
    black: bool


class EWD998(Protocol):
    def __init__(self, n=3):
        self.n = n
        self.active = [choose([False, True]) for _ in range(n)]
        self.black = [choose([False, True]) for _ in range(n)]
        self.counter = [0] * n
        self.pending = [0] * n
        self.token = Token(choose(range(n)), 0, True)

    def constrain(self):
        require(max(self.counter) <= 3 and max(self.pending) <= 3 and self.token.q <= 9)

    @action(fair="weak")
    def system(self):
        token, i = self.token, self.token.pos
        if i == 0:
            require(token.black or self.black[0] or self.counter[0] + token.q > 0)
            self.token = Token(self.n - 1, 0, False)
        else:
            require(not self.active[i])
            self.token = Token(i - 1, token.q + self.counter[i], token.black or self.black[i])
        self.black[i] = False
        self.constrain()

    @action(i=lambda s: range(s.n))
    def send(self, i):
        require(self.active[i])
        self.counter[i] += 1
        self.pending[choose([j for j in range(self.n) if j != i])] += 1
        self.constrain()

    @action(i=lambda s: range(s.n))
    def receive(self, i):
        require(self.pending[i] > 0)
        self.pending[i] -= 1
        self.counter[i] -= 1
        self.black[i] = self.active[i] = True
        self.constrain()

    @action(i=lambda s: range(s.n))
    def deactivate(self, i):
        require(self.active[i])
        self.active[i] = False
        self.constrain()

    def terminated(self):
        return not any(self.active) and sum(self.pending) == 0

    def detected(self):
        t = self.token
        return (
            t.pos == 0
            and not t.black
            and t.q + self.counter[0] == 0
            and not self.black[0]
            and not self.active[0]
        )

    @invariant
    def termination_detection(self):
        return not self.detected() or self.terminated()

    @invariant
    def safra(self):
        t, cut = self.token, self.token.pos + 1
        assert sum(self.pending) == sum(self.counter), "P0"
        return (
            (not any(self.active[cut:]) and t.q == sum(self.counter[cut:]))
            or sum(self.counter[:cut]) + t.q > 0
            or any(self.black[:cut])
            or t.black
        )


class Live(EWD998):
    @eventually(after=lambda s: s.terminated())
    def liveness(self):
        return self.detected()


class Refines(Live):
    def abstract(self):
        return tuple(self.active), tuple(self.pending), self.detected()

    @transition
    def refines_async_termination_detection(self, before):
        old, new = before.abstract(), self.abstract()
        return old == new or new in abstract_steps(*old)


def put(row, i, value):
    return row[:i] + (value,) + row[i + 1 :]


def abstract_steps(active, pending, detected):
    nodes = range(len(active))
    for i in nodes:
        if active[i]:
            rest = put(active, i, False)
            yield rest, pending, detected
            yield rest, pending, not any(rest) and not any(pending)
            for j in nodes:
                yield active, put(pending, j, pending[j] + 1), detected
        if pending[i]:
            yield put(active, i, True), put(pending, i, pending[i] - 1), detected
    if not any(active) and not any(pending):
        yield active, pending, True
