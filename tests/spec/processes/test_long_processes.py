"""What a long process costs, in calls that are carried out, and what its shortcuts must not lose."""

import sys
from contextvars import ContextVar

import pytest

import mcheck
from mcheck import Protocol, at_end, invariant, process, sometimes, tool
from mcheck._spec.calls import Call
from mcheck._spec.process import run_task

CALLS = 30
WEIGHT = ContextVar("weight", default=1)


class Counter:
    count = 0

    def bump(self):
        self.count += 1
        return self.count

    async def bump_soon(self):
        return self.bump()

    def bump_by_weight(self):
        self.count += WEIGHT.get()

    def tell(self, protocol):
        protocol.told += 1


class Drops(Protocol):
    def __init__(self):
        self.store = tool(Counter())

    @process(me="ab")
    def worker(self, me):
        for _ in range(CALLS):
            self.store.bump()

    @at_end
    def counted(self):
        return self.store.count == 2 * CALLS


class DropsAwaited(Drops):
    @process(me="ab")
    async def worker(self, me):
        for _ in range(CALLS):
            await self.store.bump_soon()


class Uses(Drops):
    @process(me="ab")
    def worker(self, me):
        for turn in range(CALLS):
            assert self.store.bump() > turn


def calls_of(function, cls):
    """How often a search calls it, for each transition. A patch would be refused as impure."""
    calls, earlier, name = [], sys.gettrace(), function.__qualname__
    sys.settrace(lambda frame, *_: calls.append(None) if frame.f_code.co_qualname == name else None)
    try:
        result = mcheck.verify(cls)
    finally:
        sys.settrace(earlier)
    assert result
    return len(calls) / result.transitions


@pytest.mark.parametrize("cls", [Drops, DropsAwaited, Uses])
def test_earlier_calls_are_not_carried_out_again(cls):
    assert calls_of(Call.perform, cls) < 5  # and not about CALLS / 2


@pytest.mark.parametrize("cls", [Drops, DropsAwaited])
def test_a_process_that_drops_its_replies_is_seldom_replayed(cls):
    assert calls_of(run_task, cls) < 1 / 4


def test_a_reply_that_matters_only_late_is_seen():
    class Late(Drops):
        @process(me="ab")
        def worker(self, me):
            for turn in range(CALLS):
                assert (self.store.bump(), turn) != (37, 20)

    assert len(mcheck.verify(Late)["no_exceptions"].trace.steps) >= 37


def test_a_tool_sees_the_context_of_its_caller():
    class Weighted(Drops):
        @process(me="ab")
        def worker(self, me):
            WEIGHT.set(2)
            for _ in range(CALLS // 2):
                self.store.bump_by_weight()

    assert mcheck.verify(Weighted)


def test_what_a_tool_does_to_the_rest_of_the_state_is_seen_by_its_caller():
    class Told(Protocol):
        def __init__(self):
            self.store, self.told, self.sums = tool(Counter()), 0, {}

        @process(me="ab")
        def worker(self, me):
            total = 0
            for _ in range(6):
                self.store.tell(self)
                total += self.told
            self.sums[me] = total

        @at_end
        def each_number_was_seen_once(self):
            return sum(self.sums.values()) == sum(range(1, 13))

        @sometimes
        def they_take_turns(self):
            return self.sums.get("a") == sum(range(1, 13, 2))

    assert mcheck.verify(Told)


def test_emptying_a_set_that_has_never_had_a_member_still_empties_it_later(few_audits):
    class Clears(Protocol):
        def __init__(self):
            self.store, self.marks, self.left = tool(Counter()), set(), 0

        @process
        def clear(self):
            for _ in range(CALLS):
                self.store.bump()
                if "never" not in self.marks:
                    self.marks = set()
                self.left = 0

        @process
        def mark(self):
            for _ in range(CALLS):
                self.store.bump()
            self.marks.add("late")
            self.left = 1

        @invariant
        def counted(self):
            return len(self.marks) == self.left

    assert mcheck.verify(Clears)


def test_a_call_that_is_made_from_many_places_is_seldom_carried_out(few_audits):
    assert calls_of(Counter.bump, Drops) < 1 / 2


def test_equal_arguments_of_different_classes_make_different_calls(few_audits):
    class Last:
        value, count = None, 0

        def put(self, value):
            self.value, self.count = value, self.count + 1

    class Puts(Protocol):
        def __init__(self):
            self.store, self.writer = tool(Last()), None

        @process(me=("int", "bool", "float"))
        def worker(self, me):
            for _ in range(8):
                self.store.put({"int": 1, "bool": True, "float": 1.0}[me])
                self.writer = me

        @invariant
        def as_written(self):
            return self.writer in (None, type(self.store.value).__name__)

    assert mcheck.verify(Puts)
