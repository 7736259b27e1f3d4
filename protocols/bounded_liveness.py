"""With a majority healthy and finitely many faults, some proposed value commits within k ticks.

This is Paxos with a rotating leader: round 0 belongs to the first agent, round 1 to the second, and
so on. An agent that times out joins the next round and tells its leader how it last voted. Messages
take less than a tick unless a partition holds them back. Each result gives the true worst case.

The promise is for *some* value: an agent's own proposal may lose every time.
"""

from dataclasses import dataclass

from mcheck import (
    Agent,
    Network,
    Protocol,
    action,
    eventually,
    fault,
    invariant,
    on,
    sometimes,
    timer,
)

LAST_ROUND = 5  # keeps the controls finite; `rounds_do_not_run_out` shows that the others never need it


@dataclass(frozen=True)
class Propose:
    round: int
    value: str


@dataclass(frozen=True)
class Join:
    round: int
    last_vote: Propose | None


@dataclass(frozen=True)
class Vote:
    round: int


class Member(Agent):
    def __init__(self, timeout: int) -> None:
        self.timeout = timeout
        self.last_vote: Propose | None = None
        self.decision: str | None = None
        self.enter(0)
        if self.index == 0:
            self.propose(None)  # nobody can have voted before round 0

    def is_majority(self, others: int) -> bool:
        return 2 * (others + 1) > len(self.peers) + 1

    def enter(self, round: int) -> None:
        self.round = round
        self.joined: dict[str, Propose | None] = {}  # as the leader: who has joined, and their last votes
        self.votes: set[str] = set()
        self.set_timer("time_out", self.timeout)

    def propose(self, latest: Propose | None) -> None:
        self.last_vote = Propose(self.round, latest.value if latest else f"{self.id}'s payment")
        self.broadcast(self.last_vote)

    @timer
    def time_out(self) -> None:
        if self.round < LAST_ROUND:  # otherwise it has failed
            self.enter(self.round + 1)
            leader = f"agent{self.round % (len(self.peers) + 1) + 1}"
            if leader != self.id:
                self.send(leader, Join(self.round, self.last_vote))

    @on(Join)
    def on_join(self, message: Join, sender: str) -> None:
        if message.round > self.round:
            self.enter(message.round)
        if message.round == self.round and not self.is_majority(len(self.joined)):
            self.joined[sender] = message.last_vote
            if self.is_majority(len(self.joined)):
                votes = [vote for vote in (self.last_vote, *self.joined.values()) if vote]
                self.propose(max(votes, key=lambda vote: vote.round, default=None))

    @on(Propose)
    def on_propose(self, message: Propose, sender: str) -> None:
        if message.round >= self.round:
            self.enter(message.round)
            self.last_vote = message
            self.send(sender, Vote(message.round))

    @on(Vote)
    def on_vote(self, message: Vote, sender: str) -> None:
        if self.last_vote and message.round == self.round:
            self.votes.add(sender)
            if self.is_majority(len(self.votes)):
                self.decision = self.last_vote.value


class _Swarm(Protocol):
    def __init__(self, net: Network, n: int, timeout: int = 2) -> None:
        self.net = net
        self.agents = net.spawn(Member, n, name="agent", timeout=timeout)

    def committed(self) -> bool:
        return any(agent.decision for agent in self.agents.values())

    @action(idle=True)
    def tick(self) -> None:
        if not self.committed():  # the story ends at the first commit
            self.time_passes()

    def time_passes(self) -> None:
        self.net.tick()

    @eventually(within=6, counting="tick")
    def some_value_commits(self) -> bool:
        return self.committed()

    @invariant
    def agreement(self) -> bool:
        return len({agent.decision for agent in self.agents.values()} - {None}) <= 1

    @invariant
    def rounds_do_not_run_out(self) -> bool:
        return all(agent.round < LAST_ROUND for agent in self.agents.values())

    @sometimes
    def a_later_leader_commits(self) -> bool:
        return any(agent.decision and agent.index > 0 for agent in self.agents.values())


class StoppedAgent(_Swarm):
    """Any one agent may stop for good, and one message may be lost. Each can cost a round."""

    def __init__(self, n: int = 3, stops: int = 1, drops: int = 1) -> None:
        super().__init__(Network(stops=stops, drops=drops), n)


class BoundTooTight(StoppedAgent, violates="some_value_commits"):
    """One tick less than the worst case."""

    @eventually(within=3, counting="tick")
    def some_value_commits(self) -> bool:
        return self.committed()


class StoppedMajority(StoppedAgent, violates="some_value_commits"):
    """Two of three stop, and the last can never have a majority."""

    def __init__(self, n: int = 3) -> None:
        super().__init__(n, stops=n - n // 2, drops=0)


class HealingPartition(_Swarm):
    """One agent is cut off for `outage` ticks. If another stops, the majority needs it back."""

    def __init__(self, n: int = 3, outage: int = 3) -> None:
        super().__init__(Network(stops=1), n)
        self.outage = outage
        self.heals_in = 0

    @fault(agent=lambda s: s.agents, budget=1)
    def cut_off(self, agent: str) -> None:
        self.net.partition([agent])
        self.heals_in = self.outage

    def time_passes(self) -> None:
        self.net.tick()
        if self.heals_in:
            self.heals_in -= 1
            if not self.heals_in:
                self.net.heal()


class LastingPartition(HealingPartition, violates="some_value_commits"):
    """The cut never heals, so the fault is not a finite one."""

    def time_passes(self) -> None:
        self.net.tick()


class SkewedClocks(_Swarm):
    """A clock may be a tick ahead, so an agent may leave a round early, and one agent may stop."""

    def __init__(self, n: int = 3, skew: int = 1, timeout: int = 2) -> None:
        super().__init__(Network(stops=1, skew=skew), n, timeout)


class TimeoutWithinSkew(SkewedClocks, violates="some_value_commits"):
    """With a timeout no longer than the skew, a fast agent can leave each round before it ends."""

    def __init__(self, n: int = 3, skew: int = 1) -> None:
        super().__init__(n, skew, timeout=skew)
