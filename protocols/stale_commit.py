"""A delayed COMMIT from an earlier round is applied to the current one.

A leader puts one payment after another to the vote. A follower holds the payment that it last voted
on until it hears COMMIT. If it does not check which round the COMMIT is for, it pays something that
the swarm has not decided, and may never decide.
"""

from dataclasses import dataclass
from typing import Literal

from mcheck import Agent, Identity, Network, Protocol, action, invariant, on, require, sometimes


@dataclass(frozen=True)
class Propose:
    round: int  # each round is about one payment


@dataclass(frozen=True)
class Vote:
    round: int


@dataclass(frozen=True)
class Commit:
    round: int


class Leader(Agent):
    def __init__(self, followers: frozenset[Identity], rounds: int) -> None:
        self.followers, self.rounds = followers, rounds
        self.round = 0
        self.votes: set[Identity] = set()
        self.committed: set[int] = set()

    @action
    def next_round(self) -> None:
        """The last round was committed, or else it has timed out and failed."""
        require(self.round < self.rounds)
        self.round, self.votes = self.round + 1, set()
        self.broadcast(Propose(self.round), to=self.followers)

    @on(Vote)
    def on_vote(self, message: Vote, sender: Identity) -> None:
        if message.round == self.round and self.round not in self.committed:
            self.votes.add(sender)
            if 2 * len(self.votes) > len(self.followers):
                self.committed.add(self.round)
                self.broadcast(Commit(self.round), to=self.followers)


class Follower(Agent):
    def __init__(self) -> None:
        self.round = 0
        self.paid: set[int] = set()

    @on(Propose)
    def on_propose(self, message: Propose, sender: str) -> None:
        if message.round > self.round:
            self.round = message.round
            self.send(sender, Vote(self.round))

    @on(Commit)
    def on_commit(self, message: Commit, sender: str) -> None:
        if message.round == self.round:
            self.paid.add(self.round)


class CheckedRound(Protocol):
    follower = Follower
    order: Literal["any", "fifo"] = "any"

    def __init__(self, n: int = 3, rounds: int = 2, drops: int = 1) -> None:
        self.net = Network(order=self.order, drops=drops)
        self.followers = self.net.spawn(self.follower, n, symmetric=True, name="follower")
        [self.leader] = self.net.spawn(Leader, followers=frozenset(self.followers), rounds=rounds).values()

    @invariant(follower=lambda s: s.followers)
    def pays_only_what_was_committed(self, follower: Identity) -> None:
        assert self.followers[follower].paid <= self.leader.committed, "it paid an uncommitted payment"

    @sometimes
    def someone_pays_everything(self) -> bool:
        return any(len(follower.paid) == self.leader.rounds for follower in self.followers.values())


class TrustingFollower(Follower):
    def on_commit(self, message: Commit, sender: str) -> None:
        if self.round:
            self.paid.add(self.round)


class StaleCommit(CheckedRound, violates="pays_only_what_was_committed"):
    """The proposal for round 2 overtakes the COMMIT for round 1."""

    follower = TrustingFollower


class OrderedDelivery(StaleCommit):
    """Over a connection that keeps order and loses nothing, the bug cannot show."""

    order = "fifo"

    def __init__(self, n: int = 3, rounds: int = 2) -> None:
        super().__init__(n, rounds, drops=0)


class OrderedButLossy(StaleCommit, violates="pays_only_what_was_committed"):
    """Order is not enough. Lose one proposal, and its COMMIT lands on the round before."""

    order = "fifo"
