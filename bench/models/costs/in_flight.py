"""A primary replicates a log to backups for retrying clients."""

from dataclasses import dataclass

from mcheck import Agent, Network, Protocol, action, invariant, on


@dataclass(frozen=True)
class Put:
    key: str


@dataclass(frozen=True)
class Copy:
    log: tuple


@dataclass(frozen=True)
class Has:
    length: int


@dataclass(frozen=True)
class Done:
    key: str


class Primary(Agent):
    def __init__(self, backups):
        self.log, self.has, self.committed = [], dict.fromkeys(backups, 0), 0

    @on(Put)
    def put(self, message, sender):
        if message.key not in self.log:
            self.log.append(message.key)
            self.broadcast(Copy(tuple(self.log)), to=list(self.has))

    @on(Has)
    def acked(self, message, sender):
        self.has[sender] = max(self.has[sender], message.length)
        while self.committed < min(self.has.values()):
            self.send(self.log[self.committed], Done(self.log[self.committed]))
            self.committed += 1


class Backup(Agent):
    def __init__(self):
        self.log = ()

    @on(Copy)
    def copy(self, message, sender):
        self.log = max(self.log, message.log, key=len)
        self.send(sender, Has(len(self.log)))


class Client(Agent):
    def __init__(self):
        self.done = False

    @action(budget=1)
    def ask(self):
        self.send("primary1", Put(self.id))

    @on(Done)
    def finished(self, message, sender):
        self.done = True


class Replicated(Protocol):
    def __init__(self, clients=3, backups=2, drops=1, duplicates=0, order="any"):
        self.net = Network(drops=drops, duplicates=duplicates, order=order)
        self.backups = self.net.spawn(Backup, backups)
        [self.primary] = self.net.spawn(Primary, backups=tuple(self.backups)).values()
        self.clients = self.net.spawn(Client, clients)

    @invariant
    def durable(self):
        return all(
            c in b.log for c, client in self.clients.items() if client.done for b in self.backups.values()
        )


class InFlight(Replicated):
    @invariant
    def copies_are_prefixes(self):
        return all(
            list(m.log) == self.primary.log[: len(m.log)]
            for _, _, m in self.net.in_flight
            if isinstance(m, Copy)
        )
