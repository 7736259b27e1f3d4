"""A process's step has to pass on all that it learned of the orders that it used."""

from _far import Far

from mcheck import Protocol, action, invariant, process, require, tool, wait_until

EXPECTED = {
    "Rotates": {"fine": "violated", "reference": False},
    "RotatesInside": {"fine": "violated", "reference": False},
    "RotatesWhileHeld": {"fine": "violated", "reference": False},
    "SkipsAFault": {"refused": ["order of a set"]},
}


class Rotates(Far):
    """Only "bacde" is wrong. It is neither a reversal nor a rotation of the start."""

    def __init__(self):
        super().__init__()
        self.queue, self.swapped, self.bad = dict.fromkeys("abcde", 0), False, False

    def held(self):
        return self.queue

    @action
    def swap(self):
        require(not self.swapped)
        for key in "acde":
            self.held()[key] = self.held().pop(key)
        self.swapped = True

    @process
    def look(self):
        wait_until(lambda: self.far)
        self.bad = "".join(self.queue) == "bacde"

    @invariant
    def fine(self):
        return not self.bad


class RotatesInside(Rotates):
    def __init__(self):
        super().__init__()
        self.queue = (self.queue,)

    def held(self):
        return self.queue[0]

    @process
    def look(self):
        wait_until(lambda: self.far)
        self.bad = "".join(self.queue[0]) == "bacde"


class RotatesWhileHeld(Rotates):
    @process
    def look(self):
        queue = self.queue
        wait_until(lambda: self.far)
        self.bad = "".join(queue) == "bacde"


class SkipsAFault(Protocol):
    """The member that raises is neither first nor last, and only two orders are tried for `any`."""

    def __init__(self):
        self.log, self.names = tool([]), {"a", "b", "c", "d", "e"}

    @process
    def look(self):
        self.log.append(1)
        self.log.append(any(1 // (name != "c") for name in self.names))
