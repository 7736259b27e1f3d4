"""Endless steps, trusted packages, and what a run leaves behind in the process."""

import builtins
import cProfile
import decimal
import gc
import importlib
import queue
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import sleep

import pytest

import mcheck
from mcheck import Agent, ModelError, Network, Protocol, action, invariant, on, process, require, tool
from mcheck._runtime import watchdog
from mcheck._runtime.origins import trusted_packages


def doing(work):
    class Once(Protocol):
        def __init__(self):
            self.done = False

        @action
        def step(self):
            work()
            self.done = True

    return Once


def refusal_of(protocol):
    with pytest.raises(ModelError) as refusal:
        mcheck.verify(protocol)
    return str(refusal.value)


def line_of(function, offset):
    return f"{Path(__file__).name}:{function.__code__.co_firstlineno + offset})"


def spin():
    while True:
        abs(helper())


def helper():
    return sum(range(100))


def poll():
    while helper():
        sleep(1)


def swallow():
    while True:
        try:
            while True:
                pass
        except BaseException:
            continue


def swallow_twice():
    while True:
        try:
            swallow()
        except BaseException:
            continue


def block():
    queue.Queue().get()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "MAX_SECONDS", 0.5)
    monkeypatch.setattr(watchdog, "_LOOKS", 10)


@pytest.mark.parametrize(
    ("work", "line"),
    [
        (spin, line_of(spin, 1)),
        (poll, line_of(poll, 1)),
        (swallow_twice, line_of(swallow, 3)),
        (block, line_of(block, 1)),
    ],
)
def test_endless_step_is_refused_at_its_loop(impatient, work, line):
    tracer = sys.gettrace()
    message = refusal_of(doing(work))
    assert "has not finished" in message
    assert line in message
    assert sys.gettrace() is tracer


def test_endless_step_is_ended_outside_the_main_thread(impatient):
    with ThreadPoolExecutor() as pool:
        assert line_of(swallow, 3) in pool.submit(refusal_of, doing(swallow)).result()


def test_a_run_puts_back_all_that_it_replaced():
    def now():
        return [time.time, time.sleep, sleep, builtins.open, random.random, signal.getsignal(signal.SIGURG)]

    before = now()
    assert mcheck.verify(doing(lambda: sleep(3600)))
    assert "clock" in refusal_of(doing(lambda: time.time()))
    assert all(old is new for old, new in zip(before, now(), strict=True))
    assert "random" not in vars(random._inst)


def test_an_earlier_profiler_is_put_back():
    def profiler(*_):
        pass

    sys.setprofile(profiler)
    try:
        assert mcheck.verify(doing(helper))
        assert sys.getprofile() is profiler
    finally:
        sys.setprofile(None)


def test_cprofile_goes_on_after_a_run():
    with cProfile.Profile() as profile:
        assert mcheck.verify(doing(int))
        helper()
    assert helper.__code__ in [entry.code for entry in profile.getstats()]


def test_other_threads_keep_the_clock_and_sleep_during_a_run():
    over, naps = threading.Event(), []

    def nap():
        while not over.is_set():
            start = time.monotonic()
            time.sleep(0.001)
            naps.append(time.monotonic() - start)

    thread = threading.Thread(target=nap)
    thread.start()
    try:
        assert mcheck.verify(doing(lambda: sum(range(500_000))))
    finally:
        over.set()
        thread.join()
    assert min(naps) >= 0.001


@pytest.fixture
def library(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    folder.mkdir()
    (folder / "stamping.py").write_text(
        "import time\n"
        "from time import sleep\n"
        "def call(work):\n"
        "    time.time()\n"
        "    return work()\n"
        "def pause():\n"
        "    sleep(3600)\n"
        "compiled = eval('lambda: 1', {})\n"
        "def compute():\n"
        "    return compiled()\n"
        "class Store:\n"
        "    def get(self):\n"
        "        return time.time() > 0\n"
    )
    monkeypatch.syspath_prepend(folder)
    yield importlib.import_module("stamping")
    del sys.modules["stamping"]
    trusted_packages.discard("stamping")


def test_a_trusted_package_may_read_the_clock_but_not_the_code_that_it_calls(library):
    assert "(time.time, through stamping.call)" in refusal_of(doing(lambda: library.call(int)))
    trusted_packages.add("stamping")
    assert mcheck.verify(doing(lambda: library.call(int)))
    assert "reads the clock" in refusal_of(doing(lambda: library.call(lambda: time.time())))


def test_a_library_that_imported_sleep_by_name_does_not_wait(library):
    assert mcheck.verify(doing(lambda: library.pause()))


def test_code_that_a_library_compiled_is_not_taken_for_the_users(library):
    unseen, _examination = mcheck.verify(doing(lambda: library.compute())).assumed
    assert "outside the state by stamping" in unseen


def test_a_tool_from_a_library_may_not_read_the_clock(library):
    class Reads(Protocol):
        def __init__(self):
            self.store = tool(library.Store())

        @process
        def reader(self):
            self.store.get()

    assert "reads the clock" in refusal_of(Reads)


def test_agents_may_not_share_a_class_attribute():
    class Gossip(Agent):
        heard = []

        def __init__(self):
            self.broadcast("hello")

        @on(str)
        def hear(self, message, sender):
            self.heard.append(message)

    class Town(Protocol):
        def __init__(self):
            self.net = Network()
            self.people = self.net.spawn(Gossip, 2)

    message = refusal_of(Town)
    assert "the class attribute Gossip.heard" in message
    assert line_of(Gossip.hear, 2) in message


def test_a_step_may_not_write_to_a_file_that_is_already_open(tmp_path):
    with open(tmp_path / "log", "w") as file:
        assert "writes to the file system" in refusal_of(doing(lambda: file.write("x")))
    assert (tmp_path / "log").read_text() == ""


def test_python_without_asserts_is_refused():
    model = Path(__file__).with_name("models") / "allowed.py"
    done = subprocess.run(
        [sys.executable, "-O", "-m", "mcheck", "verify", f"{model}::Prints"], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "-O" in done.stdout + done.stderr


def test_the_garbage_collectors_callbacks_are_no_part_of_a_step():
    times = []

    def callback(*_):
        times.append(time.perf_counter())

    thresholds = gc.get_threshold()
    gc.callbacks.append(callback)
    gc.set_threshold(10, 1000, 1000)
    try:
        assert mcheck.verify(doing(lambda: [[] for _ in range(100)]))
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(callback)
    assert times
    assert gc.isenabled()


def test_an_init_that_writes_outside_can_be_run_again_for_a_counterexample():
    made = []

    class Registers(Protocol):
        def __init__(self):
            self.items = []
            made.append(self.items)

        @action
        def add(self):
            require(len(self.items) < 3)
            self.items.append(0)

        @invariant(most=(1, 2))
        def short(self, most):
            return len(self.items) <= most

    result = mcheck.verify(Registers, keep_going=True)
    assert (result.verdict, result.states) == ("violated", 4)


def test_a_process_may_not_change_a_global_through_its_tool():
    calls = []

    class Store:
        def get(self):
            calls.append(1)

    class Reads(Protocol):
        def __init__(self):
            self.store = tool(Store())

        @process
        def reader(self):
            self.store.get()

    message = refusal_of(Reads)
    assert "the closure variable calls" in message
    assert line_of(Store.get, 1) in message


def test_a_step_may_not_change_the_decimal_context():
    def coarsen():
        decimal.getcontext().prec = 2

    with decimal.localcontext():
        assert line_of(coarsen, 1) + " changes the settings of decimal" in refusal_of(doing(coarsen))
