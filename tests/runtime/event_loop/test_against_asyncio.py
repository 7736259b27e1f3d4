"""The schedules that the loop explores are those of asyncio's own loop, over all latencies."""

import asyncio
import itertools
import random
from contextlib import suppress

import pytest
from reference.event_loop import Stuck, every_run, run_timed

import mcheck
from mcheck import Protocol, at_end, process, sometimes, tool


async def play(program, call, log):
    """Each task of the program does its operations in turn, and logs each as it ends."""
    lock, event, tasks = asyncio.Lock(), asyncio.Event(), []

    async def do(operations, me):
        for kind, *rest in operations:
            if kind == "call":
                await call()
            elif kind == "sleep":
                await asyncio.sleep(rest[0])
            elif kind == "set":
                event.set()
            elif kind == "wait":
                await event.wait()
            elif kind == "cancel":
                tasks[me - 1].cancel()
            elif kind == "lock":
                async with lock:
                    await do(rest, me)
            elif kind == "child":
                await asyncio.create_task(do(rest, me))
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(rest[0]):
                        await do(rest[1:], me)
            log.append((me, kind))

    tasks += [asyncio.create_task(do(operations, me)) for me, operations in enumerate(program)]
    await asyncio.gather(*tasks, return_exceptions=True)


class Service:
    async def call(self):
        pass


class Played(Protocol):
    def __init__(self, program=()):
        self.program, self.service, self.log = program, tool(Service()), None

    @process
    async def main(self):
        log = []
        await play(self.program, self.service.call, log)
        self.log = tuple(log)


def explored(program):
    runs = list(every_run(Played, program=program))
    assert all(error is None or isinstance(error, Stuck) for _, error in runs)
    return {protocol.log for protocol, _ in runs}


def really(program, latencies):
    log, latencies = [], iter(latencies)
    try:
        run_timed(play(program, lambda: asyncio.get_running_loop().reply_after(*next(latencies)), log))
    except Stuck:
        return None
    return tuple(log)


def generate(
    seed, kinds=("call", "call", "sleep", "sleep", "set", "wait", "cancel", "lock", "child", "timeout")
):
    rng = random.Random(seed)
    delays = iter(rng.sample([1, 2, 4, 8, 16, 32, 64, 128, 256, 512], 10))  # no two sums are equal

    def operation(depth):
        kind = rng.choice(kinds[: -3 if depth else None])
        if kind == "sleep":
            return (kind, rng.choice([0, next(delays, 0)]))
        if kind == "timeout":
            return (kind, next(delays, 1024), operation(1), operation(1))
        return (kind, operation(1)) if kind in ("lock", "child") else (kind,)

    return tuple(tuple(operation(0) for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(2, 3)))


def calls_in(program):
    return repr(program).count("call")


PROGRAMS = [program for program in map(generate, range(150)) if 1 <= calls_in(program) <= 3]


def test_every_schedule_of_real_asyncio_is_explored():
    rng = random.Random(0)
    for program in PROGRAMS[:50]:
        found = explored(program)
        for _ in range(25):
            seconds = [0, 0, 0.3, 0.3, 2 ** rng.uniform(-1, 10), 2 ** rng.uniform(-1, 10)]
            latencies = [(rng.choice(seconds), rng.uniform(0, 4)) for _ in range(3)]
            assert really(program, latencies) in found, (program, latencies)


def test_without_calls_there_is_only_asyncios_schedule():
    for seed in range(150):
        program = generate(seed, ("sleep", "sleep", "set", "wait", "cancel", "lock", "child", "timeout"))
        assert explored(program) == {really(program, [])}, program


CALL, YIELD = ("call",), ("sleep", 0)
SMALL = {
    "a timeout ends in the turn of a sleep": ((("sleep", 1), YIELD), (CALL, ("timeout", 1, ("wait",)))),
    "a sleep ends in the turn of a timeout": ((("timeout", 1, ("wait",)), YIELD), (CALL, ("sleep", 1))),
    "a reply lands between two yields": ((CALL, YIELD, YIELD), (CALL, YIELD)),
    "a slow call reorders sleeps": ((CALL, ("sleep", 1)), (("sleep", 2),)),
    "a timeout fires after the call": ((("timeout", 2, CALL, ("sleep", 1)),), (("sleep", 3),)),
    "a woken task runs before a later reply": ((CALL, ("set",)), (("wait",), YIELD), (CALL,)),
    "equal sleeps end together": ((("sleep", 1), YIELD), (("sleep", 1), YIELD)),
    "a lock is handed over in order": ((("lock", CALL),), (("lock", CALL),), (("lock", YIELD),)),
}


@pytest.mark.parametrize("program", SMALL.values(), ids=SMALL)
def test_no_explored_schedule_is_impossible(program):
    seconds = [0, 0.5, 1, 1.5, 2, 2.5, 4] if calls_in(program) == 1 else [0]
    grid = list(itertools.product(seconds, [None, 0, 0.5, 1, 2, 3, 4]))
    real = {really(program, latencies) for latencies in itertools.product(grid, repeat=calls_in(program))}
    assert explored(program) == real


@pytest.mark.parametrize("program", [*SMALL.values(), *PROGRAMS[:3]], ids=lambda _: "")
def test_the_search_finds_what_brute_force_does(program):
    expected = explored(program)

    class Checked(Played):
        @at_end
        def nothing_else(self):
            return self.log in expected

    for number, log in enumerate(expected - {None}):
        setattr(Checked, f"reaches_{number}", sometimes(lambda self, log=log: self.log == log))
    result = mcheck.verify(Checked, params={"program": program}, keep_going=True)
    failed = [found.name for found in result.properties if found.verdict != "holds"]
    assert failed == ["no_deadlock"] * (None in expected)
