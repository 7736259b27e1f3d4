"""Steps that change an outside object whose contents are out of plain sight."""

import array
import collections
import contextvars
import enum
import io
import itertools
import queue
import random
import sqlite3
import threading
from dataclasses import dataclass, field
from unittest import mock

from _counter import Counter


@dataclass(slots=True)
class _Stats:
    hits: int = 0


STATS = _Stats()


class SlottedInstance(Counter):
    def work(self):
        STATS.hits += 1  # refused: the global STATS


record = [].append


class BoundMethod(Counter):
    def work(self):
        record(1)  # refused: the global record


IDS = itertools.count()


class Count(Counter):
    def work(self):
        next(IDS)  # refused: the global IDS


TURNS = itertools.cycle("ab")


class Cycle(Counter):
    def work(self):
        next(TURNS)  # refused: the global TURNS


def numbers():
    yield from range(1000)


NUMBERS = numbers()


class Generator(Counter):
    def work(self):
        next(NUMBERS)  # refused: the global NUMBERS


@dataclass
class _Job:
    number: int = field(default_factory=itertools.count().__next__)


class CountInADefaultFactory(Counter):
    def work(self):
        _Job()  # refused: the default of a field of _Job


DICE = random.Random(1)


class SeededGlobalGenerator(Counter):
    def work(self):
        DICE.random()  # refused: the global DICE


SCORES = collections.defaultdict(int)


class DefaultDictRead(Counter):
    def work(self):
        self.score = SCORES[self.n]  # refused: the global SCORES


MAIL = queue.Queue()


class Queue(Counter):
    def work(self):
        MAIL.put(1)  # refused: the global MAIL


BYTES = array.array("b", [0])


class Buffer(Counter):
    def work(self):
        BYTES[0] += 1  # refused: the global BYTES


OUT = io.StringIO()


class TextBuffer(Counter):
    def work(self):
        print("x", file=OUT)  # refused: the global OUT


WHO = contextvars.ContextVar("who")


class ContextVariable(Counter):
    def work(self):
        WHO.set(self.n)  # refused: the global WHO


LOCAL = threading.local()


class ThreadLocal(Counter):
    def work(self):
        LOCAL.n = self.n  # refused: the global LOCAL


LOCK = threading.Lock()


class LockLeftHeld(Counter):
    def work(self):
        LOCK.acquire(blocking=False)  # refused: the global LOCK


class _Colour(enum.Enum):
    RED = 1


class EnumMember(Counter):
    def work(self):
        _Colour.RED.uses = self.n  # refused: _Colour.RED


DB = sqlite3.connect(":memory:")
DB.execute("create table t (n)")


class Database(Counter):
    def work(self):
        DB.execute("insert into t values (1)")  # refused: the global DB


CLIENT = mock.Mock(side_effect=itertools.count())


class Mocked(Counter):
    def work(self):
        CLIENT()  # refused: the global CLIENT


RECENT = collections.OrderedDict(a=1, b=1)


class OrderOfAnOrderedDict(Counter):
    def work(self):
        RECENT.move_to_end("a")  # refused: the global RECENT
