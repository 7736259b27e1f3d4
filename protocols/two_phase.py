"""Two-phase commit: a coordinator gets resource managers to all commit, or all abort.

Messages are never taken out of `msgs`, so each may arrive late, twice or not at all.
"""

from mcheck import Identity, Protocol, Symmetric, action, invariant, require, sometimes


class TwoPhase(Protocol):
    def __init__(self, n: int = 3) -> None:
        self.rms = Symmetric("rm", n)
        self.phase = dict.fromkeys(self.rms, "working")
        self.decision: str | None = None  # the coordinator's
        self.heard: set[Identity] = set()  # who the coordinator knows to be prepared
        self.msgs: set[str | tuple[str, Identity]] = set()

    # The resource managers.

    @action(r=lambda s: s.rms)
    def prepare(self, r: Identity) -> None:
        require(self.phase[r] == "working")
        self.phase[r] = "prepared"
        self.msgs.add(("prepared", r))

    @action(r=lambda s: s.rms)
    def give_up(self, r: Identity) -> None:
        require(self.phase[r] == "working")
        self.phase[r] = "aborted"

    @action(r=lambda s: s.rms)
    def receive_commit(self, r: Identity) -> None:
        require("commit" in self.msgs)
        self.phase[r] = "committed"

    @action(r=lambda s: s.rms)
    def receive_abort(self, r: Identity) -> None:
        require("abort" in self.msgs)
        self.phase[r] = "aborted"

    # The coordinator.

    @action(r=lambda s: s.rms)
    def hear(self, r: Identity) -> None:
        require(self.decision is None and ("prepared", r) in self.msgs)
        self.heard.add(r)

    @action
    def commit(self) -> None:
        require(self.decision is None and all(r in self.heard for r in self.rms))
        self.decide("commit")

    @action
    def abort(self) -> None:
        require(self.decision is None)
        self.decide("abort")

    def decide(self, decision: str) -> None:
        self.decision = decision
        self.msgs.add(decision)

    @invariant(a=lambda s: s.rms, b=lambda s: s.rms)
    def consistent(self, a: Identity, b: Identity) -> None:
        if self.phase[a] == "committed":
            assert self.phase[b] != "aborted", f"{a} committed but {b} aborted"

    @sometimes
    def can_commit(self) -> bool:
        return self.decision == "commit"


class EagerCommit(TwoPhase, violates="consistent"):
    """The coordinator commits as soon as anyone is prepared."""

    def commit(self) -> None:
        require(self.decision is None and self.heard)
        self.decide("commit")


class ImpatientManager(TwoPhase, violates="consistent"):
    """A prepared manager gets tired of waiting for the decision, and aborts."""

    def give_up(self, r: Identity) -> None:
        require(self.phase[r] in ("working", "prepared"))
        self.phase[r] = "aborted"
