"""A writer that has been woken does not count yet, so a newcomer gets the lock as well.

https://github.com/aio-libs/aiorwlock/pull/236
buggy: aiorwlock==1.0.0
fixed: aiorwlock==1.3.0
violates: no_exceptions
"""

import asyncio

import aiorwlock

from mcheck import scenario, tool


class Disk:
    async def write(self):
        pass


@scenario(preemptions=1)
async def check():
    lock, disk, inside = aiorwlock.RWLock(fast=True), tool(Disk()), []

    async def write(times):
        for _ in range(times):
            async with lock.writer_lock:
                inside.append(times)
                assert len(inside) == 1
                await disk.write()
                inside.pop()

    await asyncio.gather(write(2), write(1))
