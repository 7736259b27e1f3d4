"""Livelock: an agent whose vote was lost retries for ever in a round that the others have left.

Agents send their votes to a chair, and send them again until they hear COMMIT. The chair closes a
round after one tick if a majority has voted, and from then on ignores votes for it. Nothing is ever
wrong with any one state, so no invariant can see this bug. `@eventually` shows it as a loop.
"""

from dataclasses import dataclass

from mcheck import Agent, Network, Protocol, action, eventually, on, sometimes, timer

CHAIR = "chair1"
RETRY, LONGEST_WAIT = 2, 4  # ticks


@dataclass(frozen=True)
class Vote:
    round: int


@dataclass(frozen=True)
class Commit:
    pass


@dataclass(frozen=True)
class MovedOn:
    round: int


class Chair(Agent):
    def __init__(self, quorum: int) -> None:
        self.quorum = quorum
        self.round = 1
        self.votes: set[str] = set()
        self.set_timer("close_round", 1)

    @on(Vote)
    def on_vote(self, message: Vote, sender: str) -> None:
        if message.round < self.round:
            self.too_late(sender)
        elif self.round > 1:
            self.send(sender, Commit())  # whoever joins a later round learns the outcome
        else:
            self.votes.add(sender)

    def too_late(self, voter: str) -> None:
        pass

    @timer
    def close_round(self) -> None:
        if len(self.votes) >= self.quorum:
            self.broadcast(Commit(), to=self.votes)
            self.round, self.votes = self.round + 1, set()
        else:
            self.set_timer("close_round", 1)


class Voter(Agent):
    def __init__(self) -> None:
        self.status = "voting"
        self.round = 1
        self.wait = RETRY
        self.vote()

    def vote(self) -> None:
        self.send(CHAIR, Vote(self.round))
        self.set_timer("retry", self.wait)

    @timer
    def retry(self) -> None:
        self.vote()

    @on(Commit)
    def on_commit(self, message: Commit, sender: str) -> None:
        self.status = "committed"
        self.cancel_timer("retry")


class RetryForEver(Protocol, violates="everyone_commits"):
    chair, voter = Chair, Voter

    def __init__(self, n: int = 3, drops: int = 2) -> None:
        self.net = Network(drops=drops)
        self.chairs = self.net.spawn(self.chair, name="chair", quorum=n // 2 + 1)
        self.voters = self.net.spawn(self.voter, n, name="voter")

    @action(idle=True, fair="weak")
    def tick(self) -> None:
        self.net.tick()

    @eventually
    def everyone_commits(self) -> bool:
        return all(voter.status == "committed" for voter in self.voters.values())


class PatientVoter(Voter):
    def retry(self) -> None:
        self.wait = min(2 * self.wait, LONGEST_WAIT)
        self.vote()


class BackoffAlone(RetryForEver, violates="everyone_commits"):
    """Backing off makes the loop slower. It is still the wrong round."""

    voter = PatientVoter


class HelpfulChair(Chair):
    def too_late(self, voter: str) -> None:
        self.send(voter, MovedOn(self.round))


class ReturningVoter(PatientVoter):
    @on(MovedOn)
    def on_moved_on(self, message: MovedOn, sender: str) -> None:
        self.round = message.round  # it votes there when its backoff runs out


class ReenterWithBackoff(RetryForEver):
    """The chair tells a late voter which round is open, and the voter's next retry goes there."""

    chair, voter = HelpfulChair, ReturningVoter

    @sometimes
    def someone_reenters(self) -> bool:
        return any(voter.round > 1 and voter.status == "committed" for voter in self.voters.values())
