"""Lamport's distributed mutual exclusion, with logical clocks and FIFO channels.

Ported from lamport_mutex/MCLamportMutex in tlaplus/Examples at 32a32c7. Its constraint on the clocks is a
require.
"""

from mcheck import Protocol, action, invariant, require

ACK, REL = ("ack", 0), ("rel", 0)


class LamportMutex(Protocol):
    def __init__(self, n=3, max_clock=6):
        self.procs = range(n)
        self.max_clock = max_clock
        self.clock = [1] * n
        self.req = [[0] * n for _ in range(n)]
        self.ack = [set() for _ in range(n)]
        self.net = {(p, q): [] for p in range(n) for q in range(n) if p != q}
        self.crit = set()

    def broadcast(self, p, message):
        for q in self.procs:
            if q != p:
                self.net[p, q].append(message)

    @action(p=lambda s: s.procs)
    def request(self, p):
        require(self.req[p][p] == 0)
        self.req[p][p] = self.clock[p]
        self.broadcast(p, ("req", self.clock[p]))
        self.ack[p] = {p}

    @action(p=lambda s: s.procs, q=lambda s: s.procs)
    def receive(self, p, q):
        require(p != q and self.net[q, p])
        kind, stamp = self.net[q, p].pop(0)
        if kind == "req":
            self.req[p][q] = stamp
            self.clock[p] = max(stamp, self.clock[p]) + 1
            self.net[p, q].append(ACK)
            require(self.clock[p] <= self.max_clock)  # CONSTRAINT
        elif kind == "ack":
            self.ack[p].add(q)
        else:
            self.req[p][q] = 0

    @action(p=lambda s: s.procs)
    def enter(self, p):
        require(self.ack[p] == set(self.procs))
        known = self.req[p]
        require(all(known[q] == 0 or (known[p], p) < (known[q], q) for q in self.procs if q != p))
        self.crit.add(p)

    @action(p=lambda s: s.procs)
    def leave(self, p):
        require(p in self.crit)
        self.crit.remove(p)
        self.broadcast(p, REL)
        self.req[p][p] = 0
        self.ack[p] = set()

    @invariant
    def mutex(self):
        return len(self.crit) <= 1

    @invariant
    def bounded_network(self):
        return all(len(queue) <= 3 for queue in self.net.values())

    @invariant
    def type_ok(self):
        return (
            all(c >= 1 for c in self.clock)
            and all(r >= 0 for row in self.req for r in row)
            and all(a <= set(self.procs) for a in self.ack)
            and all(kind in ("req", "ack", "rel") for queue in self.net.values() for kind, _ in queue)
            and self.crit <= set(self.procs)
        )
