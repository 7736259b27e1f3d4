"""Orders that matter only through what a call reaches, or through state that Python keeps.

A class holds, unless it says what it violates.
"""

import asyncio
import csv
import functools
import io
import json
import logging
import operator
import random
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

from mcheck import Scenario, at_end, process, tool


class MapReadsInnerLists(Scenario, violates="no_exceptions"):
    """`map` can take the lengths before the job is added."""

    def __init__(self):
        self.queues = [[], []]

    @process
    def a_enqueue(self):
        self.queues[0].append("job")

    @process
    def b_status(self):
        assert list(map(len, self.queues)) == [1, 0]


class ReduceReadsAList(Scenario, violates="no_exceptions"):
    """`reduce` can walk the list before the step is installed."""

    def __init__(self):
        self.middleware = []

    @process
    def a_install(self):
        self.middleware.append(str.strip)

    @process
    def b_request(self):
        assert functools.reduce(lambda text, step: step(text), self.middleware, " x ") == "x"


class Api:
    async def ready(self, n):
        await asyncio.sleep(random.random() / 100)


class ReduceBetweenReplies(Scenario, violates="no_exceptions"):
    """If the second reply comes first, `reduce` walks the list before the role is granted."""

    def __init__(self):
        self.api, self.roles = tool(Api()), [{"read"}]

    @process
    async def main(self):

        async def grant():
            await self.api.ready(1)
            self.roles.append({"write"})

        async def request():
            await self.api.ready(2)
            assert "write" in functools.reduce(operator.or_, self.roles)

        await asyncio.gather(grant(), request())


class SharedCsvReader(Scenario, violates="no_exceptions"):
    """If the second reply comes first, the header is taken for the first row."""

    def __init__(self):
        self.api, self.rows = tool(Api()), csv.reader(["header", "1"])

    @process
    async def main(self):

        async def skip_header():
            await self.api.ready(1)
            next(self.rows)

        async def first_row():
            await self.api.ready(2)
            assert next(self.rows) == ["1"]

        await asyncio.gather(skip_header(), first_row())


class SubmittedDumps(Scenario, violates="no_exceptions"):
    """The worker can encode the batch before the append."""

    @process
    def main(self):
        batch = ["a"]
        with ThreadPoolExecutor(1) as pool:
            sent = pool.submit(json.dumps, batch)
            batch.append("b")
        assert sent.result() == '["a", "b"]'


class LevelOfALogger(Scenario, violates="no_exceptions"):
    """If the second reply comes first, the level has not been set."""

    def __init__(self):
        self.api, self.log = tool(Api()), logging.getLogger("app")

    @process
    async def main(self):

        async def configure():
            await self.api.ready(1)
            self.log.setLevel(logging.INFO)

        async def audit():
            await self.api.ready(2)
            assert self.log.isEnabledFor(logging.INFO)

        await asyncio.gather(configure(), audit())


def get_logger():
    log = logging.getLogger("app")
    if not log.handlers:
        log.addHandler(logging.StreamHandler(io.StringIO()))
    return log


class HandlerAddedTwice(Scenario, violates="one_handler"):
    """Both threads can see no handler and add one."""

    @process(me=(1, 2))
    def work(self, me):
        get_logger().info("hi")

    @at_end
    def one_handler(self):
        return len(logging.getLogger("app").handlers) == 1


class LoopSeenRunning(Scenario, violates="no_exceptions", preemptions=2):
    """The other thread can start the loop before `is_running` is asked."""

    @process
    def main(self):
        loop = asyncio.new_event_loop()
        t = threading.Thread(target=loop.run_forever, daemon=True)
        t.start()
        if not loop.is_running():
            loop.call_soon_threadsafe(loop.stop)
            t.join()
        else:
            raise RuntimeError("already running")


class AttributeOfAThread(Scenario, violates="no_exceptions"):
    """The thread can read its attribute before that is set."""

    @process
    def main(self):
        out = []
        t = threading.Thread(target=lambda: out.append(getattr(threading.current_thread(), "tenant", None)))
        t.start()
        t.tenant = "a"
        t.join()
        assert out == ["a"]


class User:
    pass


class DiesBetweenTwoLooks(Scenario, violates="no_exceptions"):
    """The user can die between `len` and `next`."""

    def __init__(self):
        self.user = User()
        self.online = weakref.WeakSet([self.user])

    @process
    def a_greet(self):
        if len(self.online):
            next(iter(self.online))

    @process
    def b_logout(self):
        self.user = None
