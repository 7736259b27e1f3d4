"""Clients write to a store under a lease with a fencing token. The records are attrs classes."""

import attrs

from mcheck import Protocol, action, invariant, require


@attrs.frozen
class Lease:
    holder: int
    token: int


@attrs.define
class Client:
    lease: Lease | None = None
    writes: int = attrs.field(default=0, validator=attrs.validators.ge(0))


@attrs.define
class Store:
    highest: int = 0
    log: list[Lease] = attrs.Factory(list)

    def write(self, lease):
        if lease.token < self.highest:
            raise PermissionError(f"token {lease.token} is stale")
        self.highest = lease.token
        self.log = [*self.log[-1:], lease]


class Leases(Protocol):
    def __init__(self, n=4, tokens=6):
        self.tokens = tokens
        self.clients = [Client() for _ in range(n)]
        self.store, self.current, self.issued = Store(), None, 0

    @action(c=lambda s: range(len(s.clients)))
    def acquire(self, c):
        require(self.current is None and self.clients[c].lease is None and self.issued < self.tokens)
        self.issued += 1
        self.current = self.clients[c].lease = Lease(holder=c, token=self.issued)

    @action
    def expire(self):
        require(self.current is not None)
        self.current = None

    @action(c=lambda s: range(len(s.clients)))
    def write(self, c):
        client = self.clients[c]
        require(client.lease is not None and client.writes < 2)
        try:
            self.store.write(client.lease)
            client.writes += 1
        except PermissionError:
            client.lease = None

    @action(c=lambda s: range(len(s.clients)))
    def release(self, c):
        require(self.clients[c].lease is not None)
        if self.current == self.clients[c].lease:
            self.current = None
        self.clients[c] = attrs.evolve(self.clients[c], lease=None)

    @invariant
    def tokens_never_go_back(self):
        tokens = [lease.token for lease in self.store.log]
        return tokens == sorted(tokens)
