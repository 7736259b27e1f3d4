"""A hand-rolled asyncio orchestrator: supervisor, workers, asyncio.Queue, heartbeat, timeouts, tenacity,
uuid4, datetime.now.
Bug: the idempotency key is made inside the retried function, so a timed-out call is done twice. Fix: the
job's id is the key."""

import asyncio
import logging
import uuid
from datetime import UTC, datetime

from pydantic import BaseModel, Field
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential_jitter

from mcheck import Scenario, invariant, process, tool

# ---- application
log = logging.getLogger("orchestrator")


class Job(BaseModel):
    name: str
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Backend:
    def __init__(self):
        self.done, self.alive = {}, False

    async def execute(self, name, key):
        self.done.setdefault(key, name)

    async def beat(self):
        self.alive = True


@retry(
    stop=stop_after_attempt(2),
    wait=wait_exponential_jitter(0.01, 0.05),
    retry=retry_if_exception_type(TimeoutError),
    reraise=True,
)
async def execute(backend, job, fixed, patience):
    async with asyncio.timeout(patience):
        await backend.execute(job.name, job.id if fixed else uuid.uuid4().hex)


async def worker(queue, backend, fixed, patience):
    while True:
        job = await queue.get()
        try:
            await execute(backend, job, fixed, patience)
        except TimeoutError:
            log.info("gave up on %s", job.name)
        finally:
            queue.task_done()


async def heartbeat(backend):
    while True:
        await backend.beat()
        await asyncio.sleep(1)


async def supervise(backend, names, workers, fixed, patience=5):
    queue = asyncio.Queue()
    for name in names:
        queue.put_nowait(Job(name=name))
    tasks = [asyncio.create_task(worker(queue, backend, fixed, patience)) for _ in range(workers)]
    tasks.append(asyncio.create_task(heartbeat(backend)))
    await queue.join()
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


# ---- harness
class Fixed(Scenario, preemptions=1):
    fixed = True

    def __init__(self, workers=3, jobs=3):
        self.workers, self.jobs = workers, jobs
        self.backend = tool(Backend())

    @process
    async def supervisor(self):
        await supervise(self.backend, [f"job{i}" for i in range(self.jobs)], self.workers, self.fixed)

    @invariant
    def done_once(self):
        names = list(self.backend.done.values())
        return len(names) == len(set(names))


class Buggy(Fixed, violates="done_once"):
    fixed = False
