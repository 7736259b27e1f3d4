"""The policy for sampling orders keeps to the rates that the manual states."""

from itertools import permutations

import pytest

from mcheck._native import count_orders, is_in_sample, other_orders, permutation

ORDERS = 24  # of four members
EVERY = list(range(2, ORDERS))  # but for the run's own and the reverse


def tried(runs, spent, states=10**6, is_new=False, widest=4, spares_nothing=False):
    first, stop, charge, _ = other_orders(runs, spent, states, widest, True, False, is_new, spares_nothing)
    return list(range(first, stop)), charge


def test_the_first_runs_are_sampled_and_then_one_in_256():
    sampled = {runs for runs in range(1, 2_000) if is_in_sample(runs)}
    assert sampled >= {*range(1, 25), *range(256, 2_000, 256)}
    assert len(sampled) < 40


def test_every_order_is_tried_while_credit_lasts():
    assert tried(1001, 799) == tried(1001, 11_999, states=2_000) == (EVERY, ORDERS - 1)
    assert tried(1001, 800) == tried(1001, 12_000, states=2_000) == tried(1001, 0, widest=1001) == ([], 0)


def test_new_code_and_an_order_that_is_in_doubt_need_no_credit():
    assert tried(1001, 10**9, is_new=True)[0] == EVERY
    assert len(tried(1001, 10**9, is_new=True, widest=1001)[0]) == 13 - 1  # after the reverse
    assert tried(1001, 10**9, spares_nothing=True)[0] == EVERY


def test_without_credit_each_order_has_its_turn():
    assert sorted(one for runs in range(8 * len(EVERY)) for one in tried(1000 + runs, 800)[0]) == EVERY


@pytest.mark.parametrize("size", range(5))
def test_a_small_collection_takes_each_order_once(size):
    taken = [permutation(size, variant) for variant in range(count_orders(size))]
    assert sorted(taken) == list(permutations(range(size)))


@pytest.mark.parametrize("size", [2, 3, 4, 5, 12, 100])
def test_the_reverse_comes_first_and_a_dozen_members_each_take_the_lead(size):
    taken = [permutation(size, variant) for variant in range(count_orders(size))]
    assert taken[:2] == [tuple(range(size)), tuple(reversed(range(size)))]
    assert all(sorted(order) == list(range(size)) for order in taken)
    assert len({order[0] for order in taken}) >= min(size, 12)
