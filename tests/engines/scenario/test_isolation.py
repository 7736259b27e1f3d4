"""Each execution starts afresh, and one that goes wrong is a result."""

import ctypes
import mmap
import os
import signal
import sys
import threading
import time
from multiprocessing.pool import ThreadPool
from pathlib import Path

import pytest

import mcheck
from mcheck import ModelError, Scenario, at_end, choose, eventually, invariant, process, scenario

runs = []
pytestmark = pytest.mark.usefixtures("leaves_nothing")


def test_globals_and_files_are_new_in_each_execution():
    @scenario
    def leaky():
        assert not runs and not os.listdir()
        runs.append(choose(range(3)))
        Path("left").touch()

    assert mcheck.check(leaky).executions >= 3
    assert runs == []


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (sys.exit, "SystemExit"),
        (lambda: os._exit(3), "os._exit(3)"),
        (lambda: ctypes.string_at(0), "SIGSEGV"),
    ],
)
def test_an_exit_or_a_crash_is_a_violation_with_its_trace(end, message):
    @scenario
    def dies():
        Path("mark").write_text("")
        time.sleep(1)
        if choose([False, True]):
            end()

    found = mcheck.verify(dies)["no_exceptions"]
    assert message in found.message
    assert found.trace.steps[0].events[0].text == "creates mark"


def test_code_that_goes_another_way_on_a_replay_is_refused(tmp_path):
    @scenario
    def erratic():
        if int(os.readlink("/proc/self") if os.path.exists("/proc/self") else id(object())) % 2:
            time.sleep(1)
        time.sleep(choose(range(1, 30)))

    with pytest.raises(ModelError, match="went another way"):
        mcheck.verify(erratic)


def test_ctrl_c_ends_a_search_that_is_stuck():
    @scenario
    def endless():
        for _ in range(10**12):
            pass

    threading.Timer(0.6, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        mcheck.verify(endless)


class Counting(Scenario):
    def __init__(self, threads=2):
        self.threads, self.count = threads, 0

    @process(me=lambda s: range(s.threads))
    def add(self, me):
        self.count += 1

    @at_end
    def some(self):
        return self.count > 0


def test_the_result_does_not_depend_on_the_number_of_cores():
    one, two = (mcheck.verify(Counting, {"threads": 3}, threads=threads) for threads in (1, 2))
    assert one.executions >= 36  # 3!^2 classes: the order of the writes, and which of them each read sees
    assert (one.verdict, one.executions, one.states) == ("holds", two.executions, two.states)


def test_a_search_that_is_cut_off_says_which_bound_it_finished():
    result = mcheck.verify(Counting, {"threads": 5}, max_states=3000)
    assert result.verdict == "incomplete"
    assert "pre-emption" in result.notes[0]


def test_a_simulation_is_repeatable_and_never_a_pass():
    class Exact(Counting):
        @at_end
        def all_counted(self):
            return self.count == 2

    assert mcheck.simulate(Counting, seed=1, runs=5).verdict == "incomplete"
    first, second = (mcheck.simulate(Exact, seed=1, runs=200) for _ in range(2))
    assert first.verdict == "violated"
    assert first["all_counted"].trace == second["all_counted"].trace


def test_what_only_a_protocol_has_is_refused_by_name():
    class Live(Counting):
        @eventually
        def ends(self):
            return True

    with pytest.raises(ModelError, match=r"@eventually.*mcheck.Protocol"):
        mcheck.verify(Live)


def test_a_property_that_writes_is_refused():
    class Meddling(Counting):
        @invariant
        def meddles(self):
            self.count = 0
            return True

    with pytest.raises(ModelError, match=r"changes self.count"):
        mcheck.verify(Meddling)


def map_a_file():
    Path("data").write_bytes(b"0")
    with open("data", "r+b") as file:
        mmap.mmap(file.fileno(), 1)


UNSEEN = {
    "maps a file": map_a_file,
    "uses multiprocessing's ThreadPool": lambda: ThreadPool(1).map(abs, [1]),
}


@pytest.mark.parametrize("message", UNSEEN)
def test_what_would_hide_a_race_is_refused(message):
    @scenario
    def hides():
        UNSEEN[message]()

    with pytest.raises(ModelError, match=message):
        mcheck.verify(hides)


@pytest.mark.parametrize(("joins", "verdict"), [(True, "holds"), (False, "violated")])
def test_the_program_may_exit_before_a_daemon_has_run(joins, verdict):
    class LeavesWork(mcheck.Scenario):
        def __init__(self):
            self.saved = []

        @mcheck.process
        def main(self):
            thread = threading.Thread(target=lambda: self.saved.append(1), daemon=True)
            thread.start()
            if joins:
                thread.join()

        @mcheck.at_end
        def is_saved(self):
            return self.saved == [1]

    assert mcheck.verify(LeavesWork)["is_saved"].verdict == verdict
