"""What looks impure and is not."""

import copy
import datetime
import decimal
import enum
import fractions
import functools
import itertools
import json
import logging
import os
import queue
import random
import re
import sys
import threading
import time
import typing
import uuid
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from time import sleep

from _counter import Counter

log = logging.getLogger("refusals.allowed")


class Logs(Counter):  # states: 3
    def work(self):
        log.error("at %s", self.n)
        logging.getLogger(f"refusals.{self.n}").warning("new logger")


class _Keeper(logging.Handler):
    kept = []

    def emit(self, record):
        self.kept.append((time.time(), record))


own_log = logging.Logger("own")
own_log.addHandler(_Keeper())


class LogsToItsOwnHandler(Counter):  # states: 3
    def work(self):
        own_log.error("at %s", self.n)


class Prints(Counter):  # states: 3
    def work(self):
        print(self.n, os.path.sep, sys.argv)
        print(self.n, file=sys.stderr)
        sys.stdout.write("x")


class Warns(Counter):  # states: 3
    def work(self):
        with warnings.catch_warnings(record=True):
            warnings.warn("careful", stacklevel=1)


class Imports(Counter):  # states: 3
    def work(self):
        import colorsys

        import _imported_late

        assert _imported_late.STARTED and colorsys.ONE_THIRD


HERE = Path(__file__)


class FillsStandardCaches(Counter):  # states: 3
    def work(self):
        assert re.fullmatch(f"a{{{self.n}}}", "a" * self.n)
        assert datetime.datetime.strptime("2020", "%Y").year == 2020
        assert json.loads(json.dumps([self.n])) == [self.n]
        assert HERE.suffix == ".py" and str(HERE.parent) and hash(HERE) is not None
        assert isinstance([], typing.Sequence)
        assert decimal.Decimal(1) / 3 < fractions.Fraction(1, 2)


class _Mode(enum.Flag):
    READ = 1
    WRITE = 2


class CombinesFlags(Counter):  # states: 3
    def work(self):
        self.mode = ~_Mode.READ | _Mode.READ


@functools.singledispatch
def size(value):
    return 1


class Dispatches(Counter):  # states: 3
    def work(self):
        assert size(self.n) == size("a")


class Sleeps(Counter):  # states: 3
    def work(self, pause=time.sleep):
        time.sleep(3600)
        sleep(3600)
        pause(3600)


class ConvertsTimes(Counter):  # states: 3
    def work(self):
        assert time.strftime("%Y", time.gmtime(0)) == "1970"
        assert uuid.uuid5(uuid.NAMESPACE_DNS, "a") != uuid.UUID(int=self.n)


@dataclass
class _Event:
    at: float = field(default_factory=time.time)


class GivesItsOwnTime(Counter):  # states: 3
    def work(self):
        self.event = _Event(self.n)


class GeneratorInTheState(Counter):  # states: 3
    def prepare(self):
        self.dice = random.Random(1)

    def work(self):
        assert copy.deepcopy(self.dice).random() == self.dice.random()


class SeedsItsOwnGenerator(Counter):  # states: 3
    def work(self):
        dice = random.Random()
        dice.seed(self.n)
        assert dice.random() == random.Random(self.n).random()


class CountInTheStep(Counter):  # states: 3
    def work(self):
        assert next(itertools.count(self.n)) == self.n


class UsesAQueueOfItsOwn(Counter):  # states: 3
    def work(self):
        mail = queue.Queue()
        mail.put(1, timeout=1)
        assert mail.get(timeout=1) == 1


LOCK = threading.Lock()


class TakesALockAndGivesItBack(Counter):  # states: 3
    def work(self):
        with LOCK:
            self.inside = True


DEPTH = 1000


class PutsAGlobalBack(Counter):  # states: 3
    def work(self):
        global DEPTH
        DEPTH += 1
        DEPTH -= 1


class ReadsFilesAndTheEnvironment(Counter):  # states: 3
    def work(self):
        assert Path(__file__).read_text() and os.environ.get("MCHECK_NO_SUCH_THING") is None


MADE = []


class InitWritesOutside(Counter):  # states: 3
    def prepare(self):
        self.items = []
        MADE.append(self.items)

    def work(self):
        self.items.append(self.n)


RULES = {"limits": [1, 2]}


class HoldsAConstant(Counter):  # states: 3
    def prepare(self):
        self.rules = RULES

    def work(self):
        assert self.rules is RULES
        self.limits = self.rules["limits"]


SQUARES = {n: n * n for n in range(50_000)}


class ReadsABigTable(Counter):  # states: 3
    def work(self):
        assert SQUARES[self.n] == self.n**2


class RegistersSubclasses(Counter):  # states: 3
    known = []

    def __init_subclass__(cls):
        cls.known.append(cls)

    def work(self):
        pass


class LocalDecimalContext(Counter):  # states: 3
    def work(self):
        with decimal.localcontext():
            decimal.getcontext().prec = 2
            assert str(decimal.Decimal(1) / 3) == "0.33"
