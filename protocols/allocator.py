"""An allocator lends resources to clients. Is every request granted in the end?

That depends on fairness. A weakly fair step happens if it stays enabled; a strongly fair one happens
if it is enabled again and again. A grant is disabled whenever someone else has the resource, so it
needs strong fairness, or a queue.
"""

from mcheck import Identity, Protocol, Symmetric, action, choose, eventually, invariant, require


class Allocator(Protocol):
    def __init__(self, n: int = 3, resources: int = 2) -> None:
        self.clients = Symmetric("client", n)
        self.resources = Symmetric("resource", resources)
        self.wants: dict[Identity, frozenset[Identity]] = {}
        self.holds: dict[Identity, frozenset[Identity]] = {}
        self.lent: set[Identity] = set()

    @action(c=lambda s: s.clients, optional=True)
    def request(self, c: Identity) -> None:
        require(c not in self.wants and c not in self.holds)
        self.wants[c] = self.needs()

    def needs(self) -> frozenset[Identity]:
        return frozenset({choose(self.resources, "resource")})

    @action(c=lambda s: s.clients, fair="strong")
    def grant(self, c: Identity) -> None:
        require(c in self.wants and self.available(self.wants[c]))
        self.holds[c] = self.wants.pop(c)
        self.lent |= self.holds[c]

    def available(self, wanted: frozenset[Identity]) -> bool:
        return not any(resource in self.lent for resource in wanted)

    @action(c=lambda s: s.clients, fair="weak")
    def release(self, c: Identity) -> None:
        require(c in self.holds)
        self.lent -= self.holds.pop(c)

    @invariant(c=lambda s: s.clients, other=lambda s: s.clients)
    def exclusive(self, c: Identity, other: Identity) -> None:
        if c != other and c in self.holds and other in self.holds:
            assert not self.holds[c] & self.holds[other], f"{c} and {other} hold the same resource"

    @eventually(c=lambda s: s.clients, after=lambda s, c: c in s.wants)
    def served(self, c: Identity) -> bool:
        return c in self.holds


class WeaklyFair(Allocator, violates="served"):
    """One client takes a resource, gives it back and takes it again, while another waits."""

    @action(c=lambda s: s.clients, fair="weak")
    def grant(self, c: Identity) -> None:
        super().grant(c)


class Bundles(Allocator, violates="served"):
    """A client may ask for everything at once. Even strong fairness fails it: all is never free."""

    def needs(self) -> frozenset[Identity]:
        return frozenset(self.resources) if choose([False, True], "everything") else super().needs()


class PartlyFree(Bundles, violates="exclusive"):
    """`any` for `all`: a bundle is granted as soon as some of it is free."""

    def available(self, wanted: frozenset[Identity]) -> bool:
        return any(resource not in self.lent for resource in wanted)


class Queued(Bundles):
    """First come, first served. Weak fairness is now enough, and the wait has a bound."""

    def __init__(self, n: int = 3, resources: int = 2) -> None:
        super().__init__(n, resources)
        self.queue: list[Identity] = []

    def request(self, c: Identity) -> None:
        super().request(c)
        self.queue.append(c)

    @action(c=lambda s: s.clients, fair="weak")
    def grant(self, c: Identity) -> None:
        require(self.queue and self.queue.pop(0) == c)
        super().grant(c)

    @eventually(c=lambda s: s.clients, after=lambda s, c: c in s.wants, within=5, counting="grant")
    def served_in_turn(self, c: Identity) -> bool:
        """The worst case is one grant for each client, so this bound allows five clients."""
        return c in self.holds
