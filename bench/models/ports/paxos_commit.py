"""Gray and Lamport's Paxos Commit, with two resource managers, three acceptors and two ballots.

Ported from transaction_commit/PaxosCommit in tlaplus/Examples at 32a32c7. `consistent` is the invariant of
TCommit, in the same directory.
"""

from collections import namedtuple
from itertools import combinations

from mcheck import Protocol, action, choose, invariant, require

Msg = namedtuple("Msg", "kind rm bal val acc last", defaults=(None,) * 5)
RMS, ACCEPTORS, BALLOTS = ("r1", "r2"), ("a1", "a2", "a3"), (0, 1)
MAJORITIES = list(combinations(ACCEPTORS, 2))


class PaxosCommit(Protocol):
    def __init__(self):
        self.rm = dict.fromkeys(RMS, "working")
        self.acc = {(r, a): {"mbal": 0, "bal": -1, "val": "none"} for r in RMS for a in ACCEPTORS}
        self.msgs = set()

    @action(r=RMS, vote=("prepared", "aborted"))
    def vote(self, r, vote):
        require(self.rm[r] == "working")
        self.rm[r] = vote
        self.msgs.add(Msg("2a", r, 0, vote))

    @action(r=RMS, outcome=("committed", "aborted"))
    def learn(self, r, outcome):
        require(Msg(outcome) in self.msgs)
        self.rm[r] = outcome

    @action(b=BALLOTS[1:], r=RMS)
    def phase1a(self, b, r):
        self.msgs.add(Msg("1a", r, b))

    @action(b=BALLOTS[1:], r=RMS, quorum=MAJORITIES)
    def phase2a(self, b, r, quorum):
        require(not any(m.kind == "2a" and m.bal == b and m.rm == r for m in self.msgs))
        promises = [m for m in self.msgs if m.kind == "1b" and m.rm == r and m.bal == b and m.acc in quorum]
        require({m.acc for m in promises} == set(quorum))
        last, val = max((m.last, m.val) for m in promises)
        self.msgs.add(Msg("2a", r, b, "aborted" if last == -1 else val))

    def decided(self, r, val):
        return any(all(Msg("2b", r, b, val, a) in self.msgs for a in q) for b in BALLOTS for q in MAJORITIES)

    @action
    def commit(self):
        require(all(self.decided(r, "prepared") for r in RMS))
        self.msgs.add(Msg("committed"))

    @action
    def abort(self):
        require(any(self.decided(r, "aborted") for r in RMS))
        self.msgs.add(Msg("aborted"))

    @action(a=ACCEPTORS)
    def phase1b(self, a):
        m = choose([m for m in self.msgs if m.kind == "1a"])
        me = self.acc[m.rm, a]
        require(me["mbal"] < m.bal)
        me["mbal"] = m.bal
        self.msgs.add(Msg("1b", m.rm, m.bal, me["val"], a, me["bal"]))

    @action(a=ACCEPTORS)
    def phase2b(self, a):
        m = choose([m for m in self.msgs if m.kind == "2a"])
        me = self.acc[m.rm, a]
        require(me["mbal"] <= m.bal)
        me.update(mbal=m.bal, bal=m.bal, val=m.val)
        self.msgs.add(Msg("2b", m.rm, m.bal, m.val, a))

    @invariant
    def consistent(self):
        return not {"committed", "aborted"} <= set(self.rm.values())


class WithTypeOK(PaxosCommit):
    @invariant
    def type_ok(self):
        return (
            all(v in ("working", "prepared", "committed", "aborted") for v in self.rm.values())
            and all(s["mbal"] in BALLOTS and s["bal"] in (-1, *BALLOTS) for s in self.acc.values())
            and all(
                m.kind in ("committed", "aborted") or (m.rm in RMS and m.bal in BALLOTS) for m in self.msgs
            )
        )
