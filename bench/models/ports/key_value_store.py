"""A key-value store with snapshot isolation. Its transactions are pydantic models.

Ported from KeyValueStore/KeyValueStore in tlaplus/Examples.
"""

from pydantic import BaseModel, Field

from mcheck import Protocol, action, invariant, require


class Transaction(BaseModel):
    snapshot: dict[str, str | None]
    written: set[str] = Field(default_factory=set)
    missed: set[str] = Field(default_factory=set)

    def put(self, key, value):
        self.snapshot[key] = value
        self.written.add(key)


class KeyValueStore(Protocol):
    def __init__(self, keys=2, values=3, txs=2):
        self.keys = tuple(f"k{i}" for i in range(keys))
        self.values = tuple(f"v{i}" for i in range(values))
        self.ids = tuple(f"t{i}" for i in range(txs))
        self.store = dict.fromkeys(self.keys)
        self.open = {}

    @action(t=lambda s: s.ids)
    def begin(self, t):
        require(t not in self.open)
        self.open[t] = Transaction(snapshot=dict(self.store))

    @action(t=lambda s: s.open, key=lambda s: s.keys, value=lambda s: s.values)
    def add(self, t, key, value):
        require(self.open[t].snapshot[key] is None)
        self.open[t].put(key, value)

    @action(t=lambda s: s.open, key=lambda s: s.keys, value=lambda s: s.values)
    def update(self, t, key, value):
        require(self.open[t].snapshot[key] not in (None, value))
        self.open[t].put(key, value)

    @action(t=lambda s: s.open, key=lambda s: s.keys)
    def remove(self, t, key):
        require(self.open[t].snapshot[key] is not None)
        self.open[t].put(key, None)

    @action(t=lambda s: s.open)
    def rollback(self, t):
        del self.open[t]

    @action(t=lambda s: s.open)
    def commit(self, t):
        tx = self.open.pop(t)
        require(not tx.missed & tx.written)
        for key in tx.written:
            self.store[key] = tx.snapshot[key]
        for other in self.open.values():
            other.missed.update(tx.written)

    @invariant
    def type_ok(self):
        allowed = {None, *self.values}
        return set(self.store.values()) <= allowed and all(
            t in self.ids
            and set(tx.snapshot.values()) <= allowed
            and tx.written | tx.missed <= set(self.keys)
            for t, tx in self.open.items()
        )

    @invariant
    def lifecycle(self):
        return all(
            key in tx.missed
            for tx in self.open.values()
            for key in self.keys
            if self.store[key] != tx.snapshot[key] and key not in tx.written
        )
