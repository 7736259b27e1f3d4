"""One round of voting, written with agents. Start here to learn `Agent` and `Network`.

Each proposer stands for its own value. A voter backs the first that asks, and a proposer with a
majority tells everyone to commit. It has exactly the states of lossy_vote.py, where the network
is written out by hand.
"""

from dataclasses import dataclass

from mcheck import Agent, Identity, Network, Protocol, action, invariant, on, require, sometimes


@dataclass(frozen=True)
class Ask:
    pass


@dataclass(frozen=True)
class Vote:
    pass


@dataclass(frozen=True)
class Commit:
    pass


class Voter(Agent):
    def __init__(self) -> None:
        self.voted: Identity | None = None
        self.decided: Identity | None = None

    @on(Ask)
    def on_ask(self, message: Ask, sender: Identity) -> None:
        if self.voted is None:
            self.voted = sender
            self.send(sender, Vote())

    @on(Commit)
    def on_commit(self, message: Commit, sender: Identity) -> None:
        self.decided = sender


class Proposer(Agent):
    durable = ("phase", "tally")

    def __init__(self, voters: frozenset[Identity]) -> None:
        self.voters = voters
        self.phase = "idle"
        self.tally = 0

    @action
    def propose(self) -> None:
        require(self.phase == "idle")
        self.phase = "collecting"
        self.broadcast(Ask(), to=self.voters)

    @on(Vote)
    def on_vote(self, message: Vote, sender: Identity) -> None:
        if self.phase == "collecting":
            self.tally += 1
            if self.tally > len(self.voters) // 2:
                self.phase = "committed"
                self.broadcast(Commit(), to=self.voters)


class LossyVote(Protocol):
    """Any number of messages may be lost, and the rest arrive in any order."""

    def __init__(self, n: int = 3, proposers: int = 2) -> None:
        self.net = self.network()
        self.voters = self.net.spawn(Voter, n, symmetric=True)
        self.proposers = self.net.spawn(Proposer, proposers, symmetric=True, voters=frozenset(self.voters))

    def network(self) -> Network:
        return Network(drops=None)

    @invariant
    def one_winner(self) -> None:
        winners = {proposer.id for proposer in self.proposers.values() if proposer.phase == "committed"}
        winners |= {voter.decided for voter in self.voters.values() if voter.decided}
        assert len(winners) <= 1, "two proposers won"

    @sometimes
    def everyone_decides(self) -> bool:
        return all(voter.decided for voter in self.voters.values())


class ForgetfulVoter(LossyVote, violates="one_winner"):
    """A voter restarts, and `voted` is not among its durable attributes."""

    def network(self) -> Network:
        return Network(drops=None, crashes=1)


class DuplicatedVote(LossyVote, violates="one_winner"):
    """The network delivers one vote twice. The tally counts votes, not voters."""

    def network(self) -> Network:
        return Network(drops=None, duplicates=1)
