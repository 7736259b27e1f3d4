"""Protocols that are awkward to carry from one process to another, and ones that outgrow any limit."""

import enum
import math
from collections import deque
from dataclasses import dataclass

from mcheck import (
    Agent,
    Identity,
    ModelError,
    Network,
    Protocol,
    Symmetric,
    action,
    at_end,
    choose,
    eventually,
    invariant,
    process,
    require,
    select,
    sometimes,
    tool,
    transition,
    wait_until,
)


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Right(enum.Flag):
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class Note:
    text: str


def double(x):
    return 2 * x


def adder(amount):
    return lambda x: x + amount


class LateValues(Protocol):
    """No initial state mentions these classes, functions and attributes."""

    def __init__(self):
        self.step = 0
        self.held = None
        self.rule = abs

    @action
    def hold(self):
        require(self.step == 0)
        self.step = 1
        self.held = choose(
            [
                Colour.BLUE,
                Right.READ | Right.WRITE,
                Note("\ud83d\ude00é"),
                b"\xff",
                7**40,
                -0.0,
            ]
        )

    @action(which=range(3))
    def set_rule(self, which):
        require(self.step == 1)
        self.step = 2
        self.rule = [double, adder(3), math.floor][which]
        self.queue = deque([{"k": {self.held}}], 2)

    @action
    def apply(self):
        require(2 <= self.step < 5)
        self.step += 1
        self.queue.append(self.rule(self.step))

    @at_end
    def is_never_ten(self):
        return self.queue[-1] != 10


JOBS = [{"cost": cost} for cost in range(6)]
RULES = {"up": lambda x: x + 1, "down": lambda x: x - 1, "same": lambda x: x}


class Namesakes(Protocol):
    """It holds objects with no name of their own, which each worker meets in another order."""

    def __init__(self):
        self.start = choose(range(6))
        self.job = self.rule = self.total = None

    @action
    def take(self):
        require(self.start is not None)
        self.job, self.start = JOBS[self.start], None

    @action(name=list(RULES))
    def plan(self, name):
        require(self.job and name == list(RULES)[self.job["cost"] % 3])
        self.rule = RULES[name]

    @action
    def finish(self):
        require(self.rule)
        self.job, self.rule, self.total = None, None, self.rule(self.job["cost"])

    @invariant
    def is_never_five(self):
        return self.total != 5


class EarlyInstances(Protocol):
    """The loop that breaks liveness uses instances which only the first levels call for."""

    def __init__(self):
        self.x = 0

    @action(to=lambda s: [1 - s.x] if s.x < 2 else [], fair="weak")
    def dither(self, to):
        self.x = to

    @action
    def advance(self):
        require(1 <= self.x < 6)
        self.x += 1

    @eventually
    def arrives(self):
        return self.x == 6


class EarlyEvidence(Protocol):
    """Its only end state, its only witness and the only use of one action are all at the start."""

    def __init__(self):
        self.x = 0

    @action
    def leave(self):
        require(self.x == 0)
        self.x = -1

    @action
    def spin(self):
        require(self.x >= 0)
        self.x = self.x + 1 if self.x < 6 else 1

    @at_end
    def left(self):
        return self.x == -1

    @sometimes
    def leaves(self):
        return self.x == -1


class LateOrder(Protocol):
    """Only after some steps does the order of its dict turn out to matter, and the search starts again."""

    def __init__(self):
        self.seen = {}
        self.clock = 0
        self.first = None

    @action(key="abc")
    def see(self, key):
        require(key not in self.seen)
        self.seen[key] = 0

    @action
    def tick(self):
        require(len(self.seen) == 3 and self.clock < 2)
        self.clock += 1

    @action
    def pick(self):
        require(self.clock == 2)
        self.first = next(iter(self.seen))

    @invariant
    def never_c(self):
        return self.first != "c"


class EveryKind(Protocol):
    """One violation of each kind, among several initial states and symmetric identities."""

    def __init__(self):
        self.nodes = Symmetric("node", 3)
        self.count = dict.fromkeys(self.nodes, choose([0, 1]))
        self.noise = 0

    @action(node=lambda s: s.nodes)
    def bump(self, node):
        require(self.count[node] < 3)
        self.count[node] += 1

    @action(optional=True)
    def hum(self):
        self.noise = (self.noise + 1) % 3
        assert self.noise or sum(self.count.values()) != 7

    @invariant
    def below_eight(self):
        return sum(self.count.values()) < 8

    @transition
    def never_reaches_six(self, before):
        return sum(before.count.values()) == 6 or sum(self.count.values()) != 6

    @at_end
    def ends_quietly(self):
        return self.noise != 2


class Wobble(Protocol):
    """The loop that breaks liveness goes through values that no initial state has."""

    def __init__(self):
        self.x = 0

    @action(fair="weak")
    def wobble(self):
        require(self.x != 2)
        self.x = 1.5 if self.x == 0.5 else 0.5

    @action
    def settle(self):
        self.x = 2

    @eventually
    def settles(self):
        return self.x == 2


class Cell:
    reader = "get"

    def __init__(self):
        self.value = 0

    def get(self):
        return self.value

    def put(self, value):
        self.value = value


class Flipping(Protocol):
    """The loop that breaks liveness comes back to early positions of its processes."""

    def __init__(self):
        self.cell = tool(Cell())
        self.through = False

    @process
    def flip(self):
        while True:
            self.cell.put(1)
            self.cell.put(0)

    @process
    def poll(self):
        while not self.cell.get():
            pass
        self.through = True

    @eventually
    def gets_through(self):
        return self.through


class Helpers(Protocol):
    """Symmetric processes, so the positions decide which member of an orbit is kept."""

    def __init__(self):
        self.cell = tool(Cell())
        self.helpers = Symmetric("helper", 3)
        self.done = set()

    @process(me=lambda s: s.helpers)
    def help(self, me):
        self.cell.get()
        self.cell.put(self.cell.get() + 1)
        self.done.add(me)

    @at_end
    def nothing_lost(self):
        return self.cell.get() == len(self.done)


class Sorting(Protocol):
    """It is paused with mcheck's stand-ins for `max` and `sorted` on its stack, and with `getattr`."""

    def __init__(self):
        self.cell = tool(Cell(), failures=1)

    @process
    def sort(self):
        for _ in range(3):
            try:
                self.cell.put(max(self.cell.get(), 1) + sorted([self.cell.get(), 5])[0])
            except TimeoutError:
                getattr(self.cell, self.cell.reader)()

    @at_end
    def ends_on_four(self):
        return self.cell.get() == 4


class OwnParts(Protocol):
    """It keeps each of the parts of mcheck that a step can come by."""

    def __init__(self):
        self.net = Network()
        (self.agent,) = self.net.spawn(Agent).values()
        self.cell = tool(Cell())
        self.nodes = Symmetric("node", 1)
        self.held = None

    @action
    def hold(self):
        require(self.held is None)
        methods = [self.net.tick, self.agent.broadcast, self.cell.get, self.nodes.__contains__]
        classes = [Agent, Identity, Network, Protocol, Symmetric]
        self.held = choose([*methods, *classes, choose, require, select, wait_until, ModelError("kept")])


TOUCHED = []


class LateImpurity(Protocol):
    def __init__(self):
        self.x = 0

    @action
    def up(self):
        require(self.x < 6)
        self.x += 1
        if self.x == 4:
            TOUCHED.append(1)


class Grid(Protocol):
    """side ** n states, each of few bytes."""

    def __init__(self, n=12, side=8):
        self.side = side
        self.at = [0] * n

    @action(axis=lambda s: range(len(s.at)))
    def move(self, axis):
        require(self.at[axis] < self.side - 1)
        self.at[axis] += 1


class Hoarder(Protocol):
    """Few states, but each has a large value that Python has to keep."""

    def __init__(self, size=50_000):
        self.size = size
        self.serial = 0
        self.text = ""

    @action
    def write(self):
        self.serial += 1
        self.text = str(self.serial).ljust(self.size)


class Polling(Protocol):
    def __init__(self, answered=True):
        self.answered, self.flags = answered, tool([False, False])

    @process
    def client(self):
        while not (self.flags[0] or self.flags[1]):
            pass

    @process
    def starter(self):
        self.flags[1] = self.answered
