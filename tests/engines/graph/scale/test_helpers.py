"""Forks that run steps for a search change nothing but its speed, whatever becomes of them."""

import functools
import os
import time

import psutil
import pytest
from reference import Model, assert_agrees, judge, running_on

import mcheck
from mcheck import Protocol, Symmetric, action, at_end, choose, invariant, process, require, tool
from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.search import helpers
from mcheck._engines.graph.steps import orders

WIDE = 40
SEEN = [0] * 100_000  # too long to be compared after each run


@pytest.fixture(autouse=True)
def taken(monkeypatch):
    """Has helpers do nearly everything, with few audits, and lists the lessons that are taken from them."""
    lessons, take_credit = [], Compiled.take_credit
    monkeypatch.setattr(Compiled, "take_credit", lambda *given: lessons.append(take_credit(*given)))
    monkeypatch.setattr(orders, "_THOROUGH_STATES", 0)
    monkeypatch.setattr(orders, "is_in_sample", lambda runs: not runs % 256 or not runs & (runs - 1))
    children = set(psutil.Process().children())
    with running_on("helpers"):
        yield lessons
    assert set(psutil.Process().children()) <= children


class Marks(Protocol):
    """Helpers make slots and values of their own, empty a set that is yet to have members, and scan it."""

    def __init__(self):
        self.n, self.marks, self.total = choose(range(6)), set(), 0

    @action
    def count(self):
        require(self.n < 9)
        self.n += 1

    @action
    def mark(self):
        require(self.n > 6)
        self.marks.add(self.n)

    @action
    def clear(self):
        require(self.n % 2 and "never" not in self.marks)
        self.marks = set()

    @action
    def add_up(self):
        self.total = sum(self.marks)

    @invariant
    def small(self):
        return self.total < 24


class Overtaken(Protocol):
    """The search itself finds a new member, in the level where helpers look at the whole set."""

    def __init__(self):
        self.n, self.is_ready, self.marks, self.seen = choose(range(12)), False, set(), None

    @action
    def prepare(self):
        self.is_ready = True

    @action
    def mark(self):
        require(self.is_ready or self.n == 11)
        self.marks.add("late")

    @action
    def look(self):
        self.seen = self.n, len(self.marks)

    @action
    def clear(self):
        require(self.n % 2 == 0 and "never" not in self.marks)
        self.marks = set()


class OnlyLooks(Overtaken):
    clear = None


class Holders(Protocol):
    def __init__(self):
        self.nodes = Symmetric("node", 3)
        self.held = dict.fromkeys(self.nodes, 0)

    @action(node=lambda s: s.nodes)
    def take(self, node):
        require(sum(self.held.values()) < 6)
        self.held[node] += 1


def agrees(cls, threads=2):
    model = Model(cls)
    assert_agrees(model, judge(model), mcheck.verify(cls, keep_going=True, threads=threads))


@pytest.mark.parametrize("threads", [2, 4])
@pytest.mark.parametrize("cls", [Marks, Overtaken, OnlyLooks, Holders])
def test_the_result_is_that_of_the_reference(cls, threads, taken):
    agrees(cls, threads)
    assert taken


def test_processes_go_on_from_where_a_helper_left_them(taken):
    class Appends(Protocol):
        def __init__(self):
            self.log = tool([])

        @process(me="abc")
        def worker(self, me):
            for _ in range(2):
                self.log.append(me)

        @at_end
        def all_there(self):
            return sorted(self.log) == list("aabbcc")

    result = mcheck.verify(Appends, threads=3)
    assert (result.verdict, result.schedules) == ("holds", 6 * 5 * 4 * 3 * 2 // 2**3)
    assert taken


@pytest.mark.parametrize("fate", [lambda: os._exit(1), lambda: 1 / 0, lambda: time.sleep(60)])
def test_a_helper_that_dies_or_hangs_is_done_without(fate, monkeypatch, taken):
    monkeypatch.setattr(helpers, "_PATIENCE", 0)
    monkeypatch.setattr(helpers.Helper, "work", functools.wraps(helpers.Helper.work)(lambda _: fate()))
    agrees(Holders)
    assert not taken


def test_a_search_goes_on_when_the_system_refuses_a_fork(monkeypatch):
    forks = [os.fork]  # for the cross-examination

    def fork():
        if not forks:
            raise BlockingIOError
        return forks.pop()()

    monkeypatch.setattr(os, "fork", fork)
    agrees(Holders)


class Wide(Protocol):
    """Its steps go wrong for one number only, with no branch that would be new code."""

    def __init__(self):
        self.n, self.turn, self.held, self.bad = choose(range(WIDE)), 0, (dict.fromkeys("abcde"),), False

    @action
    def go(self):
        require(self.turn < 3)
        self.turn += 1
        self.act((self.n, self.turn) == (7, 2))


def test_a_change_outside_the_state_that_only_a_helper_makes_is_refused():
    class Leaks(Wide):
        def act(self, is_odd_one):
            SEEN[0] += is_odd_one

    with pytest.raises(mcheck.ModelError, match="SEEN"):
        mcheck.verify(Leaks, threads=2)


def test_a_refusal_that_only_a_helpers_sample_finds_is_not_lost(monkeypatch):
    class Peeks(Wide):
        def act(self, is_odd_one):
            self.bad = next(iter([{0}, {0, 1}][is_odd_one])) == 0

    def refuse(auditor, instance, outcome, full):
        if os.getpid() != ours:
            raise instance.error("has failed an audit")

    ours = os.getpid()
    monkeypatch.setattr(orders.OrderAuditor, "_audit", refuse)
    with pytest.raises(mcheck.ModelError, match=r"go .* has failed an audit"):
        mcheck.verify(Peeks, threads=2)


def test_an_order_that_only_a_helper_makes_is_kept():
    class Reorders(Wide):
        def act(self, is_odd_one):
            self.bad = (self.n, self.turn, "".join(self.held[0])) == (7, 3, "bacde")
            self.held = (dict.fromkeys(["abcde", "bacde"][is_odd_one]),)

        @invariant
        def fine(self):
            return not self.bad

    result = mcheck.verify(Reorders, threads=2)
    assert (result["fine"].verdict, result.notes) == ("violated", [])  # and not by the cross-examination


def test_a_stale_answer_of_a_cache_is_refused_whoever_asks():
    @functools.cache
    def spelled(number, _):
        return str(number)

    class Caches(Wide):
        def act(self, _):
            self.held = spelled([self.n, WIDE - 1.0][(self.n, self.turn) == (7, 1)], None)

    with pytest.raises(mcheck.ModelError, match="its cache takes"):
        mcheck.verify(Caches, threads=2)


def test_a_level_that_a_limit_cuts_short_counts_for_nothing():
    class Late(Wide):
        def act(self, _):
            pass

        @action
        def once(self):
            require(self.turn == 2)
            self.turn = 9

    one, two = (mcheck.verify(Late, max_states=4 * WIDE, threads=threads) for threads in (1, 2))
    assert one.never_fired == two.never_fired == ["once"]
    assert one.transitions == two.transitions == 2 * WIDE
