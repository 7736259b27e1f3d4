"""What a process keeps while other steps run."""

import functools
import threading

from mcheck import Protocol, invariant, process, tool

EXPECTED = {
    "GlobalLocks": {"refused": ["the global", "wait_until"]},
    "DecoratedInPlace": {"empty": "violated", "reference": False},
    "DecoratedByTheTool": {"empty": "violated", "reference": False},
}

FIRST, SECOND = threading.Lock(), threading.Lock()


def retrying(function):
    @functools.wraps(function)
    def attempt(*arguments):
        try:
            return function(*arguments)
        except TimeoutError:
            return function(*arguments)

    return attempt


class Log:
    def __init__(self):
        self.lines = []
        self.write = retrying(self.add)

    def add(self, line):
        self.lines.append(line)


class GlobalLocks(Protocol):
    """On real threads this deadlocks."""

    def __init__(self):
        self.log = tool([])

    @process(order=(1, -1))
    def work(self, order):
        outer, inner = (FIRST, SECOND)[::order]
        self.log.append(0)
        with outer:
            self.log.append(0)
            with inner:
                pass


class DecoratedInPlace(Protocol):
    def __init__(self):
        self.log = tool(Log(), failures=1)

    @process
    def work(self):
        self.log.add(0)
        retrying(self.log.add)(1)

    @invariant
    def empty(self):
        return 1 not in self.log.lines


class DecoratedByTheTool(DecoratedInPlace):
    def work(self):
        self.log.write(1)
