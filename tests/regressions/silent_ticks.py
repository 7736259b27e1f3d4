"""A bound counts ticks even while no timer runs, though they then change nothing."""

from mcheck import Agent, Network, Protocol, action, eventually, on


class Node(Agent):
    def __init__(self):
        self.served = False
        self.send(self.id, "request")

    @on(str)
    def serve(self, message, sender):
        self.served = True


class Prompt(Protocol):
    def __init__(self):
        self.net = Network()
        [self.node] = self.net.spawn(Node).values()

    @action(idle=True)
    def tick(self):
        self.net.tick()

    @eventually(within=1, counting="tick")
    def served(self):
        return self.node.served


class Slow(Prompt):
    @action(fair="weak")
    def tick(self):
        self.pass_time()

    def pass_time(self):
        self.net.tick()


class SlowButNotOwed(Slow):
    @eventually(after=lambda s: s.node.served, within=1, counting="tick")
    def served(self):
        return self.node.served


EXPECTED = {
    "Prompt": {"served": {"verdict": "holds", "worst_case": 0}, "reference": False},
    "Slow": {"served": "violated", "reference": False},
    "SlowButNotOwed": {"served": "holds", "reference": False},
}
