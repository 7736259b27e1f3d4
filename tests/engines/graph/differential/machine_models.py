"""Protocols that reach one of the machine's fast paths, and show a fault in it only late in the search."""

from contextlib import nullcontext
from decimal import Decimal

from mcheck import Agent, Network, Protocol, action, choose, invariant, require, sometimes, transition

PRICES = [0, 10, Decimal("9.99")]


def left_to_python(value):
    with nullcontext():
        return value


class _Ticking(Protocol):
    def __init__(self):
        self.n = 0

    @action
    def tick(self):
        require(self.n < 300)
        self.n += 1


class ALibraryValueInADomain(_Ticking):
    @invariant(price=lambda s: PRICES[: 3 if s.n == 200 else 1 + s.n % 2])
    def whole(self, price):
        return price % 1 == 0


class Node(Agent):
    def __init__(self):
        self.x = 0


class AHelperThatReadsBothSidesOfAnEdge(_Ticking):
    def __init__(self):
        super().__init__()
        self.net = Network()
        self.nodes = tuple(self.net.spawn(Node, 1).values())

    @action(x=range(4))
    def put(self, x):
        self.nodes[0].x = x

    def total(self, nodes):
        return sum(node.x for node in nodes)

    @transition
    def avoids_one_edge(self, before):
        return (before.total(self.nodes), self.n, before.n, before.nodes[0].x) != (3, 234, 234, 1)


class AHelperAskedBeforeAndAfterAWrite(Protocol):
    def __init__(self):
        self.digits, self.gain = [0, 0, 0], 0

    def above(self, floor):
        return [digit for digit in self.digits if digit > floor]

    @action(i=range(3), floor=range(2))
    def turn(self, i, floor):
        found = self.above(floor)
        found.append(1)
        self.digits[i] = (self.digits[i] + 1) % 5
        self.gain = len(self.above(floor)) - len(found)

    @sometimes
    def loses_one(self):
        return self.gain == -2


class AFilterThatSeesMoreAndMoreValues(Protocol):
    """Its loop is narrowed by a limit that was constant at first, and by more values than a scan keeps."""

    def __init__(self):
        self.n, self.limit, self.load = 0, 500, {"a": 0, "b": 0}

    @action
    def tick(self):
        require(self.n < 300)
        self.n += 1
        self.load["a"] = self.n
        self.limit = 100 if self.n == 290 else 500

    @invariant
    def under_the_limit(self):
        return not [name for name, load in self.load.items() if load > self.limit]


class AFilterThatComesToReadWhatTheStepWrote(Protocol):
    def __init__(self):
        self.round, self.load, self.phase, self.messages = 0, 0, "prepare", {("ping", "prepare")}

    @action
    def tick(self):
        require(self.round < 45)
        self.round += 1
        if self.round == 40:
            self.messages.add(("vote", "commit"))

    @action
    def work(self):
        self.load = (self.load + 1) % 12

    @action
    def commit(self):
        require(self.load >= 10)
        self.phase = "commit"
        require([m for m in self.messages if m[0] == "vote" and m[1] == self.phase])

    @invariant
    def never_commits(self):
        return self.phase != "commit"


class ALoopThatChangesWhatItsFilterSees(_Ticking):
    def __init__(self):
        super().__init__()
        self.marks = [1, 2, 3]

    @invariant
    def climbs_to_two_at_most(self):
        wanted = 1

        def is_wanted(mark):
            return mark == wanted

        for mark in self.marks:
            if is_wanted(mark):
                wanted += self.n == 250
        return wanted <= 2


class ManyInitialStates(Protocol):
    def __init__(self):
        self.a = choose(range(30))
        self.names = {name * 2 for name in {"x", "y", "z"}} - {choose({"xx", "yy"})}
        require(self.a < 20 or self.a + 1000 == 1020)
        self.b = choose(range(self.a % 3))

    @invariant
    def never_twenty(self):
        return self.a != 20


class InitialStatesThatNeedPythonHalfway(Protocol):
    def __init__(self):
        self.a = choose(range(60))
        self.b = left_to_python(9) if self.a == 40 else choose([0, 1])

    @invariant
    def small(self):
        return self.b < 9
