"""Steps that reach for the world. Each is stopped before the call has any effect."""

import asyncio
import collections
import datetime
import functools
import os
import random
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from random import random as draw
from time import monotonic

from _counter import Counter

from mcheck import invariant

NOWHERE = Path(__file__).with_name("no such folder") / "file"


class Clock(Counter):
    def work(self):
        time.time()  # refused: reads the clock (time.time)


class ClockByName(Counter):
    def work(self):
        monotonic()  # refused: reads the clock (time.monotonic)


class ClockInInit(Counter):
    def prepare(self):
        self.started = time.time() > 0  # refused: reads the clock


class ClockInAProperty(Counter):
    @invariant
    def fine(self):
        return time.perf_counter() > 0  # refused: reads the clock


class ClockHeldInTheState(Counter):
    def prepare(self, clock=time.time):
        self.clock = clock

    def work(self):
        self.clock()  # refused: reads the clock


class ClockUnderABareExcept(Counter):
    def work(self):
        try:
            time.time()  # refused: reads the clock
        except BaseException:
            self.failed = True


class ClockLateWithNoNewCode(Counter):
    limit = 110

    def work(self):
        [int, time.time][self.n == 99]()  # refused: reads the clock


class Now(Counter):
    def work(self):
        datetime.datetime.now()  # refused: reads the clock (datetime.now)


class Today(Counter):
    def work(self):
        datetime.date.today()  # refused: reads the clock


class Formatted(Counter):
    def work(self):
        time.strftime("%Y")  # refused: reads the clock (time.strftime)


class ClockThroughALibrary(Counter):
    def work(self):
        import email.utils

        email.utils.formatdate()  # refused: through email.utils.formatdate


@dataclass
class _Event:
    at: float = field(default_factory=time.time)


class ClockAsADefaultFactory(Counter):
    def work(self):
        _Event()  # refused: reads the clock


class ClockCalledFromC(Counter):
    def work(self):
        collections.defaultdict(time.time)["now"]  # refused: reads the clock


stamp = functools.partial(time.time)


class ClockInAPartial(Counter):
    def work(self):
        stamp()  # refused: reads the clock


class Random(Counter):
    def work(self):
        random.choice("ab")  # refused: random value (random.choice)


class RandomCalledFromC(Counter):
    def work(self):
        next(iter(draw, None))  # refused: random value


class RandomThroughMap(Counter):
    def work(self):
        list(map(random.getrandbits, [1]))  # refused: random value


class Reseeds(Counter):
    def work(self):
        random.seed(1)  # refused: reseeds


class Unseeded(Counter):
    def work(self):
        random.Random().random()  # refused: no seed


class SystemRandom(Counter):
    def work(self):
        random.SystemRandom().random()  # refused: random value


class Secrets(Counter):
    def work(self):
        secrets.token_hex()  # refused: secrets.token_hex


class Urandom(Counter):
    def work(self):
        os.urandom(1)  # refused: os.urandom


class Uuid(Counter):
    def work(self):
        uuid.uuid4()  # refused: makes a uuid (uuid.uuid4)


class Socket(Counter):
    def work(self):
        socket.socket().close()  # refused: uses the network


class Thread(Counter):
    def work(self):
        threading.Thread().start()  # refused: starts a thread


class Subprocess(Counter):
    def work(self):
        subprocess.run([sys.executable, "-V"])  # refused: runs another program (subprocess.run)


class Input(Counter):
    def work(self):
        input()  # refused: reads input


class OpensToWrite(Counter):
    def work(self):
        with open(NOWHERE, "w"):  # refused: writes to the file system
            pass


class WritesAPath(Counter):
    def work(self):
        NOWHERE.write_text("x")  # refused: writes to the file system


class Removes(Counter):
    def work(self):
        os.remove(NOWHERE)  # refused: writes to the file system


class TemporaryFile(Counter):
    def work(self):
        tempfile.mkstemp(dir=NOWHERE)  # refused: writes to the file system


class Environment(Counter):
    def work(self):
        os.environ["MCHECK_TEST"] = "1"  # refused: changes the environment


class EventLoop(Counter):
    def work(self):
        asyncio.new_event_loop()  # refused: starts an event loop
