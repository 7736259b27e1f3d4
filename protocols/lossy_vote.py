"""One round of voting over a network that reorders and loses messages.

Each proposer stands for its own value. A voter backs the first that asks, and a proposer with a
majority tells everyone to commit. Each message is sent at most once, so the network is a set.
"""

from mcheck import Identity, Protocol, Symmetric, action, fault, invariant, require

Message = tuple[str, Identity, Identity]  # the kind, the proposer and the voter


class LossyVote(Protocol):
    def __init__(self, n: int = 3, proposers: int = 2) -> None:
        self.voters = Symmetric("voter", n)
        self.proposers = Symmetric("proposer", proposers)
        self.quorum = n // 2 + 1
        self.phase = dict.fromkeys(self.proposers, "idle")
        self.tally = dict.fromkeys(self.proposers, 0)
        self.voted: dict[Identity, Identity] = {}  # voter to proposer
        self.decided: dict[Identity, Identity] = {}
        self.net: set[Message] = set()

    def broadcast(self, kind: str, p: Identity) -> None:
        for v in self.voters:
            self.net.add((kind, p, v))

    def receive(self, message: Message) -> None:
        require(message in self.net)
        self.net.remove(message)

    @action(p=lambda s: s.proposers)
    def propose(self, p: Identity) -> None:
        require(self.phase[p] == "idle")
        self.phase[p] = "collecting"
        self.broadcast("ask", p)

    @action(p=lambda s: s.proposers, v=lambda s: s.voters)
    def on_ask(self, p: Identity, v: Identity) -> None:
        self.receive(("ask", p, v))
        if v not in self.voted:
            self.voted[v] = p
            self.net.add(("vote", p, v))

    @action(p=lambda s: s.proposers, v=lambda s: s.voters)
    def on_vote(self, p: Identity, v: Identity) -> None:
        self.receive(("vote", p, v))
        if self.phase[p] == "collecting":
            self.tally[p] += 1
            if self.tally[p] == self.quorum:
                self.phase[p] = "committed"
                self.broadcast("commit", p)

    @action(p=lambda s: s.proposers, v=lambda s: s.voters)
    def on_commit(self, p: Identity, v: Identity) -> None:
        self.receive(("commit", p, v))
        self.decided[v] = p

    @fault(message=lambda s: s.net)
    def drop(self, message: Message) -> None:
        self.net.remove(message)

    def won(self, p: Identity) -> bool:
        return self.phase[p] == "committed" or p in self.decided.values()

    @invariant
    def one_winner(self) -> None:
        assert sum(self.won(p) for p in self.proposers) <= 1, "two proposers won"


class ForgetfulVoter(LossyVote, violates="one_winner"):
    """A voter restarts, and its vote was not on disk."""

    @fault(budget=1, v=lambda s: s.voters)
    def restart(self, v: Identity) -> None:
        require(v in self.voted)
        del self.voted[v]


class DuplicatedVote(LossyVote, violates="one_winner"):
    """The network delivers one vote twice. The tally counts votes, not voters."""

    @fault(budget=1, p=lambda s: s.proposers, v=lambda s: s.voters)
    def duplicate(self, p: Identity, v: Identity) -> None:
        self.on_vote(p, v)
        self.net.add(("vote", p, v))
