"""A container changes, but not in size, while a process loops over it."""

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


class Touched(Lru):
    """Python raises RuntimeError here, but with a fuller dict it would skip a key."""

    def __init__(self):
        self.sink, self.recent = tool([]), {"a": 1, "b": 2}

    @process
    def record(self):
        self.sink.append("x")
        self.recent["b"] = self.recent.pop("b")


class TouchedOutOfSight(Touched):
    @process
    def flush(self):
        list(map(self.sink.append, self.recent))


class Overwritten(Touched):
    @process
    def record(self):
        self.sink.append("x")
        self.recent["b"] = 3


class Rejoined(Lru):
    def __init__(self):
        self.sink, self.recent = tool([]), {1, 2}

    @process
    def record(self):
        self.sink.append("x")
        self.recent.remove(1)
        self.recent.add(3)


EXPECTED = {
    "Touched": {"no_exceptions": "incomplete", "reference": False},
    "TouchedOutOfSight": {"no_exceptions": "incomplete", "reference": False},
    "Overwritten": {"no_exceptions": "holds", "reference": False},
    "Rejoined": {"refused": ["set"]},
    "Window": {"no_exceptions": {"verdict": "violated", "steps": 3}, "reference": False},
    "Lru": {"no_exceptions": {"verdict": "violated", "steps": 3}, "reference": False},
}
