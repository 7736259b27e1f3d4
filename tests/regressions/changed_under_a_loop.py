"""A deque or an OrderedDict changes, but not in size, while a process loops over it."""

from collections import OrderedDict, deque

from mcheck import Protocol, process, tool


class Window(Protocol):
    def __init__(self):
        self.sink, self.recent = tool([]), deque([1, 2], maxlen=2)

    @process
    def flush(self):
        for item in self.recent:
            self.sink.append(item)

    @process
    def record(self):
        self.sink.append("x")
        self.recent.append(3)


class Lru(Window):
    def __init__(self):
        self.sink, self.recent = tool([]), OrderedDict(a=1, b=2, c=3)

    @process
    def record(self):
        self.sink.append("x")
        self.recent.move_to_end("a")


EXPECTED = {
    "Window": {"no_exceptions": {"verdict": "violated", "steps": 3}, "reference": False},
    "Lru": {"no_exceptions": {"verdict": "violated", "steps": 3}, "reference": False},
}
