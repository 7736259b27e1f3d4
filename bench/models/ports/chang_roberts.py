"""Chang and Roberts's election on a ring of agents.

Ported from chang_roberts/ChangRoberts in tlaplus/Examples.
"""

from dataclasses import dataclass

from mcheck import Agent, Network, Protocol, action, choose, eventually, invariant, on, require


@dataclass(frozen=True)
class Elect:
    candidate: int


class Node(Agent):
    def __init__(self, size):
        self.next = f"node{(self.index + 1) % size + 1}"
        self.initiator = choose([False, True])
        self.state = "cand" if self.initiator else "lost"
        self.started = False

    @action(fair="weak")
    def start(self):
        require(not self.started)
        self.started = True
        if self.initiator:
            self.send(self.next, Elect(self.index))

    @on(Elect)
    def elect(self, message, sender):
        require(self.started)
        if self.state == "lost" or message.candidate < self.index:
            self.state = "lost"
            self.send(self.next, message)
        elif message.candidate == self.index:
            self.state = "won"


class ChangRoberts(Protocol):
    def __init__(self, n=6):
        self.net = Network()
        self.nodes = self.net.spawn(Node, n, size=n)

    @invariant
    def type_ok(self):
        return all(node.state in ("cand", "lost", "won") for node in self.nodes.values()) and all(
            0 <= message.candidate < len(self.nodes) for _, _, message in self.net.in_flight
        )

    @invariant
    def correctness(self):
        nodes = self.nodes.values()
        return all(
            winner.initiator
            and all(
                o.state == "lost" and (not o.initiator or o.index > winner.index)
                for o in nodes
                if o is not winner
            )
            for winner in nodes
            if winner.state == "won"
        )

    @eventually
    def someone_wins(self):
        nodes = self.nodes.values()
        return any(node.state == "won" for node in nodes) or not any(node.initiator for node in nodes)
