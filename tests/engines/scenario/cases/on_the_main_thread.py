"""The main thread and signals. A class holds, unless it says what it violates."""

import asyncio
import os
import signal
import threading
import time

from mcheck import Scenario, process, scenario


class Lone(Scenario):
    def __init__(self):
        assert threading.current_thread() is threading.main_thread()
        self.local = threading.local()
        self.local.name = "main"

    @process
    def main(self):
        assert threading.current_thread() is threading.main_thread() and self.local.name == "main"


class Restarted(Scenario):
    @process(crashes=1)
    def main(self):
        assert threading.current_thread() is threading.main_thread()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(1)


@scenario(violates="no_exceptions")
def another_thread_sets_no_handler():
    threading.Thread(target=signal.signal, args=(signal.SIGTERM, signal.SIG_IGN)).start()


@scenario
def a_handler_runs_at_once():
    got = []
    earlier = signal.signal(signal.SIGTERM, lambda number, _: got.append(number))
    os.kill(os.getpid(), signal.SIGTERM)
    assert got == [signal.SIGTERM] and earlier is signal.SIG_DFL


@scenario
def a_handler_interrupts_a_wait():
    stop = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: stop.set())
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGUSR1)).start()
    assert stop.wait(5)


@scenario(violates="no_exceptions")
def a_signal_may_come_before_its_handler():
    threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGTERM)).start()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


@scenario(violates="no_exceptions")
def a_signal_comes_after_the_last_line():
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGTERM)).start()


@scenario
def an_alarm_rings_on_the_virtual_clock():
    def give_up(*_):
        raise TimeoutError

    start = time.monotonic()
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(3600)
    try:
        time.sleep(7200)
    except TimeoutError:
        assert signal.alarm(0) == 0
    assert 3600 <= time.monotonic() - start < 3602  # a stall may add a second


@scenario
def a_pause_ends_at_a_signal():
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 5)  # a stall could let a shorter one ring before the pause
    signal.pause()


@scenario
async def a_loop_hears_a_signal():
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    os.kill(os.getpid(), signal.SIGTERM)
    await stop.wait()
