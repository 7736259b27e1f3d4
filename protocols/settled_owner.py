"""A supervisor settles on one owner for a task, for good.

Workers send heartbeats, and a network that is slow for a while makes the supervisor suspect healthy ones. Any
number of hand-overs is fine, as long as they stop. "In the end it stays so" is `eventually(always(...))`.
"""

from collections.abc import Callable
from typing import Any

from mcheck import Fairness, Protocol, action, choose, fault, ltl, require

WORKERS = ("a", "b", "c")


def owns(worker: str) -> Callable[[Any], bool]:
    return lambda s: s.owner == worker


class StickyOwner(Protocol):
    """The owner keeps the task until it is suspected."""

    heartbeats = Fairness("weak")  # some suspected worker is heard from, in whatever order

    def __init__(self) -> None:
        self.owner: str | None = None
        self.suspected: set[str] = set()

    @fault(w=WORKERS, budget=1)
    def miss_heartbeats(self, w: str) -> None:
        self.suspected.add(w)

    @action(w=WORKERS, fair=heartbeats)
    def heartbeat(self, w: str) -> None:
        self.suspected.discard(w)

    @action(fair="weak")
    def assign(self) -> None:
        require(self.owner is None or self.owner in self.suspected)
        self.owner = choose(set(WORKERS) - self.suspected)

    settles = ltl.exists(WORKERS, lambda w: ltl.eventually(ltl.always(owns(w))))
    suspicion_ends = ltl.leads_to(lambda s: s.owner in s.suspected, lambda s: s.owner not in s.suspected)


class Rebalancing(StickyOwner, violates="settles"):
    """The supervisor moves the task to an idle worker. The task is the only load, so that never stops."""

    @action(fair="weak")
    def assign(self) -> None:
        self.owner = choose(set(WORKERS) - self.suspected - {self.owner})
