"""A process that can never finish is a deadlock even if the graph has no end state, unless it is a server."""

import asyncio
import itertools
from contextlib import contextmanager, nullcontext, suppress

from mcheck import Protocol, Symmetric, action, choose, constraint, fault, process, require, tool, wait_until

HANGS = {"no_deadlock": "violated", "reference": False}
HOLDS = {"verdict": "holds", "reference": False}
EXPECTED = {
    "PollsAndSleeps": HANGS | {"no_deadlock": {"verdict": "violated", "args": {"process": "client"}}},
    "Answered": HOLDS,
    "PerhapsAnswered": HANGS,
    "AnsweredByAFault": HANGS,
    "AnsweredByAnUnfairAction": HOLDS,
    "PollsUnderALock": HANGS,
    "PollsInAFor": HANGS,
    "LeavesByAnException": HANGS,
    "LeavesBySuppress": HANGS,
    "LeavesByAGenerator": HANGS,
    "LeavesByAnExit": HANGS,
    "ServerThatCleansUp": HOLDS,
    "EachWaitsForTheOther": HANGS,
    "WaitsBesideAHeartbeat": HANGS,
    "WaitsBesideAServer": HANGS | {"no_deadlock": {"verdict": "violated", "args": {"process": "waiter"}}},
    "IdleServer": HOLDS,
    "ServerInALibrary": HOLDS,
    "CancellableServer": HOLDS,
    "WaitsBeyondAConstraint": HOLDS,
    "WaitingServer": HOLDS,
    "BusyDaemon": HOLDS,
    "NeverStopped": HANGS,
    "NeverStoppedDaemon": HOLDS,
    "BlockedDaemon": HOLDS,
    "WaitsBesideADaemon": HANGS,
    "CountsItsPolls": HANGS,
    "EachGivesWay": HANGS,
    "BothRaiseTheirFlags": HANGS,
    "BothRaiseTheirFlagsInAHelper": HANGS,
    "BothAwaitTheOther": HANGS,
    "OneSpinsAndOneWaits": HANGS,
    "Peterson": HOLDS,
    "ServersThatRetry": HOLDS,
    "OneServerWithAnInnerPoll": HOLDS,
    "RetriesAtRandom": HOLDS,
}


class Service:
    def __init__(self):
        self.up = self.locked = False

    async def ready(self):
        return self.up

    def lock(self):
        require(not self.locked)
        self.locked = True

    def check(self):
        if self.up:
            raise StopIteration


class _Base(Protocol):
    def __init__(self):
        self.service = tool(Service())
        self.beat = 0


class PollsAndSleeps(_Base):
    @process
    async def client(self):
        while not await self.service.ready():
            await asyncio.sleep(1)


class Answered(PollsAndSleeps):
    @process
    def starter(self):
        self.service.up = True


class PerhapsAnswered(PollsAndSleeps):
    @process
    def starter(self):
        self.service.up = choose([True, False])


class AnsweredByAFault(PollsAndSleeps):
    @fault
    def start(self):
        self.service.up = True


class AnsweredByAnUnfairAction(PollsAndSleeps):
    @action
    def start(self):
        self.service.up = True


class PollsUnderALock(_Base):
    def __init__(self):
        super().__init__()
        self.ids = Symmetric("client", 2)

    @process(me=lambda s: s.ids)
    def client(self, me):
        up = False
        while not up:
            self.service.lock()
            up = self.service.up
            self.service.locked = False


class PollsInAFor(_Base):
    @process
    def client(self):
        for _ in itertools.repeat(None):
            if self.service.up or self.service.locked:
                return


def drain(service):
    while True:
        service.check()
        service.check()


class LeavesByAnException(_Base):
    @process
    def client(self):
        with nullcontext():
            try:
                drain(self.service)
            except StopIteration:
                return


class LeavesBySuppress(_Base):
    @process
    def client(self):
        with suppress(StopIteration):
            drain(self.service)


@contextmanager
def ignoring():
    with nullcontext():
        try:
            yield
        except StopIteration:
            return


@contextmanager
def cleaning_up():
    try:
        yield
    finally:
        print(end="")


class Ignoring(nullcontext):
    def __exit__(self, kind, *_):
        return kind is StopIteration


class LeavesByAGenerator(_Base):
    @process
    def client(self):
        with ignoring():
            drain(self.service)


class LeavesByAnExit(_Base):
    @process
    def client(self):
        with Ignoring():
            drain(self.service)


class ServerThatCleansUp(_Base):
    @process
    def server(self):
        with cleaning_up():
            drain(self.service)


class EachWaitsForTheOther(Protocol):
    def __init__(self):
        self.services = [tool(Service()), tool(Service())]

    @process(me=(0, 1))
    async def agent(self, me):
        while not await self.services[1 - me].ready():
            await asyncio.sleep(1)
        self.services[me].up = True


class _Beating(_Base):
    @action
    def heartbeat(self):
        self.beat ^= 1


class WaitsBesideAHeartbeat(_Beating):
    @process
    def client(self):
        wait_until(lambda: self.service.up)


async def serve(service):
    with nullcontext(), suppress(asyncio.CancelledError):
        while True:
            try:
                await service.ready()
            except TimeoutError:
                continue
            await asyncio.sleep(1)


class IdleServer(_Base):
    @process
    async def server(self):
        while True:
            await self.service.ready()
            await asyncio.sleep(1)


class ServerInALibrary(_Base):
    @process
    async def server(self):
        await serve(self.service)


class CancellableServer(_Base):
    @process
    async def server(self):
        try:
            await serve(self.service)
        except asyncio.CancelledError:
            self.beat = 1


class WaitsBeyondAConstraint(_Base):
    @action
    def count(self):
        self.beat += 1

    @constraint
    def small(self):
        return self.beat < 3

    @process
    def client(self):
        wait_until(lambda: self.beat > 5)


class WaitsBesideAServer(IdleServer):
    @process
    def waiter(self):
        wait_until(lambda: self.service.up)


class WaitingServer(_Beating):
    @process
    def server(self):
        while True:
            wait_until(lambda: self.service.up)
            self.service.up = False


class BusyDaemon(_Base):
    @process(daemon=True)
    def server(self):
        while not self.service.up:
            self.service.locked = not self.service.locked


class NeverStopped(_Base):
    @process
    def worker(self):
        while not self.beat:
            self.service.locked = not self.service.locked


class NeverStoppedDaemon(_Base):
    @process(daemon=True)
    async def server(self):
        try:
            while not self.beat:
                await self.service.ready()
                await asyncio.sleep(1)
        except Exception:
            self.beat = 1


class BlockedDaemon(_Base):
    @process(daemon=True)
    def server(self):
        wait_until(lambda: self.service.up)


class WaitsBesideADaemon(BusyDaemon):
    @process
    def waiter(self):
        wait_until(lambda: self.service.up)


class CountsItsPolls(_Base):
    @process
    def client(self):
        while not self.service.up:
            self.beat = (self.beat + 1) % 3


class _Flags(Protocol):
    def __init__(self):
        self.flags, self.turn = tool([False, False]), tool([0])


class EachGivesWay(_Flags):
    @process(me=(0, 1))
    def agent(self, me):
        while not self.flags[1 - me]:
            self.turn[0] = 1 - me
        self.flags[me] = True


class BothRaiseTheirFlags(_Flags):
    @process(me=(0, 1))
    def server(self, me):
        while True:
            self.flags[me] = True
            while self.flags[1 - me]:
                self.turn[0] = 1 - me
            self.flags[me] = False


def wait_for_flag(flags, turn, me, defers):
    while True:
        if not flags[1 - me]:
            return
        if turn[0] == me and defers:
            return


class BothRaiseTheirFlagsInAHelper(_Flags):
    defers = False

    @process(me=(0, 1))
    def server(self, me):
        while True:
            self.flags[me] = True
            self.turn[0] = 1 - me
            wait_for_flag(self.flags, self.turn, me, self.defers)
            self.flags[me] = False


class Peterson(BothRaiseTheirFlagsInAHelper):
    defers = True


class BothAwaitTheOther(EachWaitsForTheOther):
    @process(me=(0, 1))
    async def agent(self, me):
        while not await self.services[1 - me].ready():
            await asyncio.sleep(1)
        self.services[me].up = True
        await serve(self.services[me])


class OneSpinsAndOneWaits(_Flags):
    @process(me=(0, 1))
    def server(self, me):
        while True:
            self.flags[me] = True
            if me:
                wait_until(lambda: not self.flags[0])
            else:
                wait_for_flag(self.flags, self.turn, me, False)
            self.flags[me] = False


class ServersThatRetry(_Flags):
    """Every pause is inside the inner loop, but each turn leaves that loop."""

    @process(me=(0, 1))
    def server(self, me):
        while True:
            while not self.flags[me]:
                if not self.turn[0]:
                    break


class OneServerWithAnInnerPoll(_Base):
    @process
    async def server(self):
        while True:
            while not await self.service.ready():
                await asyncio.sleep(1)
            self.service.up = False


class RetriesAtRandom(_Base):
    @process
    def client(self):
        while not self.service.up and not self.service.locked:
            if choose([False, True]):
                return
