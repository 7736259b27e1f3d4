"""Steps that have stopped paying are run in a quicker way, which has to give the same answers."""

from unittest import mock

import pytest
from attribute_kinds import MESSAGES, PLAIN, SHARING, SYMMETRIC
from generated import protocols
from test_generated import agree, directory, generated  # noqa: F401

import mcheck
from mcheck._compile import compiled
from mcheck._compile.direct import Direct


@pytest.fixture(scope="module", autouse=True)
def answered():
    """Make every rule stop paying at once, and collect whether the quick way had an answer."""
    answers, answer = [], Direct.answer

    def spy(self, instance):
        found = answer(self, instance)
        answers.append(found is not None)
        return found

    with (
        mock.patch.multiple(compiled, _REVIEW=1, _STATES_A_MISS=10**9, _PATIENCE=1),
        mock.patch.object(Direct, "answer", spy),
    ):
        yield answers


@generated(protocols([*PLAIN, MESSAGES, *SHARING]), 20)
def test_ordinary_python_gets_the_verdicts_of_real_objects(directory, source):  # noqa: F811
    agree(source, directory)


@generated(protocols(SYMMETRIC, symmetric=True), 6)
def test_symmetry_is_exact(directory, source):  # noqa: F811
    agree(source, directory)


class Odometer(mcheck.Protocol):
    def __init__(self):
        self.digits = [0, 0, 0]

    @mcheck.action(i=range(3))
    def turn(self, i):
        self.digits[i] = (list(self.digits)[i] + 1) % 5


def test_most_misses_take_the_quick_way(answered):
    answered.clear()
    assert mcheck.verify(Odometer).states == 5**3
    assert sum(answered) > 5**3 * 3 * 0.8


@pytest.mark.parametrize("container", [set, dict.fromkeys])
def test_an_order_that_matters_late_is_still_noticed(container):
    class Late(mcheck.Protocol):
        def __init__(self):
            self.count = 0
            self.names = container(["b", "a"])
            self.first = None

        @mcheck.action
        def step(self):
            mcheck.require(self.count < 100)
            self.count += 1
            self.first = "".join(self.names)[: self.count == 90]

        @mcheck.invariant
        def never_b(self):
            return self.first != "b"

    if container is set:
        with pytest.raises(mcheck.ModelError, match="order of a set"):
            mcheck.verify(Late)
    else:
        assert len(mcheck.verify(Late)["never_b"].trace.steps) == 90
