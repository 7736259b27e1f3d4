"""Events that come to an event loop at an awkward moment. A class holds, unless it says what it violates."""

import asyncio
import contextlib
import threading
import time
import weakref

from mcheck import Scenario, at_end, process, tool


async def one_turn():
    await asyncio.sleep(0)


class TimeoutOfBusyWork(Scenario, violates="no_exceptions"):
    @process
    async def main(self):
        async with asyncio.timeout(0.05):
            for _ in range(3):
                await one_turn()


class TimeoutOutOfReach(Scenario):
    @process
    async def main(self):
        async with asyncio.timeout(5):
            for _ in range(3):
                await one_turn()


class TimeoutMidTransfer(Scenario, violates="conserved"):
    def __init__(self):
        self.source, self.target = 1, 0

    @process
    async def main(self):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.01):
                await asyncio.gather(one_turn(), one_turn())
                self.source -= 1
                await one_turn()
                await one_turn()
                self.target += 1
                for _ in range(2):
                    await asyncio.gather(one_turn(), one_turn())

    @at_end
    def conserved(self):
        return self.source + self.target == 1


class Service:
    async def ping(self):
        pass


class ReplyDuringTheFirstTasksTurns(Scenario, violates="no_exceptions", stall=0):
    def __init__(self):
        self.service = tool(Service())

    @process
    async def main(self):
        sessions = {"open"}

        async def close():
            await self.service.ping()
            sessions.clear()

        closing = asyncio.create_task(close())
        for _ in range(3):
            await one_turn()
        if sessions:
            await one_turn()
            sessions.pop()
        for _ in range(8):
            await one_turn()
        await closing


class TimerFromAnotherThread(Scenario, violates="no_deadlock"):
    """Only `call_soon_threadsafe` wakes a loop that is idle."""

    def schedule(self, loop, callback):
        loop.call_later(0.1, callback)

    @process
    async def main(self):
        done = asyncio.Event()
        threading.Timer(2, self.schedule, (asyncio.get_running_loop(), done.set)).start()
        await done.wait()


class TimerThroughThreadsafe(TimerFromAnotherThread, preemptions=1):
    def schedule(self, loop, callback):
        loop.call_soon_threadsafe(loop.call_later, 0.1, callback)


class FailedFutureDies(Scenario):
    @process
    async def main(self):
        live = weakref.WeakValueDictionary()
        future = live["request"] = asyncio.get_running_loop().create_future()
        future.set_exception(ValueError())
        future.exception()
        del future
        assert not live


class StallInTheLastRound(Scenario, violates="no_exceptions"):
    """The time that is left can be negative."""

    @process
    def main(self):
        end = time.monotonic() + 6
        while time.monotonic() < end:
            time.sleep(min(0.1, end - time.monotonic()))


class CountedThreads(Scenario, violates="only_one_helper"):
    def __init__(self):
        self.helpers, self.stop = [], threading.Event()

    @process(me=(1, 2))
    def request(self, me):
        if not any(thread.name == "helper" for thread in threading.enumerate()):
            threading.Thread(target=self.stop.wait, name="helper", daemon=True).start()
            self.helpers.append(me)

    @at_end
    def only_one_helper(self):
        return len(self.helpers) <= 1


class PollForAThreadsId(Scenario, stall=0):
    """Starting a thread sets its id where no hook sees it."""

    def __init__(self):
        self.thread = threading.Thread(target=int)

    @process
    def waiter(self):
        while self.thread.ident is None:
            pass

    @process
    def starter(self):
        self.thread.start()


class ClaimedBeforeItCloses(Scenario, violates="stays_assigned"):
    """`claim` touches the owner only if it comes before `close`, and `assign` comes last by default."""

    def __init__(self):
        self.service, self.is_closed, self.owner = tool(Service()), False, None

    def claim(self):
        if not self.is_closed:
            self.owner = "claimed"

    def close(self):
        self.is_closed = True

    def assign(self):
        self.owner = "assigned"

    @process
    async def main(self):
        async def after(calls, act):
            for _ in range(calls):
                await self.service.ping()
            act()

        await asyncio.gather(after(1, self.claim), after(1, self.close), after(6, self.assign))

    @at_end
    def stays_assigned(self):
        return self.owner == "assigned"


class ClaimedWithNoPreemption(ClaimedBeforeItCloses, violates="stays_assigned", preemptions=0):
    pass
