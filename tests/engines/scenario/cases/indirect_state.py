"""State that code reaches by no plain attribute of its own object."""

import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from mcheck import Scenario, at_end, invariant, process

EPOCH = datetime(2020, 1, 1)
SETTINGS = {"retries": {"used": []}}


class Limits:
    low = 0


class ReadTwice(Scenario, violates="no_exceptions"):
    """The attribute is put on the class between the two reads."""

    def __init__(self):
        self.limits = Limits()

    def read(self):
        return getattr(self.limits, "high", None)

    def write(self):
        Limits.high = Limits.low = 1

    @process
    def reader(self):
        assert self.read() == self.read()

    @process
    def writer(self):
        self.write()


class ReadByFormat(ReadTwice, violates="no_exceptions"):
    def read(self):
        return "{0.low}".format(Limits)  # noqa: UP030, UP032


class ReadFromLogging(ReadTwice, violates="no_exceptions"):
    def read(self):
        return logging.getLogRecordFactory()

    def write(self):
        logging.setLogRecordFactory(lambda *_, **__: None)


class Shared:
    def __init__(self, attributes):
        self.__dict__ = attributes


class TwoObjectsShareOneDict(Scenario, violates="both"):
    def __init__(self):
        self.attributes = {"count": 0}
        self.views = Shared(self.attributes), Shared(self.attributes)

    @process(me=(0, 1))
    def add(self, me):
        self.views[me].count += 1

    @at_end
    def both(self):
        return self.attributes["count"] == 2


class OneInstanceIsBlocked(Scenario, violates="not_negative"):
    """The lock of "a" is held throughout, and must not hide what happens to "b"."""

    def __init__(self):
        self.locks, self.balances = {key: threading.Lock() for key in "ab"}, dict.fromkeys("ab", 0)

    @process
    def dip(self):
        with self.locks["a"]:
            for balance in (-1, 0):
                with self.locks["b"]:
                    self.balances["b"] = balance

    @process
    def idle(self):
        pass

    @invariant(key=("a", "b"))
    def not_negative(self, key):
        with self.locks[key]:
            return self.balances[key] >= 0


class APoolForEachCore(Scenario):
    cores = len(os.sched_getaffinity(0))

    @process
    def main(self):
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            assert pool._max_workers == self.cores


class ARestartBeginsWithFreshGlobals(Scenario):
    @process(crashes=1)
    def main(self):
        assert not SETTINGS["retries"]["used"] and EPOCH.isoformat()
        SETTINGS["retries"]["used"].append(1)
        self.done = True
