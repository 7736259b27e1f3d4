"""A late "all done" signal makes the async join() spin and freeze the loop.

https://github.com/aio-libs/janus/issues/715
buggy: janus==1.1.0
fixed: janus==1.2.0
violates: no_deadlock
"""

import asyncio

import janus

from mcheck import Scenario, at_end, process, tool


class Backend:
    def __init__(self):
        self.done = []

    def work(self, item):
        self.done.append(item)

    async def next_item(self):
        pass


class Check(Scenario, preemptions=2):
    def __init__(self):
        self.backend = tool(Backend())

    @process
    async def app(self):
        queue = janus.Queue()

        def worker():
            for _ in range(2):
                self.backend.work(queue.sync_q.get())
                queue.sync_q.task_done()

        thread = asyncio.get_running_loop().run_in_executor(None, worker)
        for item in range(2):
            await self.backend.next_item()
            await queue.async_q.put(item)
        await queue.async_q.join()
        await thread

    @at_end
    def all_handled(self):
        return self.backend.done == [0, 1]
