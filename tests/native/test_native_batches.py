"""Batches between cores that number their slots and values differently."""

import contextlib
import random

import pytest
from toy import Host, content_hash, counters, pad, plain_search, random_toy


def translation(sender, receiver):
    return [
        (receiver.slot(key), [receiver.fact(key, value)[1] for value in values])
        for key, values in zip(sender.keys, sender.values, strict=True)
    ]


def searched(toy, padding=0):
    host = pad(Host(toy), padding)
    host.search()
    return host


@pytest.mark.parametrize("seed", range(15))
def test_a_dump_restores_the_same_states_in_the_same_order(seed):
    toy = random_toy(seed)
    sender, receiver = searched(toy, seed % 3 * 61), pad(Host(toy), seed % 4 * 40)
    count = sender.core.stats()["states"]
    for start, stop in [(0, 0), (0, count // 2), (0, count)]:
        assert receiver.core.absorb(sender.core.dump(start, stop), translation(sender, receiver)) is None
    assert receiver.core.seal() == count
    assert list(map(receiver.state, range(count))) == list(map(sender.state, range(count)))


def shared_search(toy, ranks, threads=1):
    hosts = [pad(Host(toy, threads=threads), 60 * rank) for rank in range(ranks)]
    for rank, host in enumerate(hosts):
        host.core.partition(rank, ranks)
        for vector in map(host.encode, toy.initial):
            if host.core.owner(vector) == rank:
                host.core.add(vector)
    while sum(host.core.seal() for host in hosts):
        assert not any(host.core.expand() for host in hosts)
        for sender in hosts:
            for rank, receiver in enumerate(hosts):
                assert receiver.core.absorb(sender.core.outbox(rank), translation(sender, receiver)) is None
    return hosts


@pytest.mark.parametrize("seed", range(15))
def test_cores_that_share_a_search_hold_each_state_once(seed):
    toy = random_toy(seed)
    hosts, plain = shared_search(toy, 2 + seed % 2), plain_search(toy)
    states = [[host.state(i) for i in range(host.core.stats()["states"])] for host in hosts]
    assert sorted(content_hash(s) for own in states for s in own) == sorted(
        content_hash(s) for level in plain.levels for s in level
    )
    assert all(
        hosts[0].core.owner(hosts[0].encode(s)) == rank for rank, own in enumerate(states) for s in own
    )
    assert sum(host.core.stats()["transitions"] for host in hosts) == plain.transitions


def test_shares_are_even_with_threads():
    sizes = [host.core.stats()["states"] for host in shared_search(counters(6, 6), 2, threads=8)]
    assert sum(sizes) == 7**6
    assert min(sizes) > 0.45 * 7**6


@pytest.mark.parametrize(("limits", "stop"), [((700, 0), "states"), ((0, 20_000), "memory")])
def test_absorbing_respects_the_limits(limits, stop):
    sender, receiver = searched(counters(4, 9)), Host(counters(4, 9))
    receiver.core.limit(*limits)
    assert receiver.core.absorb(sender.core.dump(0, 10**4), translation(sender, receiver)) == stop


@pytest.mark.parametrize("padding", [0, 57, 125])
def test_a_translation_may_move_value_zero(padding):
    sender, receiver = searched(counters(4, 4)), pad(Host(counters(4, 4)), padding)
    table = [(slot, values[::-1]) for slot, values in translation(sender, receiver)]
    receiver.core.absorb(sender.core.dump(0, 600), table)
    for index in range(600):
        theirs, ours = dict(sender.state(index)), dict(receiver.state(index))
        assert all(theirs.get(k, 0) + ours.get(k, 0) == 4 for k in range(4))


@pytest.mark.parametrize("top", [2, 6])
def test_a_malformed_batch_is_refused_and_adds_nothing(top):
    sender, receiver = searched(counters(3, top)), Host(counters(3, top))
    batch, table = sender.core.dump(0, (top + 1) ** 3), translation(sender, receiver)
    bad = [(batch[:size], table) for size in range(len(batch))] + [
        (batch + b"\0", table),
        (b"X" + batch[1:], table),
        (batch[:-1] + b"\x3f" if top == 2 else batch[:-2] + b"\xff\1", table),
        (batch[:-1] + b"\x40", table),
        (batch, table[:-1]),
        (batch, [table[0]] * 3),
        (batch, [(slot, values[:-1]) for slot, values in table]),
        (batch, [(slot, []) for slot, _ in table]),
        (batch, [(slot, [*range(top), top + 1]) for slot, _ in table]),
        (batch, [(slot + 1, values) for slot, values in table]),
    ]
    for args in bad:
        with pytest.raises(ValueError, match=r"\w"):
            receiver.core.absorb(*args)
    assert receiver.core.stats()["states"] == 0


def test_a_damaged_batch_gives_only_states_of_the_model():
    sender, receiver = searched(counters(3, 2)), Host(counters(3, 2))
    batch, table, rng = sender.core.dump(0, 27), translation(sender, receiver), random.Random(0)
    for _ in range(2000):
        damaged = bytearray(batch)
        damaged[rng.randrange(len(batch))] ^= 1 << rng.randrange(8)
        with contextlib.suppress(ValueError):
            receiver.core.absorb(bytes(damaged), table)
    assert set(map(receiver.state, range(receiver.core.seal()))) == set(map(sender.state, range(27)))
