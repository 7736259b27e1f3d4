"""Two threads handle the same webhook. Can the account be credited twice?"""

import threading

from mcheck import Scenario, at_end, process


class Webhooks:
    """Ordinary code. Import your production class in its place."""

    def __init__(self) -> None:
        self.seen: set[str] = set()
        self.credited = 0
        self.lock = threading.Lock()

    def handle(self, event: str, amount: int) -> None:
        with self.lock:
            self.credit_once(event, amount)

    def credit_once(self, event: str, amount: int) -> None:
        if event not in self.seen:
            self.credited += amount
            self.seen.add(event)


class Starter(Scenario):
    """A request holds the lock from its check to its write."""

    def __init__(self) -> None:  # runs afresh for each schedule, and may build anything
        self.app = Webhooks()

    @process(me=("first", "retry"))  # one thread for each value; mcheck tries every interleaving
    def request(self, me: str) -> None:
        self.app.handle("evt_1", 10)

    @at_end  # true whenever everything has finished
    def credited_once(self) -> bool:
        return self.app.credited == 10


class WithoutTheLock(Starter, violates="credited_once"):
    """A control: it is broken on purpose, and mcheck must catch it."""

    def request(self, me: str) -> None:
        self.app.credit_once("evt_1", 10)
