"""Real executions: the footprints that the hooks note are enough for the reductions to lose nothing."""

import os

import pytest
from generated_programs import IMPATIENT_KINDS, TASK_KINDS, THREAD_KINDS, Tasks, Threads, generate, outcomes

from mcheck._engines.scenario.memory import accesses
from mcheck._engines.scenario.search.bounded import BoundedSearch
from mcheck._engines.scenario.search.optimal import OptimalSearch

SEEDS = range(4 * int(os.environ.get("MCHECK_EXAMPLES", "1")))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_threads_have_the_same_outcomes_with_and_without_reduction(seed):
    program = generate(seed, THREAD_KINDS, 2)
    searches = BoundedSearch(1, reduce=False), BoundedSearch(1), BoundedSearch(None), OptimalSearch()
    plain, reduced, unbounded, optimal = outcomes(Threads, program, *searches)
    assert plain == reduced, program
    assert plain <= unbounded, program
    assert optimal == (None if "choose" in repr(program) else unbounded), program


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_tasks_have_the_same_outcomes_with_and_without_reduction(seed):
    program = generate(seed, TASK_KINDS, 2)
    searches = BoundedSearch(1, reduce=False), BoundedSearch(1), BoundedSearch(None), OptimalSearch()
    plain, reduced, unbounded, relaxed = outcomes(Tasks, program, *searches)
    assert reduced and plain in (reduced, None), program
    assert reduced <= (unbounded or reduced) <= (relaxed or unbounded or reduced), program


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_calls_that_land_late_have_the_same_outcomes_with_and_without_reduction(seed):
    program = generate(seed, IMPATIENT_KINDS, 2)
    plain, reduced = outcomes(Tasks, program, BoundedSearch(1, reduce=False), BoundedSearch(1), most=1500)
    assert reduced and plain in (reduced, None), program


def test_forgetting_that_a_dict_keeps_its_order_is_caught(monkeypatch):
    program = [[("put", "a")], [("put", "b")]]
    assert len(outcomes(Threads, program, OptimalSearch())[0]) == 2
    touch = accesses.world.touch
    monkeypatch.setattr(
        accesses.world, "touch", lambda place, mode: place[1] == "order" or touch(place, mode)
    )
    assert len(outcomes(Threads, program, OptimalSearch())[0]) == 1
