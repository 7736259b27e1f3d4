"""A process keeps a way to a value of the state that a copy would lose, and changes it after a pause."""

from copy import copy
from dataclasses import dataclass

from _far import Far

from mcheck import Protocol, at_end, invariant, process, tool


@dataclass(frozen=True)
class Batch:
    closed: int = 0

    def close(self, closed):
        super().__setattr__("closed", closed)


class Forced(Far):
    def __init__(self):
        super().__init__()
        self.log, self.batch = tool([]), None

    @process
    def close(self):
        batch = self.batch = Batch()
        self.log.append(1)
        self.change(batch)

    def change(self, batch):
        object.__setattr__(batch, "closed", self.far)

    @invariant
    def stays_open(self):
        return not (self.batch and self.batch.closed)


class ThroughVars(Forced):
    def change(self, batch):
        vars(batch)["closed"] = self.far


class ThroughSuper(Forced):
    def change(self, batch):
        batch.close(self.far)


class BuiltAgain(Forced):
    def change(self, batch):
        batch.__init__(self.far)


class OnlyACopy(Protocol):
    def __init__(self):
        self.log, self.batch, self.earlier = tool([]), Batch(), set()

    @process(worker=range(2))
    def count(self, worker):
        self.log.append(worker)
        self.earlier.add(self.batch)
        self.batch = copy(self.batch)
        object.__setattr__(self.batch, "closed", vars(self.batch)["closed"] + 1)
        self.log.append(worker)

    @at_end
    def counted(self):
        return (self.earlier, self.batch) == ({Batch(0), Batch(1)}, Batch(2))


class Box:
    closed = 0


class ThroughAnError(Forced):
    @process
    def close(self):
        self.batch = Box()
        try:
            self.fail()
        except AttributeError as error:
            kept = error
        self.log.append(1)
        self.box_of(kept).closed = self.far * (kept.name == "missing")

    def fail(self):
        return self.batch.missing

    def box_of(self, error):
        return error.obj


class ThroughAnErrorOfTheProtocol(ThroughAnError):
    def fail(self):
        return self.missing

    def box_of(self, error):
        return error.obj.batch


# The process ends in its second step, after the 100 that lead to the last state.
CLOSES = {"stays_open": {"verdict": "violated", "steps": 102}, "reference": False}
EXPECTED = {
    **dict.fromkeys(["Forced", "ThroughVars", "ThroughSuper", "BuiltAgain"], CLOSES),
    **dict.fromkeys(["ThroughAnError", "ThroughAnErrorOfTheProtocol"], CLOSES),
    "OnlyACopy": {"counted": "holds", "reference": False},
}
