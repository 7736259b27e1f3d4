"""asyncio leaves open the order of equal deadlines, and of what it ends at shutdown."""

import asyncio

import mcheck


async def service(log):
    async def background(name):
        try:
            await asyncio.Event().wait()
        finally:
            log.append(name)

    _tasks = [asyncio.create_task(background(name)) for name in ("flush", "close")]
    await asyncio.sleep(0)


class Shutdown(mcheck.Protocol):
    def __init__(self):
        self.log = []

    @mcheck.process
    async def main(self):
        await service(self.log)

    @mcheck.at_end
    def flushed_before_close(self):
        return self.log == ["flush", "close"]


class Generators(Shutdown):
    async def main(self):
        async def stream(name):
            try:
                yield
            finally:
                self.log.append(name)

        streams = asyncio.get_running_loop().streams = [stream("flush"), stream("close")]
        for each in streams:
            await anext(each)


class SameDeadline(Shutdown):
    async def main(self):
        loop = asyncio.get_running_loop()
        deadline = loop.time() + 1
        for name in ("flush", "close"):
            loop.call_at(deadline, self.log.append, name)
        await asyncio.sleep(2)


class SameDelay(Shutdown):
    async def main(self):
        loop = asyncio.get_running_loop()
        loop.time()
        for name in ("flush", "close"):
            loop.call_later(1, self.log.append, name)
        await asyncio.sleep(2)


class TwoArgumentFactory(Shutdown):
    async def main(self):
        asyncio.get_running_loop().set_task_factory(lambda loop, coro: asyncio.Task(coro, loop=loop))
        await asyncio.create_task(asyncio.sleep(0))
        self.log += ["flush", "close"]


class Disk:
    async def flush(self):
        pass


class ManyTurns(Shutdown):
    def __init__(self):
        self.log, self.disk = [], mcheck.tool(Disk())

    async def main(self):
        flushing = asyncio.ensure_future(self.disk.flush())
        for _ in range(30):
            await asyncio.sleep(0)
        await flushing
        self.log += ["flush", "close"]


EXPECTED = {
    "Shutdown": {"flushed_before_close": "violated", "reference": False},
    "Generators": {"flushed_before_close": "violated", "reference": False},
    "SameDeadline": {"flushed_before_close": "violated", "reference": False},
    "SameDelay": {"verdict": "holds", "reference": False},
    "TwoArgumentFactory": {"verdict": "holds", "reference": False},
    "ManyTurns": {"verdict": "holds", "reference": False},
}
