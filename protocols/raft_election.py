"""Raft's leader election: no term has two leaders.

A server that times out starts a new term and asks for votes. Each server votes once in a term, and
a majority wins. Logs are left out. It takes five servers to see why votes must be kept as a set:
with three, a candidate's own vote and one other are a majority already.
"""

from dataclasses import dataclass

from mcheck import Agent, Identity, Network, Protocol, action, invariant, on, require, sometimes


@dataclass(frozen=True)
class RequestVote:
    term: int


@dataclass(frozen=True)
class Granted:
    term: int


class Server(Agent):
    durable: tuple[str, ...] = ("term", "voted_for", "led")

    def __init__(self) -> None:
        self.role = "follower"
        self.term = 0
        self.voted_for: Identity | None = None
        self.votes: set[Identity] = set()
        self.led: set[int] = set()  # the terms that it has won; only the properties read this

    def stand(self) -> None:
        self.role, self.term, self.voted_for, self.votes = "candidate", self.term + 1, self.id, {self.id}
        self.broadcast(RequestVote(self.term))

    @on(RequestVote)
    def on_request(self, message: RequestVote, sender: Identity) -> None:
        if message.term > self.term:
            self.role, self.term, self.voted_for, self.votes = "follower", message.term, None, set()
        if message.term == self.term and self.voted_for in (None, sender):
            self.voted_for = sender
            self.send(sender, Granted(self.term))

    def count(self, voter: Identity) -> int:
        self.votes.add(voter)
        return len(self.votes)

    @on(Granted)
    def on_granted(self, message: Granted, sender: Identity) -> None:
        current = self.role == "candidate" and message.term == self.term
        if current and 2 * self.count(sender) > len(self.peers) + 1:
            self.role, self.votes = "leader", set()
            self.led.add(self.term)


class RaftElection(Protocol):
    """Any server may time out at any moment, `elections` times in all."""

    server = Server

    def __init__(
        self, n: int = 5, elections: int = 2, drops: int = 0, duplicates: int = 1, crashes: int = 1
    ) -> None:
        self.net = Network(drops=drops, duplicates=duplicates, crashes=crashes)
        self.servers = self.net.spawn(self.server, n, symmetric=True, name="server")
        self.elections_left = elections

    @action(server=lambda s: s.servers)
    def time_out(self, server: Identity) -> None:
        require(self.elections_left > 0 and self.servers[server].role != "leader")
        self.elections_left -= 1
        self.servers[server].stand()

    @invariant
    def one_leader_per_term(self) -> None:
        terms = [term for server in self.servers.values() for term in server.led]
        assert len(terms) == len(set(terms)), "two servers won the same term"

    @sometimes
    def leadership_changes_hands(self) -> bool:
        return sum(bool(server.led) for server in self.servers.values()) >= 2


class CountingServer(Server):
    def __init__(self) -> None:
        super().__init__()
        self.tally = 0

    def stand(self) -> None:
        super().stand()
        self.tally = 1

    def count(self, voter: Identity) -> int:
        self.tally += 1
        return self.tally


class CountsDuplicates(RaftElection, violates="one_leader_per_term"):
    """The candidate counts votes and not voters, so one that is delivered twice counts twice."""

    server = CountingServer

    def __init__(self, n: int = 5) -> None:
        super().__init__(n, crashes=0)


class ForgetfulServer(Server):
    durable = ("term", "led")


class ForgetsItsVote(RaftElection, violates="one_leader_per_term"):
    """`voted_for` is not on disk, so a server that restarts votes again in the same term."""

    server = ForgetfulServer

    def __init__(self, n: int = 3) -> None:
        super().__init__(n, duplicates=0)
