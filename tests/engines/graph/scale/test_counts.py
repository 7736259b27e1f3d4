"""A search that is cut short never claims more states than the whole one has."""

import re

import pytest

import mcheck
from mcheck import Protocol, action, choose, constraint
from mcheck._engines import limits
from mcheck._engines.graph.verify import verify
from mcheck._engines.options import Options

WITHIN = 12  # a state for each number of steps


class Fanning(Protocol):
    """Each state has one successor within the constraint, and fifty beyond it."""

    def __init__(self):
        self.steps = self.stray = 0

    @action
    def step(self):
        self.steps, self.stray = self.steps + 1, choose(range(51))

    @constraint
    def near(self):
        return self.steps < WITHIN and not self.stray


def claimed(result):
    pattern = r"(?:last level had|resumed from) ([\d,]+) state"
    told = re.findall(pattern, " ".join(result.notes))
    return [result.states, *(int(number.replace(",", "")) for number in told)]


@pytest.mark.parametrize("limit", [{"max_states": 30}, {"max_states": 400}, {"max_depth": 7}])
def test_states_beyond_a_constraint_are_not_counted_at_a_limit(limit, tmp_path):
    stopped = mcheck.verify(Fanning, checkpoint=tmp_path / "saved", **limit)
    assert stopped.verdict == "incomplete"
    assert max(claimed(stopped)) == stopped.depth + 1
    assert max(claimed(mcheck.verify(Fanning, resume=tmp_path / "saved"))) == WITHIN


def test_nor_are_they_counted_in_the_progress_of_a_search(monkeypatch):
    ticks, shown = iter(range(10**9)), []
    monkeypatch.setattr(limits, "monotonic", lambda: next(ticks) / 10)  # every poll is due to report
    verify(Fanning, {}, Options(max_seconds=10**9), shown.append)
    assert max(progress.states for progress in shown) == WITHIN
