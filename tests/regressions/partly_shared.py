"""A crash resets an agent's own object, and spares only the shared parts inside it."""

from mcheck import Agent, Network, Protocol, action, invariant, require


class Service:
    def __init__(self, charges):
        self.charges, self.seen = charges, set()


class Worker(Agent):
    def __init__(self, service):
        self.service = service

    @action(budget=2)
    def charge(self):
        require(not self.service.seen)
        self.service.seen.add("order")
        self.service.charges.append("order")


class OwnService(Protocol):
    def __init__(self):
        self.net, self.charges = Network(crashes=1), []
        self.workers = self.net.spawn(Worker, service=Service(self.charges))

    @invariant
    def once(self):
        return len(self.charges) <= 1


class SharedService(OwnService):
    def __init__(self):
        super().__init__()
        self.services = [worker.service for worker in self.workers.values()]


class Payer(Agent):
    def __init__(self):
        self.bank, self.paid = None, False

    @action(budget=2)
    def pay(self):
        require(self.bank is not None and not self.paid)
        self.paid = True
        self.bank.append("order")


class WiredAfterSpawn(OwnService):
    def __init__(self):
        self.net, self.charges = Network(crashes=1), []
        [self.payer] = self.net.spawn(Payer).values()
        self.payer.bank = self.charges


class WiringDoesNotMatter(WiredAfterSpawn):
    def once(self):
        return len(self.charges) <= 2


EXPECTED = {
    "WiredAfterSpawn": {"refused": ["Payer.bank", "durable"]},
    "WiringDoesNotMatter": {"once": "holds", "reference": False},
    "OwnService": {"once": {"verdict": "violated", "steps": 3}, "reference": False},
    "SharedService": {"once": "holds", "reference": False},
}
