"""Random walks, replayed in plain Python."""

import pytest
from toy import Host, Step, counters, plain_search, random_toy

from mcheck._native import EDGE, END, RAISED, STATE


def walk(host, seed, runs, depth):
    return host.core.walk([host.encode(state) for state in host.toy.initial], seed, runs, depth)


@pytest.mark.parametrize("seed", range(40))
def test_every_finding_replays(seed):
    toy = random_toy(seed)
    host, groups = Host(toy), set(plain_search(toy).witnesses)
    while finding := walk(host, seed, 100, 30)[2]:
        group, origin, taken = finding
        before = state = toy.initial[origin]
        for move in taken:
            before, state = state, {(s, b): to for s, b, to in toy.moves(state)}[move]
        if state is None:
            assert group == RAISED
        else:
            failing = toy.failing(STATE, state) | (toy.failing(EDGE, state, before) if taken else set())
            assert group in failing | (toy.failing(END, state) if toy.is_end(toy.moves(state)) else set())
        groups.remove(group)
        host.core.retire(group)
    assert host.core.stats()["states"] == 0


def test_a_rare_state_is_found_and_the_seed_decides_how():
    toy = counters(3, 5)
    toy.steps.append(Step(lambda s: (s[0], s[1], s[2]) != (5, 0, 1), STATE, group=1))
    first, again, other = (walk(Host(toy), seed, 10_000, 20) for seed in (1, 1, 2))
    assert first == again != other
    assert sorted(first[2][2]) == [(0, 0)] * 5 + [(2, 0)]


@pytest.mark.parametrize(("depth", "steps", "ends"), [(0, 0, 0), (4, 4, 0), (6, 6, 1), (99, 6, 1)])
def test_runs_stop_at_the_depth_or_at_an_end(depth, steps, ends):
    host = Host(counters(2, 3))
    assert walk(host, 0, 50, depth) == (50, 50 * steps, None)
    assert host.core.stats()["end_states"] == 50 * ends
    assert host.core.fired() == [True, True]


def test_poll_ends_the_walk():
    host = Host(counters(2, 3))
    host.stop = True
    runs, _, finding = walk(host, 0, 2**60, 10)
    assert runs > 0
    assert finding is None
