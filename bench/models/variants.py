"""Protocols that only the benchmark needs. It puts protocols/ on the path."""

from collections import Counter
from itertools import combinations

from paxos import Message, Paxos
from two_phase import TwoPhase

from mcheck import Identity, Protocol, action, at_end, eventually, invariant, process, tool


class LiveTwoPhase(TwoPhase):
    @eventually
    def everyone_finishes(self) -> bool:
        return all(self.phase[r] in ("committed", "aborted") for r in self.rms)


class ComprehensionPaxos(Paxos):
    """As written by someone who has not heard of `select`."""

    def sent(self, kind: str, ballot: int) -> list[Message]:
        return [m for m in self.msgs if m.kind == kind and m.ballot == ballot]


class WholeSetPaxos(Paxos):
    """Indexes every message before it looks one up, so it does depend on the whole set."""

    def sent(self, kind: str, ballot: int) -> list[Message]:
        index: dict[tuple[str, int], list[Message]] = {}
        for m in self.msgs:
            index.setdefault((m.kind, m.ballot), []).append(m)
        return index.get((kind, ballot), [])


class AllBallotsPaxos(Paxos):
    """Agreement as one invariant over every ballot, with no domains."""

    @invariant
    def agreement(self) -> bool:  # type: ignore[override]
        return len({v for b in self.ballots for v in self.chosen(b)}) <= 1


class CounterPaxos(Paxos):
    """Agreement by counting the votes among all the messages."""

    @invariant
    def agreement(self) -> bool:  # type: ignore[override]
        votes = Counter((m.ballot, m.value) for m in self.msgs if m.kind == "2b")
        return len({v for (_, v), count in votes.items() if count >= self.quorum}) <= 1


class QuorumPaxos(Paxos):
    """Agreement as in TLA+, with quantifiers over ballots and quorums."""

    def is_chosen(self, v: Identity) -> bool:
        return any(
            all(Message("2b", b, a, v) in self.msgs for a in quorum)
            for b in self.ballots
            for quorum in combinations(self.acceptors, self.quorum)
        )

    @invariant
    def agreement(self) -> bool:  # type: ignore[override]
        return all(v == w for v in self.values if self.is_chosen(v) for w in self.values if self.is_chosen(w))


class Checksum(Protocol):
    """The worst case for learning: every step reads every digit, so no run tells of another state."""

    def __init__(self, n: int = 4, base: int = 5) -> None:
        self.base = base
        self.digits = [0] * n

    @action(i=lambda s: range(len(s.digits)))
    def write(self, i: int) -> None:
        self.digits[i] = (sum(self.digits) + 1) % self.base

    @invariant
    def in_range(self) -> bool:
        return max(self.digits) < self.base


class Register:
    def __init__(self) -> None:
        self.value = 0

    def read(self) -> int:
        return self.value

    def write(self, value: int) -> None:
        self.value = value


class ThreeCalls(Protocol):
    """Each process reads a register, writes one more, and reads it back."""

    def __init__(self, n: int = 3) -> None:
        self.n = n
        self.register = tool(Register())

    @process(me=lambda s: range(s.n))
    def increment(self, me: int) -> None:
        self.register.write(self.register.read() + 1)
        assert self.register.read() > 0

    @at_end
    def in_range(self) -> bool:
        return 1 <= self.register.read() <= self.n
