"""Canonical forms against trying every renaming."""

import itertools
import random

import pytest
from toy import Host, Id, Step, Toy, pad, plain_search, renamed, written


def adding(facts, symmetry):
    return Toy([Step(lambda s, k=k, v=v: [{k: v}]) for k, v in facts], symmetry=symmetry)


def ids(count):
    return [Id(i) for i in range(count)]


def graphs(n):
    return adding([(frozenset(pair), 1) for pair in itertools.combinations(ids(n), 2)], (n,))


def digraphs(n):
    return adding([(pair, 1) for pair in itertools.permutations(ids(n), 2)], (n,))


def partial_functions(n):
    return adding(itertools.product(ids(n), repeat=2), (n,))


def matrices(n):
    return adding([(pair, 1) for pair in itertools.product(ids(2 * n)[:n], ids(2 * n)[n:])], (n, n))


# The counts are OEIS A000088, A000273, A126285 and A028657.
@pytest.mark.parametrize(
    ("make", "n", "orbits"),
    [
        (graphs, 6, 156),
        (graphs, 7, 1044),
        (digraphs, 4, 218),
        (partial_functions, 5, 121),
        (matrices, 4, 317),
    ],
)
@pytest.mark.parametrize("padding", [0, 120])
def test_known_numbers_of_orbits(make, n, orbits, padding):
    host = pad(Host(make(n)), padding)
    host.search()
    assert host.core.stats()["states"] == orbits


def test_threads_choose_the_same_representatives():
    hosts = [Host(digraphs(5), threads=threads) for threads in (1, 32)]
    for host in hosts:
        host.search()
        assert host.core.stats()["states"] == 9608
    assert hosts[0].summary() == hosts[1].summary()


def random_state(rng, everyone):
    def part():
        a, b, c = rng.choices(everyone, k=3)
        return rng.choice([1, 2, a, a, (a, b), (a, b, c), frozenset({a, b}), frozenset({(a, b), (b, c)})])

    return written((), {part(): part() for _ in range(rng.randrange(5))})


@pytest.mark.parametrize("seed", range(12))
def test_every_member_of_an_orbit_has_one_form_whatever_was_learned_before(seed):
    rng = random.Random(seed)
    toy = Toy([], symmetry=rng.choice([(4,), (3, 2), (2, 2, 2), (1, 3)]))
    host = pad(Host(toy), seed % 3 * 60)
    for _ in range(8):
        state = random_state(rng, ids(sum(toy.symmetry)))
        orbit, fresh = toy.orbit(state), Host(toy)
        (form,) = {host.decode(host.core.canonical(host.encode(member))) for member in orbit}
        assert form in orbit
        assert form == fresh.decode(fresh.core.canonical(fresh.encode(state)))


@pytest.mark.parametrize("cycles", [(12,), (3, 3, 6), (4, 4, 4), (2,) * 6, (1, 2, 2, 3, 4)])
def test_states_that_colours_cannot_split(cycles):
    rng, host = random.Random(0), Host(Toy([], symmetry=(12,)))
    starts = itertools.accumulate(cycles, initial=0)
    state = frozenset(
        (Id(start + i), Id(start + (i + 1) % n))
        for start, n in zip(starts, cycles, strict=False)
        for i in range(n)
    )
    shuffles = [renamed(state, dict(enumerate(rng.sample(range(12), 12)))) for _ in range(20)]
    assert len({host.decode(host.core.canonical(host.encode(s))) for s in shuffles}) == 1


@pytest.mark.parametrize("toy", [partial_functions(3), matrices(2), digraphs(3)])
def test_each_level_has_one_state_for_each_orbit_of_the_full_level(toy):
    host = Host(toy, unruly=0)
    host.search()
    for reduced, full in zip(host.summary().levels, plain_search(toy).levels, strict=True):
        orbits = set(map(toy.orbit, full))
        assert len(reduced) == len(orbits)
        assert set(map(toy.orbit, reduced)) == orbits


@pytest.mark.parametrize(
    "wrong", [lambda slot, value, a, b: (slot, 0), lambda slot, value, a, b: (slot, value)]
)
def test_a_wrong_renaming_is_refused(wrong):
    host = Host(digraphs(3))
    host.rename = wrong
    with pytest.raises(ValueError, match="renamed"):
        host.search()
