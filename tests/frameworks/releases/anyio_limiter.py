"""A CapacityLimiter lends more tokens than it has.

https://github.com/agronholm/anyio/issues/1170
buggy: anyio==4.13.0
fixed: anyio==4.16.0
violates: no_exceptions
"""

import asyncio

import anyio

from mcheck import scenario, tool


class Backend:
    async def work(self):
        pass


@scenario(preemptions=1)
async def check():
    limiter, backend = anyio.CapacityLimiter(1), tool(Backend())

    async def job(is_late):
        if is_late:
            await backend.work()
        async with limiter:
            assert limiter.borrowed_tokens <= 1
            await backend.work()

    await asyncio.gather(job(False), job(False), job(True))
