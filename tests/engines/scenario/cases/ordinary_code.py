"""Correct code that is slow, deep or inquisitive. A class holds, unless it says what it violates."""

import asyncio
import platform
import sys
import threading
import time

from mcheck import Scenario, process


class PollsTheCountOfThreads(Scenario):
    """The count drops when the other thread ends."""

    @process
    def main(self):
        before = threading.active_count()
        threading.Thread(target=time.sleep, args=(0.2,)).start()
        while threading.active_count() > before:
            time.sleep(0.01)


def depth(node):
    return 0 if node is None else 1 + depth(node[0])


class DeepRecursion(Scenario):
    """A depth of 900 is within Python's limit."""

    @process
    def main(self):
        node = None
        for _ in range(900):
            node = [node]
        assert depth(node) == 900


class Parser:
    def __init__(self, text):
        self.text, self.pos, self.words = text, 0, 0

    def run(self):
        while self.pos < len(self.text):
            if self.text[self.pos] == " ":
                self.words += 1
            self.pos += 1


class LongPrivateLoops(Scenario, preemptions=0):
    """Two threads each scan 5,000 characters, and share nothing."""

    @process(me=(1, 2))
    def parse(self, me):
        Parser("word " * 1000).run()


class Client:
    def __init__(self):
        self.loop = asyncio.get_event_loop() if sys.version_info < (3, 14) else asyncio.new_event_loop()


class LoopFromInit(Scenario):
    """`__init__` is on the main thread, where `get_event_loop` makes a loop until Python 3.14."""

    def __init__(self):
        self.client = Client()

    @process
    def main(self):
        self.client.loop.run_until_complete(asyncio.sleep(0))


class AsksForThePlatform(Scenario):
    """`platform.platform`, as in a User-Agent, changes nothing."""

    @process
    def main(self):
        assert f"app/1.0 ({platform.platform()})"
