"""Single-decree Paxos: acceptors choose at most one value, however many ballots compete.

Messages are never taken out of `msgs`, so each may arrive late, twice or not at all.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from mcheck import Identity, Protocol, Symmetric, action, invariant, require, select, sometimes

NEVER = -1  # lower than every ballot


@dataclass(frozen=True)
class Message:
    """`kind` is the phase: 1a opens a ballot, 1b promises, 2a proposes a value and 2b accepts it."""

    kind: str
    ballot: int
    acceptor: Identity | None = None
    value: Identity | None = None
    accepted_in: int = NEVER  # in a promise, the ballot in which the acceptor accepted `value`


class Paxos(Protocol):
    def __init__(self, n: int = 3, values: int = 2, ballots: int = 2) -> None:
        self.acceptors = Symmetric("acceptor", n)
        self.values = Symmetric("value", values)
        self.ballots = range(ballots)
        self.quorum = n // 2 + 1
        self.promised = dict.fromkeys(self.acceptors, NEVER)
        self.accepted: dict[Identity, tuple[int, Identity | None]]
        self.accepted = dict.fromkeys(self.acceptors, (NEVER, None))
        self.msgs: set[Message] = set()

    def sent(self, kind: str, ballot: int) -> list[Message]:
        return select(self.msgs, lambda m: m.kind == kind and m.ballot == ballot)

    @action(b=lambda s: s.ballots)
    def prepare(self, b: int) -> None:
        self.msgs.add(Message("1a", b))

    @action(a=lambda s: s.acceptors, b=lambda s: s.ballots)
    def promise(self, a: Identity, b: int) -> None:
        require(b > self.promised[a] and Message("1a", b) in self.msgs)
        self.promised[a] = b
        accepted_in, value = self.accepted[a]
        self.msgs.add(Message("1b", b, a, value, accepted_in))

    @action(b=lambda s: s.ballots, v=lambda s: s.values)
    def propose(self, b: int, v: Identity) -> None:
        require(not self.sent("2a", b))
        require(any(self.allows(quorum, v) for quorum in combinations(self.sent("1b", b), self.quorum)))
        self.msgs.add(Message("2a", b, value=v))

    def allows(self, promises: Sequence[Message], v: Identity) -> bool:
        """Any value may be proposed if these acceptors have accepted none; otherwise only their latest."""
        latest = max(m.accepted_in for m in promises)
        return latest == NEVER or any(m.accepted_in == latest and m.value == v for m in promises)

    @action(a=lambda s: s.acceptors, b=lambda s: s.ballots, v=lambda s: s.values)
    def accept(self, a: Identity, b: int, v: Identity) -> None:
        require(Message("2a", b, value=v) in self.msgs and self.may_accept(a, b))
        self.promised[a] = b
        self.accepted[a] = (b, v)
        self.msgs.add(Message("2b", b, a, v))

    def may_accept(self, a: Identity, b: int) -> bool:
        return b >= self.promised[a]

    def chosen(self, b: int) -> set[Identity | None]:
        """The values that a quorum has accepted in a ballot."""
        votes = Counter(m.value for m in self.sent("2b", b))
        return {value for value, count in votes.items() if count >= self.quorum}

    @invariant(b=lambda s: s.ballots, later=lambda s: s.ballots)
    def agreement(self, b: int, later: int) -> None:
        if b <= later and (first := self.chosen(b)):
            assert len(first | self.chosen(later)) == 1, f"ballots {b} and {later} chose different values"

    @sometimes
    def value_chosen(self) -> bool:
        return bool(self.chosen(0))


class IgnoresAccepted(Paxos, violates="agreement"):
    """A proposer collects its promises, then proposes whatever it likes."""

    def allows(self, promises: Sequence[Message], v: Identity) -> bool:
        return True


class BreaksPromise(Paxos, violates="agreement"):
    """An acceptor accepts a proposal from a ballot that it promised to ignore."""

    def may_accept(self, a: Identity, b: int) -> bool:
        return True
