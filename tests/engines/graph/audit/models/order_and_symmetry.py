"""Steps whose outcome rests on an order or a name that the search does not keep."""

import copy
import pickle

from _counter import Counter

from mcheck import Symmetric, choose, invariant

NODES = Symmetric("node", 3)


class FirstOfASet(Counter):
    def prepare(self):
        self.names = {"a", "b", "c"}

    def work(self):
        self.first = next(iter(self.names))  # refused: order of a set


class PopsASet(Counter):
    def prepare(self):
        self.names = {"a", "b", "c"}

    def work(self):
        self.names.pop()  # refused: order of a set


class JoinsASetMadeInTheStep(Counter):
    def work(self):
        self.text = ",".join({"a", "b", str(self.n)})  # refused: order of a set


class TieInAMinimum(Counter):
    def work(self):
        self.shortest = min({"ab", "cd", "efg"}, key=len)  # refused: order of a set


class OrderInInit(Counter):
    def prepare(self):
        self.names = list({"a", "b"})  # refused: order of a set


class OrderInAProperty(Counter):
    @invariant
    def fine(self):
        return tuple({"a", "b"}) == ("a", "b")  # refused: order of a set


class SortedSet(Counter):  # states: 3
    def work(self):
        self.first = sorted({"b", "a", "c"})[0]


class FirstIdentity(Counter):
    def prepare(self):
        self.nodes = NODES

    def work(self):
        self.leader = next(iter(self.nodes))  # refused: not interchangeable


class OrdersIdentities(Counter):
    def prepare(self):
        self.nodes = NODES

    def work(self):
        self.leader = min(self.nodes)  # refused: no order


class NameOfAnIdentity(Counter):
    def prepare(self):
        self.nodes = NODES

    def work(self):
        self.node = choose(self.nodes)
        self.lucky = str(self.node) == "node1"  # refused: printed name


BOSS = next(iter(NODES))


class GlobalIdentity(Counter):
    def prepare(self):
        self.up = dict.fromkeys(NODES, True)

    def work(self):
        self.up[BOSS] = False  # refused: the global BOSS, which holds particular


class IdentitiesInAClassAttribute(Counter):
    ring = {"order": tuple(NODES)}

    def prepare(self):
        self.up = dict.fromkeys(NODES, True)

    def work(self):
        self.up[self.ring["order"][self.n]] = False  # refused: particular


ROTA = list(NODES)


class StateThatRefersToIdentities(Counter):
    def prepare(self):
        self.rota = ROTA
        self.up = dict.fromkeys(NODES, True)

    def work(self):
        self.up[self.rota[self.n]] = False  # refused nearby: ROTA


class WholeSymmetricInAGlobal(Counter):  # states: 4
    def prepare(self):
        self.up = dict.fromkeys(NODES, True)

    def work(self):
        self.up[choose(NODES)] = False


FOUNDER = next(iter(NODES))


class IdentitiesOnlyInInit(Counter):  # states: 3
    def prepare(self):
        self.founder = FOUNDER

    def work(self):
        assert self.founder in NODES


class Address(Counter):
    def work(self):
        self.where = id(self) % 7  # refused: id()


class HashOfAString(Counter):
    def work(self):
        self.shard = hash("key") % 2  # refused: hash()


class OrdersByPickle(Counter):
    def prepare(self):
        self.nodes, self.node = NODES, None

    def work(self):
        self.node = choose(self.nodes)

    @invariant(other=lambda s: s.nodes)
    def is_last(self, other):
        if self.node is not None:
            assert pickle.dumps(self.node) >= pickle.dumps(other)  # refused: printed name


class CopiesAnIdentity(Counter):  # states: 3
    def prepare(self):
        self.nodes, self.node = NODES, None

    def work(self):
        node = choose(self.nodes)
        self.node = pickle.loads(pickle.dumps(copy.deepcopy(node)))
        assert self.node is node
