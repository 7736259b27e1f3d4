"""The protocol that most models vary, and a module of the user's for them to name."""

from mcheck import Protocol, action, require

TALLY = 0
NOTES = []


class Counter(Protocol):
    """Counts from 0 to `limit`, and calls `work` on the way."""

    limit = 2

    def __init__(self):
        self.n = 0
        self.prepare()

    def prepare(self):
        pass

    def work(self):
        pass

    @action
    def step(self):
        require(self.n < self.limit)
        self.work()
        self.n += 1
