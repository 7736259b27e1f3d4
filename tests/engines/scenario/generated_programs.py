"""Real programs of threads and tasks, made up at random, and the outcomes that a search finds in them."""

import asyncio
import queue
import random
import threading
from collections import deque
from contextlib import suppress
from functools import partial

from mcheck import Scenario, at_end, choose, process, tool, wait_until
from mcheck._engines.options import Options
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.sandbox.pool import Pool
from mcheck._engines.scenario.search.bounded import BoundedSearch
from mcheck._engines.scenario.search.optimal import OptimalSearch
from mcheck._engines.scenario.world.kernel import world


class Store:
    def __init__(self):
        self.values = {"a": 0, "b": 0}

    def swap(self, key, value):
        old, self.values[key] = self.values[key], value
        return old

    async def swap_later(self, key, value):
        return self.swap(key, value)

    async def fill_later(self, key, value):
        if not self.values[key]:
            self.values[key] = value


class Box:
    count = 0


def thread_operation(shared, kind, key, me):
    if kind == "read":
        return shared.box.count
    if kind == "add":
        shared.box.count += 1
    elif kind == "put":
        shared.table[key] = me
    elif kind == "has":
        return key in shared.table
    elif kind == "keys":
        return tuple(shared.table)
    elif kind == "append":
        shared.items.append(me)
    elif kind == "empty":
        return not shared.items
    elif kind == "call":
        return shared.store.swap(key, me)
    elif kind == "locked":
        with shared.lock:
            shared.box.count = me
    elif kind == "try":
        return shared.lock.locked()
    elif kind == "send":
        shared.mail.put(me)
    elif kind == "poll":
        with suppress(queue.Empty):
            return shared.mail.get_nowait()
    elif kind == "call locked":
        with shared.lock:
            return shared.store.swap(key, me)
    elif kind == "receive":
        with suppress(queue.Empty):
            return shared.mail.get(timeout=5)
    elif kind == "await":
        wait_until(lambda: shared.items or shared.box.count)
    elif kind == "choose":
        shared.table[choose("ab")] = me
    return None


THREAD_KINDS = [
    "read",
    "add",
    "put",
    "has",
    "keys",
    "append",
    "empty",
    "call",
    "locked",
    "try",
    "send",
    "poll",
    "choose",
]
BLOCKING_KINDS = ["call", "call locked", "call locked", "receive", "send", "await", "append", "add", "choose"]
TASK_KINDS = [
    "call",
    "call",
    "call",
    "yield",
    "append",
    "set",
    "wait",
    "lock",
    "cancel",
    "gather",
    "read",
    "choose",
]
IMPATIENT_KINDS = ["hurry", "hurry", "offer", "offer", "call", "nap", "cancel"]


class Threads(Scenario):
    def __init__(self, program=()):
        self.program, self.seen = program, [None] * len(program)
        self.box, self.table, self.items, self.store = Box(), {}, [], tool(Store())
        self.lock, self.mail = threading.Lock(), queue.SimpleQueue()

    @process(me=lambda s: range(len(s.program)))
    def thread(self, me):
        self.seen[me] = [thread_operation(self, *operation, me + 1) for operation in self.program[me]]

    @at_end
    def report(self):
        world.assumed.add(
            f"outcome {self.seen} {self.box.count} {self.table} {self.items} {self.store.values}"
        )
        return True


class Mortal(Threads):
    """The first thread can be killed once."""

    @process(me=lambda s: range(1, len(s.program)))
    def thread(self, me):
        super().thread(me)

    @process(crashes=1)
    def mortal(self):
        super().thread(0)


class Tasks(Scenario):
    def __init__(self, program=()):
        self.program, self.seen = program, [[] for _ in program]
        self.items, self.store = [], tool(Store())

    @process
    async def main(self):
        lock, event = asyncio.Lock(), asyncio.Event()

        async def run(me, operations):
            for kind, key in operations:
                if kind == "call":
                    self.seen[me].append(await self.store.swap_later(key, me + 1))
                elif kind in ("hurry", "offer"):
                    call = self.store.swap_later if kind == "hurry" else self.store.fill_later
                    with suppress(TimeoutError):
                        async with asyncio.timeout(1):
                            self.seen[me].append(await call(key, me + 3))
                elif kind == "nap":
                    await asyncio.sleep(1)
                elif kind == "gather":
                    await asyncio.gather(self.store.swap_later("a", 7), self.store.swap_later("b", 8))
                elif kind == "yield":
                    await asyncio.sleep(0)
                elif kind == "append":
                    self.items.append(me)
                elif kind == "choose":
                    self.seen[me].append(await self.store.swap_later(choose("ab"), me + 5))
                elif kind == "thread":
                    self.seen[me].append(await asyncio.to_thread(self.store.swap, key, me + 7))
                elif kind == "read":
                    self.seen[me].append(len(self.items))
                elif kind == "set":
                    event.set()
                elif kind == "wait":
                    await event.wait()
                elif kind == "cancel":
                    tasks[me - 1].cancel()
                else:
                    async with lock:
                        await self.store.swap_later(key, 9)
            event.set()

        tasks = [asyncio.create_task(run(*each)) for each in enumerate(self.program)]
        await asyncio.gather(*tasks, return_exceptions=True)

    @at_end
    def report(self):
        world.assumed.add(f"outcome {self.seen} {self.items} {self.store.values}")
        return True


def generate(seed, kinds, longest, threads=2):
    rng = random.Random(seed)
    kinds = rng.sample(kinds, 4)
    return [
        [(rng.choice(kinds), rng.choice("ab")) for _ in range(rng.randint(1, longest))]
        for _ in range(threads)
    ]


class EverySite(frozenset):
    """As a job's `racy`, it lets threads switch at every site, whether or not a race is known there."""

    def __contains__(self, site):
        return True


def unreduced(bound):
    """The reference, to which no footprint and no race makes a difference."""
    return partial(BoundedSearch, bound, reduce=False), EverySite()


def reduced(bound):
    return partial(BoundedSearch, bound), frozenset()


OPTIMAL = OptimalSearch, frozenset()
BY_BLOCKS = partial(OptimalSearch, by_blocks=True), frozenset()


def outcomes(cls, program, *searches, most=3000):
    """For each search, what its executions end in. It is an error for one to need more than `most`.

    A search is a way to begin one, with its first racy sites. The result is None only for the optimal search,
    where it declines the program.
    """
    with Pool(Blueprint(cls, {"program": program}, Options(keep_going=True))) as pool:
        return [_outcomes(pool, begin, racy, most) for begin, racy in searches]


def _outcomes(pool, begin, racy, most):
    search, ends, flying = begin(), set(), deque()
    for _ in range(most):
        while len(flying) < 4 and (issued := search.next_job()):
            job, token = issued
            job.racy = racy
            flying.append((token, pool.submit(job)))
        if not flying:
            break
        token, ticket = flying.popleft()
        outcome = pool.outcome(ticket)
        assert not outcome.stopped and not outcome.halted, "an execution was cut short"
        ends |= {line for line in outcome.assumed if line.startswith("outcome")} | set(outcome.found)
        if all(site in racy for site in outcome.racy):
            search.absorb(token, outcome)
        else:
            pool.forget_waiting()
            search, racy, flying = begin(), racy | outcome.racy, deque()
    if getattr(search, "given_up", False):
        return None
    assert search.finished, f"{type(search).__name__} has not finished within {most} executions"
    return ends
