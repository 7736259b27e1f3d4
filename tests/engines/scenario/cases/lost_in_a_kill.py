"""What a new interpreter does not have of the last. A class holds, unless it says what it violates."""

import contextlib
import logging
import os
import sys
import weakref
from pathlib import Path

from mcheck import Scenario, at_end, process, tool


class Outbox:
    def __init__(self):
        self.sent = []

    def send(self, message):
        self.sent.append(message)

    def send_once(self, key):
        if key not in self.sent:
            self.sent.append(key)

    def count(self):
        return len(self.sent)


def make_registry():
    class Registry:
        done = set()

    return Registry()


class Singleton:
    __instance__ = None


class Deduplicate:
    def __call__(self, key, seen=set()):  # noqa: B006
        is_new = key not in seen
        seen.add(key)
        return is_new


class Repeats(logging.Filter):
    is_first = True

    def filter(self, record):
        is_first, self.is_first = self.is_first, False
        return is_first


REGISTRY, ALERTS = make_registry(), logging.getLogger("alerts")
ALERTS.addFilter(Repeats())


class ClassFromAFunction(Scenario, violates="sent_once"):
    def __init__(self):
        self.outbox = tool(Outbox())

    def is_first(self):
        is_first = not REGISTRY.done
        REGISTRY.done.add(1)
        return is_first

    @process(crashes=1)
    def job(self):
        if self.is_first():
            self.outbox.send("hello")

    @at_end
    def sent_once(self):
        return len(self.outbox.sent) <= 1


class NameWithUnderscores(ClassFromAFunction, violates="sent_once"):
    def is_first(self):
        is_first, Singleton.__instance__ = Singleton.__instance__ is None, Singleton()
        return is_first


class DefaultOfCall(ClassFromAFunction, violates="sent_once"):
    def is_first(self):
        return Deduplicate()("hello")


class FilterOfALogger(ClassFromAFunction, violates="sent_once"):
    def is_first(self):
        return ALERTS.filter(logging.makeLogRecord({}))


class HashAsAKey(ClassFromAFunction, violates="sent_once"):
    @process(crashes=1)
    def job(self):
        self.outbox.send_once(hash("order 1"))


class TextAsAKey(ClassFromAFunction):
    @process(crashes=1)
    def job(self):
        self.outbox.send_once("order 1")


class ResumeByPosition(Scenario, violates="everyone_once"):
    order = list

    def __init__(self):
        self.outbox = tool(Outbox())

    @process(crashes=1)
    def job(self):
        for name in self.order({"ann", "bob"})[self.outbox.count() :]:
            self.outbox.send(name)

    @at_end
    def everyone_once(self):
        return sorted(self.outbox.sent) == ["ann", "bob"]


class ResumeSorted(ResumeByPosition):
    order = sorted


class Settings(Scenario):
    def __init__(self):
        self.outbox, self.stdout = tool(Outbox()), sys.stdout
        os.umask(0o022)

    @process(crashes=1)
    def job(self):
        audit = logging.getLogger("audit")
        assert audit.isEnabledFor(logging.ERROR) and sys.stdout is self.stdout
        audit.setLevel(logging.CRITICAL)
        mask = os.umask(0o077)
        with Path("log").open("a") as log, contextlib.redirect_stdout(log):
            self.outbox.send("hello")
        assert mask == 0o022


class Listener:
    pass


class OrderOfAWeakSet(Scenario, violates="no_exceptions"):
    @process
    def main(self):
        listeners = [Listener(), Listener()]
        assert list(weakref.WeakSet(listeners)) == listeners
