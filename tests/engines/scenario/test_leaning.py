"""Where threads switch, whose code is watched, and what a pass says that it leans on."""

import itertools
import json
import random
import sys
import threading
import time

import pytest

import mcheck
from mcheck import ModelError, Scenario, at_end, process

WEBHOOKS = """
class Webhooks:
    credited = 0

    def handle(self):
        self.credited += 10
"""


@pytest.mark.parametrize(
    ("source", "installer", "verdict"),
    [
        ({"url": "file:///home/shop", "dir_info": {}}, "pip", "violated"),
        ({"url": "file:///build/shop", "dir_info": {}}, "conda", "holds"),
        (None, "pip", "holds"),
    ],
    ids=["from a folder", "from conda", "from an index"],
)
def test_an_installed_application_is_watched(source, installer, verdict, write, python):
    """CPython never switches threads inside `+=`, so only watched code loses the update."""
    folder = write("site-packages/shop.py", WEBHOOKS).parent
    write("site-packages/shop-1.dist-info/RECORD", "shop.py,,\n")
    write("site-packages/shop-1.dist-info/INSTALLER", f"{installer}\n")
    if source:
        write("site-packages/shop-1.dist-info/direct_url.json", json.dumps(source))
    check = write(
        "check.py",
        "import mcheck, shop\n"
        "class Twice(mcheck.Scenario):\n"
        "    def __init__(self): self.app = shop.Webhooks()\n"
        "    @mcheck.process(me=(1, 2))\n"
        "    def request(self, me): self.app.handle()\n"
        "    @mcheck.at_end\n"
        "    def both(self): return self.app.credited == 20\n",
    )
    done = python("-m", "mcheck", "verify", check, "--json", env={"PYTHONPATH": str(folder)})
    assert json.loads(done.stdout)["results"][0]["verdict"] == verdict


class Counts(Scenario):
    def __init__(self, rounds=0):
        self.rounds, self.lock, self.total = rounds, threading.Lock(), 0

    @process(me=(1, 2))
    def count(self, me):
        own = [0]
        for _ in range(self.rounds):
            own[0] += 1
        with self.lock:
            self.total += own[0]


def test_private_work_takes_no_steps():
    """A random execution adds a step at each of the two points where it may pre-empt."""
    assert mcheck.check(Counts, {"rounds": 500}).depth <= mcheck.check(Counts).depth + 2


class Dumps(Scenario):
    def __init__(self, writes=False):
        self.writes, self.settings = writes, {name: [name] for name in "abcd"}

    @process(me=(1, 2))
    def use(self, me):
        if self.writes:
            self.settings["a"] = [me]
        json.dumps(self.settings, indent=1)


@pytest.mark.parametrize("writes", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_pass_names_a_package_only_if_threads_raced_inside_it(writes):
    assumed = mcheck.check(Dumps, {"writes": writes}).assumed
    assert any("inside json" in line for line in assumed) == writes


@pytest.mark.parametrize(
    ("stall", "timeout", "verdict"),
    [(1, 0.5, "violated"), (1, 1, "holds"), (0, 0.5, "holds"), (9, 5, "violated")],
)
def test_a_timeout_can_end_in_a_stall_that_is_longer(stall, timeout, verdict):
    @mcheck.scenario(stall=stall)
    def waits():
        done = threading.Event()
        threading.Thread(target=done.set).start()
        assert done.wait(timeout)

    assert mcheck.verify(waits).verdict == verdict


@pytest.mark.parametrize("stall", [-1, "1", None, float("inf")])
def test_a_stall_is_a_number_of_seconds(stall):
    with pytest.raises(ModelError, match="Give a number of seconds"):
        mcheck.scenario(stall=stall)(lambda: None)


@pytest.mark.parametrize(("daemon", "verdict"), [(True, "holds"), (False, "violated")])
def test_a_daemon_process_need_not_finish(daemon, verdict):
    class Serves(Scenario):
        @process(daemon=daemon)
        def server(self):
            threading.Event().wait()

        @process
        def client(self):
            time.sleep(2)

    assert mcheck.verify(Serves)["no_deadlock"].verdict == verdict


CHARGES = []


class ChargesInAGlobal(Scenario):
    @process(crashes=1)
    def pay(self):
        CHARGES.append(10)
        self.paid = True

    @at_end
    def once(self):
        return CHARGES == [10]


NEXT_ID = itertools.count(1).__next__


class CountsInAGlobal(Scenario):
    @process(crashes=1)
    def main(self):
        self.id = NEXT_ID()


def test_a_global_that_cannot_be_put_back_is_refused():
    with pytest.raises(ModelError, match="uses the global NEXT_ID after a restart of main"):
        mcheck.verify(CountsInAGlobal)


def test_a_profiler_is_refused():
    with pytest.raises(ModelError, match="profiler"):
        mcheck.verify(mcheck.scenario(lambda: sys.setprofile(None)))


def test_what_only_sampling_has_missed_is_not_called_unreachable():
    class Draws(Scenario):
        number = 0

        @process
        def main(self):
            self.number = random.randint(1, 1000)

        @mcheck.sometimes
        def is_seventy(self):
            return self.number == 70

    assert mcheck.verify(Draws)["is_seventy"].verdict == "incomplete"


def test_a_property_cannot_count_on_a_global_that_a_kill_has_lost():
    with pytest.raises(ModelError, match="uses the global CHARGES in a property"):
        mcheck.verify(ChargesInAGlobal)
