"""The ports whose originals have formulas, a constraint or a refinement, with those as they are published.

Each replaces the stand-ins of the port that it extends. All are from tlaplus/Examples at 32a32c7.
"""

import alternating_bit
import bcast_byz
import coffee_can
import ewd998
import token_ring

from mcheck import Fairness, Protocol, action, choose, constraint, ltl, refines, require


class TokenRing(token_ring.TokenRing):
    stabilises = ltl.eventually(ltl.always(lambda s: s.unique()))
    stays_stable = None


class CoffeeCan(coffee_can.CoffeeCan):
    _even = ltl.now(lambda s: s.white % 2 == 0)
    last_bean = ltl.implies(_even, ltl.eventually(lambda s: (s.black, s.white) == (1, 0))) & ltl.implies(
        ~_even, ltl.eventually(lambda s: (s.black, s.white) == (0, 1))
    )


class Broadcast(bcast_byz.Broadcast):
    correctness = ltl.implies(
        lambda s: s.everyone("V1"), ltl.eventually(lambda s: any(s.pc[p] == "AC" for p in s.correct))
    )
    relay = ltl.leads_to(lambda s: any(s.pc[p] == "AC" for p in s.correct), lambda s: s.everyone("AC"))
    unforgeable = ltl.implies(
        lambda s: s.everyone("V0"), ltl.always(lambda s: all(s.pc[p] != "AC" for p in s.correct))
    )


class _Handshake(Protocol):
    """ABCorrectness: the alternating bit protocol with no channels."""

    def __init__(self):
        self.s_bit = self.s_ack = self.r_bit = choose((0, 1))
        self.sent, self.rcvd = choose(alternating_bit.DATA), choose(alternating_bit.DATA)

    @action(d=alternating_bit.DATA, optional=True)
    def send_new(self, d):
        require(self.s_ack == self.s_bit)
        self.sent, self.s_bit = d, 1 - self.s_bit

    @action(fair="weak")
    def receive(self):
        require(self.r_bit != self.s_bit)
        self.r_bit, self.rcvd = self.s_bit, self.sent

    @action(fair="weak")
    def receive_ack(self):
        self.s_ack = self.r_bit


class AlternatingBit(alternating_bit.AlternatingBit):
    abstract_receive_is_fair = abstract_ack_is_fair = None

    def put(self, queue, item):
        queue.append(item)

    @constraint
    def short_queues(self):
        return len(self.msgs) <= self.room and len(self.acks) <= self.room

    @refines(_Handshake)
    def refines(self):
        return {
            "s_bit": self.s_bit,
            "s_ack": self.s_ack,
            "r_bit": self.r_bit,
            "sent": self.sent,
            "rcvd": self.rcvd,
        }


class _TerminationDetection(Protocol):
    """AsyncTerminationDetection: some oracle notices that all is quiet."""

    def __init__(self, n):
        self.active = [choose([False, True]) for _ in range(n)]
        self.pending = [0] * n
        self.detected = choose([False, self.terminated()])

    def terminated(self):
        return not any(self.active) and not any(self.pending)

    @action(i=lambda s: range(len(s.active)), optional=True)
    def deactivate(self, i):
        require(self.active[i])
        self.active[i] = False
        self.detected = choose([self.detected, self.terminated()])

    @action(i=lambda s: range(len(s.active)), optional=True)
    def send(self, i):
        require(self.active[i])
        self.pending[choose(range(len(self.pending)))] += 1

    @action(i=lambda s: range(len(s.active)), optional=True)
    def receive(self, i):
        require(self.pending[i])
        self.pending[i] -= 1
        self.active[i] = True

    @action(fair="weak")
    def detect(self):
        require(self.terminated())
        self.detected = True


class Constrained(ewd998.EWD998):
    def constrain(self):
        pass

    @constraint
    def small(self):
        return max(self.counter) <= 3 and max(self.pending) <= 3 and self.token.q <= 9


class Live(Constrained):
    liveness = ltl.leads_to(lambda s: s.terminated(), lambda s: s.detected())


class Grouped(Live):
    """`system` in its two parts, as the original has it."""

    system, passing = None, Fairness("weak")

    @action(fair=passing)
    def initiate_probe(self):
        require(self.token.pos == 0)
        ewd998.EWD998.system(self)

    @action(fair=passing)
    def pass_token(self):
        require(self.token.pos != 0)
        ewd998.EWD998.system(self)


class Refines(Constrained):
    @refines(_TerminationDetection, n=3)
    def detects_termination(self):
        return {"active": self.active, "pending": self.pending, "detected": self.detected()}


class RefinesWithTwo(Refines):
    def __init__(self, n=2):
        super().__init__(n)

    @refines(_TerminationDetection, n=2)
    def detects_termination(self):
        return super().detects_termination()
