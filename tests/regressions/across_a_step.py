"""`before` is a copy, so identity says nothing across a step."""

import operator
from collections import OrderedDict
from dataclasses import dataclass
from threading import Lock

from _far import Far

from mcheck import Agent, Network, Protocol, action, transition


class Task:
    cost = 0


@dataclass(frozen=True)
class Name:
    text: str


class Balances(Protocol):
    def __init__(self):
        self.balance = {Task(): 2}

    @action(budget=1)
    def spend(self):
        for task in self.balance:
            self.balance[task] -= 1

    @transition
    def never_falls(self, before):
        return all(left >= before.balance.get(task, 0) for task, left in self.balance.items())  # refused


class ByName(Balances):
    def __init__(self):
        self.balance = {Name("a"): 2}


class AppendOnly(Protocol):
    def __init__(self):
        self.log = []

    @action(budget=2)
    def add(self):
        self.log.append(Task())

    @transition
    def grows(self, before):
        return self.log[: len(before.log)] == before.log  # refused


class SameHead(AppendOnly):
    @transition
    def grows(self, before):
        return not before.log or self.log[0] is before.log[0]  # refused


class ByContents(AppendOnly):
    @transition
    def grows(self, before):
        return [task.cost for task in self.log[:-1]] == [task.cost for task in before.log]


class Renews(Protocol):
    def __init__(self):
        self.token, self.uses = object(), 0

    @action(budget=2)
    def use(self):
        self.uses += 1

    @transition
    def fresh_token(self, before):
        return self.token != before.token  # refused


class Unchanged(Protocol):
    def __init__(self, make=lambda _: ValueError("x")):
        self.held, self.uses = make(self), 0

    @action(budget=2)
    def use(self):
        self.uses += 1

    @transition
    def renews(self, before):
        return self.held != before.held  # refused


class NestedLock(Unchanged):
    def __init__(self):
        super().__init__(lambda _: {"locks": [(1, Lock())]})


class Closure(Unchanged):
    def __init__(self):
        super().__init__(lambda _: lambda: 1)


class OwnMethod(Unchanged):
    def __init__(self):
        super().__init__(lambda protocol: {protocol.use})


class Leader(Unchanged):
    def __init__(self):
        self.net = Network()
        self.nodes = self.net.spawn(Node, 2)
        super().__init__(lambda _: self.nodes["node1"])


class Node(Agent):
    pass


class OtherLeader(Leader):
    @transition
    def renews(self, before):
        return self.held != before.nodes["node2"] and self.held in set(self.nodes.values())


class InASet(Unchanged):
    @transition
    def renews(self, before):
        return self.held not in {before.held, None}  # refused


class ByAddress(Unchanged):
    @transition
    def renews(self, before):
        return id(self.held) not in {id(before.held), 0}  # refused


class OnOneSide(Unchanged):
    @transition
    def renews(self, before):
        return (
            self.held in {self.held: 0} and self.held.args == before.held.args and before.held != KeyError()
        )


class Late(Far):
    """The objects first meet in the last step, and no new branch is taken there."""

    def __init__(self, wrap=lambda task: task):
        super().__init__()
        self.held = [None, wrap(Task())]

    @transition
    def renews(self, before):
        return self.held[1] != before.held[self.far]  # refused


class LateInALibrary(Late):
    @transition
    def renews(self, before):
        return operator.countOf([self.held[1]], before.held[self.far]) == 0  # refused


class LateAndSealed(Late):
    def __init__(self):
        super().__init__(lambda task: OrderedDict(task=task))


class LateList(Late):
    def __init__(self):
        super().__init__(lambda _: [])

    @transition
    def renews(self, before):
        return self.held[1] is not before.held[self.far]  # refused


class LateLeader(Late):
    def __init__(self):
        self.net = Network()
        super().__init__(lambda _: self.net.spawn(Node, 2)["node1"])


class LateTuple(LateList):
    def __init__(self):
        Late.__init__(self, lambda _: (1, []))


class LateInAChain(Late):
    @transition
    def renews(self, before):
        return not (self.held[1] is before.held[self.far] is not None)  # refused


class Itself:
    __hash__ = None

    def __eq__(self, other):
        return self is other


class Lease:
    def __init__(self, task):
        self.task = task

    def __eq__(self, other):
        return self is other or (type(other) is Lease and self.task is other.task)


class LateByOwnEquality(Late):
    def __init__(self):
        super().__init__(lambda _: Itself())


class Spelt:
    __hash__ = object.__hash__

    def __eq__(self, other):
        if self is other:  # noqa: SIM103
            return True
        return False


class Row:
    """One that has no key equals only itself."""

    def __init__(self, key):
        self.key = key

    def __hash__(self):
        return id(self) if self.key is None else hash(self.key)

    def __eq__(self, other):
        return self is other or (type(other) is Row and self.key is not None and self.key == other.key)


class LateBySpeltEquality(Late):
    def __init__(self):
        super().__init__(lambda _: Spelt())


class LateWithoutAKey(Late):
    def __init__(self):
        super().__init__(lambda _: Row(None))


class LateWithAKey(Late):
    def __init__(self):
        super().__init__(lambda _: Row(1))


class LateLookUp(LateWithoutAKey):
    @transition
    def renews(self, before):
        return self.held[1] not in {before.held[self.far], 0}


class LateLookUpOfSpelt(LateLookUp):
    def __init__(self):
        Late.__init__(self, lambda _: Spelt())


class LateByAField(Late):
    def __init__(self):
        super().__init__(Lease)


class LateByAPlainField(Late):
    def __init__(self):
        super().__init__(lambda _: Lease(None))


class LateNaN(Late):
    def __init__(self):
        super().__init__(lambda _: [float("nan")])


class SameDict(Unchanged):
    def __init__(self):
        super().__init__(lambda _: {"a": 1})

    @transition
    def renews(self, before):
        return self.held is not before.held  # refused


REFUSED = {"refused": ["Task", "`before` is a copy"]}
OF_AN_ERROR = {"refused": ["ValueError", "`before` is a copy"]}
OF_ANYTHING = {"refused": ["`before` is a copy"]}
LATE = {"renews": {"verdict": "violated", "steps": 100}, "reference": False}
EXPECTED = {
    **dict.fromkeys(["Balances", "AppendOnly", "SameHead"], REFUSED),
    "Renews": {"refused": ["object", "`before` is a copy"]},
    **dict.fromkeys(["Late", "LateInALibrary", "LateAndSealed"], REFUSED),
    **dict.fromkeys(["Unchanged", "InASet", "ByAddress"], OF_AN_ERROR),
    **dict.fromkeys(["NestedLock", "Closure", "OwnMethod", "Leader", "SameDict"], OF_ANYTHING),
    **dict.fromkeys(["LateList", "LateLeader", "LateTuple", "LateInAChain", "LateNaN"], OF_ANYTHING),
    **dict.fromkeys(["LateByOwnEquality", "LateByAField"], OF_ANYTHING),
    **dict.fromkeys(
        ["LateBySpeltEquality", "LateWithoutAKey", "LateLookUp", "LateLookUpOfSpelt"], OF_ANYTHING
    ),
    **dict.fromkeys(["LateByAPlainField", "LateWithAKey"], LATE),
    "OtherLeader": {"renews": "holds", "reference": False},
    "OnOneSide": {"renews": "holds", "reference": False},
    "ByName": {"never_falls": {"verdict": "violated", "steps": 1}},
    "ByContents": {"grows": "holds", "states": 3},
}
