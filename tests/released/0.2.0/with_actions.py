"""Actions: symmetry, liveness, witnesses, and values that a checkpoint has to find again."""

import enum
import time
from dataclasses import dataclass

import mcheck
from mcheck import Protocol, Symmetric, action, at_end, choose, eventually, invariant, require, sometimes


class Turns(Protocol):
    """Liveness under symmetry. Weak fairness lets one node starve, which takes a second search to show."""

    def __init__(self, n=3):
        self.nodes = Symmetric("node", n)
        self.at = dict.fromkeys(self.nodes, "idle")

    @action(node=lambda s: s.nodes, fair="weak")
    def ask(self, node):
        require(self.at[node] == "idle")
        self.at[node] = "waiting"

    @action(node=lambda s: s.nodes, fair="weak")
    def enter(self, node):
        require(self.at[node] == "waiting" and "inside" not in self.at.values())
        self.at[node] = "inside"

    @action(node=lambda s: s.nodes, fair="weak")
    def leave(self, node):
        require(self.at[node] == "inside")
        self.at[node] = "idle"

    @invariant
    def exclusive(self):
        return list(self.at.values()).count("inside") <= 1

    @eventually
    def someone_enters(self):
        return "inside" in self.at.values()

    @eventually(node=lambda s: s.nodes)
    def everyone_enters(self, node):
        return self.at[node] == "inside"


class Witnessed(Protocol):
    """Two witnesses come before the cut, and so does the only offer of the step that can loop for ever."""

    def __init__(self):
        self.x = 0

    @action(to=lambda s: [1 - s.x] if s.x < 2 else [], fair="weak")
    def dither(self, to):
        self.x = to

    @action
    def advance(self):
        require(1 <= self.x < 7)
        self.x += 1

    @invariant
    def never_two(self):
        return self.x != 2

    @sometimes
    def one(self):
        return self.x == 1

    @at_end
    def ends_early(self):
        return self.x < 7

    @eventually
    def arrives(self):
        return self.x == 7


class Colour(enum.Enum):
    RED = 1


@dataclass(frozen=True)
class Note:
    text: str


def double(x):
    return 2 * x


def adder(amount):
    return lambda x: x + amount


class Values(Protocol):
    """Values of the user's, of Python's and of mcheck's, some from the start and some only later."""

    def __init__(self, pick=mcheck.choose):
        self.step = 0
        self.pick = pick
        self.error = KeyError("first")
        self.held = None

    @action
    def hold(self):
        require(self.step in (0, 2))
        self.step += 1
        self.held = self.pick(
            [
                Colour.RED,
                Note("é"),
                b"\xff",
                7**40,
                double,
                adder(3),
                mcheck.require,
                mcheck.Identity,
                mcheck.ModelError,
            ]
        )

    @action
    def fail(self):
        require(self.step in (1, 3))
        self.step += 1
        self.error = choose([ValueError(self.step), mcheck.ModelError("late")])

    @at_end
    def does_not_double(self):
        return self.held is not double


class Patched(Protocol):
    """It holds built-ins that mcheck replaces during a search."""

    def __init__(self):
        self.x = 0
        self.wait = time.sleep
        self.clock = None

    @action
    def up(self):
        require(self.x < 4)
        self.wait(0)
        self.x += 1
        self.clock = time.monotonic if self.x % 2 else None


class Shaped(Protocol):
    """The search learns that a dict's order matters, that keys are equal but differ, and of shared lists."""

    def __init__(self):
        self.queue = {}
        self.first = None
        self.marks = {1: 0}
        self.log = self.alias = []
        self.badge = None

    @action(key="ab")
    def join(self, key):
        require(self.first is None and key not in self.queue)
        self.queue[key] = 0

    @action
    def pick(self):
        require(self.first is None and len(self.queue) == 2)
        self.first = next(iter(self.queue))
        self.queue, self.marks = {}, {True: 0}
        self.badge = choose(Symmetric("badge", 2))

    @action
    def note(self):
        require(self.first and len(self.log) < 3)
        self.log.append(self.first)

    @invariant
    def short(self):
        return self.alias != ["b"] * 3
