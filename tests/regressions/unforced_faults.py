"""A tool's failure, or the late effect of a cancelled call, may happen but never has to.

Each protocol that is caught here is caught just the same with `failures=0`, or with the call lost.
"""

import asyncio
from contextlib import suppress

from mcheck import (
    Agent,
    Network,
    Protocol,
    action,
    at_end,
    eventually,
    invariant,
    ltl,
    on,
    process,
    require,
    tool,
)

OWN = {"reference": False}
HANGS = OWN | {"no_deadlock": "violated"}
EXPECTED = {
    "NobodySends": OWN | {"no_deadlock": {"verdict": "violated", "steps": 0}, "finishes": "violated"},
    "SomebodySends": OWN | {"verdict": "holds"},
    "Watchdog": OWN | {"never_fires": "violated"},
    "BesideAHeartbeat": OWN | {"finishes": "violated", "in_the_end": "violated"},
    "StronglyFair": OWN | {"finishes": "violated"},
    "Spins": HANGS,
    "Handler": HANGS,
    "Action": OWN | {"finished": "violated"},
    "CancelledSend": HANGS,
}


class Connection:
    def __init__(self):
        self.inbox = []

    async def send(self, message):
        self.inbox.append(message)

    def receive(self):
        require(self.inbox)
        return self.inbox.pop(0)


class NobodySends(Protocol):
    def __init__(self):
        self.connection = tool(Connection(), failures=1)
        self.done = self.flag = False

    @process
    def client(self):
        with suppress(TimeoutError):
            self.connection.receive()
        self.done = True

    @eventually
    def finishes(self):
        return self.done


class SomebodySends(NobodySends):
    @process
    async def server(self):
        for _ in range(2):
            with suppress(TimeoutError):
                await self.connection.send("job")


class Watchdog(NobodySends):
    @action(idle=True)
    def bark(self):
        require(not self.done)
        self.flag = True

    @invariant
    def never_fires(self):
        return not self.flag


class BesideAHeartbeat(NobodySends):
    @action(fair="weak")
    def beat(self):
        self.flag = not self.flag

    in_the_end = ltl.until(lambda s: True, ltl.always(ltl.now(lambda s: s.done)))


class StronglyFair(BesideAHeartbeat):
    @action(fair="strong")
    def client(self):
        with suppress(TimeoutError):
            self.connection.receive()
        self.done = True


class Spins(Protocol):
    def __init__(self):
        self.flags = tool({"ready": False}, failures=1)

    @process
    def client(self):
        with suppress(TimeoutError):
            while not self.flags["ready"]:
                pass


class Node(Agent):
    def __init__(self, flags):
        self.flags = flags
        self.send(self.id, "job")

    @on(str)
    def handle(self, message, sender):
        with suppress(TimeoutError):
            require(self.flags["ready"])


class Handler(Protocol):
    def __init__(self):
        self.net = Network()
        self.net.spawn(Node, flags=tool({"ready": False}, failures=1))


class Action(Protocol):
    def __init__(self):
        self.flags = tool({"ready": False}, failures=1)
        self.done = False

    @action(fair="weak")
    def poll(self):
        with suppress(TimeoutError):
            require(self.flags["ready"])
        self.done = True

    @at_end
    def finished(self):
        return self.done


class CancelledSend(Protocol):
    def __init__(self):
        self.connection = tool(Connection())

    @process
    async def client(self):
        with suppress(TimeoutError):
            await asyncio.wait_for(self.connection.send("job"), 5)
        self.connection.receive()
