"""A waiter is cancelled in the turn in which the lock is released, and the next one waits for ever.

https://github.com/agronholm/anyio/pull/1145
buggy: anyio==4.13.0
fixed: anyio==4.16.0
violates: no_deadlock
"""

import asyncio
from contextlib import suppress

import anyio

from mcheck import scenario, tool


class Backend:
    async def work(self):
        pass


@scenario(preemptions=2)
async def check():
    lock, backend = anyio.Lock(), tool(Backend())

    async def owner():
        for _ in range(2):
            async with lock:
                await backend.work()

    async def impatient():
        with suppress(TimeoutError):
            async with asyncio.timeout(1), lock:
                pass

    await asyncio.gather(owner(), impatient())
