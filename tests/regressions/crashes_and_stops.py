"""What a crash or a stop leaves of an agent."""

from mcheck import Agent, Network, Protocol, action, invariant, require, timer

EXPECTED = {
    "TimerOfAStoppedAgent": {"silent": "holds", "reference": False},
    "DurableProperty": {"refused": ["durable", "property"]},
    "AliasOfADurable": {"refused": ["leaves out writer"]},
}


class Alarm(Agent):
    rang = False

    @timer
    def ring(self):
        self.rang = True


class TimerOfAStoppedAgent(Protocol):
    def __init__(self):
        self.net = Network(stops=1)
        self.alarm = self.net.spawn(Alarm)["alarm1"]

    @action
    def wind(self):
        require(self.alarm.stopped)
        self.alarm.set_timer("ring", 0)

    @invariant
    def silent(self):
        return not self.alarm.rang


class Voter(Agent):
    durable = ("term",)

    def __init__(self):
        self._term = 0

    @property
    def term(self):
        return self._term


class DurableProperty(Protocol):
    def __init__(self):
        self.net = Network(crashes=1)
        self.net.spawn(Voter)


class Recorder(Agent):
    durable = ("disk",)

    def __init__(self):
        self.disk = []
        self.writer = {"out": self.disk}


class AliasOfADurable(Protocol):
    def __init__(self):
        self.net = Network(crashes=1)
        self.net.spawn(Recorder)
