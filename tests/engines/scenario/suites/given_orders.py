"""Tests whose inputs come from the order of a set. The second word of each name says what is right.

They are run under a seed that walks NAMES in sorted order, so only mcheck can make `is_sorted` fail.
"""

# ruff: noqa: C416

import asyncio
import functools
import pprint
import sqlite3
import unittest
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

import mcheck

NAMES = {"ann", "bob"}


class Member:
    def __init__(self, name):
        self.name = name


def pytest_generate_tests(metafunc):
    if "generated" in metafunc.fixturenames:
        metafunc.parametrize("generated", [list(NAMES)])


@pytest.fixture(params=[list(NAMES)])
def indirect(request):
    return request.param


@pytest.fixture
def made():
    return list(NAMES)


each_name = pytest.mark.parametrize("name", ["ann", "bob"])


@each_name
@pytest.mark.parametrize("order", [list(NAMES)])
@mcheck.scenario
def test_violated_by_a_parameter(order, name):
    assert order[0] == name


@each_name
@mcheck.scenario
def test_violated_by_a_hook(generated, name):
    assert generated[0] == name


@each_name
@mcheck.scenario
def test_violated_by_a_fixtures_parameter(indirect, name):
    assert indirect[0] == name


@pytest.mark.parametrize("order", [list(NAMES)])
class TestMarked:
    @each_name
    @mcheck.scenario
    def test_violated_by_a_class(self, order, name):
        assert order[0] == name


@pytest.mark.parametrize("first", [next(iter(NAMES))])
@mcheck.scenario
def test_refused_for_a_member(first):
    assert first


@pytest.mark.parametrize("member", [Member(name) for name in NAMES])
@mcheck.scenario
def test_passed_for_each_member(member):
    assert member.name in ("ann", "bob")


@pytest.mark.parametrize("key", [uuid.uuid4(), uuid.uuid4()])
@mcheck.scenario
def test_passed_with_values_that_differ_anyway(key):
    assert key


@each_name
def test_violated_by_a_closure(name):
    order = list(NAMES)

    @mcheck.scenario
    def inner():
        assert order[0] == name

    inner()


@each_name
def test_violated_by_a_fixture_of_the_test_around(made, name):
    def inner(order):
        assert order[0] == name

    mcheck.check(mcheck.scenario(inner), {"order": made})


@each_name
def test_violated_after_other_checks(name):
    def first_is(order):
        assert order[0] == name

    with pytest.raises(AssertionError):
        mcheck.check(mcheck.scenario(first_is), {"order": ["cy"]})
    assert mcheck.verify(mcheck.scenario(first_is), {"order": [name]}).verdict == "holds"
    for order in ([name], list(NAMES)):
        mcheck.check(mcheck.scenario(first_is), {"order": order})


def test_refused_for_a_member_in_a_class():
    class Local(mcheck.Scenario):
        first = next(iter(NAMES))

        @mcheck.process
        def work(self):
            assert self.first

    mcheck.check(Local)


def test_passed_in_a_loop_over_a_set():
    def is_known(name):
        assert name in ("ann", "bob")

    for name in NAMES:
        mcheck.check(mcheck.scenario(is_known), {"name": name})


def first_is(name):
    order = list(NAMES)

    @mcheck.scenario
    def test():
        assert order[0] == name

    return test


test_violated_ann_from_a_factory, test_violated_bob_from_a_factory = first_is("ann"), first_is("bob")


class TestCase(unittest.TestCase):
    def setUp(self):
        self.order = list(NAMES)

    def first_is(self, name):
        @mcheck.scenario
        def inner():
            assert self.order[0] == name

        inner()

    def test_violated_ann_after_set_up(self):
        self.first_is("ann")

    def test_violated_bob_after_set_up(self):
        self.first_is("bob")


@mcheck.scenario
def is_sorted(order):
    assert list(order) == sorted(order)


def write():
    """No repetition gets past this."""
    Path("log").write_text("begun")


# Caches, and what other tests leave


@functools.cache
def cached():
    return [name for name in NAMES]


@pytest.fixture
def from_a_cache():
    return cached()


def test_violated_through_a_cache(from_a_cache):
    mcheck.check(is_sorted, {"order": from_a_cache})


@functools.cache
def warmed():
    return list({"ed", "flo"})


@pytest.fixture(scope="module")
def shared():
    return []


def test_passed_and_leaves_orders(shared):
    shared.extend({"gil", "hal"})
    assert warmed()


@mcheck.scenario
def test_refused_for_what_an_earlier_test_cached():
    assert warmed()[0] == "ed"


def listed(names):
    return [name for name in names]


def keep_busy():
    """After this, the walk in `listed` is no longer reported one by one."""
    for number in range(40):
        listed({number, -1})


LATE = []


def test_passed_and_leaves_a_late_order():
    keep_busy()
    LATE.extend(listed({"max", "ned"}))


@mcheck.scenario
def test_refused_for_a_late_order():
    assert LATE


def test_violated_by_a_late_walk():
    keep_busy()
    mcheck.check(is_sorted, {"order": listed(NAMES)})


def test_refused_for_a_late_walk_after_a_write():
    write()
    keep_busy()
    mcheck.check(is_sorted, {"order": [listed(NAMES).index("ann")]})


def test_passed_with_many_walks_of_numbers_after_a_write():
    write()
    keep_busy()
    mcheck.check(is_sorted, {"order": [1, 2]})


@mcheck.scenario
def test_refused_for_what_an_earlier_test_filled(shared):
    assert shared


LITERAL = ["gil", "hal"]


def test_passed_with_the_members_of_an_earlier_tests_set():
    @mcheck.scenario
    def inner(order):
        assert order == LITERAL

    mcheck.check(inner, {"order": ["gil", "hal"]})


# Callers


@pytest.mark.parametrize("order", ["ann,bob"])
def test_violated_after_rebinding(order):
    order = [name for name in set(order.split(","))]
    mcheck.check(is_sorted, {"order": order})


@pytest.mark.parametrize("way", ["star", "add", "key"])
def test_violated_without_an_iterator(way):
    order = [*NAMES] if way == "star" else sorted(NAMES, key=len) if way == "key" else []
    order += NAMES if way == "add" else []
    mcheck.check(is_sorted, {"order": order})


def test_refused_for_a_hash():
    mcheck.check(is_sorted, {"order": [hash("ann") % 4]})


@pytest.mark.parametrize(
    "take",
    [
        list,
        " ".join,
        dict.fromkeys,
        set.pop,
        lambda names: [list(names).index("ann")],
        lambda names: sorted(names, key=len),
        lambda _: [hash("ann") % 2],
        lambda names: pprint.saferepr({"teams": [[names]]}),
    ],
)
def test_refused_after_a_write(take):
    write()
    mcheck.check(is_sorted, {"order": take(set(NAMES))})


def test_refused_for_a_list_that_may_be_sorted():
    write()
    order = list(NAMES)
    order[:] = sorted(order)
    mcheck.check(is_sorted, {"order": order})


def test_passed_sorted_after_a_write():
    write()
    mcheck.check(is_sorted, {"order": sorted({"ivy", "jo"})})


def test_passed_under_this_seed():
    assert list(NAMES) == ["ann", "bob"]


def test_refused_for_unpacking_after_a_write():
    write()
    mcheck.check(is_sorted, {"order": [*NAMES]})


def test_refused_for_a_use_of_an_order_after_a_write(made):
    write()
    position = made.index("ann")
    mcheck.check(is_sorted, {"order": [position, 0]})


def test_passed_and_walks_a_set():
    position = list({"kim", "lee"}).index("kim")
    assert position < 2


def test_passed_with_a_warning():
    mcheck.check(is_sorted, {"order": [1, 2]})


def test_refused_on_another_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(mcheck.check, is_sorted, {"order": list(NAMES)}).result()


def test_refused_under_a_decorator():
    @mock.patch("os.getlogin")
    def helper(order, _):
        mcheck.check(is_sorted, {"order": order})

    helper([list(NAMES).index("ann"), 0])


def test_violated_in_a_coroutine():
    async def main():
        await asyncio.sleep(0)
        mcheck.check(is_sorted, {"order": [name for name in NAMES]})

    asyncio.run(main())


def test_passed_with_rounds_told_apart():
    verdicts = []
    for order in (["ann", "bob"], list(NAMES), ["ann", "bob"]):
        verdicts.append(mcheck.verify(is_sorted, {"order": order}).verdict)
    assert verdicts == ["holds", "violated", "holds"]


def test_refused_for_the_first_round_alone():
    for name in NAMES:
        mcheck.check(is_sorted, {"order": [name]})
        break


def test_refused_for_starred_arguments():
    @mcheck.scenario
    def inner(*order):
        assert order

    inner(*NAMES)


@each_name
def test_violated_in_a_class_made_by_type(name):
    def work(self):
        assert self.order[0] == name

    members = {"order": [each for each in NAMES], "work": mcheck.process(work)}
    mcheck.check(type("Made", (mcheck.Scenario,), members))


# Parameters


def test_violated_by_a_hook_in_conftest(hooked):
    mcheck.check(is_sorted, {"order": hooked})


@pytest.mark.parametrize("order", [list(NAMES), ["ann", "bob"]], ids=["walked", "literal"])
def test_passed_with_parameters_told_apart(order, request):
    is_literal = request.node.callspec.id == "literal"
    assert mcheck.verify(is_sorted, {"order": order}).verdict == ("holds" if is_literal else "violated")


@pytest.mark.parametrize(("number", "name"), list(enumerate(NAMES)))
@mcheck.scenario
def test_refused_for_numbered_members(number, name):
    assert name != str(number)


class TestWithAFixture:
    @pytest.fixture(params=[[name for name in NAMES]])
    def order(self, request):
        return request.param

    def test_violated_by_a_parameter_in_a_class(self, order):
        mcheck.check(is_sorted, {"order": order})


# What is out of reach


@pytest.fixture
def numbered():
    return {name: number for number, name in enumerate(NAMES)}


@mcheck.scenario
def test_passed_without_reading_its_fixture(numbered):
    pass


@pytest.fixture
def database():
    return sqlite3.connect(":memory:")


def test_passed_beside_files_and_rows(tmp_path, database):
    (tmp_path / "names").write_text(" ".join(NAMES))
    database.execute(f"create table t({', '.join(NAMES)})")
    mcheck.check(is_sorted, {"order": [1, 2]})


def test_refused_for_a_file_that_it_is_given(tmp_path):
    (tmp_path / "names").write_text(" ".join(NAMES))
    mcheck.check(is_sorted, {"order": [tmp_path / "names"]})
