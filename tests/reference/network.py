"""Plain stand-ins for `mcheck.Agent` and `mcheck.Network`, which share no code with them.

The messages in flight are one list, oldest first. `reference.agents` has the steps.
"""

import copy

from mcheck import Symmetric, require


class Agent:
    __slots__ = ("__dict__", "id", "index", "network", "peers")
    durable = ()

    @property
    def stopped(self):
        return self.id in self.network.stopped

    def send(self, to, message):
        if to not in self.network.stopped:
            self.network.in_flight.append((self.id, to, message))

    def broadcast(self, message, to=None):
        for recipient in self.peers if to is None else to:
            self.send(recipient, message)

    def set_timer(self, name, ticks):
        self.network.timers[self.id][name] = ticks

    def cancel_timer(self, name):
        self.network.timers[self.id].pop(name, None)


class Network:
    def __init__(self, order="any", drops=0, duplicates=0, crashes=0, stops=0, *, skew=0, capacity=None):
        self.fifo = order == "fifo"
        self.left = {"drop": drops, "duplicate": duplicates, "crash": crashes, "stop": stops}
        self.skew = skew
        self.agents = {}
        self.in_flight = []
        self.stopped = set()
        self.cut = set()
        self.timers = {}  # for each agent, the ticks left on each running timer
        self.lead = {}  # how far each agent's clock is ahead of true time
        self.newborn = {}  # each agent's attributes and timers after __init__

    def spawn(self, cls, n=1, /, *, symmetric=False, name=None, **keywords):
        name = name or cls.__name__.lower()
        ids = list(Symmetric(name, n)) if symmetric else [f"{name}{i}" for i in range(1, n + 1)]
        for index, id_ in enumerate(ids):
            agent = self.agents[id_] = object.__new__(cls)
            agent.id, agent.network, agent.peers = id_, self, [other for other in ids if other != id_]
            if not symmetric:
                agent.index = index
            self.timers[id_], self.lead[id_] = {}, 0
            agent.__init__(**keywords)
            if self.left["crash"] != 0:
                volatile = {key: value for key, value in vars(agent).items() if key not in cls.durable}
                self.newborn[id_] = copy.deepcopy((volatile, self.timers[id_]))
        return {id_: self.agents[id_] for id_ in ids}

    def partition(self, ids):
        self.cut = set(ids)

    def heal(self):
        self.cut = set()

    def tick(self):
        for id_ in self.agents:
            if self.lead[id_]:
                self.lead[id_] -= 1
            else:
                self.advance(id_)

    def advance(self, id_):
        require(0 not in self.timers[id_].values())
        self.timers[id_] = {name: left - 1 for name, left in self.timers[id_].items()}

    def run_ahead(self, id_):
        self.lead[id_] += 1
        self.advance(id_)

    def spend(self, fault):
        if self.left[fault] is not None:
            self.left[fault] -= 1

    def crash(self, id_):
        self.spend("crash")
        agent = self.agents[id_]
        volatile, self.timers[id_] = copy.deepcopy(self.newborn[id_])
        agent.__dict__ = volatile | {key: value for key, value in vars(agent).items() if key in agent.durable}

    def stop(self, id_):
        self.spend("stop")
        self.stopped.add(id_)
        self.in_flight = [triple for triple in self.in_flight if triple[1] != id_]
        self.timers[id_], self.lead[id_] = {}, 0
