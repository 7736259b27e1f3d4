"""Values whose behaviour rests on more than meets the eye."""

import copy
import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, field

from mcheck import Protocol, action, capture, invariant, require


def caught(steps, **others):
    return {"safe": {"verdict": "violated", "steps": steps}, "reference": False} | others


EXPECTED = {
    "CountingFactory": caught(2, states=5),
    "FactoryThatSeesItsDict": caught(2, states=5),
    "KeptError": caught(1, states=2),
    "KeptCopy": caught(1, states=2),
    "CopiedWithSlots": caught(1, states=2),
    "NotANumber": caught(1, states=2),
    "SavedWithARepeat": caught(2, states=3),
    "DomainsOutOfOrder": caught(1, states=2),
    "LateTie": caught(79),
    "ConstantByIdentity": {"refused": ["two equal Phase values", "Use =="]},
    "ShortcutInEq": {"states": 2},
    "DuplicatesByIdentity": {"refused": ["two equal Phase values"]},
    "PairsByIdentity": {"states": 4, "distinct": "holds"},
}


class CountingFactory(Protocol):
    def __init__(self):
        self.ids = defaultdict(itertools.count().__next__)

    @action(name="ab")
    def register(self, name):
        self.ids[name]

    @invariant
    def safe(self):
        return 1 not in self.ids.values()


class FactoryThatSeesItsDict(CountingFactory):
    def __init__(self):
        self.ids = defaultdict()
        self.ids.default_factory = self.ids.__len__


class QuotaError(Exception):
    def __init__(self, user, limit):
        super().__init__(f"{user} is over {limit}")
        self.limit = limit


class KeptError(Protocol):
    def __init__(self):
        self.error = None

    @action
    def fail(self):
        try:
            raise QuotaError("ann", 3) from KeyError("ann")
        except QuotaError as error:
            self.error = error

    @invariant
    def safe(self):
        error = self.error
        return not error or (str(error), error.limit, type(error.__cause__)) != ("ann is over 3", 3, KeyError)


class KeptCopy(Protocol):
    def __init__(self):
        self.log, self.backup = [], None

    @action
    def write(self):
        require(self.backup is None)
        self.backup = copy.deepcopy(self)
        self.log.append(1)

    @invariant
    def safe(self):
        return self.backup is None or self.backup.log == self.log


class CopiedWithSlots(Protocol):
    __slots__ = ("count",)

    def __init__(self):
        self.count = 0

    @action
    def bump(self):
        self.count = min(1, copy.copy(self).count + 1)

    @invariant
    def safe(self):
        return self.count == 0


class NotANumber(Protocol):
    def __init__(self):
        self.readings = []

    @action
    def measure(self):
        self.readings = [math.nan]

    @invariant
    def safe(self):
        return math.nan not in self.readings


@dataclass(order=True, frozen=True)
class Job:
    due: int
    name: str = field(compare=False)


class LateTie(Protocol):
    """Only at time 77 does `min` take whichever job came first."""

    def __init__(self):
        self.now, self.jobs = 0, {}

    @action
    def tick(self):
        require(self.now < 100 and not self.jobs)
        self.now += 1

    @action(name="ab")
    def submit(self, name):
        self.jobs[name] = Job(self.now if name == "a" else 77, name)

    @invariant
    def safe(self):
        return len(self.jobs) < 2 or (min(self.jobs.values()).name == "a") == (self.now <= 77)


@dataclass(frozen=True)
class Phase:
    name: str

    def __eq__(self, other):
        return self is other or self.name == other.name


IDLE, BUSY = Phase("idle"), Phase("busy")


class ConstantByIdentity(Protocol):
    def __init__(self):
        self.phase = IDLE

    @action
    def start(self):
        require(self.phase is IDLE)  # refused
        self.phase = BUSY


class ShortcutInEq(ConstantByIdentity):
    def start(self):
        require(self.phase == IDLE)
        self.phase = BUSY


class DuplicatesByIdentity(Protocol):
    def __init__(self):
        self.log = []

    @action(name="ab")
    def append(self, name):
        require(len(self.log) < 2)
        self.log.append(Phase(name))

    @invariant
    def distinct(self):
        return all(one is other or one.name != other.name for one in self.log for other in self.log)


class PairsByIdentity(DuplicatesByIdentity):
    """No two members of a set are equal, so `is` means the same in every state."""

    def __init__(self):
        self.log = set()

    def append(self, name):
        self.log.add(("entry", name))

    def distinct(self):
        return all(one is other or one != other for one in self.log for other in self.log)


class Dial:
    def __init__(self, position):
        self.position = position


capture(Dial, save=lambda dial: [[dial.position]] * 2, restore=lambda saved: Dial(saved[1][0]))


class SavedWithARepeat(Protocol):
    def __init__(self):
        self.dial = Dial(0)

    @action
    def turn(self):
        self.dial.position = (self.dial.position + 1) % 3

    @invariant
    def safe(self):
        return self.dial.position < 2


class DomainsOutOfOrder(Protocol):
    def __init__(self):
        self.gap = 0

    @action(low=[1], high=[3])
    def measure(self, high, low):
        self.gap = high - low

    @invariant
    def safe(self):
        return self.gap <= 0
