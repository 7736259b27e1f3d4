"""What a crash or a stop leaves of an agent."""

from mcheck import Agent, Network, Protocol, action, invariant, require, timer

EXPECTED = {
    "TimerOfAStoppedAgent": {"silent": "holds", "reference": False},
    "GivenAndAdded": {"forgets_its_own": "holds", "log_is_shared": "holds", "states": 5, "reference": False},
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


class Worker(Agent):
    def __init__(self, todo, log):
        self.todo, self.log = todo, log

    @action(budget=1)
    def work(self):
        self.done.append(self.todo.pop())
        self.log.append("worked")


class GivenAndAdded(Protocol):
    """The states: at first, after work, after a crash, and after both in either order."""

    def __init__(self):
        self.net, self.log = Network(crashes=1), []
        self.worker = self.net.spawn(Worker, todo=[1], log=self.log)["worker1"]
        self.worker.done = []

    @invariant
    def forgets_its_own(self):
        return self.worker.todo + self.worker.done == [1]

    @invariant
    def log_is_shared(self):
        return self.worker.log is self.log and (self.log == ["worked"] or not self.worker.done)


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
