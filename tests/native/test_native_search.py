"""The core's search against a plain one."""

import gc
import itertools
import math
import subprocess
import sys
import time
import weakref
from pathlib import Path

import pytest
from toy import Host, Step, Toy, content_hash, counters, pad, plain_search, random_toy, written

from mcheck import _native as native
from mcheck._native import ACTION, EDGE, END, STATE


@pytest.mark.parametrize("seed", range(90))
def test_random_models_agree_with_the_plain_search(seed):
    toy = random_toy(seed)
    host = Host(toy, unruly=seed if seed % 2 else None, constant_hash=seed % 5 == 0)
    pad(host, [0, 0, 0, 60, 124, 200, 0][seed % 7])
    assert host.search() is None
    assert host.summary() == plain_search(toy)


@pytest.mark.parametrize("seed", range(20))
def test_a_level_may_be_done_in_pieces_and_in_any_order(seed):
    toy = random_toy(seed)
    host = Host(toy)
    for state in toy.initial:
        host.core.add(host.encode(state))
    while size := host.core.seal():
        for job in (host.core.check, host.core.expand):
            assert not any(job(start, min(size, start + 2)) for start in range(0, size, 2)[::-1])
    assert host.summary() == plain_search(toy)
    with pytest.raises(ValueError, match="no such piece"):
        host.core.check(0, 1)


@pytest.mark.parametrize("seed", range(20))
def test_single_states_and_parents_agree_with_the_plain_search(seed):
    toy = random_toy(seed)
    host = Host(toy, unruly=seed)
    host.search()
    core, levels = host.core, plain_search(toy).levels
    for depth, level in enumerate(levels):
        for state in sorted(level, key=content_hash)[:3]:
            vector = host.encode(state)
            assert host.state(core.find(vector)) == state
            assert core.content_hash(vector) == content_hash(state)
            moves = [(s, b, v if v is None else host.decode(v)) for s, b, v in core.successors(vector)]
            assert sorted(moves, key=lambda move: move[:2]) == toy.moves(state)
            for number, step in enumerate(toy.steps):
                if step.kind in (STATE, END):
                    assert core.holds(number, vector) == (step.group not in toy.failing(step.kind, state))
            if depth:
                parents = [p for p in levels[depth - 1] if any(m[2] == state for m in toy.moves(p))]
                assert host.state(core.parent(depth - 1, vector)) == min(parents, key=content_hash)
    assert core.find(host.encode({("elsewhere", 1)})) is None


def test_python_is_called_once_for_each_path():
    host = Host(counters(5, 4))
    host.search()
    assert (host.core.stats()["states"], host.calls) == (5**5, 5 * 5)


def test_many_actions_with_different_first_reads():
    size = 150
    steps = [
        Step(lambda s, k=k: [{k: 0, (k + d) % size: 1 + d} for d in (1, 2)] if s[k] else [])
        for k in range(size)
    ]
    toy = Toy(steps, [frozenset({(0, 1)})])
    host = Host(toy)
    host.search()
    assert host.summary() == plain_search(toy)


@pytest.mark.parametrize(("threads", "padding"), [(1, 0), (2, 50), (7, 115), (48, 0), (48, 50)])
def test_threads_change_nothing_while_the_model_grows(threads, padding):
    count, top = 6, 6
    toy = counters(count, top)
    toy.steps += [
        Step(lambda s: s[0] + s[1] < 11, STATE, group=1),
        Step(lambda s, old: not (old[2] == 5 and s[2] == 6 and s[3] == 6), EDGE, group=2),
        Step(lambda s: s[0] == 0, END, group=3),
    ]
    host = pad(Host(toy, threads=threads), padding)
    learn = host.learn
    host.learn = lambda *args: (pad(host, host.calls % 9 == 0), learn(*args))[1]
    assert host.search() is None
    sizes = [1]
    for _ in range(count):
        sizes = [sum(sizes[max(0, i - top) : i + 1]) for i in range(len(sizes) + top)]
    stats = host.core.stats()
    assert host.core.levels() == [*sizes, 0]
    assert (stats["transitions"], stats["end_states"]) == (count * top * (top + 1) ** (count - 1), 1)
    assert [host.state(host.core.witness(group)) for group in (1, 2, 3)] == [
        min(written((), {0: 5, 1: 6}), written((), {0: 6, 1: 5}), key=content_hash),
        written((), {2: 5, 3: 6}),
        written((), dict.fromkeys(range(count), top)),
    ]
    assert all(host.core.find(host.core.state(i)) == i for i in range(0, stats["states"], 37))


def test_a_step_added_during_a_miss_runs_on_that_state():
    toy = Toy([])

    def discover(s):
        if s["n"] < 5 and len(toy.steps) == s["n"] + 1:
            toy.steps.append(Step(lambda t, n=s["n"]: [{"n": n + 1}] if t["n"] == n else []))
            host.core.add_step(ACTION)
        return []

    toy.steps.append(Step(discover))
    host = Host(toy)
    host.search()
    assert host.core.levels() == [1] * 6 + [0]


def test_a_retired_group_is_not_evaluated():
    toy = counters(2, 3)
    toy.steps += [Step(lambda s: 1 / 0, STATE, group=1), Step(lambda s: s[0] < 2, STATE, group=2)]
    host = Host(toy)
    host.core.retire(1)
    host.search()
    assert host.summary().witnesses == {2: {(0, 2)}}


def test_forgetting_frees_a_tree():
    host = Host(counters(3, 40))
    host.search()
    assert host.core.stats()["nodes"] > 0
    for step in range(3):
        host.core.forget(step)
    assert host.core.stats()["nodes"] == 0


@pytest.mark.parametrize("threads", [1, 16])
@pytest.mark.parametrize(
    ("limit", "stop"), [(1, "states"), (5000, "states"), (5**6 - 1, "states"), (5**6, None)]
)
def test_state_limit_stops_exactly_when_there_are_more(threads, limit, stop):
    host = Host(counters(6, 4), threads=threads)
    host.core.limit(limit, 0)
    assert host.search() == stop
    assert host.core.stats()["states"] == limit
    if stop:
        with pytest.raises(RuntimeError, match="cannot go on"):
            host.core.expand()


@pytest.mark.parametrize(("threads", "limit"), [(1, 100_000), (1, 1_000_000), (4, 4_000_000)])
def test_memory_limit_is_used_and_kept(threads, limit):
    host = Host(counters(12, 9), threads=threads)
    host.core.limit(0, limit)
    assert host.search() == "memory"
    assert limit / 2 < host.core.stats()["memory"] < limit * 1.1
    sealed = host.core.levels()[:10]
    assert sealed == [math.comb(depth + 11, 11) for depth in range(len(sealed))]


def test_poll_stops_a_search():
    host = Host(counters(12, 9), threads=2)
    host.stop = True
    assert host.search() == "poll"


def test_poll_stops_other_calls_with_an_exception():
    host = Host(counters(2, 3))
    host.search()
    host.stop = True
    time.sleep(0.11)
    with pytest.raises(native.Stopped):
        host.core.parent(0, b"")


def test_an_exception_is_passed_on_and_leaves_the_store_readable():
    host = Host(Toy([Step(lambda s: [{0: s[0] + 1 // (3 - s[0]) * 0 + 1}])]))
    with pytest.raises(ZeroDivisionError):
        host.search()
    assert host.state(3) == {(0, 3)}


@pytest.mark.parametrize(
    "reply",
    [
        None,
        ([], []),
        ([5], [], []),
        ([-1], [], []),
        (["x"], [], []),
        ([], True, []),
        ([], [[0]], []),
        ([], [[0, 2]], []),
        ([], [[1, 0]], []),
        ([], [[0, -1]], []),
        ([], [], [None]),
    ],
)
def test_a_bad_lesson_is_refused(reply):
    host = pad(Host(counters(1, 1)), 1)
    host.learn = lambda *args: reply
    with pytest.raises((TypeError, ValueError)):
        host.search()


def test_bad_arguments_are_refused():
    core = pad(Host(counters(1, 1)), 1).core
    vectors = [b"\0", bytes(8), b"\2\0\0\0"]
    takers = [core.add, core.find, core.canonical, core.successors, core.content_hash, core.owner]
    calls = [
        *itertools.product(takers, vectors),
        (core.add_value, 1, 0),
        (core.add_value, 0, 0, [(0, 0)]),
        (core.add_step, 9),
        (core.add_step, STATE, 1),
        (core.refine, 0, 1),
        (core.forget, 1),
        (core.retire, -1),
        (core.limit, -1, 0),
        (core.state, 0),
        (core.holds, 0, b""),
        (core.parent, 0, b""),
        (core.build_graph, 1, []),
        (core.walk, [], 0, 1, 1),
        (core.dump, 0, 1),
        (core.partition, 2, 2),
        (core.outbox, 1),
    ]
    for method, *args in calls:
        with pytest.raises(ValueError, match=r"\w"):
            method(*args)
    for method in (core.check, core.expand, core.edges):
        with pytest.raises(RuntimeError):
            method()


def test_a_callback_cannot_start_another_search():
    host = Host(Toy([Step(lambda s: host.core.expand())]))
    with pytest.raises(RuntimeError, match="in use"):
        host.search()


def test_a_model_that_holds_its_core_is_collected():
    host = weakref.ref(Host(counters(1, 1)))
    gc.collect()
    assert host() is None


@pytest.mark.skipif(sys.platform != "linux" or native.VERSION == "sanitized", reason="limits address space")
@pytest.mark.parametrize("threads", [1, 8])
def test_a_refused_allocation_stops_the_search(threads):
    program = f"""
import resource, toy
host = toy.Host(toy.counters(12, 9), threads={threads})
with open("/proc/self/statm") as sizes:
    limit = int(sizes.read().split()[0]) * resource.getpagesize() + 24 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
print(host.search(), host.core.levels()[:3])
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("memory [1, 12, 78]\n", "")
