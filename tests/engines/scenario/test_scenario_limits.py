"""A limit of mcheck's or of the machine is `incomplete`, and a wait that is not scheduled is refused."""

import asyncio
import ctypes
import errno
import fcntl
import itertools
import multiprocessing
import os
import queue
import resource
import select
import signal
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest

import mcheck
from mcheck import ModelError, Scenario, process, scenario

libc = ctypes.CDLL(None)
pytestmark = pytest.mark.usefixtures("leaves_nothing")


def lower(limit, most):
    resource.setrlimit(limit, (most, resource.getrlimit(limit)[1]))


def run_out_of_descriptors():
    lower(resource.RLIMIT_NOFILE, 200)
    kept = []
    with suppress(OSError):
        while True:
            kept.append(open(os.devnull))  # noqa: SIM115
    assert len(kept) > 200


def fill_a_file():
    lower(resource.RLIMIT_FSIZE, 100)
    Path("file").write_bytes(bytes(1000))


def fill_a_database():
    lower(resource.RLIMIT_FSIZE, 100)
    sqlite3.connect("file").execute("CREATE TABLE t(a)")


def start_threads():
    for _ in range(600):
        threading.Thread(target=threading.Event().wait, daemon=True).start()


def start_a_huge_thread():
    threading.stack_size(1 << 46)
    threading.Thread().start()


def count_for_ever():
    for _ in itertools.count():
        time.sleep(1)


LIMITS = {
    "open files": run_out_of_descriptors,
    "disk space": fill_a_file,
    "limit on disk": fill_a_database,
    "limit on memory": lambda: bytearray(1 << 50),
    "500 threads": start_threads,
    "limit on threads": start_a_huge_thread,
    "from outside by SIGKILL": lambda: getattr(libc, "raise")(signal.SIGKILL),
    "30,000 steps": count_for_ever,
}


@pytest.mark.parametrize("limit", LIMITS)
def test_a_limit_is_incomplete(limit):
    @scenario
    def greedy():
        LIMITS[limit]()

    result = mcheck.verify(greedy)
    assert result.verdict == "incomplete" and limit in result.stopped


def test_a_descriptor_above_the_limit_on_open_files_is_incomplete():
    @scenario
    def harmless():
        pass

    limits, ends = resource.getrlimit(resource.RLIMIT_NOFILE), os.pipe()
    high = fcntl.fcntl(ends[0], fcntl.F_DUPFD, 900)
    lower(resource.RLIMIT_NOFILE, high)
    try:
        result = mcheck.verify(harmless)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for descriptor in (high, *ends):
            os.close(descriptor)
    assert result.verdict == "incomplete" and "open files" in result.stopped


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), MemoryError()], ids=repr)
def test_a_limit_that_a_test_injects_is_a_violation(error):
    @scenario
    def unprepared():
        mock.Mock(side_effect=error)()

    assert mcheck.verify(unprepared)["no_exceptions"].verdict == "violated"


def test_recursion_goes_as_deep_as_without_mcheck():
    def depth(left):
        return left and 1 + depth(left - 1)

    @scenario
    def recurses(share):
        depth(int(sys.getrecursionlimit() * share))

    # From 3.12 on, each hooked call uses up some of another limit, which cannot be raised.
    deep, endless = (mcheck.verify(recurses, {"share": share}).verdict for share in (0.8, 2))
    assert deep != "violated" and endless != "holds"
    assert sys.version_info >= (3, 12) or (deep, endless) == ("holds", "violated")


def test_max_memory_covers_an_execution():
    @scenario
    def grows():
        kept = [b"x" * 10_000_000 for _ in range(200)]
        assert not kept

    result = mcheck.verify(grows, max_memory=psutil.Process().memory_info().rss + 100_000_000)
    assert result.verdict == "incomplete" and "--max-memory" in result.stopped


def test_max_seconds_covers_a_step_in_c_and_says_where_it_was():
    @scenario
    def computes():
        sum(range(10**12))

    result = mcheck.verify(computes, max_seconds=2)
    assert (result.verdict, result.stopped) == ("incomplete", "--max-seconds 2")
    assert result.notes[0].endswith(f":{computes.__wrapped__.__code__.co_firstlineno + 2}")


def test_max_seconds_covers_the_writing_of_a_trace():
    class Endless(bytes):
        def __repr__(self):
            return str(sum(range(10**12)))

    class Shown(Scenario):
        def __init__(self):
            self.value = Endless()

        @process
        def fails(self):
            assert not isinstance(self.value, bytes)

    result = mcheck.verify(Shown, max_seconds=1)
    assert (result.verdict, result.stopped) == ("incomplete", "--max-seconds 1")


def test_a_suspended_execution_keeps_its_verdict():
    @scenario
    def works():
        libc.kill(libc.getpid(), signal.SIGSTOP)

    def resume():
        while not done.wait(1):
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    child.resume()

    done = threading.Event()
    with ThreadPoolExecutor() as pool:
        verdict = pool.submit(lambda: (mcheck.verify(works).verdict, done.set())[0])
        resume()
    assert verdict.result() == "holds"


def wait_for_a_thread_in_c():
    libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
    threading.Event().wait()


OLDER_LOCK = multiprocessing.Semaphore(0)
WAITS = {
    "a lock that is held outside": (OLDER_LOCK.acquire, "of multiprocessing from before the scenario"),
    "epoll": (lambda: select.epoll().poll(0), "a socket or a pipe"),
    "select": (lambda: select.select([os.pipe()[0]], [], []), "a socket or a pipe"),
    "a read": (lambda: os.read(os.pipe()[0], 1), "something"),
    "a sleep in C": (lambda: libc.sleep(1000), "something"),
    "a thread in C": (wait_for_a_thread_in_c, "a thread of an extension module"),
}


@pytest.mark.parametrize(("wait", "what"), WAITS.values(), ids=WAITS)
def test_a_wait_that_is_not_scheduled_is_refused(wait, what):
    @scenario
    def waits():
        wait()

    with pytest.raises(
        ModelError, match=rf"limits.py:\d+\) waits for .*{what} that mcheck does not schedule"
    ):
        mcheck.verify(waits)


@pytest.mark.parametrize("timeout", [None, 5])
def test_work_for_a_thread_from_before_is_refused(timeout):
    loop = asyncio.new_event_loop()
    (thread := threading.Thread(target=loop.run_forever, name="background")).start()

    @scenario
    def delegates():
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(timeout)

    @scenario
    def is_stuck_anyway():
        queue.Queue().get(timeout=timeout)

    try:
        with pytest.raises(ModelError, match="depends on the thread 'background'"):
            mcheck.verify(delegates)
        assert mcheck.verify(is_stuck_anyway).verdict == "violated"
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


LOOPS = """
def spin(flag, lock):
    while True:
        with lock:
            if flag.is_set():
                return

def spin_without_steps(flags, _):
    while not flags:
        pass

async def spin_in_a_coroutine(_, lock):
    import asyncio
    (event := asyncio.Event()).set()
    while True:
        with lock:
            await event.wait()

def count(_, lock):
    for _ in range(1500):
        with lock:
            pass

def count_without_steps(*_):
    left = 12_000_000
    while left:
        left -= 1
"""


@pytest.mark.parametrize(
    ("loop", "verdict"),
    [
        ("spin", "violated"),
        ("spin_without_steps", "violated"),
        ("spin_in_a_coroutine", "violated"),
        ("count", "holds"),
        ("count_without_steps", "holds"),
    ],
)
def test_a_loop_in_a_library_is_a_deadlock_only_if_it_changes_nothing(loop, verdict, write, monkeypatch):
    monkeypatch.syspath_prepend(write("site-packages/loops.py", LOOPS).parent)
    function = getattr(__import__("loops"), loop)

    @scenario(preemptions=0)
    async def goes_round():
        await asyncio.to_thread(bool)
        if coroutine := function(threading.Event() if loop == "spin" else [], threading.Lock()):
            await coroutine

    assert mcheck.verify(goes_round)["no_deadlock"].verdict == verdict
