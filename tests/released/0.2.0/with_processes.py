"""Processes, cut while they are paused in the user's frames, in mcheck's, and on an event loop."""

import asyncio

from mcheck import Protocol, Symmetric, at_end, choose, eventually, process, tool, wait_until


class Store:
    def __init__(self):
        self.value = 0

    def read(self):
        return self.value

    def write(self, value):
        self.value = value


class AsyncStore:
    def __init__(self):
        self.value = 0

    async def read(self):
        return self.value

    async def write(self, value):
        self.value = value


class Retries(Protocol):
    """Failures of a tool, a kept exception, a kept method of the tool, and a wait."""

    def __init__(self):
        self.store = tool(Store(), failures=1)
        self.error = TimeoutError("none yet")
        self.write = None
        self.done = 0

    @process
    def pay(self):
        self.write = self.store.write
        for _ in range(2):
            try:
                self.write(self.store.read() + 1)
                break
            except TimeoutError as error:
                self.error = error
        self.done += 1

    @process
    def audit(self):
        wait_until(lambda: self.done)
        self.done += 1

    @at_end
    def paid_once(self):
        return self.store.read() == 1

    @eventually
    def audited(self):
        return self.done == 2


class Editors(Protocol):
    """Symmetric processes, which hold a list of the state while they are paused."""

    def __init__(self):
        self.store = tool(Store())
        self.editors = Symmetric("editor", 3)
        self.log = []

    @process(me=lambda s: s.editors)
    def edit(self, me):
        log, step = self.log, choose([1, 2])
        self.store.write(self.store.read() + step)
        log.append(step)

    @at_end
    def nothing_lost(self):
        return self.store.read() == sum(self.log)

    @eventually
    def all_edit(self):
        return len(self.log) == 3


class Spin(Protocol):
    """Only by coming back to a position from before the cut does it show that it can go on for ever."""

    def __init__(self):
        self.store = tool(Store())
        self.through = False

    @process
    def flip(self):
        while True:
            self.store.write(1)
            self.store.write(2)
            self.store.write(0)

    @process
    def poll(self):
        while self.store.read() != 2:
            pass
        self.through = True

    @eventually
    def gets_through(self):
        return self.through


class Awaits(Protocol):
    """One coroutine holds a call that it has yet to await, which is a frame of mcheck's."""

    def __init__(self):
        self.store = tool(AsyncStore())
        self.nodes = Symmetric("node", 2)

    @process(me=lambda s: s.nodes)
    async def add(self, me):
        second = self.store.read()
        first = await self.store.read()
        latest = await second
        await self.store.write((first or latest) + 1)

    @at_end
    def nothing_lost(self):
        return self.store.value == 2


class Tasks(Protocol):
    """Tasks and a timeout, where a process is known by its history."""

    def __init__(self):
        self.store = tool(AsyncStore())

    async def add(self):
        await self.store.write(await self.store.read() + 1)

    @process
    async def both(self):
        await self.store.write(0)
        try:
            await asyncio.wait_for(asyncio.gather(self.add(), self.add()), 1)
        except TimeoutError:
            pass

    @at_end
    def nothing_lost(self):
        return self.store.value == 2
