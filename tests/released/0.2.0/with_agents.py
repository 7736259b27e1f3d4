"""Agents: parcels in flight, queues, faults and timers."""

from typing import NamedTuple

from mcheck import Agent, Network, Protocol, action, at_end, invariant, on, require, sometimes, timer


class Ask(NamedTuple):
    round: int


class Yes(NamedTuple):
    round: int


class Voter(Agent):
    def __init__(self):
        self.asked = 0

    @on(Ask)
    def answer(self, message, sender):
        self.asked += 1
        self.send(sender, Yes(message.round))


class Leader(Agent):
    def __init__(self, voters):
        self.voters = frozenset(voters)
        self.started = self.gave_up = False
        self.votes = 0

    @action
    def start(self):
        require(not self.started)
        self.started = True
        for voter in self.voters:
            self.send(voter, Ask(1))
        self.set_timer("give_up", 0)

    @timer
    def give_up(self):
        self.gave_up = True

    @on(Yes)
    def count(self, message, sender):
        self.votes += 1


class Vote(Protocol):
    def __init__(self, order="any"):
        self.net = Network(order, drops=1, duplicates=1)
        self.voters = self.net.spawn(Voter, 2, symmetric=True)
        (self.leader,) = self.net.spawn(Leader, voters=frozenset(self.voters)).values()

    @invariant
    def no_vote_counts_twice(self):
        return self.leader.votes <= 2

    @invariant
    def votes_were_asked_for(self):
        return not self.leader.votes or any(voter.asked for voter in self.voters.values())

    @sometimes
    def unanimous(self):
        return self.leader.votes == 2


class Crashes(Protocol):
    def __init__(self):
        self.net = Network("fifo", crashes=1)
        self.voters = self.net.spawn(Voter, 1)
        (self.leader,) = self.net.spawn(Leader, voters=frozenset(self.voters)).values()

    @at_end
    def remembers(self):
        return all(voter.asked for voter in self.voters.values())


class Snoop(Protocol):
    """It keeps an envelope, and methods of an agent and of the network."""

    def __init__(self):
        self.net = Network()
        self.voters = self.net.spawn(Voter, 1)
        (self.leader,) = self.net.spawn(Leader, voters=frozenset(self.voters)).values()
        self.seen = self.send = None
        self.heal = self.net.heal

    @action
    def peek(self):
        require(self.seen is None and len(self.net.in_flight) == 1)
        (self.seen,) = self.net.in_flight
        self.send = self.leader.send

    @invariant
    def sees_no_answer(self):
        return self.seen is None or type(self.seen.message) is Ask
