"""`mcheck.run`: one schedule on real objects."""

import pytest

import mcheck
from mcheck import ModelError, Protocol, action, process, tool, wait_until


class Counter(Protocol):
    def __init__(self, failures=0):
        self.store = tool({"n": 0}, failures=failures)

    @process(me=("A", "B"))
    def bump(self, me):
        self.store["n"] = self.store["n"] + 1

    @action(budget=1, optional=True)
    def reset(self):
        self.store["n"] = 10


@pytest.mark.parametrize(
    ("schedule", "total"), [("AABB", 2), ("ABAB", 1), (["bump(A)", "A", "reset", "B", "B"], 11)]
)
def test_the_schedule_decides_the_final_state(schedule, total):
    state, log = mcheck.run(Counter, schedule=list(schedule))
    assert state.store["n"] == total
    assert len(log) == len(schedule)


def test_the_log_has_each_call():
    log = mcheck.run(Counter, ["A", "B", "A", "B"]).log
    assert [(step.actor, step.events[0].text, step.events[0].outcome) for step in log[1:3]] == [
        ("B", "['n']", "0"),
        ("A", "['n'] = 1", "None"),
    ]
    assert log[2].changes == {"store": {"n": 1}}


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("AAABB", "Step 3 .* has finished"),
        ("AAB", "leaves B unfinished"),
        ("C", "names no step. The steps are: A, B, reset"),
        (["bump"], "could be any of: A, B"),
        (["reset", "reset"], "Step 2 .* cannot be taken"),
        ([("A", "heads")], "no choice left for 'heads'"),
    ],
)
def test_a_wrong_schedule_is_an_error(schedule, message):
    with pytest.raises(ModelError, match=message):
        mcheck.run(Counter, schedule)


def test_a_schedule_can_make_a_call_fail():
    with pytest.raises(TimeoutError):
        mcheck.run(Counter, [("A", "fails before taking effect")], params={"failures": 1})


def test_a_blocked_process_is_an_error():
    class Blocked(Protocol):
        @process
        def waiter(self):
            wait_until(lambda: False)

    with pytest.raises(ModelError, match="cannot be taken"):
        mcheck.run(Blocked, ["waiter"])
