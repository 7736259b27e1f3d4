"""Split brain: one delay and one fast clock make two agents commit different values.

A swarm votes on a payment. The agent that got the request leads a round for "pay". An agent that
waits too long for the outcome leads a new round for "refuse". The naive vote is safe only while its
timeout is long enough, and so is its most popular fix. Paxos is safe whatever the timing.

    mcheck verify protocols/swarm_vote.py::NaiveVote --sweep skew=0..1 --sweep delays=0..1
    mcheck verify protocols/swarm_vote.py::Paxos --set n=5 --set drops=0 --set duplicates=0
"""

from dataclasses import dataclass

from mcheck import (
    Agent,
    Identity,
    Network,
    Protocol,
    action,
    fault,
    invariant,
    on,
    require,
    sometimes,
    timer,
)

TIMEOUT = 2  # ticks


@dataclass(frozen=True)
class Propose:
    round: int
    value: str


@dataclass(frozen=True)
class Vote:
    round: int


@dataclass(frozen=True)
class Commit:
    value: str


class Member(Agent):
    """What all three designs share: a leader commits its proposal once a majority has voted for it."""

    def __init__(self) -> None:
        self.status = "idle"  # then "voting", and at last "committed" or "failed"
        self.round = 0  # the highest that it has taken part in
        self.proposal: Propose | None = None  # while it leads a round
        self.votes: set[Identity] = set()
        self.decision: str | None = None

    def lead(self, value: str) -> None:
        raise NotImplementedError

    def is_majority(self, agents: set[Identity]) -> bool:
        return 2 * len(agents) > len(self.peers) + 1

    def propose(self, value: str, to: set[Identity] | None = None) -> None:
        self.proposal, self.votes = Propose(self.round, value), {self.id}
        self.broadcast(self.proposal, to)

    @on(Vote)
    def on_vote(self, message: Vote, sender: Identity) -> None:
        if self.proposal and message.round == self.proposal.round:
            self.votes.add(sender)
            if self.is_majority(self.votes):
                self.win(self.proposal.value)

    def win(self, value: str) -> None:
        self.commit(value)

    def commit(self, value: str) -> None:
        self.status, self.decision = "committed", value
        self.proposal, self.votes = None, set()


class _Swarm(Protocol):
    def __init__(self, net: Network, member: type[Member], n: int) -> None:
        self.net = net
        self.agents = net.spawn(member, n, symmetric=True, name="agent")

    @action(agent=lambda s: s.agents, budget=1)
    def request(self, agent: Identity) -> None:
        self.agents[agent].lead("pay")

    @invariant
    def agreement(self) -> None:
        decisions = {agent.decision for agent in self.agents.values()} - {None}
        assert len(decisions) <= 1, "two agents committed different values"

    @sometimes
    def someone_pays(self) -> bool:
        return any(agent.decision == "pay" for agent in self.agents.values())


# 1. The naive vote: one vote for each round, and a new round on a timeout.


class NaiveMember(Member):
    last_round = 2

    def __init__(self) -> None:
        super().__init__()
        self.voted: set[int] = set()

    def join(self, round: int) -> None:
        self.status, self.round = "voting", max(self.round, round)
        self.voted.add(round)
        self.set_timer("time_out", TIMEOUT)

    def lead(self, value: str) -> None:
        self.join(self.round + 1)
        self.propose(value)

    def may_vote(self, round: int) -> bool:
        return round not in self.voted

    @on(Propose)
    def on_propose(self, message: Propose, sender: Identity) -> None:
        if self.status in ("idle", "voting") and self.may_vote(message.round):
            self.join(message.round)
            self.send(sender, Vote(message.round))

    def win(self, value: str) -> None:
        self.commit(value)
        self.cancel_timer("time_out")
        self.broadcast(Commit(value))

    @on(Commit)
    def on_commit(self, message: Commit, sender: Identity) -> None:
        if self.status != "committed":
            self.commit(message.value)
            self.cancel_timer("time_out")

    @timer
    def time_out(self) -> None:
        if self.round < self.last_round:
            self.lead("refuse")
        else:
            self.status = "failed"


class NaiveVote(_Swarm, violates="agreement"):
    """Messages take no time, but for `delays` ticks in all. A clock may be `skew` ticks fast."""

    member = NaiveMember

    def __init__(self, n: int = 3, skew: int = 1, delays: int = 1) -> None:
        super().__init__(Network(skew=skew), self.member, n)
        self.delays_left = delays

    @action(idle=True)
    def tick(self) -> None:
        self.net.tick()

    @fault
    def delay(self) -> None:
        """A tick passes although messages are in flight."""
        require(self.delays_left > 0)
        self.delays_left -= 1
        self.net.tick()


class PerfectClocks(NaiveVote):
    """The timeout outlasts the delay, so the same code passes. This is all that a test would see."""

    def __init__(self, n: int = 3, delays: int = 1) -> None:
        super().__init__(n, 0, delays)


# 2. The popular fix: take part only in the highest round seen.


class HighestRoundMember(NaiveMember):
    def may_vote(self, round: int) -> bool:
        return round > self.round

    def join(self, round: int) -> None:
        super().join(round)
        self.proposal, self.votes = None, set()  # give up any earlier round of its own


class HighestRound(NaiveVote, violates="agreement"):
    """It does not help: the earlier round may have won already, and the new leader never asks."""

    member = HighestRoundMember


# 3. Paxos: a new leader first asks a majority what they last voted for, and adopts the latest.


@dataclass(frozen=True)
class Prepare:
    round: int


@dataclass(frozen=True)
class Promise:
    round: int
    last_vote: Propose | None


class PaxosMember(Member):
    """An agent promises each round to one leader, so no round has two proposals.

    A leader proposes to the majority that has promised.
    """

    durable: tuple[str, ...] = ("round", "last_vote", "decision")

    def __init__(self) -> None:
        super().__init__()
        self.last_vote: Propose | None = None
        self.candidate: Propose | None = None  # while it collects promises: what it would propose
        self.promises: set[Identity] = set()

    def join(self, round: int) -> None:
        self.status, self.round = "committed" if self.decision else "voting", round
        self.proposal, self.votes = None, set()
        self.candidate, self.promises = None, set()

    def lead(self, value: str) -> None:
        require(self.decision is None)
        self.join(self.round + 1)
        self.candidate, self.promises = self.last_vote or Propose(0, value), {self.id}
        self.broadcast(Prepare(self.round))

    @on(Prepare)
    def on_prepare(self, message: Prepare, sender: Identity) -> None:
        if message.round > self.round:
            self.join(message.round)
            self.send(sender, Promise(message.round, self.last_vote))

    @on(Promise)
    def on_promise(self, message: Promise, sender: Identity) -> None:
        if self.candidate and message.round == self.round:
            if message.last_vote and message.last_vote.round > self.candidate.round:
                self.candidate = message.last_vote
            self.promises.add(sender)
            if self.is_majority(self.promises):
                self.propose(self.candidate.value, to=self.promises - {self.id})
                self.last_vote, self.candidate, self.promises = self.proposal, None, set()

    @on(Propose)
    def on_propose(self, message: Propose, sender: Identity) -> None:
        if message.round >= self.round:
            self.join(message.round)
            self.last_vote = message
            self.send(sender, Vote(message.round))


class Paxos(_Swarm):
    """Any agent may time out at any moment, which covers every delay and every clock.

    Only leaders commit. An agent that wants to know the outcome leads a round.
    """

    member = PaxosMember

    def __init__(
        self, n: int = 3, timeouts: int = 1, drops: int | None = 1, duplicates: int = 1, crashes: int = 0
    ) -> None:
        super().__init__(Network(drops=drops, duplicates=duplicates, crashes=crashes), self.member, n)
        self.timeouts, self.timeouts_left = timeouts, 0

    def request(self, agent: Identity) -> None:
        super().request(agent)
        self.timeouts_left = self.timeouts

    @fault(agent=lambda s: s.agents)
    def time_out(self, agent: Identity) -> None:
        require(self.timeouts_left > 0)
        self.timeouts_left -= 1
        self.agents[agent].lead("refuse")

    @sometimes
    def two_leaders_commit(self) -> bool:
        return sum(agent.decision is not None for agent in self.agents.values()) >= 2


class ForgetfulMember(PaxosMember):
    durable = ("round", "decision")


class ForgetfulPaxos(Paxos, violates="agreement"):
    """An agent restarts, and its last vote was not on disk."""

    member = ForgetfulMember

    def __init__(self, n: int = 3) -> None:
        super().__init__(n, drops=0, duplicates=0, crashes=1)
