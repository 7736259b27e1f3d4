"""A refinement tells apart what a state would, and takes numbers of any library for what they are."""

from collections import Counter, OrderedDict
from decimal import Decimal
from typing import NamedTuple

import numpy

from mcheck import Protocol, action, refines, require


class Ack(NamedTuple):
    id: int


class Nack(NamedTuple):
    id: int


FORMS = {
    "ack": lambda: Ack(1),
    "nack": lambda: Nack(1),
    "tuple": lambda: (1,),
    "array": lambda: numpy.ones((2, 1), numpy.int8)[0],
    "both": lambda: {Ack(1), Nack(2)},
    "tuples": lambda: {(1,), (2,)},
    "ab": lambda: {"x": OrderedDict(a=1, b=2)},
    "ba": lambda: {"x": OrderedDict(b=2, a=1)},
    "zero": lambda: {"x": {"a": 0}},
    "counter": lambda: {"x": Counter(b=0)},
    "numbers": lambda: [2, True, 0.5, Decimal("Infinity")],
    "numpy": lambda: [numpy.int64(2), numpy.bool_(True), numpy.float32(0.5), float("inf")],
}


class _Sets(Protocol):
    def __init__(self, form="ack"):
        self.form, self.value = form, None

    @action
    def set(self):
        require(self.value is None)
        self.value = FORMS[self.form]()


def refinement(name, given, abstract):
    class Refines(_Sets):
        def __init__(self):
            super().__init__(given)

        @refines(_Sets, form=abstract)
        def same(self):
            return {"value": self.value}

    Refines.__name__ = Refines.__qualname__ = name
    return Refines


SameClass = refinement("SameClass", "ack", "ack")
OtherClass = refinement("OtherClass", "nack", "ack")
PlainTuple = refinement("PlainTuple", "tuple", "ack")
Array = refinement("Array", "array", "tuple")
SameOrder = refinement("SameOrder", "ab", "ab")
OtherOrder = refinement("OtherOrder", "ba", "ab")
ZeroForACounter = refinement("ZeroForACounter", "zero", "counter")
CounterForAZero = refinement("CounterForAZero", "counter", "zero")
Numbers = refinement("Numbers", "numpy", "numbers")


class Ambiguous(refinement("Mixed", "tuples", "both")):
    pass


HOLDS, VIOLATED = ({"same": verdict, "reference": False} for verdict in ("holds", "violated"))
EXPECTED = {
    **dict.fromkeys(["SameClass", "PlainTuple", "Array", "SameOrder", "Numbers", "ZeroForACounter"], HOLDS),
    **dict.fromkeys(["OtherClass", "OtherOrder", "CounterForAZero"], VIOLATED),
    "Ambiguous": {"refused": ["no telling which they match"]},
}
