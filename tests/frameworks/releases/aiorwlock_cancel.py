"""Cancelling a writer that is only waiting corrupts the count, so another task gets in beside the holder.

https://github.com/aio-libs/aiorwlock/issues/400
buggy: aiorwlock==1.4.0
fixed: aiorwlock==1.5.1
violates: no_exceptions
"""

import asyncio
from contextlib import suppress

import aiorwlock

from mcheck import scenario, tool


class Disk:
    async def write(self):
        pass


@scenario(preemptions=1)
async def check():
    lock, disk, inside = aiorwlock.RWLock(), tool(Disk()), []

    async def write(patience):
        with suppress(TimeoutError):
            async with asyncio.timeout(patience), lock.writer_lock:
                inside.append(patience)
                try:
                    assert len(inside) == 1
                    await disk.write()
                finally:
                    inside.pop()

    await asyncio.gather(write(None), write(1), write(None))
