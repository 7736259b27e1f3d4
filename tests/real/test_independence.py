"""Running on real objects owes nothing to the graph engine."""

import time
from time import sleep

import pytest

import mcheck
from mcheck import ModelError, Protocol, action, choose, invariant, require
from mcheck._engines.graph.rewriting import hooks

SCRIPT = """
import sys
import mcheck
from p import Counter

assert mcheck.run(Counter, ["up", "up"]).state.x == 2
assert not mcheck.replay(sys.argv[1], Counter, {"top": 3}).recurs
print(*[name for name in sys.modules if "_engines.graph" in name])
"""


def test_running_and_replaying_import_nothing_of_the_graph_engine(write, mcheck, python, tmp_path):
    write()
    mcheck("verify", "p.py", "--set", "top=4")
    [trace] = tmp_path.glob("mcheck-out/*.json")
    done = python("-c", SCRIPT, trace)
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, "", "")


class Looks(Protocol):
    def __init__(self):
        self.seen = None

    @action
    def look(self):
        self.seen = Looks.look.__code__ is AS_WRITTEN


AS_WRITTEN = Looks.look.__code__


def test_a_schedule_runs_the_code_as_it_was_written():
    assert mcheck.run(Looks, ["look"]).state.seen is True


class Sums(Protocol):
    def __init__(self):
        self.parts, self.total = (1, 2), 0

    @action
    def add(self):
        require(not self.total)
        for part in self.parts:
            self.total += part

    @invariant
    def small(self):
        return self.total <= 3


def test_a_counterexample_that_only_the_hooks_cause_is_never_shown(monkeypatch):
    assert mcheck.verify(Sums)
    monkeypatch.setattr(hooks, "each", lambda held, _: held + held)
    with pytest.raises(ModelError, match="behaved differently when a counterexample to small"):
        mcheck.verify(Sums)


class Polls(Protocol):
    def __init__(self):
        self.voters, self.votes = frozenset("abcdef"), {}

    @action
    def poll(self):
        require(not self.votes)
        for voter in self.voters:
            self.votes[voter] = choose([False, True])

    @invariant
    def not_just_two(self):
        return {voter for voter in self.votes if self.votes[voter]} != {"a", "d"}


def test_choices_in_a_loop_over_a_set_are_confirmed_in_any_order_of_the_set():
    assert mcheck.verify(Polls)["not_just_two"].verdict == "violated"


class Naps(Protocol):
    def __init__(self):
        self.rested = False

    @action
    def nap(self, pause=sleep):
        pause(3600)
        self.rested = True


def test_sleep_returns_at_once_through_any_reference_and_only_in_a_step():
    assert mcheck.run(Naps, ["nap"]).state.rested
    before = time.monotonic()
    sleep(0.01)
    assert time.monotonic() - before >= 0.01
