"""Outside state and particular identities that only a library's own tables, or C, hold."""

import functools
import heapq
import itertools
import operator
from typing import Any

import attrs
import msgspec
import numpy
import pydantic

from mcheck import Protocol, Symmetric, action, invariant, process, tool

NODES = Symmetric("node", 3)
_, SECOND, _ = NODES
ARRAY = numpy.array(list(NODES), dtype=object)
PICK = operator.methodcaller("__contains__", SECOND)


@attrs.define
class Request:
    id: int = attrs.field(factory=functools.partial(next, itertools.count()))


class Config(pydantic.BaseModel):
    primary: Any = SECOND


class Factory(Protocol):
    def __init__(self):
        self.batch = 0

    @action
    def ask(self):
        self.batch = Request().id // 3000


class Order(msgspec.Struct):
    id: int = msgspec.field(default_factory=itertools.count().__next__)


class StructFactory(Factory):
    def ask(self):
        self.batch = Order().id // 3000


SEATS = dict.fromkeys(range(600), 0)


class LargeGlobalPutBack(Protocol):
    def __init__(self):
        self.turn = self.other = 0

    @action
    def hold(self):
        self.turn = min(self.turn + 1, 40)
        SEATS[7] = int(self.turn == 29)

    @action
    def wander(self):
        self.other = (self.other + 1) % 9


class Default(Protocol):
    def __init__(self):
        self.nodes, self.up = NODES, set()

    @action(node=lambda s: s.nodes)
    def start(self, node):
        self.up.add(node)

    @invariant
    def not_alone(self):
        return self.up != {*Config().model_dump().values()}


class InAnArray(Default):
    def not_alone(self):
        return self.up != {ARRAY[1]}


class InABuiltIn(Default):
    def not_alone(self):
        return len(self.up) != 1 or not PICK(self.up)


class ToolForAList(Protocol):
    def __init__(self):
        self.heap = tool([])

    @process
    def push(self):
        heapq.heappush(self.heap, 1)  # refused


PARTICULAR = {"refused": ["particular symmetric identities"]}
EXPECTED = {
    "Factory": {"refused": ["the default of Request.id"]},
    "StructFactory": {"refused": ["the default of Order.id"]},
    "LargeGlobalPutBack": {"refused": ["SEATS"]},
    **dict.fromkeys(["Default", "InAnArray", "InABuiltIn"], PARTICULAR),
    "ToolForAList": {"refused": ["takes only the real object"]},
}
