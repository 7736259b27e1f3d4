"""German's cache coherence protocol: a directory lends one line of memory to its clients.

Any number of clients may hold the line shared, or one may hold it exclusive and write to it. Each
client has three channels that hold one message: `requests` and `acks` go up, and `replies` come down.
"""

from mcheck import Identity, Protocol, Symmetric, action, choose, invariant, require


class German(Protocol):
    def __init__(self, n: int = 2, values: int = 2) -> None:
        self.clients = Symmetric("client", n)
        self.values = Symmetric("value", values)

        self.line = dict.fromkeys(self.clients, "invalid")
        self.data: dict[Identity, Identity | None] = dict.fromkeys(self.clients)

        # A client is a key only while its channel holds a message.
        self.requests: dict[Identity, str] = {}
        self.replies: dict[Identity, tuple[str, Identity | None]] = {}
        self.acks: dict[Identity, Identity | None] = {}  # with the data, from an exclusive holder

        self.serving: str | None = None  # the request that the directory is working on
        self.client: Identity | None = None  # who made it
        self.sharers: set[Identity] = set()
        self.to_invalidate: set[Identity] = set()
        self.lent_exclusive = False
        self.memory: Identity | None = choose(self.values, "memory")

        self.latest = self.memory  # the last value stored; only the invariants look at it

    # The clients.

    @action(c=lambda s: s.clients)
    def ask_shared(self, c: Identity) -> None:
        require(c not in self.requests and self.line[c] == "invalid")
        self.requests[c] = "shared"

    @action(c=lambda s: s.clients)
    def ask_exclusive(self, c: Identity) -> None:
        require(c not in self.requests and self.line[c] != "exclusive")
        self.requests[c] = "exclusive"

    @action(c=lambda s: s.clients)
    def take_grant(self, c: Identity) -> None:
        require(c in self.replies and self.replies[c][0] != "invalidate")
        self.line[c], self.data[c] = self.replies[c]
        del self.replies[c]

    @action(c=lambda s: s.clients, v=lambda s: s.values)
    def store(self, c: Identity, v: Identity) -> None:
        require(self.line[c] == "exclusive")
        self.data[c] = v
        self.latest = v

    @action(c=lambda s: s.clients)
    def acknowledge(self, c: Identity) -> None:
        require(self.replies.get(c) == ("invalidate", None) and c not in self.acks)
        del self.replies[c]
        self.acks[c] = self.data[c] if self.line[c] == "exclusive" else None
        self.line[c] = "invalid"
        self.data[c] = None

    # The directory.

    @action(c=lambda s: s.clients)
    def pick_request(self, c: Identity) -> None:
        require(self.serving is None and c in self.requests)
        self.serving = self.requests[c]
        self.client = c
        del self.requests[c]
        self.to_invalidate = set(self.sharers)

    @action(c=lambda s: s.clients)
    def invalidate(self, c: Identity) -> None:
        require(c in self.to_invalidate and c not in self.replies)
        require(self.serving == "exclusive" or (self.serving == "shared" and self.lent_exclusive))
        self.replies[c] = ("invalidate", None)
        self.to_invalidate.discard(c)

    @action(c=lambda s: s.clients)
    def take_ack(self, c: Identity) -> None:
        require(c in self.acks and self.serving is not None)
        if self.lent_exclusive:
            self.lent_exclusive = False
            self.write_back(c)
        self.sharers.discard(c)
        del self.acks[c]

    def write_back(self, c: Identity) -> None:
        self.memory = self.acks[c]

    @action(c=lambda s: s.clients)
    def grant(self, c: Identity) -> None:
        require(self.client == c and c not in self.replies and self.may_grant())
        assert self.serving is not None
        self.replies[c] = (self.serving, self.memory)
        self.sharers.add(c)
        self.lent_exclusive = self.serving == "exclusive"
        self.serving = self.client = None

    def may_grant(self) -> bool:
        return not self.lent_exclusive and (self.serving == "shared" or not self.sharers)

    @invariant(c=lambda s: s.clients, other=lambda s: s.clients)
    def exclusive_is_alone(self, c: Identity, other: Identity) -> None:
        if c != other and self.line[c] == "exclusive":
            assert self.line[other] == "invalid", f"{c} holds the line exclusive, but {other} has it too"

    @invariant
    def memory_is_current(self) -> bool:
        return self.lent_exclusive or self.memory == self.latest

    @invariant(c=lambda s: s.clients)
    def copy_is_current(self, c: Identity) -> bool:
        return self.line[c] == "invalid" or self.data[c] == self.latest


class GrantsOverSharers(German, violates=("exclusive_is_alone", "copy_is_current")):
    """The directory grants exclusive access without waiting for the sharers to let go."""

    def may_grant(self) -> bool:
        return not self.lent_exclusive


class LosesWriteBack(German, violates="memory_is_current"):
    """The directory takes the line back from its writer, and ignores the data that comes with it."""

    def write_back(self, c: Identity) -> None:
        pass
