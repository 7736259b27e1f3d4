"""A search that was cut short is never a pass."""

import pytest

import mcheck


class Climb(mcheck.Protocol):
    def __init__(self):
        self.height = 0

    @mcheck.action(fair="weak")
    def climb(self):
        mcheck.require(self.height < 50)
        self.height += 1

    @mcheck.eventually
    def leaves_the_ground(self):
        return self.height > 0

    @mcheck.eventually(within=3)
    def arrives_soon(self):
        return self.height == 50


@pytest.mark.parametrize("limit", [{"max_states": 10}, {"max_depth": 10}])
def test_a_limit_never_proves_liveness_but_may_refute_it(limit):
    result = mcheck.verify(Climb, **limit)
    assert result["leaves_the_ground"].verdict == result["no_exceptions"].verdict == "incomplete"
    assert len(result["arrives_soon"].trace.steps) == 4
    assert result["arrives_soon"].worst_case is None


@pytest.mark.parametrize("limit", [{"max_states": 51}, {"max_depth": 50}])
def test_a_limit_that_is_only_reached_cuts_nothing(limit):
    result = mcheck.verify(Climb, **limit)
    assert result.stopped is None
    assert result["leaves_the_ground"].verdict == "holds"
    assert result["arrives_soon"].worst_case == 50
