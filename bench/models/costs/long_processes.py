"""Two processes that each make many calls in a row."""

from mcheck import Protocol, at_end, process, tool


class Batch(Protocol):
    """Two processes, each of `calls` calls in a row."""

    def __init__(self, calls=30):
        self.calls = calls
        self.store = tool({"x": 0, "y": 0})

    @process(me=("x", "y"))
    def worker(self, me):
        for i in range(self.calls):
            self.store[me] = i + 1

    @at_end
    def done(self):
        return self.store["x"] == self.store["y"] == self.calls


class Shared(Batch):
    """The same, with one counter in the tool."""

    def __init__(self, calls=30):
        self.calls = calls
        self.store = tool(Counter())

    @process(me=("x", "y"))
    def worker(self, me):
        for _ in range(self.calls):
            self.store.bump()

    @at_end
    def done(self):
        return self.store.count == 2 * self.calls


class Counter:
    count = 0

    def bump(self):
        self.count += 1
        return self.count
