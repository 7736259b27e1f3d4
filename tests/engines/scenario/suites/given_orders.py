"""Tests whose inputs come from the order of a set. The second word of each name says what is right."""

import unittest
import uuid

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
