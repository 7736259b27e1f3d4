"""Threads, time and tasks. A class holds, unless it says what it violates."""

import asyncio
import contextvars
import datetime
import functools
import gc
import heapq
import queue
import random
import threading
import time
import uuid
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest import mock

from mcheck import (
    Scenario,
    at_end,
    choose,
    invariant,
    process,
    require,
    scenario,
    sometimes,
    tool,
    wait_until,
)

total = 0


class Service:
    def __init__(self):
        self.log = []

    def call(self, what=None):
        self.log.append(what)

    async def later(self, what=None):
        self.log.append(what)

    def ready(self):
        return bool(self.log)

    async def receive(self):
        require(self.log)
        return self.log.pop()


def in_threads(*bodies):
    threads = [threading.Thread(target=body) for body in bodies]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@scenario(violates="no_exceptions")
def a_global_loses_an_update():
    def add():
        global total
        total += 1

    in_threads(add, add)
    assert total == 2


@scenario(violates="no_exceptions")
def a_closure_loses_an_update():
    count = 0

    def add():
        nonlocal count
        count = count + 1

    in_threads(add, add)
    assert count == 2


@scenario(violates="no_exceptions")
def a_dict_changes_while_it_is_walked():
    table = {1: 1, 2: 2}
    in_threads(lambda: [key for key in table if key], lambda: table.update({3: 3}))


@scenario(violates="no_exceptions")
def a_list_is_emptied_after_its_test():
    heap = [1]
    in_threads(*[lambda: heapq.heappop(heap) if heap else None] * 2)


@scenario(violates="no_exceptions")
def a_class_attribute_is_made_twice():
    class Lazy:
        made = None

    made = []

    def get():
        if Lazy().made is None:
            Lazy.made = made.append(1) or 1

    in_threads(get, get)
    assert len(made) == 1


@scenario(violates="no_exceptions", preemptions=1)
def an_executor_loses_an_update():
    counts = {"n": 0}
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: counts.update(n=counts["n"] + 1), range(2)))
    assert counts["n"] == 2


@scenario(violates="no_exceptions")
def a_cache_in_c_is_a_threads_target():
    runs = []
    cached = functools.cache(lambda: runs.append(1))
    in_threads(cached, cached)
    assert len(runs) == 1


@scenario(violates="no_deadlock")
def a_poll_that_nobody_answers():
    state = {"go": False}
    while not state["go"]:
        time.sleep(1)


@scenario(violates="no_deadlock")
def a_notification_is_missed():
    condition = threading.Condition()

    def wait():
        with condition:
            condition.wait()

    def notify():
        with condition:
            condition.notify()

    in_threads(wait, notify)


@scenario(preemptions=1)
def a_queue_hands_over_and_locals_stay_apart():
    mail, local, got = queue.Queue(1), threading.local(), []

    def consume():
        local.name = "consumer"
        got.extend([mail.get(), mail.get(), local.name])

    def produce():
        local.name = "producer"
        mail.put(1)
        mail.put(2)

    in_threads(consume, produce)
    assert got == [1, 2, "consumer"]


@scenario
def a_spin_ends_when_the_flag_is_set():
    state, event = {"go": False}, threading.Event()

    def spin():
        while not state["go"]:
            pass
        while not event.is_set():
            time.sleep(0)

    in_threads(spin, lambda: (state.update(go=True), event.set()))


@scenario(violates="no_deadlock")
def a_spin_that_nobody_ends():
    state = {"go": False}
    while not state["go"]:
        pass


@scenario(preemptions=0)
def a_spin_that_counts_gives_way():
    state = {"go": False}

    def spin():
        rounds = 0
        while not state["go"]:
            rounds += 1

    in_threads(spin, lambda: state.update(go=True))


@scenario
async def a_task_polls_for_another():
    service = tool(Service())
    task = asyncio.create_task(service.later())
    while not task.done():
        await asyncio.sleep(0)


@scenario
def a_thread_polls_a_tool():
    service = tool(Service())

    def poll():
        while not service.ready():
            pass

    in_threads(poll, service.call)


@scenario(stall=0)
def time_is_virtual():
    start, day, fired = time.monotonic(), datetime.datetime.now(datetime.UTC), threading.Event()
    threading.Timer(3600, fired.set).start()
    assert not fired.wait(3599)
    time.sleep(2)
    assert fired.is_set()
    assert (datetime.datetime.now(datetime.UTC) - day).seconds == 3601 == round(time.monotonic() - start)
    end = time.time() + 1
    while time.time() < end:
        pass


@scenario(violates="no_exceptions")
def a_call_outlasts_a_lease():
    service, until = tool(Service()), time.time() + 30
    service.call()
    assert time.time() < until


@scenario(preemptions=1)
async def a_heartbeat_does_not_keep_it_from_ending():
    service = tool(Service())

    async def beat():
        while True:
            await asyncio.sleep(1)

    threading.Thread(target=lambda: [time.sleep(500) for _ in iter(int, 1)], daemon=True).start()
    task = asyncio.create_task(beat())
    await service.later()
    task.cancel()


@scenario
def a_set_of_objects_has_one_order():
    class Subscriber:
        def __init__(self):
            self.key = uuid.uuid4(), random.random()

    service = tool(Service())
    padding = [[None] * choose([1, 3]), None]
    subscribers = {Subscriber() for _ in range(1 + len(padding))}
    first = next(iter(subscribers))
    in_threads(*(service.call if each is first else bool for each in subscribers), service.call)


@scenario(violates="no_exceptions")
def a_tool_is_a_tool_in_any_context():
    service = tool(Service(), failures=1)
    contextvars.Context().run(service.call)


@scenario
def an_assert_looks_at_a_tool_and_never_fails():
    service = tool(Service(), failures=1)
    with suppress(TimeoutError):
        service.call()
    log = service.log
    assert service.ready() == bool(log)


@scenario(violates="no_exceptions")
async def nobody_awaits_a_failed_task():
    async def fail():
        raise ValueError

    task = asyncio.create_task(fail())
    await asyncio.sleep(1)
    task.cancel()


@scenario(violates="no_deadlock")
async def two_tasks_take_two_locks():
    service, locks = tool(Service()), [asyncio.Lock(), asyncio.Lock()]

    async def take(first, second):
        async with first:
            await service.later()
            async with second:
                pass

    await asyncio.gather(take(*locks), take(*locks[::-1]))


@scenario(violates="no_exceptions", preemptions=1)
async def a_thread_races_its_loop():
    counts = [0]

    def add():
        counts[0] += 1

    future = asyncio.ensure_future(asyncio.to_thread(add))
    await asyncio.sleep(0)
    add()
    await future
    assert counts == [2]


@scenario
async def a_continuation_follows_its_reply():
    """Only asyncio's own order makes this true, so a relaxed execution fails it."""
    service, seen = tool(Service()), []

    async def call(name):
        await service.later(name)
        seen.append(name)

    await asyncio.gather(call("a"), call("b"))
    assert seen == service.log


@scenario
async def a_call_waits_until_it_is_possible():
    service = tool(Service())
    assert await asyncio.gather(service.receive(), service.later("hello")) == ["hello", None]


class AbandonedCall(Scenario):
    def __init__(self):
        self.service, self.gave_up = tool(Service()), False

    @process
    async def client(self):
        with suppress(TimeoutError):
            return await asyncio.wait_for(self.service.later(), 5)
        self.gave_up = True

    @sometimes
    def lands_late(self):
        return self.gave_up and bool(self.service.log)


class NeverLands(AbandonedCall, violates="done"):
    @at_end
    def done(self):
        return bool(self.service.log)


class Overlap(Scenario, violates="never_both"):
    """The two writes commute, and only the invariant can tell their orders apart."""

    def __init__(self):
        self.inside = [False, False]

    @process(me=(0, 1))
    def worker(self, me):
        self.inside[me] = True
        self.inside[me] = False

    @invariant
    def never_both(self):
        return not (self.inside[0] and self.inside[1])


class OverlapNeedsAPreemption(Overlap, preemptions=0):
    pass


class TakingTurns(Overlap):
    turn = 0

    def worker(self, me):
        wait_until(lambda: self.turn == me)
        super().worker(me)
        self.turn = 1


@scenario
async def mcheck_keeps_nothing_alive():
    async def make(fails):
        held = [Service()]
        held.append(held)
        made.append(weakref.ref(held[0]))
        return 1 / (not fails), held

    made = []
    await asyncio.gather(make(False), make(True), return_exceptions=True)
    await asyncio.sleep(0)
    gc.collect()
    assert [reference() for reference in made] == [None, None]


@scenario
async def a_polling_loop_keeps_nothing_alive():
    task = asyncio.create_task(asyncio.sleep(0))
    while not task.done():
        await asyncio.sleep(0)
    await asyncio.sleep(0)
    reference = weakref.ref(task)
    del task
    gc.collect()
    assert reference() is None, locals()  # which pytest's rewriting of an assert calls too


@scenario
def a_mock_is_a_context_manager():
    with mock.MagicMock() as entered:
        entered.use()
