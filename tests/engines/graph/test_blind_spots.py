"""What a search cannot settle is said in its result, or is carried on to whoever can."""

import csv
import graphlib
from pathlib import Path

import pytest
from reference import load

import mcheck
from mcheck import Protocol, action, constraint, invariant, require

ORDERS = Path(__file__).parents[2] / "regressions" / "guaranteed_orders.py"


def test_a_resumed_search_knows_which_orders_are_in_doubt(tmp_path):
    """Every step that shows the order runs before the cut."""

    class Early(Protocol):
        def __init__(self):
            self.queue, self.time = dict.fromkeys("abcde", 0), 0

        @action
        def tick(self):
            require(self.time < 9)
            self.time += 1

        @action
        def swap(self):
            require(self.time == 0)
            self.queue = {"b": 0, **self.queue}

        @invariant
        def fine(self):
            return self.time != 1 or list(self.queue) != list("bacde")

    assert mcheck.verify(Early, max_depth=5, checkpoint=tmp_path).verdict != "holds"
    assert mcheck.verify(Early, resume=tmp_path).verdict == "violated"


@pytest.mark.slow
def test_workers_say_which_orders_are_in_doubt(monkeypatch):
    monkeypatch.syspath_prepend(ORDERS.parent)
    assert mcheck.verify(load(ORDERS).RotatesInACopy, workers=2).verdict == "violated"


def test_a_library_that_cannot_be_seen_into_is_named():
    class Reads(Protocol):
        @action
        def load(self):
            self.rows = len(list(csv.reader(["a,b"])))

    assert any("by csv" in line for line in mcheck.verify(Reads).assumed)


def test_a_setting_that_no_audit_watches_is_caught_by_its_effect(monkeypatch):
    monkeypatch.setattr("mcheck._values.external.capturing._SETTINGS", {})
    before = csv.field_size_limit()

    class Narrows(Protocol):
        def __init__(self):
            self.a = self.b = 0

        @action(name="ab")
        def count(self, name):
            require(getattr(self, name) < 50)
            setattr(self, name, getattr(self, name) + 1)

        @action
        def narrow(self):
            require(self.a == self.b == 50)
            csv.field_size_limit(4)

        @invariant
        def roomy(self):
            return self.a > 0 or csv.field_size_limit() > 4

    try:
        with pytest.raises(mcheck.ModelError, match="before and after other steps"):
            mcheck.verify(Narrows)
    finally:
        csv.field_size_limit(before)


def test_a_search_that_stops_counts_no_state_beyond_its_constraint():
    class Fans(Protocol):
        """Two states meet the constraint, and the first leads to a hundred that do not."""

        def __init__(self):
            self.n = 0

        @action(to=range(1, 102))
        def jump(self, to):
            require(self.n == 0)
            self.n = to

        @constraint
        def small(self):
            return self.n < 2

    result = mcheck.verify(Fans, max_states=50)
    assert result.stopped and result.states <= 2


class Crew:
    def __init__(self):
        self.members, self.roles = {"x", "y"}, [frozenset("ab")]


CREW = Crew()


class UsesACrew(Protocol):
    def __init__(self):
        self.size = 0

    @action
    def count(self):
        self.size = len(CREW.members) + len(CREW.roles[0])


def test_the_sets_of_a_global_and_the_class_of_exceptions_are_as_before_after_a_run():
    descriptor = vars(BaseException)["__traceback__"]
    assert mcheck.verify(UsesACrew).states == 2
    assert (type(CREW.members), type(CREW.roles[0])) == (set, frozenset)
    assert vars(BaseException)["__traceback__"] is descriptor


class Sorts(UsesACrew):
    def count(self):
        self.size = len(list(graphlib.TopologicalSorter({1: [2]}).static_order()))


def test_a_result_names_a_library_that_could_walk_a_set_of_its_own():
    assert any("graphlib" in fact and "no set made there" in fact for fact in mcheck.verify(Sorts).assumed)
