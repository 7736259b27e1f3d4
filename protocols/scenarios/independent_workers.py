"""Queue workers, for measuring growth.
Workers touch different keys, so all calls commute. Bug: the supervisor reports once the queue is empty. Fix:
queue.join()."""

import asyncio

from mcheck import Scenario, at_end, process, tool


# ---- application
class Backend:
    def __init__(self):
        self.progress, self.alive = {}, False

    async def step(self, job, n):
        self.progress[job] = n

    async def beat(self):
        self.alive = True


async def do(backend, job, calls, patience):
    for n in range(1, calls + 1):
        try:
            async with asyncio.timeout(patience):
                await backend.step(job, n)
        except TimeoutError:
            return


async def worker(queue, backend, calls, patience):
    while True:
        job = await queue.get()
        await do(backend, job, calls, patience)
        queue.task_done()


async def heartbeat(backend):
    while True:
        await backend.beat()
        await asyncio.sleep(1)


async def supervise(backend, workers, calls, patience=None, beat=False, join=True):
    queue = asyncio.Queue()
    for job in range(workers):
        queue.put_nowait(job)
    tasks = [asyncio.create_task(worker(queue, backend, calls, patience)) for _ in range(workers)]
    if beat:
        tasks.append(asyncio.create_task(heartbeat(backend)))
    if join:
        await queue.join()
    while not queue.empty():
        await asyncio.sleep(0.01)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


# ---- harness
class Fixed(Scenario):
    join = True

    def __init__(self, workers=3, calls=2, patience=None, beat=False):
        self.workers, self.calls, self.patience, self.beat = workers, calls, patience, beat
        self.backend = tool(Backend())
        for job in range(workers):
            self.backend.progress[job] = 0

    @process
    async def supervisor(self):
        await supervise(self.backend, self.workers, self.calls, self.patience, self.beat, self.join)

    @at_end
    def all_done(self):
        return self.patience is not None or all(n == self.calls for n in self.backend.progress.values())


class Buggy(Fixed, violates="all_done"):
    join = False
