"""Real executions: the footprints that the hooks note are enough for the reductions to lose nothing."""

import os

import pytest
from generated_programs import (
    BLOCKING_KINDS,
    BY_BLOCKS,
    IMPATIENT_KINDS,
    OPTIMAL,
    TASK_KINDS,
    THREAD_KINDS,
    Mortal,
    Tasks,
    Threads,
    generate,
    outcomes,
    reduced,
    unreduced,
)

from mcheck._engines.scenario.memory import accesses

SEEDS = range(4 * int(os.environ.get("MCHECK_EXAMPLES", "1")))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_threads_have_the_same_outcomes_with_and_without_reduction(seed):
    program = generate(seed, THREAD_KINDS, 2)
    searches = unreduced(1), reduced(1), reduced(None), OPTIMAL
    plain, bounded, unbounded, optimal = outcomes(Threads, program, *searches)
    assert plain and plain == bounded, program
    assert plain <= unbounded, program
    assert optimal == unbounded, program


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_tasks_have_the_same_outcomes_with_and_without_reduction(seed):
    program = generate(seed, TASK_KINDS, 2)
    searches = unreduced(1), reduced(1), reduced(None), OPTIMAL
    plain, bounded, unbounded, relaxed = outcomes(Tasks, program, *searches)
    assert plain and plain == bounded, program
    assert bounded <= unbounded, program
    if relaxed is None:
        pytest.skip("the optimal search declines this program, so only the bounded one was compared")
    assert unbounded <= relaxed, program


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_calls_that_land_late_have_the_same_outcomes_with_and_without_reduction(seed):
    program = generate(seed, IMPATIENT_KINDS, 2)
    plain, bounded = outcomes(Tasks, program, unreduced(1), reduced(1))
    assert plain and plain == bounded, program


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_kills_have_the_same_outcomes_under_the_optimal_search(seed):
    program = generate(seed, THREAD_KINDS, 1)
    plain, optimal = outcomes(Mortal, program, reduced(None), OPTIMAL)
    assert plain and plain == optimal, program


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("cls", "kinds", "threads"),
    [(Threads, BLOCKING_KINDS, 3), (Tasks, [*TASK_KINDS, "thread", "nap"], 2)],
    ids=["threads", "tasks"],
)
def test_blocks_have_the_same_outcomes_as_every_execution_with_no_preemption(cls, kinds, threads, seed):
    program = generate(seed, kinds, 2, threads if seed % 4 == 3 else 2)
    plain, blocks = outcomes(cls, program, unreduced(0), BY_BLOCKS)
    assert plain and plain == blocks, program


def test_forgetting_that_a_dict_keeps_its_order_is_caught(monkeypatch):
    program = [[("put", "a")], [("put", "b")]]
    assert len(outcomes(Threads, program, OPTIMAL)[0]) == 2
    touch = accesses.world.touch
    monkeypatch.setattr(
        accesses.world, "touch", lambda place, mode: place[1] == "order" or touch(place, mode)
    )
    assert len(outcomes(Threads, program, OPTIMAL)[0]) == 1
