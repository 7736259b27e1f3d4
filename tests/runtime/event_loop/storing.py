"""A protocol that runs one coroutine on a store."""

import asyncio

from mcheck import Protocol, process, tool


class Store:
    def __init__(self):
        self.items = []

    async def add(self, item):
        self.items.append(item)

    async def slow_add(self, item):
        await asyncio.sleep(60)
        await asyncio.gather(self.add(item), asyncio.sleep(1))

    async def never(self):
        await asyncio.Event().wait()

    async def leak(self):
        self.task = asyncio.create_task(asyncio.sleep(1))

    def count(self):
        return len(self.items)


def protocol_of(body):
    class Checked(Protocol):
        def __init__(self):
            self.store, self.result = tool(Store()), None

        @process
        async def main(self):
            self.result = await body(self.store)

    return Checked
