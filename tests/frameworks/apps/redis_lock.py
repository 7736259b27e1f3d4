"""redis-py's own Lock, and filelock's. Bug: the Redis lock expires while its holder waits for a slow call."""

from contextlib import suppress

import fakeredis
import filelock
from redis.exceptions import LockError

from mcheck import Scenario, at_end, process, tool


class Fixed(Scenario, preemptions=1):
    timeout = None

    def __init__(self):
        self.server, self.account = fakeredis.FakeServer(), tool({"balance": 0})

    def lock(self):
        return fakeredis.FakeRedis(server=self.server).lock("account", timeout=self.timeout, sleep=20)

    @process(me=("a", "b"))
    def worker(self, me):
        with suppress(LockError), self.lock():
            self.account["balance"] += 1

    @at_end
    def nothing_lost(self):
        return self.account["balance"] == 2


class Buggy(Fixed, violates="nothing_lost"):
    timeout = 10


class OnAFile(Fixed, preemptions=0):
    def lock(self):
        return filelock.FileLock("account.lock")
