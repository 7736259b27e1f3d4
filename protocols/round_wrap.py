"""A round counter wraps, and a vote from an old round counts in a new one.

Messages carry the round in a field of fixed width. The real field may have 16 bits; a modulus of 2
has the same bug and shows it in a few steps. The leader gives up on a payment when it times out, and
votes that were only slow are still on their way when their number comes round again.
"""

from dataclasses import dataclass

from mcheck import Agent, Identity, Network, Protocol, action, invariant, on, require, sometimes


@dataclass(frozen=True)
class Propose:
    round: int
    payment: int


@dataclass(frozen=True)
class Vote:
    round: int


class Voter(Agent):
    def __init__(self) -> None:
        self.approved: set[int] = set()

    @on(Propose)
    def on_propose(self, message: Propose, sender: str) -> None:
        self.approved.add(message.payment)
        self.send(sender, Vote(message.round))


class Leader(Agent):
    def __init__(self, voters: frozenset[Identity], modulus: int, payments: int) -> None:
        self.voters, self.modulus, self.payments = voters, modulus, payments
        self.payment = 0
        self.votes: set[Identity] = set()
        self.committed = False

    @property
    def round(self) -> int:
        return self.payment % self.modulus

    @action
    def next_round(self) -> None:
        """The last payment was committed, or else it has timed out and failed."""
        require(self.payment < self.payments)
        self.payment, self.votes, self.committed = self.payment + 1, set(), False
        self.broadcast(Propose(self.round, self.payment), to=self.voters)

    @on(Vote)
    def on_vote(self, message: Vote, sender: Identity) -> None:
        if message.round == self.round:
            self.votes.add(sender)
            self.committed = 2 * len(self.votes) > len(self.voters)


class WrappingCounter(Protocol, violates="majority_approved"):
    """A wider counter only needs more payments: try `--set modulus=3 --set payments=4`."""

    leads = Leader

    def __init__(self, n: int = 3, modulus: int = 2, payments: int = 3, duplicates: int = 0) -> None:
        self.net = Network(drops=1, duplicates=duplicates)
        self.voters = self.net.spawn(Voter, n, symmetric=True)
        [self.leader] = self.net.spawn(
            self.leads, name="leader", voters=frozenset(self.voters), modulus=modulus, payments=payments
        ).values()

    @invariant
    def majority_approved(self) -> None:
        if self.leader.committed:
            count = sum(self.leader.payment in voter.approved for voter in self.voters.values())
            assert 2 * count > len(self.voters), f"a payment was committed that {count} voters approved"

    @sometimes
    def last_payment_commits(self) -> bool:
        return self.leader.committed and self.leader.payment == self.leader.payments


class CarefulLeader(Leader):
    """Uses a number again only when every vote that could carry it has come in."""

    def __init__(self, voters: frozenset[Identity], modulus: int, payments: int) -> None:
        super().__init__(voters, modulus, payments)
        self.awaited: dict[int, frozenset[Identity]] = dict.fromkeys(range(modulus), frozenset())

    def next_round(self) -> None:
        super().next_round()
        require(not self.awaited[self.round])
        self.awaited[self.round] = self.voters

    def on_vote(self, message: Vote, sender: Identity) -> None:
        self.awaited[message.round] -= {sender}
        super().on_vote(message, sender)


class DrainBeforeReuse(WrappingCounter):
    """Safe for any number of payments. The price is that a lost message blocks its number."""

    leads = CarefulLeader


class DrainWithDuplicates(DrainBeforeReuse, violates="majority_approved"):
    """The fix assumes that each vote arrives once. A second copy outlives the wait."""

    def __init__(self, n: int = 3, modulus: int = 2, payments: int = 3) -> None:
        super().__init__(n, modulus, payments, duplicates=1)
