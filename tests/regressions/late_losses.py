"""What a copy would lose is first used in the last state, where no sample of real objects looks."""

import ctypes
import io
import logging
import traceback
from collections import OrderedDict

import numpy as np
from _far import Far

from mcheck import action, invariant, require


class Late(Far):
    """`held` has two values. A step looks at the second only in the last state, and takes no new branch."""

    def __init__(self):
        super().__init__()
        self.held, self.seen = self.make(), False

    def make(self):
        return [0, 0]

    def test(self, value):
        return value

    @action
    def look(self):
        self.seen = self.test(self.held[self.far])

    @invariant
    def unseen(self):
        return not self.seen


def caught():
    try:
        raise ValueError("x")
    except ValueError as error:
        return error


class Traceback(Late):
    def make(self):
        return [Plain(), caught()]

    def test(self, error):
        return error.__traceback__ is not None  # refused


class Plain:
    __traceback__ = None


class Formatted(Late):
    def make(self):
        return [ValueError("x"), caught()]

    def test(self, error):
        return "caught" in "".join(traceback.format_exception(error))  # refused


class OnlyLogged(Formatted):
    def test(self, error):
        logging.Formatter().formatException((ValueError, error, None))
        return caught().__traceback__ is None


class BigEndian(Late):
    def make(self):
        return [np.ones(1, "<i2"), np.ones(1, ">i2")]

    def test(self, array):
        return array.tobytes() == b"\0\1"


class HardMask(Late):
    def make(self):
        return [np.ma.array([1], mask=[True], hard_mask=hard) for hard in (False, True)]

    def test(self, array):
        return bool(array.hardmask)


class NoMask(Late):
    def make(self):
        return [np.ma.array([1], mask=[False]), np.ma.array([1])]

    def test(self, array):
        return array.mask.ndim == 0


class Point(ctypes.Structure):
    _fields_ = (("x", ctypes.c_int),)


class Line(ctypes.Structure):
    _fields_ = (("start", Point),)


class FieldView(Late):
    def make(self):
        line = Line()
        return [(Line(), Point()), (line, line.start)]

    def test(self, pair):
        pair[0].start.x = 1
        return pair[1].x == 1


class WholeStructure(FieldView):
    def make(self):
        return [(Line(), Point()), (Line(), Point())]


class Newlines(Late):
    def make(self):
        files = [io.StringIO(newline=None), io.StringIO(newline=None)]
        files[1].write("a\r\n")
        return files

    def test(self, file):
        return file.newlines == "\r\n"


def limited():
    def limit(*, most=0):
        return most

    return limit


class KeywordDefaults(Late):
    def make(self):
        limit = limited()
        return [(limited(), {}), (limit, limit.__kwdefaults__)]

    def test(self, pair):
        pair[1]["most"] = 1
        return pair[0]() == 1


class SharedKeywordDefaults(Late):
    def make(self):
        one, other = limited(), limited()
        other.__kwdefaults__ = one.__kwdefaults__
        return [(limited(), limited()), (one, other)]

    def test(self, pair):
        pair[1].__kwdefaults__["most"] = 1
        return pair[0]() == 1


class Base:
    __slots__ = ("x",)

    def __init__(self, x):
        Base.x.__set__(self, x)


class Again(Base):
    __slots__ = ("x",)


class Clamped(Base):
    __slots__ = ()
    x = property(lambda self: min(0, Base.x.__get__(self)), lambda self, x: Base.x.__set__(self, x))


class ShadowedSlot(Late):
    def make(self):
        return [Base(0), Again(1)]

    def test(self, obj):
        return getattr(super(type(obj), obj), "x", 0) == 1


class SlotUnderAProperty(Late):
    def make(self):
        return [Clamped(0), Clamped(1)]

    def test(self, obj):
        return super(Clamped, obj).x == 1


class UnderlyingOrder(Late):
    def make(self):
        moved = OrderedDict(b=0, a=0)
        moved.move_to_end("b")
        return [{"a": 0}, moved]

    def test(self, held):
        return next(iter(dict.keys(held))) == "b"  # refused


class Counting:
    """Its comparisons count themselves."""

    def __init__(self, rank, counts):
        self.rank, self.counts = rank, counts

    def __lt__(self, other):
        self.counts[0] += 1
        return self.rank < other.rank

    def __bool__(self):
        self.counts[0] += 1
        return self.rank > 0


class Sorts(Late):
    def make(self):
        return [(), (3, 1, 2, 0)]

    def use(self, members):
        return sorted(members)

    def count(self, ranks):
        counts = [0]
        self.use([Counting(rank, counts) for rank in ranks])
        return counts[0]

    def __init__(self):
        super().__init__()
        self.usual = USUAL[type(self).__name__]

    def test(self, ranks):
        return self.count(ranks) == self.usual


class SortsInPlace(Sorts):
    def use(self, members):
        members.sort()


class Least(Sorts):
    def use(self, members):
        return min([*members, *members[:1]], default=None)


class Tests(Sorts):
    def use(self, members):
        for one in members:
            kept = (one and one) or (one or one)
            if (one and one) or not (one and kept):
                kept = one or (one and one) or one
            require(any(other for other in members) or all(members) or (not one) or True)


USUAL = {"Sorts": -1, "SortsInPlace": -1, "Least": -1, "Tests": -1}
USUAL |= {cls.__name__: cls().count((3, 1, 2, 0)) for cls in (Sorts, SortsInPlace, Least, Tests)}  # by Python

FOUND = {"unseen": {"verdict": "violated", "steps": 101}, "reference": False}
ACCEPTED = {"verdict": "incomplete", "options": {"max_depth": 3}}
OF_A_TRACEBACK = {"refused": ["__traceback__", "ValueError"]}
OF_KEYWORDS = {"refused": ["held", "__kwdefaults__"]}
EXPECTED = {
    **dict.fromkeys(["Traceback", "Formatted"], OF_A_TRACEBACK),
    **dict.fromkeys(["Late", "OnlyLogged", "WholeStructure"], ACCEPTED),
    **dict.fromkeys(["BigEndian", "HardMask", "NoMask", "ShadowedSlot", "SlotUnderAProperty"], FOUND),
    **dict.fromkeys(["Sorts", "SortsInPlace", "Least", "Tests"], FOUND),
    "FieldView": {"refused": ["held", "Point", "_b_base_"]},
    "Newlines": {"refused": ["held", "StringIO", "newlines"]},
    **dict.fromkeys(["KeywordDefaults", "SharedKeywordDefaults"], OF_KEYWORDS),
    "UnderlyingOrder": {"refused": ["dict.keys", "OrderedDict"]},
}
