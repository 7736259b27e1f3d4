"""Processes under symmetry."""

import math

import pytest
from cells import Cell, WithCell

import mcheck
from mcheck import (
    ModelError,
    Protocol,
    Symmetric,
    at_end,
    choose,
    invariant,
    process,
    tool,
)


class Editors(Protocol):
    def __init__(self):
        self.ids = Symmetric("editor", 3)
        self.log = tool([])
        self.own = {me: tool(Cell(None)) for me in self.ids}
        self.done = dict.fromkeys(self.ids, False)

    @process(me=lambda s: s.ids)
    def editor(self, me):
        self.log.append(me)
        friend = choose(self.ids) if any(self.done[other] for other in self.ids) else me
        self.own[me].put(friend)
        self.done[me] = friend

    @invariant(me=lambda s: s.ids)
    def remembered(self, me):
        return not self.done[me] or self.done[me] == self.own[me].get()


@pytest.mark.slow
def test_symmetry_changes_no_verdict_and_no_count_of_schedules():
    reduced, full = mcheck.verify(Editors), mcheck.verify(Editors, no_symmetry=True)
    assert reduced.verdict == full.verdict == "holds"
    assert reduced.schedules == full.schedules


def test_symmetric_processes_can_each_keep_a_part_of_the_state():
    class Clients(WithCell):
        def __init__(self):
            super().__init__()
            self.ids = Symmetric("client", 2)
            self.seen = {me: [] for me in self.ids}

        @process(me=lambda s: s.ids)
        def client(self, me):
            self.seen[me].append(self.cell.get())
            self.cell.put(me)

        @at_end(me=lambda s: s.ids)
        def saw_another(self, me):
            return len(self.seen[me]) == 1 and self.seen[me] != [me]

    result = mcheck.verify(Clients)
    assert (result.verdict, result.schedules, result.symmetry) == ("holds", math.comb(6, 3), True)


def test_symmetric_processes_give_a_real_trace():
    class Selfish(Editors):
        @invariant(me=lambda s: s.ids)
        def remembered(self, me):
            return self.done[me] in (False, me)

    steps = mcheck.verify(Selfish)["remembered"].trace.steps
    assert len(steps) == 4
    assert len({step.actor for step in steps}) == 2


@pytest.mark.parametrize("hidden", [False, True])
def test_a_process_may_not_depend_on_the_order_of_identities(hidden):
    class Ordered(WithCell):
        def __init__(self):
            super().__init__()
            self.ids = Symmetric("node", 2)

        @process
        def worker(self):
            self.cell.put(max(self.ids, key=lambda _: self.cell.get()) if hidden else next(iter(self.ids)))

    with pytest.raises(ModelError, match="identity comes first"):
        mcheck.verify(Ordered)
