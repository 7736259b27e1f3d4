"""An agent that recovers from errors: fallbacks, retries, and at last a person.

A refund goes through three stages: ask a model, look up the rules, and pay. A failed model call falls
back to a second model, a failed vector store to fixed rules, and anything else to a person. The
payment is tried `attempts` times, and may fail after the money has moved: only the reply was lost.

    mcheck verify protocols/error_recovery.py::TwoFailures --sweep failures=0..3
"""

from mcheck import Protocol, action, choose, eventually, invariant, require, sometimes

FALLBACK = {"model": "second model", "vector store": "fixed rules"}
NEXT = {"model": "vector store", "second model": "vector store", "vector store": "pay", "fixed rules": "pay"}


class Recovery(Protocol):
    """Up to `failures` calls fail, or with None any number."""

    def __init__(self, failures: int | None = 3, attempts: int = 3) -> None:
        self.failures_left = failures
        self.attempts = attempts
        self.stage = "model"
        self.attempt = 1
        self.reviewed = False
        self.paid: set[str] = set()  # the bank pays once for each idempotency key

    def fails(self) -> bool:
        if self.failures_left == 0 or choose(["ok", "error"], self.stage) == "ok":
            return False
        if self.failures_left is not None:
            self.failures_left -= 1
        return True

    def fallback(self) -> str:
        return FALLBACK.get(self.stage, "person")

    def key(self) -> str:
        return "refund"

    @action
    def call(self) -> None:
        require(self.stage in NEXT)
        failed = self.stage != "fixed rules" and self.fails()
        self.stage = self.fallback() if failed else NEXT[self.stage]

    @action
    def pay(self) -> None:
        require(self.stage == "pay")
        failed = self.fails()
        if not failed or choose(["request", "reply"], "lost") == "reply":
            self.paid.add(self.key())
        if not failed:
            self.stage = "done"
        elif self.attempt < self.attempts:
            self.attempt += 1
        else:
            self.stage = "person"

    @action
    def review(self) -> None:
        """A person resumes the refund once, or closes it."""
        require(self.stage == "person")
        if not self.reviewed and choose(["resume", "close"], "review") == "resume":
            self.stage, self.attempt, self.reviewed = "pay", 1, True
        else:
            self.stage = "closed"

    @invariant
    def paid_at_most_once(self) -> None:
        assert len(self.paid) <= 1, "the refund was paid twice"

    @invariant
    def done_means_paid(self) -> bool:
        return self.stage != "done" or bool(self.paid)

    @eventually
    def settles(self) -> bool:
        return self.stage in ("done", "closed")

    @sometimes
    def pays(self) -> bool:
        return self.stage == "done"


class LastingOutage(Recovery):
    """However many calls fail, it stops."""

    def __init__(self) -> None:
        super().__init__(failures=None)


class TwoFailures(Recovery):
    """Three attempts at the payment absorb two failures, and nobody is called."""

    def __init__(self, failures: int = 2, attempts: int = 3) -> None:
        super().__init__(failures, attempts)
        self.stage = "pay"

    @invariant
    def needs_no_person(self) -> bool:
        return self.stage != "person"


class ThreeFailures(TwoFailures, violates="needs_no_person"):
    """They do not absorb three."""

    def __init__(self, failures: int = 3, attempts: int = 3) -> None:
        super().__init__(failures, attempts)


class LoopingFallback(LastingOutage, violates="settles"):
    """Each model falls back to the other."""

    def fallback(self) -> str:
        return "model" if self.stage == "second model" else super().fallback()


class KeyForEachAttempt(Recovery, violates="paid_at_most_once"):
    """The reply is lost, and the retry looks like a new payment."""

    def key(self) -> str:
        return f"refund, attempt {self.attempt}"


class KeyForEachRun(Recovery, violates="paid_at_most_once"):
    """Retries share a key, but resuming after the review starts a new run with a new one."""

    def key(self) -> str:
        return "refund, resumed" if self.reviewed else "refund"
