"""An election by terms and majorities, as Raft has. Its agents send pydantic models."""

from pydantic import BaseModel, Field

from mcheck import Agent, Network, Protocol, action, invariant, on, require


class Message(BaseModel, frozen=True):
    term: int = Field(ge=1)


class RequestVote(Message):
    pass


class Vote(Message):
    pass


class Node(Agent):
    def __init__(self, terms):
        self.terms, self.term, self.votes = terms, 0, 0

    @action
    def stand(self):
        require(self.term < self.terms)
        self.term, self.votes = self.term + 1, 1
        for peer in self.peers:
            self.send(peer, RequestVote(term=self.term))

    @on(RequestVote)
    def asked(self, message, sender):
        if message.term > self.term:
            self.term, self.votes = message.term, 0
            self.send(sender, Vote(**message.model_dump()))

    @on(Vote)
    def counted(self, message, sender):
        if message.term == self.term:
            self.votes += 1


class Election(Protocol):
    def __init__(self, n=3, terms=3):
        self.net = Network()
        self.nodes = self.net.spawn(Node, n, terms=terms)

    @invariant
    def one_leader_a_term(self):
        terms = [node.term for node in self.nodes.values() if 2 * node.votes > len(self.nodes)]
        return len(terms) == len(set(terms))

    @invariant
    def no_message_is_from_the_future(self):
        return all(message.term <= self.nodes[sender].term for sender, _, message in self.net.in_flight)
