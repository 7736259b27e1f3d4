"""A path that was learned early must not answer for a state that it never allowed for."""

from mcheck import Protocol, Symmetric, action, choose, eventually, invariant, require, transition

EXPECTED = {
    "ReplacedWhileEmpty": {"states": 3, "cleared": "holds"},
    "KeyAppearsInBefore": {"was_empty": {"verdict": "violated", "steps": 4}},
    "SharedLater": {"copy_is_empty": {"verdict": "violated", "steps": 2}},
    "FirstOfTwoLater": {"refused": ["FirstOfTwoLater.elect", "order of a set"]},
    "OrderMattersInLateCode": {"refused": ["OrderMattersInLateCode.step", "order of a set"]},
    "MemberLeavesDomain": {"states": 2, "once": "holds"},
    "PropertyWritesWhatWasThere": {"refused": ["PropertyWritesWhatWasThere.fine", "changes x"]},
    "FairToNeitherHolder": {"finishes": "violated"},
}


class ReplacedWhileEmpty(Protocol):
    def __init__(self):
        self.members = set()
        self.closed = False

    @action
    def close(self):
        self.members = set()
        self.closed = True

    @action
    def join(self):
        require(not self.closed)
        self.members.add("a")

    @invariant
    def cleared(self):
        return not (self.closed and "a" in self.members)


class KeyAppearsInBefore(Protocol):
    def __init__(self):
        self.count = 0
        self.members = set()

    @action
    def step(self):
        require(self.count < 5)
        self.count += 1
        if self.count == 3:
            self.members.add("a")

    @transition
    def was_empty(self, before):
        return len(before.members) == 0


class SharedLater(Protocol):
    def __init__(self):
        self.original = []
        self.copy = None

    @action
    def share(self):
        require(self.copy is None)
        self.copy = self.original

    @action
    def change(self):
        require(self.copy is not None and not self.original)
        self.original.append(1)

    @invariant
    def copy_is_empty(self):
        return not self.copy


class FirstOfTwoLater(Protocol):
    def __init__(self):
        self.names = {"a", "b"}
        self.up = {"a": True, "b": False}
        self.leader = None

    @action
    def start(self):
        self.up["b"] = True

    @action
    def elect(self):
        for name in self.names:
            if self.up[name]:
                self.leader = name
                return


class OrderMattersInLateCode(Protocol):
    def __init__(self):
        self.count = 0
        self.divisors = {"", "1"}

    @action
    def step(self):
        require(self.count < 110)
        self.count += 1
        if self.count == 100:
            self.found = any(1 // len(divisor) for divisor in self.divisors)


class MemberLeavesDomain(Protocol):
    def __init__(self):
        self.jobs = {"a"}
        self.runs = 0

    @action(job=lambda s: s.jobs)
    def work(self, job):
        require(self.runs < 3)
        self.jobs.discard(job)
        self.runs += 1

    @invariant
    def once(self):
        return self.runs <= 1


class PropertyWritesWhatWasThere(Protocol):
    def __init__(self):
        self.x = 0

    @action
    def step(self):
        self.x = 1

    @invariant
    def fine(self):
        self.x = 0
        return True


class FairToNeitherHolder(Protocol):
    """Once reduced, one instance of `finish` seems to be enabled all the time."""

    def __init__(self):
        self.nodes = Symmetric("node", 2)
        self.holder = choose(self.nodes)
        self.done = False

    @action
    def hand_over(self):
        self.holder = choose(set(self.nodes) - {self.holder})

    @action(node=lambda s: s.nodes, fair="weak")
    def finish(self, node):
        require(node == self.holder)
        self.done = True

    @eventually
    def finishes(self):
        return self.done
