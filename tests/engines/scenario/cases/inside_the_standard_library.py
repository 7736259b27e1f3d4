"""Threads switch inside the standard library's Python code.

A class holds, unless it says what it violates.
"""

import collections
import configparser
import copy
import dataclasses
import functools
import io
import json
import logging
import random
import statistics
import sys
import threading
import weakref
from unittest import mock

from mcheck import Scenario, at_end, process


@dataclasses.dataclass
class Stats:
    hits: dict


class AsdictOfALiveDict(Scenario, violates="no_exceptions"):
    """`asdict` walks the nested dict in Python, so an insertion makes it raise RuntimeError."""

    def __init__(self):
        self.stats = Stats({"/": 1, "/a": 2})

    @process
    def report(self):
        dataclasses.asdict(self.stats)

    @process
    def request(self):
        self.stats.hits["/b"] = 1


class ConfigWrittenWhileSet(Scenario, violates="no_exceptions"):
    """`write` walks a section in Python, so a new option makes it raise RuntimeError."""

    def __init__(self):
        self.cfg = configparser.ConfigParser()
        self.cfg["db"] = {"host": "a", "port": "1"}

    @process
    def save(self):
        self.cfg.write(io.StringIO())

    @process
    def change(self):
        self.cfg.set("db", "user", "x")


class CounterUpdatedTwice(Scenario, violates="total"):
    """`Counter.update` reads a count and then writes it, so one update can be lost."""

    def __init__(self):
        self.words = collections.Counter({"a": 1})

    @process(me=(1, 2))
    def count(self, me):
        self.words.update({"a": 1})

    @at_end
    def total(self):
        return self.words["a"] == 3


class DeepcopyOfALiveDict(Scenario, violates="no_exceptions"):
    """`deepcopy` walks the dict in Python, so an insertion makes it raise RuntimeError."""

    def __init__(self):
        self.sessions = {"a": [1], "b": [2]}

    @process
    def snapshot(self):
        copy.deepcopy(self.sessions)

    @process
    def login(self):
        self.sessions["c"] = []


class DumpOfALiveDict(Scenario, violates="no_exceptions"):
    """`json.dump` walks the dict in Python, so an insertion makes it raise RuntimeError."""

    def __init__(self):
        self.state = {"a": 1, "b": 2}

    @process
    def save(self):
        with open("state.json", "w") as f:
            json.dump(self.state, f)

    @process
    def update(self):
        self.state["c"] = 3


class Settings:
    mode = "live"


class OverlappingPatches(Scenario, violates="restored"):
    """Two patches can be undone in the wrong order, and then the setting stays patched."""

    @process(me=(1, 2))
    def dry_run(self, me):
        with mock.patch.object(Settings, "mode", "dry"):
            str(Settings.mode)

    @at_end
    def restored(self):
        return Settings.mode == "live"


class ChoiceFromAShrinkingList(Scenario, violates="no_exceptions"):
    """`random.choice` takes the length and then indexes, so it can raise IndexError."""

    def __init__(self):
        self.hosts = ["a", "b"]

    @process
    def pick(self):
        random.choice(self.hosts)

    @process
    def drop(self):
        self.hosts.remove("a")


class MeanOfALiveDeque(Scenario, violates="no_exceptions"):
    """`mean` walks the deque in Python, so an append makes it raise RuntimeError."""

    def __init__(self):
        self.latencies = collections.deque([0.1, 0.2], maxlen=100)

    @process
    def report(self):
        statistics.mean(self.latencies)

    @process
    def record(self):
        self.latencies.append(0.3)


class Client:
    pass


class ListOfALiveWeakSet(Scenario, violates="no_exceptions" if sys.version_info < (3, 14) else None):
    """A WeakSet is walked in Python, so an addition makes `list` raise RuntimeError. 3.14 walks a copy."""

    def __init__(self):
        self.clients = [Client(), Client(), Client()]
        self.live = weakref.WeakSet(self.clients[:2])

    @process
    def broadcast(self):
        list(self.live)

    @process
    def connect(self):
        self.live.add(self.clients[2])


class Order:
    def __init__(self):
        self.lines = [1]

    @functools.cached_property
    def total(self):
        return sum(self.lines)

    def add(self, n):
        self.lines.append(n)
        self.__dict__.pop("total", None)


class StaleCachedProperty(Scenario, violates="fresh"):
    """The old total can be stored after `add` has dropped it."""

    def __init__(self):
        self.order = Order()

    @process
    def show(self):
        self.shown = self.order.total

    @process
    def add(self):
        self.order.add(2)

    @at_end
    def fresh(self):
        return self.order.total == 3


log = logging.getLogger("app")


class Pool:
    def __init__(self):
        self.lock, self.size = threading.RLock(), 0

    def __repr__(self):
        with self.lock:
            return f"Pool({self.size})"

    def grow(self):
        with self.lock:
            self.size += 1
            log.warning("grew")


class LoggedUnderALock(Scenario, violates="no_deadlock"):
    """One thread has the pool's lock and wants the handler's. In `__repr__`, the other does the reverse."""

    def __init__(self):
        log.addHandler(logging.StreamHandler(io.StringIO()))
        self.pool = Pool()

    @process
    def grow(self):
        self.pool.grow()

    @process
    def report(self):
        log.warning("state %s", self.pool)
